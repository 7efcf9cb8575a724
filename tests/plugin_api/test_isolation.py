"""A faulty plugin is named and fails closed, and the scheduler goes on."""

import math
import sys

import numpy as np
import pytest

from pumice.api import Reason, hookimpl
from pumice.model.records import SessionRan

FAULTS = {"raises": lambda: 1 / 0, "exits": sys.exit, "nonsense": object}
EACH_FAULT = pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)


def faulty(hook, answer):
    return type("Faulty", (), {hook: hookimpl(lambda self: answer())})


def failures(run):
    return {(failure.plugin.lower(), failure.hook) for failure in run.failures}


@EACH_FAULT
@pytest.mark.parametrize(
    "hook",
    [
        *("job_enqueueable", "job_valid", "job_ready", "queue_overused", "allocatable", "before_bind"),
        *("filter_task", "filter_node", "filter_nodes", "task_groups", "task_domains"),
    ],
)
def test_a_fault_in_what_could_refuse_starts_nothing(cluster, hook, fault):
    cluster.node("n").submit("job", pods=2, group={"minResources": {"cpu": 2}})
    run = cluster.settle(plugins=["gang", faulty(hook, fault)], allow_failures=True)
    assert (run.running, failures(run)) == (set(), {("faulty", hook)})
    assert any(event.warning and "faulty" in event.message.lower() for event in run.events)


@EACH_FAULT
@pytest.mark.parametrize(
    "hook", ["queue_lineage", "queue_order", "job_order", "task_order", "score_node", "score_nodes", "best_node"]
)
def test_a_fault_in_a_preference_stops_nothing(cluster, hook, fault):
    cluster.node("n").submit("a", pods=2).submit("b", pods=3)
    run = cluster.settle(plugins=["gang", faulty(hook, fault)], allow_failures=True)
    assert (run.running, failures(run)) == ({"a", "b"}, {("faulty", hook)})


@EACH_FAULT
@pytest.mark.parametrize("hook", ["job_starving", "grant_victim", "protect_victim", "can_spare"])
def test_a_fault_in_a_vote_on_victims_evicts_nothing(cluster, hook, fault):
    cluster.node("n", cpu=1).running("low").submit("high", priority=9)
    run = cluster.settle(plugins=["priority", faulty(hook, fault)], allow_failures=True)
    assert (run.evicted, failures(run)) == (set(), {("faulty", hook)})
    assert cluster.settle(plugins=["priority"]).evicted == {"low"}


@pytest.mark.parametrize(
    ("hook", "answer"),
    [
        ("score_node", math.nan),
        ("score_node", math.inf),
        ("score_node", 10**400),
        ("score_node", "1"),
        ("score_nodes", np.full(8, np.inf)),
        ("score_nodes", np.zeros(3)),
        ("score_nodes", np.full(8, "a")),
        ("job_order", math.nan),
        ("queue_lineage", [[]]),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_no_preference_overcommits_a_node_or_stops_the_cycle(cluster, hook, answer):
    cluster.node("a", cpu=2).node("b", cpu=2).submit("job", pods=5, min_member=1)
    run = cluster.settle(plugins=[faulty(hook, lambda: answer)], allow_failures=True)
    assert run.nodes["job"] == {"a": 2, "b": 2}


def test_best_node_cannot_choose_a_full_node(cluster):
    class Stubborn:
        @hookimpl
        def best_node(self, nodes, scores):
            scores[:] = 1
            return nodes.get("a")

    run = cluster.node("a", cpu=1).node("b").submit("job", pods=3).settle(plugins=[Stubborn])
    assert run.nodes["job"] == {"a": 1, "b": 2}


def test_a_fault_in_the_middle_of_a_gang_rolls_it_back(cluster):
    class Faulty:
        @hookimpl
        def task_counted(self, task, sign):
            assert not (task.name == "bad-2" and sign > 0)

    cluster.node("n", cpu=4).submit("bad", pods=4, age=9).submit("good", pods=4)
    run = cluster.settle(plugins=["gang", Faulty], allow_failures=True)
    assert (run.pods, failures(run)) == ({"bad": 0, "good": 4}, {("faulty", "task_counted")})


def test_a_job_is_tried_again_after_a_passing_fault(cluster):
    answers = {"now": FAULTS["raises"]}
    cluster.node("n").submit("job")
    run = cluster.settle(plugins=[faulty("filter_node", lambda: answers["now"]())], allow_failures=True)
    assert "ZeroDivisionError" in run.reasons["job"]
    answers["now"] = lambda: None
    assert cluster.settle(wait="1m").running == {"job"}


def test_a_plugin_cannot_write_to_the_arrays(cluster):
    class Faulty:
        @hookimpl
        def score_nodes(self, session, nodes):
            nodes.free("cpu")[:] = 10**9

    run = cluster.node("n", cpu=2).submit("job", pods=5, min_member=1).settle(plugins=[Faulty], allow_failures=True)
    assert (run.pods["job"], failures(run)) == (2, {("faulty", "score_nodes")})


class PartOfAGang:
    def run(self, session):
        for job in session.waiting():
            with session.statement() as statement:
                statement.place(next(iter(job.pending)), session.nodes.get("n"))
                session.refuse(job, statement.commit(job) or Reason("done"))


class AllOnOneNode:
    def run(self, session):
        for job in session.waiting():
            with session.statement() as statement:
                for task in list(job.pending):
                    statement.place(task, session.nodes.get("n"))
                session.refuse(job, statement.commit(job) or Reason("done"))


class RaisesHalfway:
    def run(self, session):
        for job in session.waiting():
            session.statement().place(next(iter(job.pending)), session.nodes.get("n"))
            raise RuntimeError


@pytest.mark.parametrize("action", [PartOfAGang, AllOnOneNode, RaisesHalfway])
def test_no_action_splits_a_gang_or_overcommits(cluster, action):
    cluster.node("n", cpu=2).submit("job", pods=3)
    run = cluster.settle(
        plugins=["gang", faulty("job_ready", lambda: True)], actions=["enqueue", action], allow_failures=True
    )
    assert (run.pods["job"], cluster.job("job").seated) == (0, 0)


def test_time_is_measured_for_each_plugin(cluster):
    run = cluster.node("n").submit("job").settle(plugins=["gang", faulty("score_node", lambda: 0)])
    cycle = next(record for record in run.records if isinstance(record, SessionRan))
    timed = {name.lower() for name, seconds in cycle.plugin_seconds.items() if seconds > 0}
    assert timed == {"gang", "faulty", "network-topology-aware"}  # Any conf has that plugin's part for Workloads.
