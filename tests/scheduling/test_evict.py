import json

import pytest
from pytest import param

from pumice.api import hookimpl
from pumice.manifests.writes import Outcome
from pumice.model.records import Evicted, LoopStopped


def test_takes_the_lowest_priority_across_nodes(cluster):
    cluster.node("n1", gpu=4).node("n2", gpu=4)
    cluster.running("mid", on="n1", gpu=4, priority=50).running("low", on="n2", pods=4, gpu=1, priority=10)
    assert cluster.submit("urgent", gpu=4, priority=100).settle().evicted == {"low"}


def test_then_the_least_running_time(cluster):
    for name, age in [("old", "9h"), ("young", "1m"), ("middle", "1h")]:
        cluster.node(name, gpu=4).running(name, on=name, gpu=4, age=age)
    assert cluster.submit("urgent", gpu=4, priority=100).settle().evicted == {"young"}


@pytest.mark.parametrize("room", ["is free", "is being freed"])
def test_a_borrower_that_has_not_started_gives_way_before_running_work(cluster, room):
    cluster.node("n1", gpu=32).queue("product", deserved={"gpu": 16}).queue("research", deserved={"gpu": 16})
    cluster.running("finetune", queue="product", gpu=12, age="9h").running("notebook", queue="research", gpu=4)
    if room == "is being freed":
        cluster.running("pretrain", queue="research", gpu=16).settle()
        cluster.delete("pretrain")
    cluster.submit("evaluate", queue="product", pods=2, gpu=4)
    run = cluster.submit("sweep", queue="research", pods=3, min_member=1, gpu=4).settle()
    assert (run.evicted, set(run.running), run.nodes["sweep"]) == (set(), {"finetune", "notebook", "sweep"}, {"n1": 3})


def test_a_large_victim_spares_an_earlier_small_one(cluster):
    cluster.node("n1", gpu=1).node("n2", gpu=4)
    cluster.running("small", on="n1", gpu=1, priority=1).running("large", on="n2", gpu=4, priority=2)
    assert cluster.submit("urgent", pods=4, gpu=1, priority=100).settle().evicted == {"large"}


@pytest.mark.parametrize(
    ("action", "gpus", "lost"),
    [
        param("preempt", 2, 2, id="the surplus"),
        param("preempt", 3, 0, id="never the minimum"),
        param("gangpreempt", 3, 4, id="or else all of it"),
        param("gangpreempt", 5, 0, id="nothing for a gang that cannot fit"),
    ],
)
def test_a_gang_loses_its_surplus_or_everything(cluster, action, gpus, lost):
    cluster.node("n1", gpu=4).running("low", pods=4, min_member=2, gpu=1).submit("urgent", pods=gpus, gpu=1, priority=9)
    run = cluster.settle(plugins=["priority", "gang"], actions=f"enqueue, allocate, {action}")
    assert run.lost.get("low", 0) == lost


def test_a_pod_placed_in_the_same_cycle_is_not_started_only_to_be_evicted(cluster):
    cluster.node("n1", gpu=4).running("old", gpu=2)
    run = cluster.submit("urgent", gpu=4, priority=9).submit("small", gpu=2).settle()
    assert (run.running, run.evicted) == ({"urgent"}, {"old"})


def test_evicts_for_a_host_port(cluster):
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    cluster.node("n1").running("filler", cpu=1, priority=1).running("holder", cpu=1, priority=5, container=port)
    assert cluster.submit("urgent", cpu=1, priority=9, container=port).settle().evicted == {"holder"}


def test_evicts_on_another_node_for_a_zone_anti_affinity(cluster):
    cluster.node("gpu", gpu=1, labels={"zone": "a"}).node("cpu", labels={"zone": "a"})
    cluster.running("filler", on="gpu", cpu=1).running("rival", on="cpu", cpu=1, labels={"app": "x"})
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "x"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    assert cluster.submit("urgent", gpu=1, priority=9, spec={"affinity": affinity}).settle().evicted == {"rival"}


@pytest.mark.parametrize(
    ("options", "evicted"),
    [
        param({}, True, id="unprotected"),
        param({"annotations": {"volcano.sh/preemptable": "false"}}, False, id="not preemptable"),
        param({"annotations": {"volcano.sh/cooldown-time": "2h"}}, False, id="in its cooldown"),
        param({"annotations": {"volcano.sh/cooldown-time": "30m"}}, True, id="past its cooldown"),
    ],
)
def test_vetoes(cluster, options, evicted):
    cluster.node("n1", gpu=1).running("low", gpu=1, age="1h", **options)
    assert bool(cluster.submit("urgent", gpu=1, priority=9).settle().evicted) == evicted


def test_a_minimum_run_time_is_inherited_and_runs_out(cluster):
    cluster.node("n1", gpu=1).queue("dept", annotations={"pumice.dev/min-runtime": "1h"}).queue("team", parent="dept")
    cluster.running("low", queue="team", gpu=1, age="30m").submit("urgent", queue="team", gpu=1, priority=9)
    assert not cluster.settle(wait="25m").evicted
    assert "min-runtime" in str(cluster.job("urgent").verdict.eviction["preempt"])
    assert cluster.settle(wait="10m").evicted == {"low"}


@pytest.mark.parametrize(("wanted", "lost"), [(2, 2), (3, 0)])
def test_a_disruption_budget_holds_over_all_nodes(cluster, wanted, lost):
    nodes = ["n1", "n2", "n3", "n4"]
    for name in nodes:
        cluster.node(name, gpu=1)
    cluster.running("web", on=nodes, pods=4, min_member=1, gpu=1, labels={"app": "web"})
    spec = {"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}}
    cluster.apply({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": spec})
    assert cluster.submit("urgent", pods=wanted, gpu=1, priority=9).settle().lost.get("web", 0) == lost


def test_reclaim_takes_a_whole_gang_before_the_surplus_of_a_higher_priority(cluster):
    cluster.node("n1", gpu=6).queue("a", deserved={"gpu": 2}).queue("b", deserved={"gpu": 2})
    cluster.running("gang", queue="a", pods=2, gpu=1, priority=1)
    cluster.running("elastic", queue="a", pods=4, min_member=1, gpu=1, priority=5)
    assert cluster.submit("owed", queue="b", pods=2, gpu=1).settle().lost == {"gang": 2}


@pytest.mark.parametrize(
    ("lender", "lost"),
    [
        param({}, 2, id="down to its share"),
        param({"reclaimable": False}, 0, id="not reclaimable"),
        param({"deserved": {"gpu": 3}}, 1, id="a larger share"),
    ],
)
def test_reclaim(cluster, lender, lost):
    cluster.node("n1", gpu=4).queue("a", **{"deserved": {"gpu": 2}, **lender}).queue("b", deserved={"gpu": 4})
    cluster.running("hog", queue="a", pods=4, min_member=1, gpu=1).submit(
        "owed", queue="b", pods=4, min_member=1, gpu=1
    )
    assert cluster.settle().lost.get("hog", 0) == lost


def test_a_guarantee_is_never_undercut(cluster):
    cluster.node("n1", gpu=4).queue("b", deserved={"gpu": 2}).queue("a", deserved={"gpu": 2}, guarantee={"gpu": 2})
    assert not cluster.running("big", queue="a", gpu=4).submit("owed", queue="b", gpu=1).settle().evicted


@pytest.mark.parametrize("plugin", ["capacity", "proportion"])
def test_enqueue_admits_a_job_without_pods_that_could_reclaim(cluster, plugin):
    cluster.node("n1", gpu=8).queue("a", deserved={"gpu": 4}).queue("b", deserved={"gpu": 4})
    cluster.running("hog", queue="a", pods=8, min_member=1, gpu=1)
    for name, gpus in [("too-large", 5), ("owed", 4)]:
        spec = {"minMember": gpus, "queue": "b", "minResources": {"nvidia.com/gpu": gpus}}
        cluster.apply(
            {
                "apiVersion": "scheduling.volcano.sh/v1beta1",
                "kind": "PodGroup",
                "metadata": {"name": name},
                "spec": spec,
            }
        )
    assert cluster.settle(plugins=["gang", "overcommit", plugin]).admitted == {"hog", "owed"}


def test_the_claim_is_recorded_before_anything_is_evicted_and_cleared_after(cluster):
    cluster.node("n1", gpu=2).running("low", pods=2, gpu=1).settle()
    writes = []
    cluster.simulation.on_step.append(lambda step: writes.extend(step.writes))
    cluster.submit("urgent", gpu=2, priority=9).settle()
    story = [(write.verb, write.name, write.subresource) for write in writes if write.kind.name != "Queue"]
    assert story[:6] == [
        ("patch", "urgent", ""),
        *(("patch", f"low-{index}", "status") for index in (0, 1)),
        *(("delete", f"low-{index}", "") for index in (0, 1)),
        ("bind", "urgent-0", "binding"),
    ]
    assert json.loads(writes[0].body["metadata"]["annotations"]["pumice.dev/claim"])["nodes"] == {"n1": ["urgent-0"]}
    assert "pumice.dev/claim" not in cluster.get("urgent", "PodGroup")["metadata"].get("annotations", {})


def test_a_forged_claim_evicts_nobody(cluster):
    cluster.node("n1", gpu=1).running("precious", gpu=1, priority=9).submit("thief", gpu=1).settle()
    victims = [cluster.get("precious-0", "Pod")["metadata"]["uid"]]
    claim = {
        "version": 1,
        "action": "preempt",
        "expires": "2999-01-01T00:00:00Z",
        "nodes": {"n1": ["thief-0"]},
        "victims": victims,
    }
    group = cluster.get("thief", "PodGroup")
    metadata = {"name": "thief", "annotations": {"pumice.dev/claim": json.dumps(claim)}}
    cluster.apply({"apiVersion": group["apiVersion"], "kind": "PodGroup", "metadata": metadata, "spec": group["spec"]})
    run = cluster.restart().settle()
    assert (run.running, run.evicted) == ({"precious"}, set())


def test_a_victim_that_cannot_be_deleted_is_given_up_for_another(cluster):
    cluster.node("n1", gpu=2).running("pinned", gpu=1, priority=1).running("other", gpu=1, priority=2).settle()
    cluster.simulation.refuse = lambda write: (
        Outcome(403) if (write.verb, write.name) == ("delete", "pinned-0") else None
    )
    run = cluster.submit("urgent", gpu=1, priority=9).settle(wait="10m")
    assert run.running == {"pinned", "urgent"}


def test_a_gang_that_cannot_be_completed_is_rolled_back(cluster):
    cluster.node("n1", gpu=2).settle()
    cluster.simulation.refuse = lambda write: Outcome(403) if (write.verb, write.name) == ("bind", "job-1") else None
    records = []
    cluster.simulation.on_step.append(lambda step: records.extend(step.records))
    cluster.submit("job", pods=2, gpu=1)
    cluster.simulation.settle(until=cluster.simulation.now + 70)
    assert [(r.action, r.pods) for r in records if isinstance(r, Evicted)] == [("rollback", ("default/job-0",))]


class Spiteful:
    """Grants every victim, which would go on for ever."""

    @hookimpl
    def grant_victim(self):
        return True

    @hookimpl
    def job_starving(self):
        return True


@pytest.mark.parametrize("action", ["preempt", "reclaim"])
def test_evictions_end_whatever_a_plugin_grants(cluster, action):
    cluster.node("n1", gpu=1).queue("a").queue("b")
    cluster.running("one", queue="a", gpu=1).submit("two", queue="a" if action == "preempt" else "b", gpu=1)
    run = cluster.settle(plugins=[Spiteful], actions=f"allocate, {action}")
    assert sum(run.lost.values()) <= 5
    assert not any(isinstance(record, LoopStopped) for record in run.records)


@pytest.mark.parametrize("action", ["preempt", "gangpreempt"])
@pytest.mark.parametrize(("min_member", "lost"), [(4, 4), (3, 1)])
def test_a_gang_is_not_split_when_gangs_vote_is_off(cluster, action, min_member, lost):
    cluster.node("n1", gpu=4).running("low", pods=4, min_member=min_member, gpu=1).submit("high", gpu=1, priority=9)
    run = cluster.settle(["priority", {"name": "gang", "enablePreemptable": False}], actions=f"allocate, {action}")
    assert run.lost == {"low": lost}
