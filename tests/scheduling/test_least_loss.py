"""At the lowest priority that suffices, the victims are those that lose the least work."""

import pytest
from pytest import param

from pumice.api import hookimpl
from pumice.model.records import Evicted
from pumice.model.values import format_time
from pumice.testing import objects

CHECKPOINT = "pumice.dev/checkpointed-at"
URGENT = {"priority": 100}


def choices(run):
    return {record.choice for record in run.records if isinstance(record, Evicted)}


@pytest.mark.parametrize(
    ("many", "one", "evicted"),
    [param("1m", "9h", "many", id="four young pods"), param("9h", "8h", "one", id="one larger pod, a little younger")],
)
def test_the_loss_is_size_times_time_whatever_the_number_of_pods(cluster, many, one, evicted):
    cluster.node("n1", gpu=4).node("n2", gpu=4)
    cluster.running("many", on="n1", pods=4, gpu=1, age=many).running("one", on="n2", gpu=4, age=one)
    assert cluster.submit("urgent", gpu=4, **URGENT).settle().evicted == {evicted}


def test_a_restart_costs_minutes_even_for_a_pod_that_has_just_started(cluster):
    cluster.node("n1", gpu=8).node("n2", gpu=1)
    cluster.running("large", on="n1", gpu=8, age="1s").running("small", on="n2", gpu=1, age="10m")
    assert cluster.submit("urgent", gpu=1, **URGENT).settle().evicted == {"small"}


def test_a_gang_costs_all_of_its_pods_and_counts_for_all_the_nodes_that_it_frees(cluster):
    for name in ("n1", "n2", "n3", "n4"):
        cluster.node(name, gpu=4)
    cluster.running("gang", on=["n1", "n2"], pods=2, gpu=4, age="2h")
    cluster.running("lone", on="n3", gpu=4, age="3h").running("other", on="n4", gpu=4, age="3h")
    assert cluster.submit("two", pods=2, gpu=4, **URGENT).settle().evicted == {"gang"}


def test_whole_plans_are_compared_where_the_cheapest_first_step_leads_astray(cluster):
    for name in ("n1", "n2", "n3"):
        cluster.node(name, gpu=4)
    cluster.running("lone", on="n1", gpu=4, age="2h").running("gang", on=["n2", "n3"], pods=2, gpu=4, age="3h")
    cluster.node("n4", gpu=4).running("old", on="n4", gpu=4, age="5h")
    run = cluster.submit("two", pods=2, gpu=4, **URGENT).settle()
    assert run.evicted == {"gang"}
    assert choices(run) == {"at the lowest priority that suffices, no other victims would lose less work"}


def test_below_the_priority_that_is_needed_only_the_loss_counts(cluster):
    cluster.node("n1", gpu=2).node("n2", gpu=2).node("n3", gpu=2)
    cluster.running("low", on="n1", gpu=2, priority=1, age="9h")
    never = {"priority": 5, "spec": {"preemptionPolicy": "Never"}}
    cluster.running("mid", on="n2", gpu=2, **never).running("mid-2", on="n3", gpu=2, **never)
    assert cluster.submit("urgent", pods=2, gpu=2, **URGENT).settle().evicted == {"mid", "mid-2"}


@pytest.mark.parametrize("on", ["Pod", "PodGroup"])
@pytest.mark.parametrize(
    ("offset", "evicted"),
    [
        param(-60, "saved", id="a minute ago"),
        param(-9 * 3600, "unsaved", id="long ago"),
        param(60, "saved", id="by a clock that is ahead"),
        param(86400, "unsaved", id="tomorrow"),
        param(None, "unsaved", id="no time at all"),
    ],
)
def test_a_checkpoint_resets_the_time(cluster, on, offset, evicted):
    cluster.node("n1", gpu=2).running("saved", gpu=1, age="10h").running("unsaved", gpu=1, age="6h").settle()
    saved = cluster.get("saved-0" if on == "Pod" else "saved", on)
    text = "just now" if offset is None else format_time(cluster.now + offset)
    annotations = saved["metadata"].get("annotations", {}) | {CHECKPOINT: text}
    cluster.apply(saved | {"metadata": saved["metadata"] | {"annotations": annotations}})
    run = cluster.submit("urgent", gpu=1, **URGENT).settle()
    assert run.evicted == {evicted}
    assert ("InvalidCheckpoint" in {event.reason for event in run.events}) == (offset is None)


@pytest.mark.parametrize("on", ["Pod", "PodGroup"])
def test_a_checkpoint_gives_no_waiting_job_another_turn(cluster, on):
    turns = []

    class Counter:
        @hookimpl
        def job_valid(self, job):
            turns.append(job.name)

    cluster.node("n1", gpu=1).running("saved", gpu=1).submit("waiting", gpu=1).settle(["gang", Counter])
    saved, before = cluster.get("saved-0" if on == "Pod" else "saved", on), len(turns)
    annotations = saved["metadata"].get("annotations", {}) | {CHECKPOINT: format_time(cluster.now)}
    cluster.apply(saved | {"metadata": saved["metadata"] | {"annotations": annotations}}).settle()
    assert len(turns) == before > 0


def test_a_driver_costs_the_executors_that_it_owns(cluster):
    cluster.node("n1", cpu=3).node("n2", cpu=6).running("driver", on="n1", cpu=3, age="1h").settle()
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "driver-0"}
    owner["uid"] = cluster.get("driver-0", "Pod")["metadata"]["uid"]
    metadata = {"ownerReferences": [owner], "annotations": {objects.GROUP_NAME: "driver"}}
    cluster.apply(*(objects.pod(f"executor-{n}", {"cpu": 2}, metadata, schedulerName="pumice") for n in range(3)))
    cluster.settle(wait="100h")
    assert cluster.submit("urgent", cpu=3, **URGENT).settle().nodes["driver"] == {"n1": 1, "n2": 1}


def volcano_job(name, gpus, replicas, *, priority=0, task=None, pod=None, **spec):
    template = {"spec": objects.pod(name, {"gpu": gpus}, **(pod or {}))["spec"]}
    tasks = [{"name": "worker", "replicas": replicas, "minAvailable": 1, "template": template, **(task or {})}]
    spec |= {"schedulerName": "pumice", "minAvailable": 1, "tasks": tasks}
    rank = objects.priority_class(priority)
    return rank, objects.manifest(
        "batch.volcano.sh/v1alpha1", "Job", name, spec=spec | {"priorityClassName": rank["metadata"]["name"]}
    )


def on(event, action):
    return {"policies": [{"event": event, "action": action}]}


@pytest.mark.parametrize(
    ("options", "evicted"),
    [
        param({}, "train", id="no policy"),
        param(on("PodEvicted", "RestartJob"), "lone", id="RestartJob"),
        param(on("*", "AbortJob"), "lone", id="AbortJob on any event"),
        param(on("PodFailed", "RestartJob"), "train", id="another event"),
        param({"task": on("PodEvicted", "RestartTask")}, "lone", id="RestartTask"),
        param({"task": on("PodEvicted", "RestartPod")} | on("*", "RestartJob"), "train", id="the task's comes first"),
    ],
)
def test_a_pod_costs_what_its_jobs_policy_restarts(cluster, options, evicted):
    cluster.node("n1", gpu=4).running("lone", gpu=1, age="1h")
    cluster.apply(*volcano_job("train", 1, 3, **options)).settle(wait="5h")
    assert cluster.submit("urgent", gpu=1, **URGENT).settle().evicted == {evicted}


def test_pods_that_restart_together_are_paid_for_once_in_a_large_cluster(cluster):
    for number in range(60):
        cluster.node(f"n{number}", gpu=8)
    cluster.running("old", pods=59, gpu=8, min_member=1, age="2h")
    rank, job = volcano_job("train", 1, 8, task=on("PodEvicted", "RestartTask") | {"minAvailable": 0})
    job["spec"]["tasks"].append({"name": "ps", "replicas": 1, "template": {"spec": objects.pod("ps", {})["spec"]}})
    job["spec"]["tasks"][1]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "1m"}}
    cluster.apply(rank, job).settle(wait="1h")
    assert cluster.submit("urgent", gpu=8, **URGENT).settle().lost == {"train": 8}


def test_a_job_that_would_restart_is_credited_with_all_the_room_that_it_frees(cluster):
    for number in range(120):
        cluster.node(f"n{number}", gpu=1)
    for number in range(60):
        cluster.running(f"old-{number}", on=f"n{number}", gpu=1, age="4h")
    cluster.apply(*volcano_job("train", 1, 60, **on("PodEvicted", "RestartJob"))).settle()
    assert cluster.submit("urgent", pods=60, gpu=1, **URGENT).settle().evicted == {"train"}


def test_a_protected_pod_is_not_restarted_by_evicting_another(cluster):
    rank, job = volcano_job("train", 1, 2, **on("PodEvicted", "RestartJob"))
    master = job["spec"]["tasks"][0] | {"name": "master", "replicas": 1, "minAvailable": 0}
    master["template"] = master["template"] | {"metadata": {"annotations": {"volcano.sh/preemptable": "false"}}}
    job["spec"]["tasks"].append(master)
    cluster.node("n1", gpu=3).apply(rank, job).settle()
    assert not cluster.submit("urgent", gpu=1, **URGENT).settle().evicted


def test_a_claim_for_one_more_pod_does_not_shield_a_jobs_others(cluster):
    cluster.node("n1", gpu=8).node("n2", gpu=1).node("n3", gpu=8)
    cluster.running("slow", on="n2", gpu=1, spec={"terminationGracePeriodSeconds": 3600})
    cluster.running("mid", on="n3", gpu=8, priority=50).running("low", on="n1", pods=8, min_member=1, gpu=1, priority=1)
    cluster.settle()
    cluster.apply(objects.pod("more", {"gpu": 1}, {"annotations": {objects.GROUP_NAME: "low"}}, schedulerName="pumice"))
    cluster.simulation.settle(until=cluster.now + 5)
    assert cluster.job("low").claim
    assert "mid" not in cluster.submit("urgent", gpu=8, **URGENT).settle().evicted


def test_a_pod_is_not_priced_with_one_of_lower_priority_that_could_not_go_in_its_place(cluster):
    cluster.node("n1", gpu=2).running("other", gpu=1, age="5h").running("job", cpu=60, age="9h")
    metadata = {"annotations": {objects.GROUP_NAME: "job", "volcano.sh/task-priority": "9"}}
    cluster.apply(objects.pod("young", {"gpu": 1}, metadata, schedulerName="pumice")).settle()
    assert cluster.submit("urgent", gpu=1, **URGENT).settle().lost == {"job": 1}


def test_a_jobs_pods_go_in_the_order_of_their_own_priority(cluster):
    cluster.node("n1", gpu=2).submit("job", pods=0, min_member=1)
    for name, priority in (("old", "1"), ("young", "9")):
        metadata = {"annotations": {objects.GROUP_NAME: "job", "volcano.sh/task-priority": priority}}
        cluster.apply(objects.pod(name, {"gpu": 1}, metadata, schedulerName="pumice")).settle(wait="1h")
    run = cluster.submit("urgent", gpu=1, **URGENT).settle()
    assert [record.pods for record in run.records if isinstance(record, Evicted)] == [("default/old",)]


@pytest.mark.parametrize(
    ("second", "filler", "evicted"),
    [
        param({}, {}, {"first"}, id="it would preempt"),
        param({"nodeSelector": {"pool": "fast"}}, {}, {"second"}, id="it cannot use the other node"),
        param({}, {"annotations": {"volcano.sh/preemptable": "false"}}, {"second"}, id="the other job is protected"),
    ],
)
def test_a_victim_costs_the_job_that_it_would_preempt_on_its_return(cluster, second, filler, evicted):
    fast = {"pool": "fast"}
    cluster.queue("a", deserved={"gpu": 2}).queue("b", deserved={"gpu": 3}).queue("owed", deserved={"gpu": 4})
    cluster.node("n1", gpu=4, labels=fast).node("n2", gpu=4, labels=fast)
    cluster.running("first", queue="a", gpu=4, priority=5, age="1h")
    cluster.apply(*volcano_job("second", 4, 1, priority=5, queue="b", pod=second)).settle()
    cluster.node("slow", gpu=4).running("filler", on="slow", queue="b", gpu=4, **filler).settle(wait="9h")
    assert cluster.submit("serve", queue="owed", gpu=4, spec={"nodeSelector": fast}).settle().evicted == evicted


@pytest.mark.parametrize(
    ("young", "old", "old_priority", "evicted"),
    [
        param(3600, 30, 0, "old", id="much sooner"),
        param(120, 30, 0, "young", id="a little sooner"),
        param(900, 600, 0, "young", id="both are slow"),
        param(3600, 30, 1, "young", id="of higher priority"),
    ],
)
def test_a_slow_victim_is_passed_over_for_one_that_stops_much_sooner(cluster, young, old, old_priority, evicted):
    grace = "terminationGracePeriodSeconds"
    cluster.node("n1", gpu=2).running("young", gpu=1, age="1m", spec={grace: young})
    cluster.running("old", gpu=1, age="9h", spec={grace: old}, priority=old_priority)
    assert cluster.submit("urgent", gpu=1, **URGENT).settle().evicted == {evicted}


def test_victim_order_comes_after_priority_and_before_the_loss(cluster):
    class OldestFirst:
        @hookimpl
        def victim_order(self, victim):
            return victim.started_at

    cluster.node("n1", gpu=3).running("young", gpu=1, age="1m").running("old", gpu=1, age="1h")
    cluster.running("higher", gpu=1, age="9h", priority=1).submit("urgent", gpu=1, **URGENT)
    assert cluster.settle(["priority", "gang", OldestFirst]).evicted == {"old"}


def test_among_equal_losses_no_gang_is_broken(cluster):
    cluster.node("n1", gpu=4).running("a-gang", pods=2, gpu=1).running("elastic", pods=2, min_member=0, gpu=1)
    assert cluster.submit("urgent", gpu=2, **URGENT).settle().lost == {"elastic": 2}


def test_a_large_plan_says_how_far_it_can_be_from_the_least(cluster):
    for number in range(15):
        cluster.node(f"n{number}", gpu=4)
    for number in range(60):
        cluster.running(f"job-{number}", on=f"n{number % 15}", gpu=1, age=f"{1 + number * 7 % 60}m")
    run = cluster.submit("urgent", pods=6, gpu=4, **URGENT).settle()
    ages = sorted(sum(1 + number * 7 % 60 for number in range(node, 60, 15)) for node in range(15))
    assert sum(1 + int(name.removeprefix("job-")) * 7 % 60 for name in run.evicted) == sum(ages[:6])
    assert choices(run) == {"at the lowest priority that suffices, no other victims would lose less work"}


def test_restoring_a_capability_loses_the_least_too(cluster):
    converges = {"annotations": {"pumice.dev/converge": "true"}}
    cluster.node("n1", gpu=8).queue("q", capability={"gpu": 8}, **converges)
    cluster.running("large", queue="q", gpu=6, age="1h").running("small", queue="q", gpu=2, age="2h").settle()
    assert cluster.queue("q", capability={"gpu": 6}, **converges).settle(wait="2m").evicted == {"small"}


def test_the_replicas_of_a_deployment_are_planned_for_together(cluster):
    for number in range(70):
        cluster.node(f"n{number}", gpu=4)
        size = {"gpu": 4, "age": "2h"} if number < 10 else {"pods": 4, "min_member": 1, "gpu": 1, "age": "3h"}
        cluster.running(f"{'large' if number < 10 else 'small'}-{number}", on=f"n{number}", **size)
    run = cluster.submit("web", pods=40, min_member=1, gpu=1, **URGENT).settle()
    assert run.evicted == {f"large-{number}" for number in range(10)}
