import pytest
from pytest import param

LIMITS = "volcano.sh/nodegroup-resource-limits"


def affinity(required=(), preferred=(), never=(), rather_not=()):
    def lists(*groups):
        words = ("required", "preferred")
        return {f"{word}DuringSchedulingIgnoredDuringExecution": list(g) for word, g in zip(words, groups, strict=True)}

    return {"nodeGroupAffinity": lists(required, preferred), "nodeGroupAntiAffinity": lists(never, rather_not)}


@pytest.fixture
def groups(cluster):
    for name in "abc":
        cluster.node(name, cpu=4, labels={"volcano.sh/nodegroup-name": name})
    return cluster.node("plain", cpu=4)


@pytest.mark.parametrize(
    ("wish", "arguments", "nodes"),
    [
        param(affinity("b"), {}, {"b": 4}, id="only its group"),
        param(affinity("c", "a"), {}, {"c": 4, "a": 2}, id="required before preferred"),
        param(affinity("ab", never="a"), {}, {"b": 4}, id="never"),
        param(affinity("b", rather_not="a"), {}, {"b": 4, "a": 2}, id="as a last resort"),
        param(affinity(preferred="cb"), {"enablePreferredOrder": True}, {"c": 4, "b": 2}, id="in order"),
        param(None, {}, {}, id="no affinity, no nodes"),
        param(None, {"strict": False}, {"plain": 4}, id="no affinity, the nodes without a group"),
    ],
)
def test_affinity(groups, wish, arguments, nodes):
    groups.queue("q", affinity=wish).submit("job", queue="q", pods=6, min_member=1)
    assert groups.settle(["gang", ("nodegroup", arguments)]).nodes["job"] == nodes


@pytest.mark.parametrize(("hierarchy", "nodes"), [(True, {"b": 1}), (False, {})])
def test_a_queue_inherits_from_its_nearest_ancestor(groups, hierarchy, nodes):
    groups.queue("top", affinity=affinity("a")).queue("mid", parent="top", affinity=affinity("b"))
    groups.queue("leaf", parent="mid").submit("job", queue="leaf")
    assert groups.settle([{"name": "nodegroup", "enableHierarchy": hierarchy}]).nodes["job"] == nodes


def test_an_edit_of_the_queue_takes_effect(groups):
    assert not groups.queue("q", affinity=affinity("z")).submit("job", queue="q").settle(["nodegroup"]).running
    assert groups.queue("q", affinity=affinity("c")).settle().nodes["job"] == {"c": 1}


def test_limits_count_what_runs_already(groups):
    groups.queue("q", affinity=affinity("a", "b"), annotations={LIMITS: '{"a": {"cpu": "3"}}'})
    groups.running("old", queue="q", on="a").submit("job", queue="q", pods=8, min_member=1)
    run = groups.settle(["gang", "nodegroup"])
    assert run.nodes["job"] == {"a": 2, "b": 4}
    assert "only 3 cpu of node group a" in run.reasons["job"]
    assert groups.delete("old").settle().nodes["job"] == {"a": 3, "b": 4}


@pytest.mark.parametrize("limits", ["{", "[1]", '{"a": {"cpu": "lots"}}'])
def test_bad_limits_stop_only_their_queue(groups, limits):
    groups.queue("bad", affinity=affinity("a"), annotations={LIMITS: limits}).queue("good", affinity=affinity("a"))
    run = groups.submit("stopped", queue="bad").submit("fine", queue="good").settle(["nodegroup"])
    assert run.running == {"fine"}
    assert LIMITS in run.reasons["stopped"]
