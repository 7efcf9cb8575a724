"""Two spines of two racks of two nodes with 4 GPUs each. The nodes of rack `a` are a0 and a1."""

import random
from collections import Counter

import pytest
from pytest import param

from pumice.manifests import kinds
from tests.volcano.vcjobs import task, vcjob

SPINES = {"left": "ab", "right": "cd"}
NODES = [f"{rack}{index}" for rack in "abcd" for index in (0, 1)]
URGENT = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 10}"
KUEUE = """
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: hall},
 spec: {levels: [{nodeLabel: spine}, {nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: gpus},
 spec: {nodeLabels: {pool: gpus}, topologyName: hall}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: all}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [nvidia.com/gpu],
                   flavors: [{name: gpus, resources: [{name: nvidia.com/gpu, nominalQuota: 99}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: all}, spec: {clusterQueue: all}}
"""


def hypernode(name, tier, *members, **spec):
    spec = {"tier": tier, "members": list(members), **spec}
    return {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": {"name": name}, "spec": spec}


def member(name, kind="Node"):
    return {"type": kind, "selector": {"exactMatch": {"name": name}}}


def matching(pattern):
    return {"type": "Node", "selector": {"regexMatch": {"pattern": pattern}}}


def within(tier, mode="hard"):
    limit = {"highestTierName" if isinstance(tier, str) else "highestTierAllowed": tier}
    return {"networkTopology": {"mode": mode, **limit}}


def asking(gpus):
    return {"containers": [{"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": gpus}}}]}


def racks(run, job="job"):
    return dict(Counter(node[0] for node, pods in run.nodes[job].items() for _ in range(pods)))


def occupy(cluster, **gpus):
    for node, count in gpus.items():
        cluster.running(f"on-{node}", on=node, gpu=count)


@pytest.fixture(autouse=True)
def hall(cluster):
    for node in NODES:
        spine = "left" if node[0] in "ab" else "right"
        cluster.node(node, gpu=4, labels={"pool": "gpus", "spine": spine, "rack": node[0]})
    by_label = [{"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": rack}}}} for rack in "cd"]
    for rack, members in zip(
        "abcd", ([member("a0"), member("a1")], [matching("^b[0-9]$")], by_label[:1], by_label[1:]), strict=True
    ):
        cluster.apply(hypernode(rack, 1, *members, tierName="rack"))
    for spine, below in SPINES.items():
        cluster.apply(hypernode(spine, 2, *(member(rack, "HyperNode") for rack in below), tierName="spine"))


@pytest.mark.parametrize(("pods", "limit", "expected"), [
    param(5, within(1), {"c": 5}, id="the fullest rack that holds it"),
    param(7, within("rack"), {"b": 7}, id="by the tier's name"),
    param(8, within(2), {"d": 8}, id="a rack although a spine is allowed"),
    param(9, within(1), {}, id="nowhere if no rack holds it"),
    param(9, within(2), {"a": 2, "b": 7}, id="the fullest spine"),
    param(14, within(2), {}, id="nowhere if no spine holds it"),
    param(15, within(3), {"a": 2, "c": 5, "d": 8}, id="the cluster is a tier above all"),
    param(6, within(1, "soft"), {"b": 6}, id="soft stays in a rack if it can"),
    param(13, within(1, "soft"), {"c": 5, "d": 8}, id="and widens if it must"),
])  # fmt: skip
def test_a_gang_gets_the_tightest_domain(cluster, pods, limit, expected):
    occupy(cluster, a0=4, a1=2, b0=1, c0=3)
    assert racks(cluster.submit("job", pods=pods, gpu=1, group=limit).settle()) == expected


def test_a_gang_that_no_rack_holds_says_so_and_starts_when_one_grows(cluster):
    run = cluster.submit("job", pods=9, gpu=1, group=within(1)).settle()
    assert "no HyperNode up to tier 1 (rack) has room for 9 pods; a has the most, for 8" in run.reasons["job"]
    assert racks(cluster.node("b2", gpu=4).settle()) == {"b": 9}


def test_a_domain_that_only_adds_up_is_passed_over(cluster):
    occupy(cluster, a0=1, a1=1)
    big, small = task("big", 1, pod=asking(4)), task("small", 1, pod=asking(1))
    assert racks(cluster.apply(vcjob(big, small, **within(1))).settle()) == {"b": 2}


def test_a_partly_placed_job_stays_where_it_is(cluster):
    cluster.running("job", on="d0", pods=2, gpu=2, group=within(1))
    occupy(cluster, a0=2)
    cluster.settle()
    assert racks(cluster.delete("job-1", "Pod").restart().settle()) == {"d": 2}


def test_an_elastic_job_starts_where_it_can_grow_and_stops_at_the_limit(cluster):
    occupy(cluster, a0=4, b0=3, c0=2, d0=3)
    run = cluster.submit("job", pods=9, min_member=2, gpu=1, group=within(1)).settle()
    assert racks(run) == {"c": 6}
    assert "beside its running ones" in run.reasons["job"]


@pytest.mark.parametrize("minimum", [3, 6])
def test_partitions_get_a_rack_each_within_one_spine(cluster, minimum):
    occupy(cluster, a0=4)
    parts = {"totalPartitions": 2, "partitionSize": 3, **within(1)}
    cluster.apply(
        vcjob(task(replicas=6, pod=asking(2), partitionPolicy=parts), minAvailable=minimum, **within(2))
    ).settle()
    assert "".join(cluster.get(f"job-worker-{index}", "Pod")["spec"]["nodeName"][0] for index in range(6)) == "cccddd"


def test_other_pods_fill_used_racks_first(cluster):
    occupy(cluster, c0=4)
    plugins = ["gang", ("network-topology-aware", {"hypernode.binpack.resources": "nvidia.com/gpu"})]
    assert racks(cluster.submit("job", pods=2, gpu=1).settle(plugins)) == {"c": 2}


@pytest.mark.parametrize("action", ["preempt", "reclaim"])
def test_an_urgent_gang_clears_one_rack_the_cheapest(cluster, action):
    cluster.queue("owed", deserved={"gpu": 8})
    for node in NODES:
        cluster.running(f"on-{node}", on=node, gpu=4, age="1h" if node in ("a0", "c0", "c1") else "2h")
    claim = {"priority": 10} if action == "preempt" else {"queue": "owed"}
    run = cluster.submit("job", pods=2, gpu=4, group=within(1), **claim).settle()
    assert (racks(run), run.evicted) == ({"c": 2}, {"on-c0", "on-c1"})


def test_nobody_is_evicted_if_no_rack_can_be_cleared(cluster):
    for node in NODES:
        cluster.running(f"on-{node}", on=node, gpu=4, priority=100 if node.endswith("0") else 0)
    run = cluster.submit("job", pods=2, gpu=4, priority=10, group=within(1)).settle()
    assert (run.evicted, run.waiting) == (set(), {"job"})


@pytest.mark.parametrize("limit", [within(2), within(1, "soft")])
def test_no_rack_is_cleared_for_a_gang_that_does_not_need_one(cluster, limit):
    cluster.node("a2", gpu=4).apply(hypernode("a", 1, matching("^a")))
    occupy(cluster, a0=4, a1=4, b1=4, c0=4, c1=4, d0=4, d1=4)
    run = cluster.submit("job", pods=3, gpu=4, priority=10, group=limit).settle()
    assert (run.pods["job"], len(run.evicted)) == (3, 1)


@pytest.mark.parametrize("seed", range(25))
def test_the_victims_are_as_few_as_a_search_of_all_domains_finds(cluster, seed):
    chance = random.Random(seed)
    holders = {node: chance.choice(["none", "low", "low", "low", "high"]) for node in NODES}
    for node, holder in holders.items():
        if holder != "none":
            cluster.running(f"on-{node}", on=node, gpu=4, priority=100 if holder == "high" else 0)
    tier = chance.choice([1, 2])
    pods, domains = chance.randint(1, 2 * tier), ["abcd", SPINES.values()][tier - 1]
    counts = [Counter(holder for node, holder in holders.items() if node[0] in domain) for domain in domains]
    costs = [max(0, pods - count["none"]) for count in counts if count["none"] + count["low"] >= pods]
    run = cluster.submit("job", pods=pods, gpu=4, priority=10, group=within(tier)).settle()
    assert (run.pods["job"], len(run.evicted)) == ((pods, min(costs)) if costs else (0, 0))
    assert any(set(racks(run)) <= set(domain) for domain in domains)


@pytest.mark.parametrize(("broken", "why"), [
    param([hypernode("c", 1, matching("^c"), member("right", "HyperNode"))], "HyperNodes form a cycle", id="cycle"),
    param([hypernode("e", 1, member("c0"))], "node c0 has two parents, c and e", id="a node with two parents"),
    param([hypernode("up", 2, member("c", "HyperNode"))], "HyperNode c has two parents", id="a rack with two parents"),
    param([hypernode("c", 1, matching("^c("))], "'^c(' is not a regular expression", id="bad pattern"),
    param([hypernode("c", 3, matching("^c"))], "c has a higher tier than its parent right", id="tiers upside down"),
])  # fmt: skip
def test_a_broken_hypernode_holds_back_only_the_jobs_that_need_it(cluster, broken, why):
    cluster.apply(*broken).submit("first", pods=4, gpu=4, group=within(2), age="1m")
    run = (
        cluster.submit("job", pods=4, gpu=4, group=within(2))
        .submit("plain", spec={"nodeSelector": {"rack": "c"}})
        .settle()
    )
    assert run.running == {"first", "plain"}
    assert why in run.reasons["job"]


@pytest.mark.parametrize(
    ("tier", "why"), [("row", "no HyperNode has the tierName 'row'"), (0, "is of tier 0 or lower")]
)
def test_a_tier_that_does_not_exist(cluster, tier, why):
    assert why in cluster.submit("job", group=within(tier)).settle().reasons["job"]


def test_without_hypernodes_a_job_runs_and_is_warned(cluster):
    for name in (*"abcd", *SPINES):
        cluster.delete(name, "HyperNode")
    run = cluster.submit("job", pods=9, gpu=1, group=within(1)).settle()
    assert (run.running, [event.reason for event in run.events if event.warning]) == ({"job"}, ["NoTopology"])


def queued(pods, indexed=True, **asks):
    annotations = {f"kueue.x-k8s.io/podset-{name.replace('_', '-')}": str(value) for name, value in asks.items()}
    pod = {"schedulerName": "pumice", "restartPolicy": "Never", **asking(1)}
    spec = {
        "parallelism": pods,
        "completions": pods,
        "template": {"metadata": {"annotations": annotations}, "spec": pod},
    }
    metadata = {"name": "job", "labels": {"kueue.x-k8s.io/queue-name": "all"}}
    mode = {"completionMode": "Indexed"} if indexed else {}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec | mode}


@pytest.mark.parametrize(("job", "expected"), [
    param(queued(5, required_topology="rack"), {"c0": 1, "c1": 4}, id="required: the fullest rack"),
    param(queued(4, required_topology="rack"), {"c1": 4}, id="and as few of its nodes as will do"),
    param(queued(9, required_topology="rack"), {}, id="or none"),
    param(queued(9, preferred_topology="rack"), {"a1": 2, "b0": 3, "b1": 4}, id="preferred climbs"),
    param(queued(2, unconstrained_topology="true"), {"a1": 2}, id="unconstrained: the fullest node"),
    param(queued(6), {"c0": 1, "a1": 2, "b0": 3}, id="or else the scraps"),
])  # fmt: skip
def test_kueues_annotations(cluster, job, expected):
    occupy(cluster, a0=4, a1=2, b0=1, c0=3)
    assert cluster.apply(KUEUE, job).settle().nodes["job"] == expected


@pytest.mark.parametrize("indexed", [True, False])
def test_slices_stay_whole_also_when_a_pod_is_replaced(cluster, indexed):
    occupy(cluster, a0=4, a1=2, b0=1, c0=3)
    job = queued(9, indexed=indexed, required_topology="spine", slice_required_topology="rack", slice_size=3)
    assert racks(cluster.apply(KUEUE, job).settle()) == {"c": 3, "d": 6}
    pods = cluster.simulation.api.all(kinds.POD)
    cluster.delete(next(pod for key, pod in pods.items() if "job-" in key and pod["spec"]["nodeName"][0] == "d"))
    assert racks(cluster.settle(wait="5m")) == {"c": 3, "d": 6}
    if indexed:
        index = "batch.kubernetes.io/job-completion-index"
        places = {
            (int(pod["metadata"]["labels"][index]) // 3, pod["spec"]["nodeName"][0])
            for key, pod in pods.items()
            if "job-" in key
        }
        assert len(places) == 3


def test_a_node_without_a_level_label_is_left_out_and_named(cluster):
    for node in NODES[1:]:
        cluster.node(node, gpu=4, labels={"pool": "gpus", "spine": "left"})
    run = cluster.apply(KUEUE, queued(5, required_topology="spine")).submit("plain", pods=8, gpu=1).settle()
    assert run.running == {"plain"}
    assert "7 nodes lack the label rack" in run.reasons["job"]


def test_a_large_gang_gathers_a_rack_while_small_jobs_keep_coming(cluster):
    for node in NODES:
        cluster.running(f"on-{node}", on=node, gpu=4)
    cluster.submit("job", pods=2, gpu=4, group=within(1)).settle(wait="1h")
    for node in sorted(NODES, key=lambda name: name[::-1]):
        run = cluster.delete(f"on-{node}").submit(f"after-{node}", gpu=4).settle(wait="1m")
    assert list(racks(run).values()) == [2]


@pytest.mark.parametrize("seed", range(20))
def test_subgroups_start_if_and_only_if_some_spine_has_a_rack_for_each(cluster, seed):
    chance = random.Random(seed)
    room = Counter()
    for node in NODES:
        taken, fixed = chance.choice([0, 0, 1, 2, 3]), chance.random() < 0.7
        room[node[0]] += 4 - taken * fixed
        if taken:
            cluster.running(f"on-{node}", on=node, pods=taken, min_member=1, gpu=1, priority=100 if fixed else 0)
    count, size = chance.randint(2, 4), chance.randint(3, 5)
    parts = {"totalPartitions": count, "partitionSize": size, **within(1)}
    worker = task(replicas=count * size, pod=asking(1), partitionPolicy=parts)
    run = cluster.apply(URGENT, vcjob(worker, priorityClassName="urgent", **within(2))).settle()
    if any(sum(room[rack] // size for rack in below) >= count for below in SPINES.values()):
        places = [cluster.get(f"job-worker-{index}", "Pod")["spec"]["nodeName"][0] for index in range(count * size)]
        assert all(len(set(places[at : at + size])) == 1 for at in range(0, len(places), size))
        assert any(set(places) <= set(below) for below in SPINES.values())
    else:
        assert (run.pods["job"], run.evicted) == (0, set())


@pytest.mark.parametrize(("group", "expected"), [("together", {"b": 7}), ("", {"a": 1, "b": 6})])
def test_the_pod_sets_of_a_group_share_a_domain(cluster, group, expected):
    occupy(cluster, a0=4, a1=3, b0=1)
    asks = {"required_topology": "rack", **({"group_name": group} if group else {})}
    cluster.apply(KUEUE)
    for role, count in (("leader", 1), ("worker", 6)):
        template = queued(1, **asks)["spec"]["template"]
        template["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = "7"
        template["spec"]["tolerations"] = [{"key": role, "operator": "Exists"}]
        labels = {"kueue.x-k8s.io/queue-name": "all", "kueue.x-k8s.io/pod-group-name": "job"}
        for index in range(count):
            metadata = template["metadata"] | {"name": f"{role}-{index}", "labels": labels}
            cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
    run = cluster.settle()
    placed = Counter(node[0] for job, nodes in run.nodes.items() if not job.startswith("on-") for node in nodes)
    assert placed == expected
