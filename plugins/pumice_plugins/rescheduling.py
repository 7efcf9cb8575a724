"""Volcano's `rescheduling` plugin: move pods from the nodes that are really busy to those that are idle."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, field

from pumice.api import (
    CPU,
    MEMORY,
    Arguments,
    BoolArray,
    Duration,
    FloatArray,
    Metrics,
    Node,
    Reason,
    Session,
    State,
    Task,
    TaskState,
    hookimpl,
)
from pumice_plugins.usage.sources import CUSTOM_METRICS, NODE_METRICS, SHOWS_AFTER, Load, load_feed

_Percent = Annotated[float, Meta(ge=0, le=100)]


class Thresholds(Arguments):
    cpu: _Percent = 100
    memory: _Percent = 100
    pods: _Percent = 100
    """Without effect, as in Volcano."""


class Params(Arguments):
    ignored = ("thresholdPriorityClassName", "thresholdPriority", "numberOfNodes", "nodeFit")
    low: Thresholds = field(name="thresholds", default_factory=Thresholds)
    target: Thresholds = field(name="targetThresholds", default_factory=Thresholds)


class Strategy(Arguments):
    name: Literal[
        "lowNodeUtilization",
        "offlineOnly",
        "lowPriorityFirst",
        "shortLifeTimeFirst",
        "bigObjectFirst",
        "moreReplicasFirst",
    ]
    params: Params = field(default_factory=Params)


class Rescheduling:
    """In the action `shuffle`, move pods from nodes above the target load to nodes below the thresholds."""

    needs = tuple((NODE_METRICS, f"get {name}") for name in CUSTOM_METRICS)

    class Args(Arguments):
        interval: Duration = Duration(300)
        """The pause between two rounds."""
        metrics_period: Duration = field(name="metricsPeriod", default=Duration(300))
        """Without effect: the load is averaged as for `usage`."""
        strategies: list[Strategy] = []
        """`lowNodeUtilization` moves pods, and `offlineOnly` keeps it to those that are marked preemptable."""
        queues: list[str] = field(name="queueSelector", default=[])
        """If there are any, only these queues' pods move."""
        labels: dict[str, str] = field(name="labelSelector", default={})
        """Only pods with all of these labels move."""
        metrics: Metrics = field(default_factory=Metrics)
        """By default, the conf's `metrics`."""

    def __init__(self, args: Args) -> None:
        self._args = args
        self._params = {strategy.name: strategy.params for strategy in args.strategies}
        self._loads = load_feed(args.metrics)
        self._first_moved = State("moved", dict[str, float], version=1)
        """By job key. A job's pods that started after this time stay, so that none goes back and forth."""
        self._changed_at = State("changed", dict[str, float], version=1)
        """By node name, when a pod was last moved from or to it."""
        self._next_round: float | None = None

    @hookimpl
    def shuffle(self, session: Session) -> None:
        now, params = session.now, self._params.get("lowNodeUtilization")
        if not params or (self._next_round is not None and now < self._next_round):
            return
        if self._next_round is not None and self._loads.value:
            self._forget(session)
            self._balance(session, self._loads.value, params)
        self._next_round = now + max(self._args.interval, 1.0)
        session.wake_at(self._next_round)

    def _forget(self, session: Session) -> None:
        recent, moved = session.now - SHOWS_AFTER, self._first_moved
        self._changed_at.value = {name: time for name, time in self._changed_at.value.items() if time > recent}
        kept = {key: time for key, time in moved.value.items() if key in session.jobs or time > recent}
        if kept != moved.value:
            moved.value = kept
            moved.save()

    def _balance(self, session: Session, loads: Mapping[str, Load], params: Params) -> None:
        """Each array has a row for each node, with its CPU and its memory. An unknown load is NaN."""
        nodes, unknown = list(session.nodes), Load(np.nan, np.nan)
        known = (unknown if node.name in self._changed_at.value else loads.get(node.name, unknown) for node in nodes)
        load = np.array([(each.cpu, each.memory) for each in known], float).reshape(-1, 2)
        sizes = np.maximum(np.column_stack([session.nodes.allocatable(name) for name in (CPU, MEMORY)]), 1.0)
        target = np.array([params.target.cpu, params.target.memory])
        is_low = (load[:, 0] < params.low.cpu) & (load[:, 1] < params.low.memory)
        high = [node for node in nodes if (load[node.row] > target).any() and not is_low[node.row]]
        for node in sorted(high, key=lambda node: -load[node.row].sum()) if is_low.any() else ():
            for task in self._movable(node):
                if task.state is TaskState.RUNNING and _amounts(task)[load[node.row] > target].any():
                    has_room = is_low & (load + 100 * _amounts(task) / sizes <= target).all(axis=1)
                    if has_room.any():
                        load += self._move(session, task, has_room, target - load, sizes)

    def _move(self, session: Session, task: Task, to: BoolArray, spare: FloatArray, sizes: FloatArray) -> FloatArray:
        """Move the pod or its gang, if no node gains more load than it can `spare`. Returns the change of the loads."""
        assert task.job and task.node
        shifts, message = np.zeros(spare.shape), f"moved to a less busy node: {task.node.name} is above its target load"
        with session.statement() as statement:
            places = statement.move(task, to)
            if isinstance(places, Reason) or not all(map(self._may_move, places)):
                return shifts
            moves = [(each, each.node, node) for each, node in places.items() if each.node]
            for each, source, node in moves:
                shifts[source.row] -= 100 * _amounts(each) / sizes[source.row]
                shifts[node.row] += 100 * _amounts(each) / sizes[node.row]
            if (shifts[to] > spare[to]).any() or statement.commit_evictions("shuffle", message, "rescheduling"):
                return np.zeros(spare.shape)
        self._changed_at.value |= {node.name: session.now for move in moves for node in move[1:]}
        self._changed_at.save()
        self._first_moved.value.setdefault(task.job.key, int(session.now))
        self._first_moved.save()
        return shifts

    def _movable(self, node: Node) -> list[Task]:
        """The lowest priority first, and then the youngest."""
        tasks = [task for task in node.tasks if task.state is TaskState.RUNNING and self._may_move(task)]
        return sorted(tasks, key=lambda task: (task.priority, -task.started_at, task.key))

    def _may_move(self, task: Task) -> bool:
        args = self._args
        if not task.job or task.started_at >= self._first_moved.value.get(task.job.key, np.inf):
            return False
        if "offlineOnly" in self._params and task.annotations.get("volcano.sh/preemptable") != "true":
            return False
        return (not args.queues or task.queue_name in args.queues) and args.labels.items() <= task.labels.items()


def _amounts(task: Task) -> FloatArray:
    """As in Volcano, a pod is taken to use what it requests."""
    return np.array([task.request.get(name, 0) for name in (CPU, MEMORY)], float)
