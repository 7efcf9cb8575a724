"""Each promise is broken on purpose, by a sabotaged plugin or engine, and the checker must name it."""

from dataclasses import replace

import pytest
from pytest import param

from pumice.api import Reason, hookimpl
from pumice.loading import load_conf
from pumice.model.records import Evicted, LoopStopped, Placed
from pumice.testing import BrokenPromise, Cluster
from pumice.testing.confs import make_conf
from tests.promises import kueue_side
from tests.promises.mutation import Mutant
from tests.promises.volcano_side import ONE_RACK, hyper_node, subgroup_policy


def _always(method, answer):
    return hookimpl(lambda self: answer, specname=method)


def sabotaged(plugin, conf=None, **answers):
    """The conf, or the default one, in which these hooks of one plugin always give these answers."""
    conf = conf or load_conf(None)
    hooks = {method: _always(method, answer) for method, answer in answers.items()}
    plugins = [replace(e, cls=type("Sabotaged", (e.cls,), hooks)) if e.name == plugin else e for e in conf.plugins]
    return replace(conf, plugins=tuple(plugins))


def gang_too_large(cluster):
    cluster.node("n1", cpu=4).running("old", cpu=2).submit("gang", pods=3)


def urgent_beside_a_gang(cluster):
    cluster.node("n1", cpu=4).running("gang", pods=4).submit("urgent", priority=9)


def urgent_beside_surplus(cluster):
    cluster.node("n1", cpu=4).running("elastic", pods=4, min_member=1).submit("urgent", priority=9)


def humble_beside_urgent(cluster):
    cluster.node("n1", cpu=4).running("urgent", pods=4, min_member=1, priority=9).submit("humble")


def two_queues(borrower):
    def build(cluster):
        cluster.node("n1", cpu=4).queue("a", deserved={"cpu": borrower}).queue("b", deserved={"cpu": 2})
        cluster.running("first", pods=4, min_member=1, queue="a").submit("second", queue="b")

    return build


def siblings_loan(cluster):
    cluster.node("n1", cpu=4).queue("a", deserved={"cpu": 4}).queue("b", deserved={"cpu": 2})
    cluster.queue("a1", parent="a", deserved={"cpu": 1})
    cluster.running("borrower", pods=4, min_member=1, queue="a1").submit("outsider", queue="b")


def capped_queue(cluster):
    cluster.node("n1", cpu=4).queue("a", capability={"cpu": 1}).submit("job", cpu=2, queue="a")


def room_to_spare(cluster):
    cluster.node("n1", cpu=4).node("small", cpu=1).submit("job", cpu=2)


def subgroup_across_racks(cluster):
    cluster.node("n1", cpu=1).node("n2", cpu=1).apply(*(hyper_node(f"rack-{n}", 1, "Node", [n]) for n in ("n1", "n2")))
    _subgroup(cluster, networkTopology=ONE_RACK)


def spare_subgroup(cluster):
    _subgroup(cluster.node("n1"))


def _subgroup(cluster, **limit):
    policy = subgroup_policy("job", "a", {"partitionSize": 2, "minPartitions": 0, **limit})
    cluster.submit(
        "job", pods=2, min_member=1, labels={"app": "job-a", "part": "0"}, group={"subGroupPolicy": [policy]}
    )


def workload_of_two(cluster, **asks):
    template = {
        "metadata": {
            "annotations": {f"{kueue_side.KUEUE}/podset-{key}-topology": level for key, level in asks.items()}
        },
        "spec": kueue_side.ONE_CPU["spec"] | {"schedulerName": "pumice"},
    }
    for name in ("n1", "n2"):
        cluster.node(name, cpu=1, labels={"rack": name, "pool": "main"})
    cluster.apply(*kueue_side.one_queue(cpus=2), *kueue_side.topology(["plain"]))
    cluster.apply(kueue_side.job("job", count=2, template=template))


def workload_across_racks(cluster):
    workload_of_two(cluster, required="rack")


TOPOLOGY, ANYWHERE = "network-topology-aware", {"task_domains": None}
GRANT, NO = {"may_grant": True, "grant_victim": True}, Reason("sabotage")


@pytest.mark.parametrize(
    ("build", "plugin", "answers", "broken"),
    [
        param(capped_queue, "capacity", {"allocatable": None}, "overcommitted: a queue", id="capability"),
        param(gang_too_large, "gang", {"job_ready": True}, "promise 1 .* part of a gang is bound", id="1, to start"),
        param(urgent_beside_a_gang, "gang", {"can_spare": True}, "promise 1 .* part of its minimum", id="1, to go"),
        param(urgent_beside_surplus, "gang", {"can_spare": False}, "promise 2 .* could have been spared", id="2"),
        param(humble_beside_urgent, "priority", GRANT | {"protect_victim": None}, "promise 3 .* higher", id="3"),
        param(two_queues(2), "capacity", {"may_reclaim": NO}, "promise 4 .* left unclaimed", id="4, too little"),
        param(two_queues(4), "capacity", GRANT, "promise 4 .* not above its share", id="4, too much"),
        param(siblings_loan, "capacity", GRANT, "promise 5 .* ancestor is not above", id="5"),
        param(room_to_spare, "capacity", {"allocatable": NO}, "promise 8 .* left waiting", id="8"),
        param(subgroup_across_racks, TOPOLOGY, ANYWHERE, "promise 2 .* one domain", id="a subgroup's topology"),
        param(workload_across_racks, TOPOLOGY, ANYWHERE, "promise 2 .* one domain", id="Kueue's topology"),
    ],
)
def test_a_sabotaged_plugin_is_caught(cluster, build, plugin, answers, broken):
    build(cluster)
    cluster.settle()
    with Cluster() as other, pytest.raises(BrokenPromise, match=broken):
        build(other)
        other.settle(conf=sabotaged(plugin, **answers))


def borrower_beside_an_owner(cluster):
    cluster.node("n1", cpu=8).queue("a").queue("b")
    cluster.submit("borrower", pods=6, queue="a").submit("owner", pods=4, queue="b")


def borrower_beside_a_guarantee(cluster):
    cluster.node("n1", cpu=8).queue("a").queue("b").queue("c", guarantee={"cpu": 4})
    cluster.running("first", cpu=3, queue="a").running("kept", queue="c").submit("borrower", cpu=3, queue="b")


def two_borrowers(cluster):
    cluster.node("n1", cpu=5).queue("a").queue("b").submit("one", cpu=3, queue="a").submit("two", cpu=3, queue="b")


@pytest.mark.parametrize(
    ("build", "answers", "broken"),
    [
        param(borrower_beside_an_owner, {"queue_overused": None}, "promise 4 .* room is lent", id="too soon"),
        param(borrower_beside_a_guarantee, {"allocatable": None}, "promise 4 .* guarantee", id="too much"),
        param(two_borrowers, {"allocatable": NO}, "promise 8 .* left waiting", id="not at all"),
    ],
)
def test_wrong_lending_is_caught(cluster, build, answers, broken):
    conf = make_conf(["gang", "proportion"], "enqueue, allocate", None)
    build(cluster)
    cluster.settle(conf=conf)
    with Cluster() as other, pytest.raises(BrokenPromise, match=broken):
        build(other)
        other.settle(conf=sabotaged("proportion", conf, **answers))


def _falsify(cluster, change):
    cluster.simulation.on_step.insert(0, lambda step: setattr(step, "records", list(map(change, step.records))))


def _on_the_small_node(record):
    return replace(record, nodes=dict.fromkeys(record.nodes, "small")) if isinstance(record, Placed) else record


def _one_pod_less(record):
    return replace(record, nodes=dict(list(record.nodes.items())[1:])) if isinstance(record, Placed) else record


def _silent(record):
    return replace(record, message="") if isinstance(record, Evicted) else record


@pytest.mark.parametrize(
    ("build", "change", "broken"),
    [
        param(room_to_spare, _on_the_small_node, "overcommitted: a pod does not fit", id="node"),
        param(room_to_spare, lambda record: LoopStopped("default/job", 12), "promise 6 .* last defence", id="6"),
        param(urgent_beside_surplus, _silent, "promise 9 .* no reason", id="9"),
        param(spare_subgroup, _one_pod_less, "promise 1 .* part of a subgroup", id="1, for a subgroup"),
        param(workload_of_two, _one_pod_less, "promise 1 .* part of a gang", id="1, for a Workload"),
    ],
)
def test_a_wrong_decision_is_caught(cluster, build, change, broken):
    build(cluster)
    _falsify(cluster, change)
    with pytest.raises(BrokenPromise, match=broken):
        cluster.settle()


def _claim_room(cluster):
    cluster.node("n1", cpu=2).running("slow", cpu=2, spec={"terminationGracePeriodSeconds": 30})
    cluster.settle()
    cluster.submit("urgent", cpu=2, priority=9).simulation.settle(cluster.simulation.now)
    assert cluster.job("urgent").claim


def test_a_claim_that_a_restart_forgets_is_caught(cluster, monkeypatch):
    _claim_room(cluster)
    monkeypatch.setattr("pumice.eviction.resume.Resume.run", lambda self, now: None)
    with pytest.raises(BrokenPromise, match=r"promise 6 .* a restart loses a claim"):
        cluster.restart().settle(conf=sabotaged("gang", job_valid=NO))


def test_claimed_room_that_goes_to_another_is_caught(cluster):
    _claim_room(cluster)
    cluster.submit("thief")
    cluster.simulation.on_step.insert(0, lambda step: step.records.append(Placed("", "", 0, {"default/thief-0": "n1"})))
    with pytest.raises(BrokenPromise, match=r"promise 6 .* claimed room is given away"):
        cluster.settle()


@pytest.mark.parametrize(
    ("answers", "broken"),
    [
        param({"uncovered_usage": {}}, "promise 7 .* no warning", id="unnoticed"),
        param({"surplus_workloads": ()}, "promise 7 .* stays uncovered", id="unmended"),
    ],
)
def test_quota_that_does_not_converge_is_caught(cluster, answers, broken):
    cluster.apply(*kueue_side.one_queue(cpus=1), kueue_side.workload("work"))
    assert cluster.settle(conf=sabotaged("capacity", **answers)).admitted == {"work"}
    with pytest.raises(BrokenPromise, match=broken):
        cluster.apply(*kueue_side.one_queue(cpus=0)).settle(wait="10m")
        cluster.checker.at_rest(for_good=True)


def test_a_workload_that_a_rack_would_hold_and_that_waits_is_caught(cluster):
    workload_of_two(cluster, preferred="rack")
    with pytest.raises(BrokenPromise, match=r"promise 8 .* a Workload that fits is left waiting"):
        cluster.settle(conf=sabotaged(TOPOLOGY, task_domains=NO))


def _lower_a_capability(cluster):
    cluster.node("n1").queue("a", capability={"cpu": 4}, annotations={"pumice.dev/converge": "true"})
    cluster.running("low", pods=2, min_member=1, queue="a").running("high", pods=3, min_member=1, queue="a", priority=9)


@pytest.mark.parametrize(
    ("pods", "broken"),
    [
        param(("low-0", "low-1"), "more is evicted", id="too many"),
        param(("high-0",), "lower priority would have done", id="the wrong one"),
    ],
)
def test_a_capability_that_is_restored_wrongly_is_caught(cluster, pods, broken):
    _lower_a_capability(cluster)
    keys = tuple(f"default/{pod}" for pod in pods)
    _falsify(cluster, lambda record: replace(record, pods=keys) if isinstance(record, Evicted) else record)
    with pytest.raises(BrokenPromise, match=f"promise 7 .* {broken}"):
        cluster.settle(wait="10m")


def test_a_capability_that_is_restored_too_soon_is_caught(cluster):
    _lower_a_capability(cluster)
    early = Evicted("default/low", "a", ("default/low-0",), "converge", None, "capacity", "too soon")
    cluster.simulation.on_step.insert(0, lambda step: step.records.append(early))
    with pytest.raises(BrokenPromise, match=r"promise 7 .* before the grace period"):
        cluster.settle()


def test_a_capability_that_is_not_restored_is_caught(cluster):
    _lower_a_capability(cluster)
    cluster.settle(conf=sabotaged("conformance", protect_victim=NO), wait="10m")
    with pytest.raises(BrokenPromise, match=r"promise 7 .* stays uncovered"):
        cluster.checker.at_rest(for_good=True)


def test_a_workload_that_passes_an_equal_one_of_higher_priority_is_caught(cluster):
    cluster.apply(
        *kueue_side.one_queue(cpus=1), *kueue_side.cluster_queue("team", 1, None, {"withinClusterQueue": "Never"})
    )
    cluster.settle()
    cluster.apply(kueue_side.workload("low"), kueue_side.workload("high", priority=1))
    by_age = Mutant("pumice.model.pending_workloads:position_of", replaces=("-job.priority", "0"))
    with by_age.applied(), pytest.raises(BrokenPromise, match="before one that is ahead"):
        cluster.settle()
