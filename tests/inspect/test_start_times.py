"""What `explain` says of reservations, and of when a job starts."""

import pytest
from pytest import approx, param

from pumice.manifests.writes import Outcome
from tests.integrations import objects as kueue
from tests.scheduling.test_broken_gangs import gang, nodes
from tests.simulator import builders
from tests.simulator.builders import merge, timed

ESTIMATE = "pumice.dev/estimate"
GATHERS = {"metadata": {"annotations": {"pumice.dev/gather-after": "10m"}}}


def lasting(time):
    return {ESTIMATE: time} if time else {}


def estimated(obj, time):
    return merge(obj, {"metadata": {"annotations": lasting(time)}})


def explain(shell, cluster, name, *options):
    return shell.json("explain", name, "-f", shell.save(cluster), *options)


def pod_groups(cluster, first="1h", big="2h"):
    """Of 8 CPUs, `first` has held 4 for 20m. `big` needs all and has waited as long, and `small` has just come."""
    cluster.node("n1", cpu=8).submit("first", cpu=4, annotations=lasting(first)).settle()
    cluster.submit("big", pods=2, cpu=4, annotations=lasting(big)).settle(wait="20m")
    cluster.submit("small", cpu=2).settle()
    return cluster


def workloads(cluster, first="1h", big="2h", scheduler="pumice"):
    """The same with 8 CPUs of quota."""
    queue, local = kueue.queues(cpu=8)
    pod = {"scheduler": scheduler}
    cluster.node("n1", cpu=64).apply(kueue.flavor(), merge(queue, GATHERS), local)
    cluster.apply(kueue.job("first", cpu=4, annotations=lasting(first), pod=pod)).settle()
    cluster.apply(kueue.job("big", 2, 4, annotations=lasting(big), pod=pod, completions=2)).settle(wait="20m")
    cluster.apply(kueue.job("small", cpu=2, pod=pod)).settle()
    return cluster


both_apis = pytest.mark.parametrize("build", [pod_groups, workloads])


@both_apis
def test_a_job_that_is_kept_out_is_told_by_whom_until_when_and_what_would_help(shell, cluster, build):
    answer = explain(shell, build(cluster), "small")
    reserved = answer["kept_out_by"]
    assert (answer["imminent"], answer["reservation"]) == ("", None)
    assert (reserved["owner"], reserved["is_declared"]) == ("default/big", True)
    assert [each["job"] for each in reserved["waits_for"]] == ["default/first"]
    assert reserved["seconds_ago"] == approx(600, abs=10)
    assert reserved["starts_in_seconds"] == reserved["backfill_seconds"] == approx(2400, abs=10)
    assert answer["starts_in_seconds"] == approx(2400 + 7200, abs=10)
    assert f"If it ends within 39m, annotate it with `{ESTIMATE}: 39m` or less" in [
        each["change"] for each in answer["suggestions"]
    ]
    text = shell.text("explain", "small", "-f", shell.save(cluster), "--no-suggestions")
    assert "Kept out by The reservation of default/big" in text and "By the declared ends, that is within" in text
    assert "would start it now" not in shell.text("jobs", "-f", shell.save(cluster))


@pytest.mark.parametrize(("build", "nodes", "quota"), [
    (pod_groups, {"n1": {"cpu": 4000}}, []),
    (workloads, {}, [{"flavor": "plain", "resource": "cpu", "amount": 8000}]),
])  # fmt: skip
def test_the_owner_is_told_of_its_reservation(shell, cluster, build, nodes, quota):
    answer = explain(shell, build(cluster), "big", "--no-suggestions")
    assert (answer["reservation"]["nodes"], answer["reservation"]["quota"], answer["kept_out_by"]) == (
        nodes,
        quota,
        None,
    )
    assert answer["starts_in_seconds"] == approx(2400, abs=10)


@both_apis
def test_behind_an_undeclared_end_the_start_is_a_guess_and_the_reservation_lapses(shell, cluster, build):
    small = explain(shell, build(cluster, first=None), "small")
    reserved = small["kept_out_by"]
    assert (reserved["is_declared"], reserved["backfill_seconds"]) == (False, None)
    assert small["starts_in_seconds"] == approx(reserved["lapses_in_seconds"], abs=5) == 7200
    assert not any(ESTIMATE in each["change"] for each in small["suggestions"])
    text = shell.text("explain", "big", "-f", shell.save(cluster), "--no-suggestions")
    assert "only a guess: no end is known of default/first" in text and "No end is declared by: default/first" in text


def test_a_reservation_that_has_lapsed(shell):
    first = timed(builders.pod("first", cpu=2), run_time="9h")
    later = timed(builders.pod("small", cpu=1), "15m"), timed(builders.pod("late", cpu=1), "3h")
    file = shell.file(builders.node(), first, builders.pod("big", cpu=4), *later)
    answer = shell.json("explain", "big", "-f", file, "--no-suggestions")
    assert (answer["reservation"], answer["lapsed_for_seconds"]) == (None, approx(4500, abs=5))
    assert "its reservation has lapsed" in shell.text("explain", "big", "-f", file, "--no-suggestions")


def test_the_start_of_a_workload_whose_pods_another_scheduler_places(shell, cluster):
    answer = explain(shell, workloads(cluster, scheduler="default-scheduler"), "small", "--no-suggestions")
    assert answer["starts_in_seconds"] == approx(2400 + 7200, abs=10)


@pytest.mark.parametrize("make", [
    param(lambda name: builders.workload(name, 4), id="bare Workloads"),
    param(lambda name: builders.queued(builders.job(name, 4)), id="Jobs"),
])  # fmt: skip
def test_the_start_without_nodes_is_the_admission(shell, make):
    file = shell.file(*builders.kueue(), estimated(make("a"), "1h"), estimated(make("b"), "2h"), make("c"))
    assert shell.json("explain", "c", "-f", file, "--no-suggestions")["starts_in_seconds"] == approx(10800, abs=5)


@pytest.mark.parametrize(("estimate", "seconds"), [("2h", 7200), (None, None)])
def test_the_simulators_run_time_is_no_declaration(shell, estimate, seconds):
    first = estimated(timed(builders.pod("first", cpu=4), run_time="1h"), estimate)
    file = shell.file(builders.node(), first, builders.pod("second"))
    assert shell.json("explain", "second", "-f", file)["starts_in_seconds"] == seconds


def test_a_pods_deadline_ends_it_once_although_its_job_would_retry(shell):
    first = builders.job("first", cpu=4, activeDeadlineSeconds=600, restartPolicy="Never")
    steps = "-f", shell.file(builders.node(), first), "-f", shell.file(builders.pod("second"))
    assert shell.json("explain", "second", *steps)["starts_in_seconds"] == approx(600, abs=2)


def obstacles(answer):
    assert (answer["starts_in_seconds"], answer["no_start"]["code"]) == (None, "Blocked")
    return {each["job"].removeprefix("default/"): each["why"] for each in answer["no_start"]["obstacles"]}


def test_it_says_who_keeps_a_job_from_having_a_start_time(shell, cluster):
    foreign = builders.pod("foreign", schedulerName="default-scheduler")
    cluster.node("n1", cpu=6).apply(builders.deployment("web", 1), foreign).submit("silent")
    cluster.submit("late", annotations=lasting("1m")).submit("honest", cpu=2, annotations=lasting("1h")).settle(
        wait=120
    )
    cluster.submit("ahead", cpu=2).settle()
    cluster.submit("mine", cpu=2).settle()
    answer = explain(shell, cluster, "mine", "--no-suggestions")
    expected = {"web": "NeverEnds", "silent": "NoEnd", "foreign": "NoEnd", "late": "Overrun", "ahead": "Ahead"}
    assert obstacles(answer) == expected
    assert {"job": "default/silent", "why": "NoEnd", "pods": ["default/silent-0"]} in answer["no_start"]["obstacles"]


def test_in_a_strict_queue_it_is_the_jobs_ahead(shell):
    queues = builders.kueue(queueingStrategy="StrictFIFO")
    file = shell.file(*queues, *(builders.workload(name, count) for name, count in (("a", 2), ("b", 4), ("c", 1))))
    assert obstacles(shell.json("explain", "c", "-f", file)) == {"b": "Ahead"}
    assert obstacles(shell.json("explain", "b", "-f", file)) == {"a": "NoEnd"}


@pytest.mark.parametrize(("job", "code"), [({"cpu": 9}, "NeverFits"), ({"queue": "missing"}, "Refused")])
def test_no_end_helps_some_jobs(shell, cluster, job, code):
    cluster.node("n1", cpu=8).submit("job", **job).settle()
    assert explain(shell, cluster, "job", "--no-suggestions")["no_start"]["code"] == code


def test_nothing_is_reserved_behind_a_service_and_the_gang_is_told_of_it(shell, cluster):
    nodes(cluster, "n1", "n2").apply(builders.deployment("web", 1)).settle()
    cluster.apply(gang("train")).settle(wait="15m")
    answer = explain(shell, cluster, "train", "--no-suggestions")
    assert (answer["reservation"], obstacles(answer)) == (None, {"web": "NeverEnds"})


@pytest.mark.parametrize("saved", [True, False], ids=["snapshot", "manifests"])
@pytest.mark.parametrize("api", ["volcano", "kueue"])
def test_it_would_not_start_a_job_that_another_queues_reservation_keeps_out(shell, cluster, api, saved):
    if api == "volcano":
        setup = [builders.node(cpu=8), *(builders.thing("Queue", name, {"weight": 1}) for name in "abc")]
        jobs = [
            gang(name, 1, cpu, queue=queue)
            for name, cpu, queue in (("first", 4, "c"), ("big", 8, "b"), ("small", 2, "a"))
        ]
    else:
        quotas = (("a", 0), ("b", 4), ("c", 4))
        setup = [builders.node(cpu=64), kueue.flavor()]
        setup += [merge(each, GATHERS) for name, cpu in quotas for each in kueue.queues(name, cpu, cohortName="all")]
        jobs = [
            kueue.job(name, 1, cpu, queue)
            for name, cpu, queue in (("first", 4, "c"), ("big", 8, "b"), ("small", 2, "a"))
        ]
    first, big, small = jobs
    cluster.apply(*setup, estimated(first, "1h")).settle()
    cluster.apply(big).settle(wait="20m")
    assert cluster.apply(small).settle().running == {"first"}
    file = (
        shell.save(cluster)
        if saved
        else shell.file(*setup, estimated(first, "1h"), timed(big, "1s"), timed(small, "20m"))
    )
    answer = shell.json("explain", "small", "-f", file, "--no-suggestions")
    assert (answer["imminent"], answer["state"], answer["kept_out_by"]["owner"]) == ("", "Waiting", "default/big")
    assert cluster.restart().settle().running == {"first"}


@both_apis
def test_the_suggested_estimate_works_also_behind_an_equal_job(cluster, build):
    build(cluster)
    if build is workloads:
        twin = cluster.apply(kueue.job("twin", cpu=2)).get("twin", "Job")
    else:
        twin = cluster.submit("twin", cpu=2).get("twin", "PodGroup")
    assert cluster.settle().running == {"first"}
    edit = estimated({}, "39m")
    cluster.simulation.api.patch(cluster.simulation.api.kind_of(twin), cluster.get("twin", twin["kind"]), edit)
    assert cluster.settle().running == {"first", "twin"}


def test_a_gang_that_broke_before_its_status_was_written_is_not_half_bound(shell, cluster):
    def hold_back(write):
        conditions = (write.body.get("status") or {}).get("conditions") if write.kind.name == "PodGroup" else None
        return Outcome(503) if conditions else None

    cluster.simulation.refuse = hold_back
    nodes(cluster, "n1", "n2").apply(gang("train")).settle()
    cluster.delete("n1", "Node").settle()
    cluster.simulation.refuse = None
    cluster.settle(wait=120)
    answer = explain(shell, cluster, "train", "--no-suggestions")
    assert (answer["imminent"], answer["broken"]["has"]) == ("", 1)


@pytest.mark.parametrize("api", ["volcano", "kueue"])
def test_an_eviction_for_an_overrun_is_worded_plainly(shell, api):
    queue, local = kueue.queues(cpu=8)
    setup = [builders.node(cpu=8), kueue.flavor(), merge(queue, GATHERS), local]
    make = gang if api == "volcano" else kueue.job
    first, liar = estimated(make("first", 1, 4), "1h"), timed(estimated(make("liar", 1, 2), "5m"), "20m")
    steps = *setup, first, timed(make("big", 1, 8), "1s"), liar, timed(builders.node("tiny", cpu=0), "30m")
    before, end = shell.file(*steps), shell.file(builders.deleted(make("first", 1, 4)))
    whole = shell.file(*(timed(each, run_time="1h") if each is first else each for each in steps))
    words = "it has overrun its pumice.dev/estimate in room that is reserved for default/big"
    told = shell.json("explain", "liar", "-f", before, "-f", end, "--no-suggestions")
    assert [each["reason"] for each in told["evictions"]] == [words]
    assert [each["message"] for each in told["history"] if each["event"] == "evicted"] == [words]
    assert shell.json("diff", "--snapshot", before, "-f", end, status=1)["jobs"]["default/liar"]["reason"] == words
    shell.run("simulate", whole, "--report", "report.html")
    assert "has overrun its" in (shell.folder / "report.html").read_text()
