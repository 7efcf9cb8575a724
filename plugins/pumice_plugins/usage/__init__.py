"""Volcano's `usage` plugin: place pods by what the nodes really use, not by what their pods request."""

from typing import Annotated

import msgspec
import numpy as np

from pumice.api import CPU, MEMORY, Arguments, FloatArray, Metrics, Node, Nodes, RuledOut, Session, Task, hookimpl
from pumice_plugins.usage.causes import Causes
from pumice_plugins.usage.estimates import Estimator, NewPods
from pumice_plugins.usage.sources import CUSTOM_METRICS, NODE_METRICS, Load, load_feed

_Weight = Annotated[int, msgspec.Meta(ge=0)]
_Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]


class Thresholds(Arguments):
    ignored = ("CPUUsageAvg.*", "MEMUsageAvg.*")
    cpu: _Percent = 80
    mem: _Percent = 80


class Usage:
    """Keep pods off nodes whose real load is above a threshold, and prefer the nodes with the least load."""

    needs = tuple((NODE_METRICS, f"get {name}") for name in CUSTOM_METRICS)

    class Args(Arguments):
        weight: _Weight = msgspec.field(name="usage.weight", default=5)
        cpu_weight: _Weight = msgspec.field(name="cpu.weight", default=1)
        memory_weight: _Weight = msgspec.field(name="memory.weight", default=1)
        thresholds: Thresholds = msgspec.field(default_factory=Thresholds)
        """In percent. A node above either takes no new pod."""
        estimator: Estimator = msgspec.field(default_factory=Estimator)
        """What a pod is taken to use until the metrics can show it."""
        metrics: Metrics = msgspec.field(default_factory=Metrics)
        """By default, the conf's `metrics`."""

    def __init__(self, args: Args) -> None:
        self._args, self._interval = args, args.metrics.interval
        self._weights = np.array([args.cpu_weight, args.memory_weight]) / (args.cpu_weight + args.memory_weight or 1)
        self._loads = load_feed(args.metrics)
        self._new_pods = NewPods(args.estimator)
        self._causes = Causes()
        self._measured_until = 0.0
        """Pods that started before this time are taken to show in the metrics."""

    @hookimpl
    def session_open(self, session: Session) -> None:
        if session.now - self._interval >= self._measured_until + 1:
            self._measured_until = session.now - self._interval
            self._new_pods.remove_older(self._measured_until)
        self._causes.update(session, self._loaded(session.nodes))

    @hookimpl
    def task_counted(self, task: Task, node: Node, sign: int) -> None:
        if sign < 0:
            self._causes.note_departure(node)
            self._new_pods.remove(task)
        elif task.state.stays and not task.reserved and not 0 < task.started_at <= self._measured_until:
            self._new_pods.add(task, node)

    @hookimpl
    def filter_nodes(self, session: Session, nodes: Nodes) -> list[RuledOut] | None:
        """Nobody is evicted to lower a load, but a gang's reservation can wait for the pods that may cause it."""
        if not (refusals := self._refusals(nodes)) or session.planned_start is None:
            return refusals
        may_fall, pods_remain = self._causes.outlook(len(nodes))
        return [
            *(RuledOut(each.where & ~may_fall, each.why, lasting=True) for each in refusals),
            *(RuledOut(each.where & pods_remain, each.why, local=True) for each in refusals),
        ]

    @hookimpl
    def score_nodes(self, session: Session, nodes: Nodes) -> FloatArray | None:
        """It takes `session` to get all rows, and not to be cached. A node without metrics scores 0."""
        if not self._loads.value:
            return None
        estimator, measured = self._args.estimator, self._percent(nodes) / 100
        sizes = np.column_stack([nodes.allocatable(CPU), nodes.allocatable(MEMORY)])
        estimated = self._new_pods.by_row(len(nodes)) / np.maximum(sizes, 1)
        is_at_risk = (measured + estimated) @ self._weights >= estimator.risk_threshold
        estimated[is_at_risk] *= estimator.risk_factor
        free = 1 - np.clip(measured + estimated, 0, 1)
        scores: FloatArray = np.nan_to_num(100 * self._args.weight * (free @ self._weights))
        return scores

    def _refusals(self, nodes: Nodes) -> list[RuledOut]:
        def judge(every: Nodes) -> list[RuledOut]:
            percent, most = self._percent(every), self._args.thresholds
            refusals = [
                RuledOut(percent[:, 0] > most.cpu, f"CPU load above {most.cpu:g}%", lasting=True),
                RuledOut(percent[:, 1] > most.mem, f"memory load above {most.mem:g}%", lasting=True),
            ]
            return [each for each in refusals if each.where.any()]

        return nodes.derived("refusals", judge) if self._loads.value else []

    def _loaded(self, nodes: Nodes) -> frozenset[Node]:
        refusals = self._refusals(nodes)
        return nodes.derived(
            "loaded", lambda every: frozenset(node for node in every if any(r.where[node.row] for r in refusals))
        )

    def _percent(self, nodes: Nodes) -> FloatArray:
        """The measured CPU and memory load of each node; NaN if it is unknown."""
        loads, unknown = self._loads.value or {}, Load(np.nan, np.nan)

        def measure(every: Nodes) -> FloatArray:
            found = (loads.get(node.name, unknown) for node in every)
            return np.array([(load.cpu, load.memory) for load in found], float).reshape(-1, 2)

        return nodes.pick(nodes.derived("percent", measure))
