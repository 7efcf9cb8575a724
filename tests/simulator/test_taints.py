"""Evictions by NoExecute taints."""

import pytest
from pytest import param

from pumice.loading import load_conf
from pumice.manifests.kinds import POD
from pumice.manifests.meta import condition_of, is_deleting
from pumice.simulator import Simulation
from pumice.simulator.patches import merge
from tests.simulator.builders import deployment, node, pod, timed

UNREACHABLE = "node.kubernetes.io/unreachable"


def tainted(at, *keys, effect="NoExecute"):
    return timed(node(spec={"taints": [{"key": key, "effect": effect} for key in keys]}), str(at))


def ready(at, status):
    return timed(node(status={"conditions": [{"type": "Ready", "status": status}]}), str(at))


def tolerating(key, seconds=None, effect="NoExecute"):
    return merge({}, {"key": key, "operator": "Exists", "effect": effect, "tolerationSeconds": seconds})


@pytest.fixture
def simulation():
    return Simulation(load_conf(None))


def deletions(simulation, *objects):
    """The seconds from now at which pods are deleted."""
    start, times = simulation.now, []

    def watch(kind, old, new):
        if kind is POD and old and new and is_deleting(new) and not is_deleting(old):
            times.append(simulation.now - start)

    simulation.api.watchers.append(watch)
    simulation.apply(objects)
    assert simulation.settle().settled
    return times


@pytest.mark.parametrize(
    ("tolerations", "changes", "deleted"),
    [
        param([], [tainted(100, "a")], [100], id="not tolerated"),
        param([], [tainted(100, "a", effect="NoSchedule")], [], id="NoSchedule evicts nobody"),
        param([tolerating("a", effect="NoSchedule")], [tainted(100, "a")], [100], id="another effect is tolerated"),
        param([tolerating("a")], [tainted(100, "a")], [], id="tolerated for ever"),
        param([tolerating("a", 60)], [tainted(100, "a")], [160], id="tolerated for a while"),
        param([tolerating("a", -5)], [tainted(100, "a")], [100], id="negative seconds"),
        param([tolerating("a", 60)], [tainted(100, "a"), tainted(159)], [], id="removed in time"),
        param([tolerating("a", 60)], [tainted(100, "a"), tainted(150), tainted(155, "a")], [215], id="counted anew"),
        param([tolerating("a", 60), tolerating("a")], [tainted(100, "a")], [160], id="the first match counts"),
        param([tolerating("a", 60), tolerating("b", 9)], [tainted(100, "a", "b")], [109], id="the shortest counts"),
        param(
            [tolerating("a", 60), tolerating("b", 9)],
            [tainted(100, "a"), tainted(110, "a", "b")],
            [160],
            id="a countdown keeps its end",
        ),
        param([tolerating("a", 60)], [tainted(100, "a"), tainted(110, "a", "b")], [110], id="unless one is refused"),
        param([], [ready(100, "False")], [400], id="not ready"),
        param([], [ready(100, "Unknown")], [400], id="unreachable"),
        param([], [ready(100, "False"), ready(200, "Unknown")], [400], id="first one and then the other"),
        param([], [ready(100, "Unknown"), ready(399, "True")], [], id="back in time"),
        param([tolerating(UNREACHABLE, 20)], [ready(100, "Unknown")], [120], id="its own limit"),
        param([tolerating(UNREACHABLE, 20)], [ready(100, "False")], [400], id="the other default stays"),
        param([{"operator": "Exists"}], [ready(100, "Unknown")], [], id="it tolerates everything"),
    ],
)
def test_when_a_pod_is_deleted(simulation, tolerations, changes, deleted):
    assert deletions(simulation, node(), pod(tolerations=tolerations), *changes) == deleted


@pytest.mark.parametrize(
    ("unwell", "toleration", "deleted"),
    [(tainted(0, "a"), tolerating("a", 60), 1060), (ready(0, "Unknown"), tolerating("", effect="NoSchedule"), 1300)],
)
def test_a_pod_that_comes_later_has_its_whole_time(simulation, unwell, toleration, deleted):
    assert deletions(simulation, unwell, timed(pod(tolerations=[toleration]), "1000")) == [deleted]


def test_a_saved_cluster_has_only_the_rest_of_the_time(simulation):
    simulation.apply([node(), pod(), ready(100, "Unknown")])
    simulation.settle(simulation.now + 350)
    assert deletions(Simulation(simulation.conf, now=simulation.now), *simulation.api.objects()) == [50]


def test_the_pod_says_why_and_is_replaced_but_is_no_victim_of_pumice(simulation):
    simulation.apply([node(), deployment(replicas=1), timed(node("n2"), "10"), tainted(100, "a")])
    result = simulation.settle(simulation.now + 100)
    old, _ = simulation.api.all(POD).values()
    assert condition_of(old, "DisruptionTarget")["reason"] == "DeletionByTaintManager"
    assert (result.jobs["default/web"].nodes, result.jobs["default/web"].evicted, result.evictions) == (
        {"n2": 1},
        0,
        [],
    )


def test_pods_that_always_return_to_the_tainted_node_never_come_to_rest(simulation, monkeypatch):
    monkeypatch.setattr("pumice.simulator.watchdog._MOST_ROUNDS", 20)
    simulation.apply([tainted(0, "a"), deployment(replicas=1, nodeName="n1")])
    assert not simulation.settle().settled
