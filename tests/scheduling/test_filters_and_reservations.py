"""Every filter sees reserved room, and the trial of whether a gang could ever fit."""

import pytest
from pytest import param

from pumice.api import Reason, hookimpl

HOST = "kubernetes.io/hostname"


class OneEach:
    """Looks at every pod on the node, also those that are leaving."""

    @hookimpl
    def filter_node(self, task, node):
        return not ("app" in task.labels and any("app" in other.labels for other in node.tasks))


class OwnTotals:
    def __init__(self):
        self.used = {}

    @hookimpl
    def task_counted(self, task, node, sign):
        self.used[node] = self.used.get(node, 0) + sign * ("app" in task.labels)

    @hookimpl
    def filter_node(self, session, task, node):
        return not ("app" in task.labels and self.used.get(node))


class TwoLicences:
    @hookimpl
    def filter_task(self, session, task):
        used = sum(other.state.stays and "app" in other.labels for other in session.tasks.values())
        return Reason("no licence is free") if "app" in task.labels and used >= 2 else None


def affinity(kind, app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}
APART = {"spec": affinity("podAntiAffinity", "x")}
OBSTACLES = [
    param("predicates", PORT, PORT, id="a host port"),
    param("predicates", APART, {}, id="the gang's anti-affinity"),
    param("predicates", APART, APART, id="anti-affinity on both sides"),
    param(OneEach, {}, {}, id="a plugin that reads the node's pods"),
    param(OwnTotals, {}, {}, id="a plugin with its own totals"),
    param(TwoLicences, {}, {}, id="a plugin that counts over the cluster"),
]


def two_nodes(cluster, **room):
    return cluster.node("n1", labels={HOST: "n1"}, **room).node("n2", labels={HOST: "n2"}, **room)


@pytest.mark.parametrize(("plugin", "gang", "small"), OBSTACLES)
def test_a_gang_that_a_filter_keeps_out_is_not_passed(cluster, plugin, gang, small):
    two_nodes(cluster).running("first", on="n1", labels={"app": "x"}, **small).settle(["gang", plugin])
    cluster.submit("gang", pods=2, age="1h", labels={"app": "x"}, **gang).settle()
    assert cluster.submit("next", labels={"app": "x"}, **small).submit("plain").settle().running == {"first", "plain"}
    assert cluster.delete("first").settle().running == {"gang", "plain"}


@pytest.mark.parametrize(("plugin", "gang", "small"), OBSTACLES)
def test_a_gang_that_a_filter_would_always_keep_out_holds_nothing(cluster, plugin, gang, small):
    two_nodes(cluster).running("first", on="n1", labels={"app": "x"}, **small).settle(["gang", plugin])
    cluster.submit("gang", pods=3, age="1h", labels={"app": "x"}, **gang).settle()
    assert cluster.submit("next", labels={"app": "x"}, **small).settle().running == {"first", "next"}


@pytest.mark.parametrize(
    ("kind", "other", "starts"),
    [("podAffinity", "x", False), ("podAntiAffinity", "x", False), ("podAntiAffinity", "y", True)],
)
def test_reserved_room_repels_but_does_not_attract(cluster, kind, other, starts):
    two_nodes(cluster, gpu=1).running("first", gpu=1).submit("gang", pods=2, gpu=1, age="1h", labels={"app": "x"})
    cluster.settle(["gang", "predicates"])
    assert ("late" in cluster.submit("late", spec=affinity(kind, other)).settle().running) == starts


def test_a_gang_that_needs_a_running_neighbour_gets_a_reservation(cluster):
    two_nodes(cluster, gpu=2).running("cache", on="n1", labels={"app": "cache"}).running("first", on="n1", gpu=1)
    cluster.submit("gang", pods=2, gpu=1, age="1h", spec=affinity("podAffinity", "cache")).settle(
        ["gang", "predicates"]
    )
    assert cluster.submit("small", pods=3, min_member=1, gpu=1).settle().nodes["small"] == {"n2": 2}
