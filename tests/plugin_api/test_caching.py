"""Whatever a filter or score reads, its answers are the ones that it would give if it were asked every time."""

import numpy as np
import pytest

from pumice.api import Reason, hookimpl, kinds


def plain_filter(function):
    return type("Plain", (), {"filter_node": hookimpl(lambda self, task, node: bool(function(task, node)))})


def array_filter(function):
    def filter_nodes(self, task, nodes):
        return np.array([node.exists and bool(function(task, node)) for node in nodes])

    return type("Arrays", (), {"filter_nodes": hookimpl(filter_nodes)})


def plain_score(function):
    return type("Score", (), {"score_node": hookimpl(lambda self, task, node: float(bool(function(task, node))))})


LEVELS = pytest.mark.parametrize("level", [plain_filter, array_filter, plain_score])
READS = {
    "name": lambda task: task.name[:-2],
    "key": lambda task: task.key[8:-2],
    "label": lambda task: task.labels["to"],
    "all labels": lambda task: dict(task.labels)["to"],
    "annotation": lambda task: task.annotations.get("to"),
    "pod": lambda task: task.pod["spec"]["hostname"],
    "job": lambda task: task.job.name,
}


@LEVELS
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_pods_that_differ_only_in_what_the_hook_reads(cluster, level, read):
    for name in "abc":
        cluster.node(name)
    for name in "cab":
        cluster.submit(name, pods=4, labels={"to": name}, annotations={"to": name}, spec={"hostname": name})
    run = cluster.settle(plugins=["gang", level(lambda task, node: read(task) == node.name)])
    assert run.nodes == {name: {name: 4} for name in "abc"}


@LEVELS
@pytest.mark.parametrize(
    "has_room",
    [lambda node: node.used("cpu") < 2000, lambda node: len(node.tasks) < 2],
    ids=["usage", "tasks"],
)
def test_answers_follow_usage_within_a_gang(cluster, level, has_room):
    cluster.node("a").node("b").node("c").submit("job", pods=6)
    run = cluster.settle(plugins=["gang", level(lambda task, node: has_room(node))])
    assert run.nodes["job"] == {"a": 2, "b": 2, "c": 2}


@LEVELS
def test_a_read_that_only_some_tasks_reach(cluster, level):
    def allowed(task, node):
        return node.name == (task.name[:-2] if task.labels.get("pinned") else "a")

    cluster.node("a").node("b").node("c").submit("free", age=9)
    cluster.submit("b", labels={"pinned": "yes"}).submit("c", labels={"pinned": "yes"})
    assert cluster.settle(plugins=[level(allowed)]).nodes == {"free": {"a": 1}, "b": {"b": 1}, "c": {"c": 1}}


@pytest.mark.parametrize("level", [plain_filter, array_filter])
def test_a_job_is_not_held_back_by_a_look_alike_that_was_refused(cluster, level):
    cluster.node("n").submit("first", age=9).submit("second")
    assert cluster.settle(plugins=["gang", level(lambda task, node: "second" in task.name)]).running == {"second"}


@pytest.mark.parametrize("level", [plain_filter, array_filter])
def test_an_edit_of_a_node_or_a_pod_is_seen(cluster, level):
    cluster.node("n").submit("a", labels={"team": "a"}).submit("b", labels={"team": "b"})
    assert not cluster.settle(plugins=[level(lambda task, node: task.labels["team"] in node.labels)]).running
    assert cluster.node("n", labels={"a": ""}).settle().running == {"a"}
    assert cluster.submit("b", labels={"team": "a"}).settle().running == {"a", "b"}


def test_a_plain_function_is_asked_once_per_shape_and_node(cluster):
    asked = []
    for index in range(10):
        cluster.node(f"n{index}").submit(f"job{index}", pods=5, annotations={"offer": str(index % 2)})
    plugin = plain_filter(lambda task, node: asked.append(task.annotations["offer"]) or True)
    assert len(cluster.settle(plugins=["gang", plugin]).running) == 10
    assert len(asked) == 2 * 10


def test_a_refusal_can_end_by_the_clock(cluster):
    opens = cluster.simulation.now + 600

    class Curfew:
        @hookimpl
        def filter_node(self, session):
            return Reason("closed", retry_after=opens - session.now) if session.now < opens else None

    run = cluster.node("n").submit("job").settle(plugins=[Curfew], wait="9m")
    assert "closed" in run.reasons["job"]
    assert cluster.settle(wait="2m").running == {"job"}


def test_refresh_drops_answers_that_depend_on_the_plugins_own_state(cluster):
    class Switch:
        watches = (kinds.CONFIG_MAP,)
        on = False

        @hookimpl
        def object_changed(self, session, new):
            self.on = new is not None
            session.refresh()

        @hookimpl
        def filter_node(self):
            return self.on

    assert not cluster.node("n").submit("job").settle(plugins=[Switch]).running
    assert cluster.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: go}}").settle().running == {"job"}
