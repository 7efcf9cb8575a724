"""Where admission checks the nodes, a Workload preempts whenever victims that its policy allows would let it start."""

import pytest
from pytest import param

from pumice.testing import objects
from tests.kueue.objects import (
    PREEMPTS,
    RECLAIMS,
    cohort,
    configured,
    flavor,
    job,
    obj,
    one_by_one,
    priority_class,
    queue,
    victims,
    workload,
)

HOST = "kubernetes.io/hostname"
BOTH = PREEMPTS | RECLAIMS
either_preemption = pytest.mark.parametrize("fair", [False, True], ids=["classical", "fair"])


def within(level, kind="required", **more):
    annotations = {f"{kind}-topology": level} | {key.replace("_", "-"): value for key, value in more.items()}
    return {f"kueue.x-k8s.io/podset-{key}": value for key, value in annotations.items()}


def with_memory(name, cpu, memory, *parent, **options):
    """A queue that has quota for memory too."""
    cluster_queue, local_queue = queue(name, cpu, *parent, **options)
    (group,) = cluster_queue["spec"]["resourceGroups"]
    group["coveredResources"].append("memory")
    for each in group["flavors"]:
        each["resources"].append({"name": "memory", "nominalQuota": memory})
    return cluster_queue, local_queue


def build(cluster, nodes, fair=False, **size):
    """Node `xy1` is in block `x` and rack `xy`, and `z1` in the pool of the flavor `spot`."""
    levels = [{"nodeLabel": label} for label in ("block", "rack", HOST)]
    cluster.apply(obj("Topology", "racks", levels=levels), *map(priority_class, (1, 5, 9)))
    cluster.apply(*(flavor(name, nodeLabels={"pool": name}, topologyName="racks") for name in ("plain", "spot")))
    for name in nodes.split():
        labels = {"block": name[0], "rack": name[:-1], HOST: name, "pool": "spot" if name[0] == "z" else "plain"}
        cluster.node(name, labels=labels, **{"cpu": 4, "memory": "4Gi"} | size)
    cluster.settle(actions=configured(fairSharing=fair))
    return cluster


def fill(cluster, *placements):
    """Start jobs one by one. Each is a name and a node, then what `job` takes."""
    for name, node, *arguments in placements:
        extra = arguments.pop() if isinstance(arguments[-1], dict) else {}
        assert name in cluster.apply(job(name, *arguments, nodeSelector={HOST: node}, **extra)).settle(wait=1).running


@either_preemption
@pytest.mark.parametrize("parent", ["all", "side"], ids=["a sibling", "in another Cohort"])
@pytest.mark.parametrize(
    ("asked", "count", "evicted"),
    [
        param(within("rack"), 2, {"b1", "b3"}, id="a rack"),
        param(within("block"), 2, {"b4", "b3"}, id="a block, where the newest will do"),
        param(within("rack", "preferred"), 2, {"b4", "b3"}, id="a preference evicts no others"),
        param(within("block", slice_required_topology="rack", slice_size="2"), 2, {"b1", "b3"}, id="a slice"),
    ],
)
def test_reclaiming_clears_one_domain(cluster, fair, parent, asked, count, evicted):
    build(cluster, "xa1 xa2 xb1 xb2", fair).apply(cohort("side", "all"))
    cluster.apply(*queue("a", 8, "all", preemption=RECLAIMS), *queue("b", 8, parent))
    fill(cluster, ("b1", "xa1", 4, 1), ("b2", "xb1", 4, 5), ("b3", "xa2", 4, 1), ("b4", "xb2", 4, 1))
    run = cluster.apply(job("a1", 4, count=count, annotations=asked)).settle()
    assert (run.evicted, run.pods["a1"]) == (evicted, count)


@either_preemption
@pytest.mark.parametrize(("own", "evicted"), [param(8, 4, id="enough to give"), param(10, 0, id="too little")])
def test_whole_nodes_come_free_without_a_topology_request(cluster, fair, own, evicted):
    nodes = "xa1 xa2 xb1 xb2"
    build(cluster, nodes, fair).apply(*queue("a", 8, "all", preemption=RECLAIMS), *queue("b", own, "all"))
    fill(cluster, *((f"b{number}", node, 2) for number, node in enumerate(nodes.split() * 2)))
    run = cluster.apply(job("a1", 4, count=2)).settle()
    assert (len(run.evicted), "a1" in run.running) == (evicted, bool(evicted))


@either_preemption
def test_a_domain_is_passed_over_if_one_borrower_would_give_too_much_there(cluster, fair):
    build(cluster, "xa1 xa2 xb1 xb2 xc1 xc2", fair)
    cluster.apply(*queue("a", 8, "all", preemption=RECLAIMS), *queue("b", 8, "all"), *queue("c", 8, "all"))
    fill(cluster, ("b1", "xa1", 4), ("c1", "xa2", 4), ("b2", "xb1", 4), ("c2", "xc1", 4))
    fill(cluster, ("b3", "xb2", 4), ("c3", "xc2", 4))
    assert cluster.apply(job("a1", 4, count=2, annotations=within("rack"))).settle().evicted == {"b1", "c1"}


def test_of_the_domains_that_would_do_that_of_the_lowest_priority_is_cleared(cluster):
    build(cluster, "xa1 xa2 xb1 xb2 xc1 xc2").apply(*queue("a", 8, "all", preemption=RECLAIMS), *queue("b", 16, "all"))
    fill(cluster, ("b1", "xa1", 4, 1), ("b2", "xa2", 4, 5), ("b3", "xb1", 4, 1), ("b4", "xb2", 4, 9))
    fill(cluster, ("b5", "xc1", 4, 1), ("b6", "xc2", 4, 9))
    assert cluster.apply(job("a1", 4, count=2, annotations=within("rack"))).settle().evicted == {"b1", "b2"}


@either_preemption
def test_one_rack_is_found_among_many(cluster, fair):
    nodes = [f"x{rack}-{number}" for number in range(3) for rack in range(12)]
    build(cluster, " ".join(nodes), fair).apply(*queue("a", 12, "all", preemption=RECLAIMS), *queue("b", 132, "all"))
    cluster.apply(*(job(f"b{node}", 4, nodeSelector={HOST: node}) for node in nodes)).settle()
    run = cluster.apply(job("a1", 4, count=3, annotations=within("rack"))).settle()
    assert (run.evicted, len(run.evicted)) == ({f"b{node}" for node in run.nodes["a1"]}, 3)


@either_preemption
@pytest.mark.parametrize("group", [{}, {"group_name": "all"}], ids=["apart", "in one group"])
def test_several_pod_sets_each_get_their_domain(cluster, fair, group):
    build(cluster, "xa1 xa2 xb1 xb2", fair).apply(*queue("a", 8, "all", preemption=RECLAIMS), *queue("b", 8, "all"))
    fill(cluster, ("b1", "xa1", 4), ("b2", "xb1", 4), ("b3", "xa2", 4), ("b4", "xb2", 4))
    template = job("a", 2, annotations=within("rack", **group))["spec"]["template"]
    roles = {role: {"replicas": count, "template": template} for role, count in (("Master", 1), ("Worker", 3))}
    spec, meta = {"runPolicy": {"suspend": True}, "pytorchReplicaSpecs": roles}, job("a1")["metadata"]
    run = cluster.apply(objects.manifest("kubeflow.org/v1", "PyTorchJob", "a1", meta, spec=spec)).settle()
    assert (run.evicted, run.nodes["a1"]) == ({"b2", "b4"}, {"xb1": 2, "xb2": 2})


@either_preemption
@pytest.mark.parametrize("owner", "ab", ids=["its own queue's", "a borrower's"])
@pytest.mark.parametrize(
    ("blocker", "pods"),
    [param("3Gi", 110, id="memory"), param("1Mi", 2, id="a pod slot")],
)
def test_a_workload_that_holds_none_of_the_short_quota_goes_too(cluster, fair, owner, blocker, pods):
    build(cluster, "xa1", fair, resources={"pods": pods})
    cluster.apply(*with_memory("a", 4, "1Ti", "all", preemption=BOTH), *with_memory("b", 0, "1Ti", "all"))
    no_cpu = job(f"{owner}1", priority=1, requests={"memory": blocker})
    del no_cpu["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    cluster.apply(no_cpu).settle(wait=1)
    fill(cluster, (f"{owner}2", "xa1", 4, 1))
    run = cluster.apply(job("a9", 2, 9, count=2, requests={"memory": "1Gi"})).settle()
    assert (run.evicted, run.running) == ({f"{owner}1", f"{owner}2"}, {"a9"})


@either_preemption
@pytest.mark.parametrize(
    ("memory", "evicted"),
    [param(0, {"b1", "c1"}, id="it borrows what the node lacks"), param("3Gi", set(), id="it borrows nothing")],
)
def test_a_third_queue_gives_way_for_what_only_the_node_lacks(cluster, fair, memory, evicted):
    build(cluster, "xa1", fair).apply(*with_memory("a", 4, "1Ti", "all", preemption=RECLAIMS))
    cluster.apply(*with_memory("b", 0, 0, "all"), *with_memory("c", 0, memory, "all"))
    fill(cluster, ("b1", "xa1", 4), ("c1", "xa1", 0, {"requests": {"memory": "3Gi"}}))
    assert cluster.apply(job("a1", 4, requests={"memory": "2Gi"})).settle().evicted == evicted


def test_borrowing_what_is_plentiful_costs_no_second_victim(cluster):
    build(cluster, "xa1 xa2").apply(*with_memory("a", 4, "1Ti", "all", preemption=RECLAIMS))
    cluster.apply(*with_memory("b", 6, 0, "all"))
    little = {"requests": {"memory": "1Mi"}}
    fill(cluster, *((f"b{number}", f"xa{1 + number % 2}", 2, little) for number in range(4)))
    assert cluster.apply(job("a1", 4, **little)).settle().evicted == set()


@pytest.mark.parametrize(("blocker", "evicted"), [(1, {"a1", "a2"}), (9, {"a3"})], ids=["two low ones", "one protects"])
def test_the_lowest_priority_that_suffices_goes_whatever_it_holds(cluster, blocker, evicted):
    build(cluster, "xa1 xa2").apply(*with_memory("a", 8, "1Ti", preemption=PREEMPTS))
    fill(cluster, ("a1", "xa1", 4, 1), ("a2", "xa1", 0, blocker, {"requests": {"memory": "3Gi"}}), ("a3", "xa2", 4, 5))
    assert cluster.apply(job("a9", 4, 9, requests={"memory": "2Gi"})).settle().evicted == evicted


def test_a_victim_that_still_waits_for_its_node_frees_it(cluster):
    build(cluster, "xa1").apply(*queue("a", 4, preemption=PREEMPTS), job("a1", 4, 1, terminationGracePeriodSeconds=60))
    cluster.settle()
    cluster.apply(job("a5", 4, 5)).simulation.settle(until=cluster.now + 5)
    assert cluster.apply(job("a9", 4, 9)).settle().running == {"a9"}


@either_preemption
@pytest.mark.parametrize("order", [("plain", "spot"), ("spot", "plain")], ids=["last", "first"])
@pytest.mark.parametrize(
    ("spot", "evicted", "node"),
    [
        param(None, {"a1"}, "xa1", id="no node"),
        param({"unschedulable": True}, {"a1"}, "xa1", id="cordoned"),
        param({"cpu": 2}, {"a1"}, "xa1", id="too small"),
        param({}, set(), "z1", id="idle"),
    ],
)
def test_free_quota_in_another_flavor_counts_only_with_a_node(cluster, fair, order, spot, evicted, node):
    build(cluster, "xa1", fair).apply(*queue("a", dict.fromkeys(order, 4), preemption=PREEMPTS))
    fill(cluster, ("a1", "xa1", 4, 1))
    if spot is not None:
        cluster.node("z1", labels={"block": "z", "rack": "z", HOST: "z1", "pool": "spot"}, **{"cpu": 4} | spot)
    run = cluster.apply(job("a9", 4, 9)).settle()
    assert (run.evicted, run.nodes["a9"]) == (evicted, {node: 1})


@pytest.mark.parametrize(("when", "evicted"), [("TryNextFlavor", set()), ("MayStopSearch", {"a1"})])
def test_an_idle_flavor_goes_before_preempting_for_nodes_as_fungibility_says(cluster, when, evicted):
    options = {"preemption": PREEMPTS, "flavorFungibility": {"whenCanPreempt": when}}
    fill(build(cluster, "xa1 z1").apply(*queue("a", {"plain": 8, "spot": 8}, **options)), ("a1", "xa1", 4, 1))
    run = cluster.apply(job("a9", 4, 9)).settle()
    assert (run.evicted, "a9" in run.running) == (evicted, True)


def test_victims_in_a_later_flavor_go_if_those_in_the_first_free_no_node(cluster):
    build(cluster, "xa1 xa2 z1").apply(*queue("a", {"plain": 8, "spot": 4}, preemption=PREEMPTS))
    fill(
        cluster, ("a1", "xa1", 2, 1), ("a2", "xa1", 2, 9), ("a3", "xa2", 2, 1), ("a4", "xa2", 2, 9), ("a5", "z1", 4, 1)
    )
    assert cluster.apply(job("a6", 4, 5)).settle().evicted == {"a5"}


def test_without_nodes_too_a_flavor_is_passed_over_whose_victims_would_do_for_one_resource_only(kueue):
    """To reclaim CPUs in `plain`, the Workload would have to do without borrowing memory."""
    kueue.apply(*(flavor(name, nodeLabels={"pool": name}) for name in ("plain", "spot")))
    kueue.apply(*with_memory("a", {"plain": 4, "spot": 4}, 0, "all", preemption=BOTH))
    kueue.apply(*with_memory("b", {"plain": 0, "spot": 0}, "1Ti", "all"))
    one_by_one(kueue, workload("b1", 4, nodeSelector={"pool": "plain"}), workload("a1", 4))
    run = one_by_one(kueue, workload("a9", 4, 9, requests={"memory": "1Gi"}))
    assert (victims(run)[0], run.flavors["a9"]["main"]["cpu"]) == ("a1", "spot")


def test_each_pod_set_ends_on_a_flavor_that_has_nodes_for_it(cluster):
    build(cluster, "xa1 z1").node("xa1", cpu=1, labels={"block": "x", "rack": "xa", HOST: "xa1", "pool": "plain"})
    cluster.apply(*queue("a", {"plain": 9, "spot": 9}))
    roles = {role: {"template": job("a", cpu)["spec"]["template"]} for role, cpu in (("Master", 1), ("Worker", 4))}
    spec, meta = {"runPolicy": {"suspend": True}, "pytorchReplicaSpecs": roles}, job("a1")["metadata"]
    run = cluster.apply(objects.manifest("kubeflow.org/v1", "PyTorchJob", "a1", meta, spec=spec)).settle()
    assert run.flavors["a1"] == {"master": {"cpu": "plain"}, "worker": {"cpu": "spot"}}


@pytest.mark.parametrize("asked", [within("rack"), within("block", slice_required_topology="rack", slice_size="2")])
def test_a_workload_that_cannot_replace_a_lost_node_is_requeued(cluster, asked):
    build(cluster, "xa1 xa2").apply(*queue("a", 8), job("a1", 4, count=2, annotations=asked)).settle()
    build(cluster, "xb1 xb2").delete("xa2", "Node")
    assert cluster.settle(wait="9m").nodes["a1"] == {"xa1": 1}
    assert cluster.settle(wait="3m").nodes["a1"] == {"xb1": 1, "xb2": 1}


@pytest.mark.parametrize(("other", "nodes"), [(1, {"xb1": 1, "xb2": 1}), (9, {"xa1": 1})], ids=["could", "could not"])
def test_it_is_requeued_if_it_could_then_preempt(cluster, other, nodes):
    build(cluster, "xa1 xa2").apply(*queue("a", 16, preemption=PREEMPTS))
    cluster.apply(job("a9", 4, 9, count=2, annotations=within("rack"))).settle()
    fill(build(cluster, "xb1 xb2"), ("a1", "xb1", 4, 1), ("a2", "xb2", 4, other))
    assert cluster.delete("xa2", "Node").settle(wait="12m").nodes["a9"] == nodes
