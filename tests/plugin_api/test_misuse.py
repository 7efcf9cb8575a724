"""A slip of a plugin's author is that plugin's failure, and says what was wrong."""

import pytest
from pytest import param

from pumice.api import hookimpl, kinds


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        param(lambda session, task, node: session.warn(task, "Odd", "hm"), "such as task.pod", id="warns of a task"),
        param(lambda session, task, node: session.write({"kind": "Pod"}), "takes a Write", id="writes an object"),
        param(lambda session, task, node: session.objects(kinds.CONFIG_MAP), "`watches`", id="reads an unwatched kind"),
        param(lambda session, task, node: node.labels.clear(), "read-only", id="edits labels"),
        param(lambda session, task, node: node.allocatable.clear(), "read-only", id="edits allocatable"),
        param(
            lambda session, task, node: "high", "returned 'high', but must return a finite number", id="scores in words"
        ),
    ],
)
def test_the_scheduler_goes_on(cluster, slip, words):
    class Careless:
        @hookimpl
        def score_node(self, session, task, node):
            return slip(session, task, node)

    run = cluster.node("n1", labels={"zone": "a"}).submit("job").settle(plugins=[Careless], allow_failures=True)
    assert run.nodes == {"job": {"n1": 1}}
    assert words in run.failures[0].message


@pytest.mark.parametrize(
    ("of_the_job", "field", "value"),
    [(False, "request", {}), (True, "min_member", 1), (True, "min_roles", {}), (True, "subgroups", ())],
)
def test_a_gang_cannot_be_made_to_fit(cluster, of_the_job, field, value):
    class Generous:
        @hookimpl
        def task_order(self, task):
            setattr(task.job if of_the_job else task, field, value)
            return 0

    run = cluster.node("n1", cpu=1).submit("job", pods=2).settle(plugins=["gang", Generous], allow_failures=True)
    assert (run.pods["job"], "AttributeError" in run.failures[0].message) == (0, True)
