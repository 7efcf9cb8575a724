"""The load of pods that are too new to show in the metrics, so that a burst does not all go to the idlest node."""

from collections import Counter
from typing import Annotated

import msgspec
import numpy as np

from pumice.api import CPU, MEMORY, Arguments, FloatArray, Node, Task, parse_resources

_Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Estimator(Arguments):
    """Volcano's `estimator` arguments."""

    request_ratio: _Fraction = 0.7
    burst_ratio: _Fraction = 0
    risk_threshold: _Fraction = 0.6
    risk_factor: Annotated[float, msgspec.Meta(ge=1)] = 1.2
    be_cpu: str | float = "250m"
    be_mem: str | float = "200Mi"


class NewPods:
    """Sums the estimated CPU and memory of the new pods on each node."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator
        self._best_effort = parse_resources({CPU: estimator.be_cpu, MEMORY: estimator.be_mem}, "estimator")
        self._pods: dict[Task, tuple[int, list[float]]] = {}
        """The row of each one's node, and its estimate."""
        self._sums = np.zeros((0, 2))

    def add(self, task: Task, node: Node) -> None:
        self._pods[task] = node.row, (estimate := self._estimate(task))
        self.by_row(node.row + 1)[node.row] += estimate

    def remove(self, task: Task) -> None:
        if task in self._pods:
            row, estimate = self._pods.pop(task)
            self._sums[row] -= estimate

    def remove_older(self, time: float) -> None:
        for task in [task for task in self._pods if 0 < task.started_at <= time]:
            self.remove(task)

    def by_row(self, rows: int) -> FloatArray:
        """The CPU and the memory of each of the first `rows` nodes."""
        if rows > len(self._sums):
            self._sums = np.concatenate([self._sums, np.zeros((rows, 2))])
        return self._sums[:rows]

    def _estimate(self, task: Task) -> list[float]:
        """In whole units, so that adding and removing leaves no remainder."""
        request, ratios, limits = task.request, self._estimator, Counter[str]()
        if CPU not in request and MEMORY not in request:
            return [self._best_effort.get(name, 0) for name in (CPU, MEMORY)]
        for container in task.pod["spec"]["containers"] if ratios.burst_ratio and task.pod else ():
            limits.update(parse_resources((container.get("resources") or {}).get("limits")))
        amounts = ((request.get(name, 0), limits[name]) for name in (CPU, MEMORY))
        return [
            round(ratios.request_ratio * least + ratios.burst_ratio * max(most - least, 0)) for least, most in amounts
        ]
