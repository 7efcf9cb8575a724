import itertools

import pytest
from pytest import param

BASIC = ["priority", "gang", "predicates", "nodeorder"]


def member(name, cpu, group="mixed", **spec):
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu} if cpu else {}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": {"scheduling.k8s.io/group-name": group}},
        "spec": {"schedulerName": "pumice", "containers": [container], **spec},
    }


def group(minimum, name="mixed", **spec):
    kind = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
    return {**kind, "metadata": {"name": name}, "spec": {"minMember": minimum, **spec}}


@pytest.mark.parametrize(
    ("pods", "minimum", "plugins", "running"),
    [
        param(4, 4, BASIC, 4, id="a gang that fits starts"),
        param(5, 5, BASIC, 0, id="one pod too many and none starts"),
        param(6, 3, BASIC, 4, id="an elastic gang takes what there is"),
        param(5, 5, ["predicates"], 4, id="without gang, pods go singly"),
        param(5, 5, [{"name": "gang", "enableJobReady": False}], 4, id="the flag turns the minimum off"),
    ],
)
def test_gang(cluster, pods, minimum, plugins, running):
    cluster.node("n1", gpu=2).node("n2", gpu=2).submit("job", pods=pods, min_member=minimum, gpu=1)
    assert cluster.settle(plugins=plugins).pods.get("job", 0) == running


@pytest.mark.parametrize("sizes", sorted(set(itertools.permutations((2, 2, 3, 3, 4)))))
def test_unequal_pods_are_placed_in_any_order(cluster, sizes):
    cluster.node("n1", cpu=7).node("n2", cpu=7)
    cluster.apply(group(5), *(member(f"p-{index}", cpu) for index, cpu in enumerate(sizes)))
    assert cluster.settle(plugins=BASIC).pods["mixed"] == 5


def test_other_pods_stand_in_for_one_that_fits_nowhere(cluster):
    cluster.node("n1", cpu=4).apply(group(2), member("p-0", 9), member("p-1", 1), member("p-2", 1))
    run = cluster.settle(plugins=BASIC)
    assert (run.pods["mixed"], run.pending["mixed"]) == (2, 1)


def test_a_best_effort_member_that_cannot_go_holds_its_gang_back(cluster):
    cluster.node("n1").apply(group(2), member("p-0", 1), member("p-1", 0, nodeSelector={"disk": "tape"}))
    assert not cluster.settle(plugins=BASIC).running


def test_a_gang_with_affinity_leaves_a_zone_that_is_too_small(cluster):
    cluster.node("big", gpu=3, labels={"zone": "a"})
    cluster.node("b1", gpu=2, cpu=8, labels={"zone": "b"}).node("b2", gpu=2, cpu=8, labels={"zone": "b"})
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "x"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster.submit("job", pods=4, gpu=1, cpu=1, labels={"app": "x"}, spec={"affinity": affinity})
    assert cluster.settle(plugins=BASIC).nodes["job"] == {"b1": 2, "b2": 2}


def test_gated_pods_wait_and_say_so(cluster):
    cluster.node("n1").submit("job", cpu=1, spec={"schedulingGates": [{"name": "example.com/hold"}]})
    assert not cluster.settle().running
    assert cluster.job("job").reason.code == "Gated"


def test_the_reason_has_the_numbers(cluster):
    cluster.node("n1", gpu=2).node("n2", gpu=2, taints=[{"key": "spot", "effect": "NoSchedule"}])
    cluster.submit("job", pods=3, gpu=1).settle()
    assert cluster.job("job").reason.numbers == {
        "nodes": 2,
        "fit": 2,
        "needed": 3,
        "ruled out: untolerated taint spot": 1,
        "ruled out: Insufficient nvidia.com/gpu": 1,
    }


@pytest.mark.parametrize(
    ("plugin", "queues", "pods"),
    [
        param("proportion", {"a": {"weight": 3}, "b": {"weight": 1}}, (6, 2), id="by weight"),
        param("proportion", {"a": {"weight": 3, "capability": {"gpu": 2}}, "b": {}}, (2, 6), id="the rest goes on"),
        param("proportion", {"a": {"weight": 7}, "b": {"guarantee": {"gpu": 3}}}, (5, 3), id="a guarantee raises"),
        param("capacity", {"a": {"deserved": {"gpu": 2}}, "b": {"deserved": {"gpu": 6}}}, (2, 6), id="by deserved"),
        param("capacity", {"a": {"priority": 1}, "b": {"guarantee": {"gpu": 3}}}, (5, 3), id="a guarantee is kept"),
    ],
)
def test_queues_divide_a_full_cluster(cluster, plugin, queues, pods):
    cluster.node("n1", gpu=8)
    for name, spec in queues.items():
        cluster.queue(name, **spec).submit(name, queue=name, pods=8, min_member=1, gpu=1)
    run = cluster.settle(plugins=["gang", plugin], actions="enqueue, allocate")
    assert (run.pods["a"], run.pods["b"]) == pods


def test_hierarchical_drf_divides_level_by_level(cluster):
    cluster.node("n1", gpu=12)
    for name, path, weights in [("a", "sci", "2"), ("b", "eng/dev", "1/1"), ("c", "eng/prod", "1/3")]:
        notes = {"volcano.sh/hierarchy": f"root/{path}", "volcano.sh/hierarchy-weights": f"1/{weights}"}
        cluster.queue(name, annotations=notes).submit(name, queue=name, pods=12, min_member=1, gpu=1)
    run = cluster.settle(plugins=["gang", {"name": "drf", "enableHierarchy": True}], actions="enqueue, allocate")
    assert run.pods == {"a": 8, "b": 1, "c": 3}


def test_drf_evens_out_the_jobs_of_a_queue(cluster):
    cluster.node("n1", cpu=9, memory="18Gi")
    cluster.submit("a", pods=9, min_member=1, cpu=1, memory="4Gi").submit(
        "b", pods=9, min_member=1, cpu=3, memory="1Gi"
    )
    assert cluster.settle(plugins=["gang", "drf"], actions="allocate").pods == {"a": 3, "b": 2}


@pytest.mark.parametrize(
    ("parents", "code"),
    [
        param({"a": "missing"}, "QueueInvalid", id="missing parent"),
        param({"a": "b", "b": "a"}, "QueueInvalid", id="cycle"),
        param({"a": "root", "b": "a"}, "QueueNotLeaf", id="not a leaf"),
        param({}, "QueueNotFound", id="no such queue"),
    ],
)
def test_a_broken_queue_stops_only_its_own_jobs(cluster, parents, code):
    for name, parent in parents.items():
        cluster.queue(name, parent=parent)
    cluster.node("n1").submit("stuck", queue="a", cpu=1).submit("fine", cpu=1)
    assert cluster.settle().running == {"fine"}
    assert cluster.job("stuck").reason.code == code


def test_overcommit_admits_only_so_much(cluster):
    cluster.node("n1", gpu=10).running("busy", pods=10, gpu=1)
    for name in ("first", "second"):
        cluster.submit(name, pods=2, gpu=1, group={"minResources": {"nvidia.com/gpu": 2}})
    assert cluster.settle(plugins=["gang", "overcommit"], actions="enqueue, allocate").admitted == {"busy", "first"}


def test_a_job_that_could_never_fit_holds_no_quota(cluster):
    cluster.node("n1", gpu=4).node("n2", gpu=4).queue("q", capability={"gpu": 8})
    cluster.submit("huge", queue="q", gpu=8, group={"minResources": {"nvidia.com/gpu": 8}})
    cluster.submit("small", queue="q", gpu=1, group={"minResources": {"nvidia.com/gpu": 1}})
    assert cluster.settle(plugins=["gang", "capacity"], actions="enqueue, allocate").running == {"small"}


def test_sla_admits_a_job_when_its_time_is_up(cluster):
    cluster.node("n1", gpu=1).running("busy", gpu=1).submit(
        "late", gpu=1, group={"minResources": {"nvidia.com/gpu": 1}}
    )
    plugins = [[("sla", {"sla-waiting-time": "1h"})], ["gang", "overcommit"]]
    assert "late" not in cluster.settle(plugins=plugins, actions="enqueue, allocate", wait="50m").admitted
    assert "late" in cluster.settle(wait="11m").admitted


def test_min_resources_as_volcanos_controller_writes_them(cluster):
    written = {"cpu": "2", "requests.cpu": "2", "limits.cpu": "8", "count/pods": "1", "requests.nvidia.com/gpu": "1"}
    cluster.node("n1").apply(group(1, minResources=written)).settle()
    assert cluster.job("mixed").min_resources == {"cpu": 2000, "nvidia.com/gpu": 1}
