"""Reservations have a time, and the same rules hold for Volcano's Queues and for ClusterQueues that opt in."""

import pytest
from pytest import param

from pumice.manifests.kinds import BATCH_JOB, VOLCANO_JOB
from pumice.manifests.writes import patch
from pumice.model.records import Evicted, Placed
from pumice.reservations.timeline import Timeline
from pumice.testing import objects
from tests.integrations import objects as batch
from tests.kueue import objects as kueue
from tests.volcano.vcjobs import task, vcjob

MINUTE = 60


class Site:
    """Two nodes of 4 CPUs, and the queues `a` and `b`, which borrow all that they use unless they are given a share."""

    def __init__(self, cluster, api):
        self.cluster, self.api, self.began, self.records = cluster, api, cluster.now, []
        self.started = {}
        cluster.node("n1", cpu=4).node("n2", cpu=4)
        cluster.simulation.on_step.append(self._watch)
        self.shares()

    def _watch(self, step):
        self.records += step.records
        for record in step.records:
            if isinstance(record, Placed):
                name = record.job.removeprefix("default/").removeprefix("job-").split("-")[0]
                self.started.setdefault(name, round((self.cluster.now - self.began) / MINUTE))

    def shares(self, a=0, b=0, **spec):
        if self.api == "volcano":
            for name, share in ("a", a), ("b", b):
                self.cluster.queue(name, **({"deserved": {"cpu": share}} if share else {}))
            return self
        notes = {"pumice.dev/gather-after": "10m", "pumice.dev/fit-nodes": str(self.api == "fit-nodes").lower()}
        self.cluster.apply(kueue.flavor(), kueue.cohort("all", cpu=8 - a - b))
        for name, share in ("a", a), ("b", b):
            self.cluster.apply(*kueue.queue(name, share, "all", annotations=notes, **spec))
        return self

    def job(self, name, cpu=1, pods=1, queue="a", runs=None, estimate=None, deadline=None):
        notes = {"pumice.dev/run-time": runs, "pumice.dev/estimate": estimate}
        notes = {key: value for key, value in notes.items() if value}
        pod = {"activeDeadlineSeconds": deadline} if deadline else {}
        if self.api == "volcano":
            made = vcjob(task(replicas=pods, cpu=cpu, pod={"schedulerName": "pumice", **pod}), name=name, queue=queue)
            made["metadata"]["annotations"] = notes
        else:
            made = batch.job(name, pods, cpu, queue, annotations=notes, pod=pod, completions=pods)
        self.cluster.apply(made).settle()
        return self

    def wait(self, time):
        self.run = self.cluster.settle(wait=time)
        return self

    @property
    def evicted(self):
        return {record.job.split("/")[1].removeprefix("job-").split("-")[0] for record in self.evictions}

    @property
    def evictions(self):
        return [record for record in self.records if isinstance(record, Evicted)]


@pytest.fixture(params=["volcano", "quota", "fit-nodes"])
def site(request, cluster):
    return Site(cluster, request.param)


@pytest.fixture
def reserved(site):
    """After 15 minutes: `wide` needs everything, and waits for `first`, which ends at the full hour as it declared."""
    return site.job("first", 4, runs="1h", estimate="1h").job("wide", 4, 2, runs="1h").wait("15m")


@pytest.mark.parametrize("queue", ["a", "b"])
@pytest.mark.parametrize(
    ("declared", "starts"),
    [
        param({"estimate": "40m"}, 15, id="it ends in time"),
        param({"deadline": 40 * MINUTE}, 15, id="its deadline is in time"),
        param({"estimate": "50m"}, 120, id="it would end too late"),
        param({}, 120, id="it declares nothing"),
    ],
)
def test_only_a_job_that_ends_in_time_runs_in_reserved_room(reserved, queue, declared, starts):
    reserved.job("small", queue=queue, runs="5m", **declared).wait("3h")
    assert reserved.started == {"first": 0, "wide": 60, "small": starts}


def test_a_short_job_passes_equal_jobs_that_would_run_too_long(reserved):
    reserved.job("long", runs="2h", estimate="2h").job("short", runs="5m", estimate="5m").wait("3h")
    assert reserved.started == {"first": 0, "short": 15, "wide": 60, "long": 120}


def test_a_job_that_is_kept_out_is_told_for_whom_and_until_when(reserved):
    reason = reserved.job("small").wait(0).run.reasons["small"]
    assert "wide" in reason
    assert "is expected to start by" in reason


def test_a_job_starts_when_the_gang_that_kept_it_out_is_deleted(reserved):
    reserved.job("small").wait("5m").cluster.delete("wide", "Job")
    assert reserved.wait(0).started["small"] == 20


@pytest.mark.parametrize("api", ["volcano", "fit-nodes"])
def test_room_that_the_gang_does_not_need_stays_in_use(cluster, api):
    site = Site(cluster, api)
    site.job("first", 3, runs="1h", estimate="1h").job("second", 3, runs="5h", estimate="5h").job("mid", 4).wait("15m")
    site.job("one").job("two").wait("1h")
    assert site.started == {"first": 0, "second": 0, "one": 15, "mid": 60}


def test_another_queue_within_its_share_passes(reserved):
    reserved.shares(a=4, b=1).job("owed", queue="b").job("borrower", queue="b")
    assert reserved.started == {"first": 0, "owed": 15}


def test_nothing_is_reserved_behind_a_service(site):
    marks = {"kueue.x-k8s.io/pod-group-serving": "true"}
    service = batch.pod("web", group="web", total=1, annotations=marks, labels=batch.queued("a"))
    if site.api == "volcano":
        service = batch.replicated("Deployment", "web", 1) | {"metadata": {"name": "web"}}
    site.cluster.apply(service)
    assert site.wait(0).job("wide", 4, 2).wait("15m").job("small").started["small"] == 15


def test_behind_an_unknown_end_room_idles_for_two_hours_and_the_gang_still_starts(site):
    site.job("first", 4, runs="5h").job("wide", 4, 2, runs="1h").wait("15m").job("small", runs="1h").wait("4h")
    assert 120 <= site.started["small"] <= 135
    site.job("later", runs="2h").wait("1h").job("last", runs="1h").wait("4h")
    assert (site.started["later"], site.started["wide"], site.started["last"]) == (255, 375, 435)


def test_the_two_hours_do_not_run_while_another_gang_has_the_queues_reservation(cluster):
    cluster.node("n1", cpu=4).node("n2", cpu=4).running("first", cpu=4).submit("wide", cpu=4, pods=2)
    cluster.settle(actions="enqueue, allocate", wait="15m")
    cluster.submit("small").submit("urgent", cpu=4, pods=2, priority=10).settle(wait="11m")
    cluster.submit("tiny", cpu="100m").settle(wait="100m")
    assert cluster.delete("urgent").settle(wait="90m").running == {"first"}
    assert cluster.settle(wait="30m").running == {"first", "small", "tiny"}


def test_a_job_that_got_in_by_a_false_estimate_gives_way_once_only_it_is_in_the_way(reserved):
    reserved.job("liar", runs="9h", estimate="5m").wait("40m")
    assert reserved.evicted == set()
    reserved.wait("10m")
    assert (reserved.evicted, reserved.started["wide"] <= 61) == ({"liar"}, True)
    assert "pumice.dev/estimate" in reserved.evictions[0].message


def forget(cluster, how):
    """Have the scheduler start anew, with only the API to go by."""
    if how == "restart":
        cluster.restart().settle()
    else:
        cluster.settle(actions="enqueue, allocate")


@pytest.mark.parametrize("how", ["restart", "new conf"])
@pytest.mark.parametrize("after", [1, 20, 50], ids=["in time", "overrun", "when only it is in the way"])
@pytest.mark.parametrize("queue", ["a", "b"])
def test_a_false_estimate_gains_nothing_by_a(reserved, how, after, queue):
    budget = objects.manifest("policy/v1", "PodDisruptionBudget", "all", spec={"selector": {}, "maxUnavailable": 0})
    reserved.cluster.apply(budget)
    reserved.job("liar", queue=queue, runs="9h", estimate="5m").wait(f"{after}m")
    forget(reserved.cluster.delete(budget), how)
    reserved.wait("1h")
    assert (reserved.evicted, reserved.started["wide"] <= max(61, 16 + after)) == ({"liar"}, True)


def test_a_restart_spares_what_ran_before_the_reservation(site):
    site.job("first", 4, runs="1h", estimate="5m").job("wide", 4, 2).wait("1m")
    site.job("early", runs="1h", estimate="5m").wait("20m").cluster.restart()
    assert (site.wait("2h").evicted, site.started["wide"]) == (set(), 61)


def test_a_restart_spares_what_passed_within_its_share(reserved):
    reserved.shares(a=4, b=1).job("owed", queue="b", runs="2h", estimate="5m").wait("20m").cluster.restart()
    assert (reserved.wait("3h").evicted, reserved.started["wide"]) == (set(), 135)


def test_a_restart_spares_what_passed_by_its_priority(cluster):
    cluster.node("n1", cpu=8).running("first", cpu=4).submit("wide", cpu=8).settle(wait="15m")
    cluster.submit("urgent", priority=10, annotations={"pumice.dev/estimate": "5m"}).settle(wait="10m")
    assert cluster.restart().delete("first").settle(wait="1h").running == {"urgent"}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("liars", [["volcano"], ["fit-nodes"], ["volcano", "fit-nodes"]], ids="+".join)
@pytest.mark.parametrize("api", ["volcano", "fit-nodes"])
def test_a_false_estimate_gains_nothing_from_a_gang_of_either_api(cluster, api, liars, restart):
    Site(cluster, "fit-nodes" if api == "volcano" else "volcano")
    site = Site(cluster, api)
    site.job("first", 4, runs="1h", estimate="1h").job("wide", 4, 2, runs="1h").wait("15m")
    for site.api in liars:
        site.job(site.api[:3], queue="b", runs="9h", estimate="5m").wait("1m")
    if restart:
        cluster.restart()
    assert site.wait("40m").evicted == set()
    assert (site.wait("10m").evicted, site.started["wide"] <= 61) == ({each[:3] for each in liars}, True)
    assert all("pumice.dev/estimate" in each.message for each in site.evictions)


def test_a_waiting_workload_evicts_a_volcano_job_only_once_no_veto_holds(cluster):
    site = Site(cluster, "fit-nodes")
    site.job("first", 4, runs="1h", estimate="1h").job("wide", 4, 2, runs="1h").wait("15m")
    budget = objects.manifest("policy/v1", "PodDisruptionBudget", "all", spec={"selector": {}, "maxUnavailable": 0})
    site.api = "volcano"
    cluster.apply(budget)
    assert site.job("liar", queue="default", runs="9h", estimate="5m").wait("1h").evicted == set()
    cluster.delete(budget)
    assert (site.wait("2m").evicted, site.started["wide"] <= 76) == ({"liar"}, True)


def test_a_job_that_overruns_by_seconds_is_left_to_finish(reserved):
    reserved.job("late", runs="45m30s", estimate="45m").wait("1h")
    assert (reserved.evicted, reserved.started["wide"] <= 61) == (set(), True)


def test_an_overrun_evicts_no_job_that_would_have_started_anyway(site):
    site.job("first", 4, runs="1h", estimate="5m").job("wide", 4, 2).wait("2h")
    assert (site.evicted, site.started["wide"]) == (set(), 60)


@pytest.mark.parametrize(("share", "evicted"), [param(20, set(), id="ample"), param(7, {"small"}, id="all needed")])
def test_off_the_reserved_nodes_an_overrun_counts_only_if_the_job_took_the_reserved_share(cluster, share, evicted):
    site = Site(cluster, "volcano").shares(a=share)
    site.job("first", 4, runs="5h", estimate="1h").job("second", 3, runs="30m", estimate="2h").job("whole", 4)
    site.wait("15m").job("small", runs="9h", estimate="5m").wait("30m")
    assert (site.started["small"], site.evicted) == (15, evicted)


@pytest.mark.parametrize("queue", ["a", "b"])
def test_a_false_estimate_gains_no_quota_under_a_parents_capability(cluster, queue):
    def times(runs, estimate):
        return {"pumice.dev/run-time": runs, "pumice.dev/estimate": estimate}

    cluster.node("n1", cpu=40).queue("both", capability={"cpu": 8}).queue("a", parent="both").queue("b", parent="both")
    cluster.submit("first", cpu=4, queue="a", annotations=times("1h", "1h")).settle()
    cluster.submit("wide", cpu=8, queue="a").settle(wait="15m")
    assert "liar" in cluster.submit("liar", queue=queue, annotations=times("9h", "5m")).settle().running
    run = cluster.settle(wait="1h")
    assert (run.evicted, run.running) == ({"liar"}, {"wide"})


def test_a_longer_estimate_saves_a_running_job(reserved):
    reserved.job("grown", runs="2h", estimate="5m").wait("2m")
    kind = VOLCANO_JOB if reserved.api == "volcano" else BATCH_JOB
    longer = {"metadata": {"annotations": {"pumice.dev/estimate": "2h"}}}
    reserved.cluster.simulation.api.write(patch(kind, reserved.cluster.get("grown", "Job"), longer))
    reserved.wait("3h")
    assert (reserved.evicted, reserved.started["wide"]) == (set(), 135)


def test_a_veto_protects_a_job_that_overran(reserved):
    budget = {"selector": {}, "maxUnavailable": 0}
    reserved.cluster.apply(objects.manifest("policy/v1", "PodDisruptionBudget", "all", spec=budget))
    assert reserved.job("liar", runs="2h", estimate="5m").wait("1h").evicted == set()


@pytest.mark.parametrize("api", ["volcano", "fit-nodes"])
def test_the_node_that_is_free_soonest_is_reserved_even_if_it_is_the_fuller_one(cluster, api):
    site = Site(cluster, api)
    site.job("slow", 2, runs="5h", estimate="5h").job("quick", 3, runs="1h", estimate="1h").job("whole", 4).wait("15m")
    site.job("two", 2).job("one").wait("1h")
    assert site.started == {"slow": 0, "quick": 0, "two": 15, "whole": 60}


def test_under_strict_fifo_no_short_job_passes(cluster):
    site = Site(cluster, "quota").shares(queueingStrategy="StrictFIFO")
    site.job("first", 4, runs="1h", estimate="1h").job("wide", 4, 2, runs="1h").wait("15m")
    assert site.job("small", runs="5m", estimate="5m").wait("3h").started["small"] == 120


def test_a_workload_reserves_the_flavor_that_is_free_soonest_and_leaves_the_other_open(cluster):
    cluster.apply(kueue.flavor("x"), kueue.flavor("y"))
    cluster.apply(*kueue.queue("a", {"x": 4, "y": 4}, annotations={"pumice.dev/gather-after": "10m"}))
    slow, quick = ({"pumice.dev/estimate": time} for time in ("5h", "1h"))
    kueue.one_by_one(cluster, kueue.workload("a1", 3, annotations=slow), kueue.workload("a2", 3, annotations=quick))
    cluster.apply(kueue.workload("a3", 4)).settle(wait="11m")
    run = kueue.one_by_one(cluster, kueue.workload("a4"), kueue.workload("a5"))
    assert (run.admitted, run.flavors["a4"]) == ({"a1", "a2", "a4"}, {"main": {"cpu": "x"}})


def test_later_workloads_do_not_use_up_the_nominal_quota_that_a_workload_waits_for(cluster):
    site = Site(cluster, "quota").shares(a=4, b=0, preemption=kueue.RECLAIMS)
    site.job("own", 2, runs="1h", estimate="1h").job("loan", 1, 6, queue="b", estimate="9h").job("owed", 4).wait("15m")
    site.job("later", 2).wait("40m")
    assert (site.started, site.evicted) == ({"own": 0, "loan": 0}, set())
    assert site.wait("10m").started["owed"] <= 61


@pytest.mark.parametrize(("comes", "passes"), [("15m", True), ("45m", False)])
def test_a_workload_that_has_waited_long_to_borrow_gathers_its_nominal_quota_too(cluster, comes, passes):
    """It could borrow 30 minutes before its own quota is free, but `b` is about to take that room by right."""
    site = Site(cluster, "quota").shares(a=4, b=4, preemption=kueue.RECLAIMS)
    site.job("own", 2, runs="3h", estimate="3h").job("theirs", 3, queue="b", runs="150m", estimate="150m")
    site.job("owed", 4).job("next", 4, queue="b").wait(comes).job("later").wait("4h")
    assert ("later" in site.started, site.started.get("owed")) == ((True, None) if passes else (False, 180))


def test_no_reserved_room_is_lent_on_a_guess_where_declared_ends_suffice(cluster):
    cluster.node("n1", cpu=3).node("n2", cpu=3)
    cluster.running("part", on="n1", annotations={"pumice.dev/estimate": "5h"})
    cluster.running("most", on="n2", cpu=2, annotations={"pumice.dev/estimate": "6h"})
    cluster.running("rest", on="n2", annotations={"pumice.dev/estimate": "9h"})
    cluster.submit("wide", cpu=2, pods=2).settle(wait="11m")
    assert cluster.submit("one").submit("two").settle().waiting == {"wide", "two"}


def test_quota_that_is_reserved_for_admission_takes_no_share_from_an_admitted_job(cluster):
    cluster.node("n1", cpu=8).queue("a", priority=1).queue("b", deserved={"cpu": 4}, capability={"cpu": 5})
    cluster.running("ours", cpu=3, queue="a").running("theirs", cpu=2, queue="b", group={"minResources": {"cpu": 2}})
    cluster.submit("wide", cpu=8, queue="a").submit("unadmitted", cpu=4, queue="b", group={"minResources": {"cpu": 4}})
    cluster.settle(actions="enqueue, allocate", wait="11m")
    assert "owed" in cluster.submit("owed", queue="b").settle().running


def test_the_timeline_keeps_nothing_of_a_queue_whose_pods_have_gone(cluster):
    cluster.node("n1").queue("brief").running("job", queue="brief").settle()
    timeline, queue = Timeline(cluster.simulation.engine.cluster), cluster.job("job").queue
    timeline.update(cluster.now)
    assert len(timeline.in_queue(queue)) == 1
    cluster.delete("job").settle()
    timeline.update(cluster.now)
    assert timeline.in_queue(queue) == []
    assert not any(queue in each for each in vars(timeline).values() if isinstance(each, dict))


def test_gang_after_gang_does_not_keep_the_same_room_idle(site):
    site.job("first", 4)
    for number in range(4):
        site.job(f"wide{number}", 4 if number % 2 else "3900m", 2)
    assert site.wait("15m").job("small").wait("3h").started["small"] <= 135


@pytest.fixture
def capped(cluster):
    """As `reserved`, but on ample nodes, where a `capability` keeps `wide` from being admitted."""
    site = Site(cluster, "volcano")
    cluster.node("n3", cpu=64).queue("a", capability={"cpu": 8})
    return site.job("first", 4, runs="1h", estimate="1h").job("wide", 4, 2, runs="1h").wait("15m")


@pytest.mark.parametrize(("declared", "starts"), [({"estimate": "40m"}, 15), ({"deadline": 600}, 15), ({}, 120)])
def test_a_job_without_pods_yet_is_admitted_to_reserved_quota_if_it_ends_in_time(capped, declared, starts):
    assert capped.job("small", runs="5m", **declared).wait("3h").started == {"first": 0, "wide": 60, "small": starts}


def test_a_false_estimate_gains_no_quota_from_a_gang_that_waits_for_admission(capped):
    capped.job("liar", runs="9h", estimate="5m").wait("40m")
    assert (capped.started["liar"], capped.evicted) == (15, set())
    capped.wait("10m")
    assert (capped.evicted, capped.started["wide"] <= 61) == ({"liar"}, True)


@pytest.mark.parametrize("estimate", ["1h", None])
def test_an_admitted_workload_keeps_its_reserved_nodes_until_its_pods_exist(cluster, estimate):
    site = Site(cluster, "fit-nodes")
    site.job("first", 4, runs="1h", estimate=estimate).job("wide", 4, 2, runs="1h").wait("15m")
    site.api = "volcano"
    site.job("small", queue="default", runs="1h").wait("3h")
    assert site.started == {"first": 0, "wide": 60, "small": 120}


@pytest.mark.parametrize("why", ["its pod is larger than any node", "a node is cordoned"])
def test_a_job_that_waits_for_admission_and_could_never_fit_holds_no_quota(cluster, why):
    site = Site(cluster, "volcano")
    cluster.queue("a", capability={"cpu": 8})
    site.job("first", 2)
    if why == "a node is cordoned":
        cluster.apply(objects.node("n2", {"cpu": 4}, unschedulable=True))
    site.job("wide", *((4, 2) if why == "a node is cordoned" else (8, 1)))
    assert site.wait("15m").job("small").started["small"] == 15


@pytest.mark.parametrize(("stood", "passes"), [("5m", True), ("55m", False)])
def test_the_longer_a_gang_has_gathered_the_further_behind_a_queue_must_be_to_pass_it(cluster, stood, passes):
    site = Site(cluster, "volcano").shares(a=1, b=1)
    site.job("ours", 3, estimate="9h").job("theirs", 2, queue="b", estimate="9h").job("wide", 4, 2).wait("11m")
    site.job("later").wait(stood).job("small", queue="b")
    assert set(site.started) == {"ours", "theirs", *["small"] * passes}


@pytest.mark.parametrize(("share", "starts"), [(16, "late"), (12, "old")], ids=["within its share", "borrowing"])
def test_an_old_reservation_of_a_borrower_does_not_go_before_a_queue_within_its_share(cluster, share, starts):
    cluster.queue("a", deserved={"gpu": 12}).queue("b", deserved={"gpu": share})
    for number, queue in enumerate("aaab"):
        cluster.node(f"n{number}", gpu=8).running(f"on-{number}", on=f"n{number}", queue=queue, gpu=8)
    cluster.submit("old", queue="a", gpu=8).settle(actions="enqueue, allocate", wait="11m")
    cluster.submit("younger", queue="a", gpu=8).settle(wait="1h")
    cluster.submit("late", queue="b", gpu=8).settle(wait="1m")
    assert cluster.delete("on-0").settle().running & {"old", "late"} == {starts}


def test_a_short_job_does_not_reclaim_the_share_that_a_gang_ahead_of_it_waits_for(site):
    site.shares(a=4, b=1, **({} if site.api == "volcano" else {"preemption": kueue.RECLAIMS}))
    site.job("own", 2, runs="1h", estimate="1h")
    for number in range(3):
        site.job(f"loan{number}", 2, queue="b", estimate="9h")
    site.job("owed", 4).wait("15m").job("short", 2, runs="5m", estimate="5m").wait("30m")
    assert (site.evicted, "short" in site.started) == (set(), False)


@pytest.mark.parametrize("api", ["quota", "fit-nodes"])
def test_a_later_workload_does_not_reclaim_past_a_reservation_however_much_its_victim_would_free(cluster, api):
    site = Site(cluster, api).shares(a=4, b=1, preemption=kueue.RECLAIMS)
    site.job("own", 1, estimate="9h").job("loan", 3, 2, queue="b", runs="1h", estimate="1h")
    site.job("owed", 4).wait("15m").job("later", 2).wait("30m")
    assert (site.evicted, site.started) == (set(), {"own": 0, "loan": 0})
    assert site.wait("20m").started["owed"] == 60
