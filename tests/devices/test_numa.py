"""The kubelet's alignment of CPUs, as `numa-aware` predicts it."""

import pytest
from pytest import param

from pumice.loading import parse_conf
from pumice.testing.objects import manifest
from pumice_plugins.numa_aware import POLICY, NumaAware

SINGLE = "single-numa-node"


def conf():
    plugins = "{name: priority}, {name: gang}, {name: numa-aware, arguments: {weight: 10}}"
    text = f"actions: enqueue, allocate, gangpreempt\ntiers: [{{plugins: [{plugins}]}}]"
    return parse_conf(text, extra={"numa-aware": NumaAware})


def report(free="0-7", policy=SINGLE, name="n1", manager="static", pods=None, **spec):
    """Two NUMA nodes of four CPUs."""
    spec |= {
        "policies": {"CPUManagerPolicy": manager, "TopologyManagerPolicy": policy},
        "numares": {"cpu": {"allocatable": free, "capacity": 8}},
        "cpuDetail": {str(cpu): {"numa": cpu // 4, "socket": cpu // 4, "core": cpu % 4} for cpu in range(8)},
        "podAllocations": [
            {"namespace": "default", "name": pod, "containerAllocations": [{"allocations": {"cpu": cpus}}]}
            for pod, cpus in (pods or {}).items()
        ],
    }
    return manifest("nodeinfo.volcano.sh/v1alpha1", "Numatopology", name, spec=spec)


def guaranteed(*cpus, init=()):
    def containers(prefix, sizes):
        limits = ({"cpu": size, "memory": "1Mi"} for size in sizes)
        return [{"name": f"{prefix}{i}", "image": "x", "resources": {"limits": each}} for i, each in enumerate(limits)]

    return {"containers": containers("c", cpus), "initContainers": containers("init", init)}


@pytest.mark.parametrize(("topology", "spec", "fits"), [
    param(report(), guaranteed(4), True, id="one NUMA node"),
    param(report(), guaranteed(5), False, id="more than one has"),
    param(report(), guaranteed(3, 3), True, id="each container by itself"),
    param(report(), guaranteed(3, 3, 2), False, id="one after another"),
    param(report(), guaranteed(4, 4, init=[4]), True, id="an init container gives its CPUs back"),
    param(report(), guaranteed(1, init=[5]), False, id="but has to be aligned"),
    param(report(), guaranteed("4500m"), True, id="no whole CPUs"),
    param(report("2-5"), guaranteed(3), False, id="split"),
    param(report("0-5", resReserved={"cpu": "500m"}), guaranteed(4), False, id="reserved CPUs"),
    param(report("2-5", "restricted"), guaranteed(3), False, id="restricted, and wider than need be"),
    param(report("1-6", "restricted"), guaranteed(5), True, id="restricted, and as narrow as can be"),
    param(report("2-5", "best-effort"), guaranteed(3), True, id="best effort"),
    param(report("2-5", "none"), guaranteed(3), True, id="no policy"),
    param(report("2-5", manager="none"), guaranteed(3), True, id="no static CPU manager"),
])  # fmt: skip
def test_what_the_kubelet_would_admit(cluster, topology, spec, fits):
    run = cluster.node("n1", cpu=8).apply(topology).submit("job", spec=spec).settle(conf=conf())
    assert fits == ("job" in run.running)
    assert fits or "NUMA nodes" in run.reasons["job"]


def test_a_pod_that_is_not_guaranteed_is_left_alone(cluster):
    cluster.node("n1", cpu=8).apply(report("2-5")).submit("job", cpu=3, annotations={POLICY: "restricted"})
    assert cluster.settle(conf=conf()).running == {"job"}


def test_a_pod_with_a_policy_needs_a_node_with_it(cluster):
    cluster.node("n1", cpu=8).node("n2", cpu=8).submit("job", spec=guaranteed(2), annotations={POLICY: "restricted"})
    assert "no Numatopology" in cluster.settle(conf=conf()).reasons["job"]
    assert "not of the NUMA policy restricted" in cluster.apply(report()).settle().reasons["job"]
    assert cluster.apply(report(policy="restricted", name="n2")).settle().nodes["job"] == {"n2": 1}


@pytest.mark.parametrize(("best", "other"), [("n1", "n2"), ("n2", "n1")])
def test_the_fewest_numa_nodes_are_preferred(cluster, best, other):
    cluster.node("n1", cpu=8).node("n2", cpu=8).apply(
        report("0-3", "best-effort", best), report("2-5", "best-effort", other)
    )
    cluster.submit("job", spec=guaranteed(4), annotations={POLICY: "best-effort"})
    assert cluster.settle(conf=conf()).nodes["job"] == {best: 1}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("later", [report(), report("0-3,7"), report("0-3,7", pods={"first-0": "4-6"})],
                         ids=["not reported yet", "reported without a name", "reported"])  # fmt: skip
def test_a_pod_counts_once_whatever_the_report_shows(cluster, later, restarts):
    cluster.node("n1", cpu=8).apply(report()).submit("first", spec=guaranteed(3)).settle(conf=conf())
    (cluster.restart() if restarts else cluster).apply(later).submit("second", spec=guaranteed(3))
    assert cluster.submit("third", spec=guaranteed(2)).settle().running == {"first", "second"}


def test_a_gang_is_aligned_whole_or_not_at_all(cluster):
    cluster.node("n1", cpu=9).apply(report()).submit("gang", pods=3, spec=guaranteed(3))
    assert not cluster.settle(conf=conf()).running


def test_victims_are_chosen_to_free_one_numa_node(cluster):
    cluster.node("n1", cpu=8).apply(report())
    for name, priority in (("a", 1), ("b", 9), ("c", 1), ("d", 1)):
        cluster.submit(name, priority=priority, spec=guaranteed(2))
    cluster.settle(conf=conf())
    cluster.apply(report("", pods={"a-0": "0-1", "b-0": "2-3", "c-0": "4-5", "d-0": "6,7"}))
    run = cluster.submit("urgent", priority=5, spec=guaranteed(4)).settle()
    assert (run.evicted, run.running) == ({"c", "d"}, {"a", "b", "urgent"})


def test_a_report_that_cannot_be_read_is_named(cluster):
    cluster.node("n1", cpu=8).apply(report("0-x")).submit("job", spec=guaranteed(1), annotations={POLICY: SINGLE})
    run = cluster.settle(conf=conf())
    assert not run.running
    assert "spec.numares.cpu.allocatable: '0-x'" in " ".join(event.message for event in run.events)
