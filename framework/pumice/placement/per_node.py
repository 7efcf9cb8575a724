"""Hooks that judge one node at a time, presented as arrays over all nodes.

Each keeps an array per shape, and asks its plugin again only about nodes that changed: about edited nodes if it was
never seen to read their usage, about every touched node if it was.
"""

import math
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any

import numpy as np

from pumice.hooks.answers import RuledOut
from pumice.hooks.guard import Impl, nonsense
from pumice.model.node import FloatArray, NodeTable
from pumice.model.reasons import Reason
from pumice.model.task import Task
from pumice.placement.shapes import Shape

_SCORE: tuple[type[Any], ...] = (float, int, Real, np.bool_)
_SHAPES_KEPT = 256
_MESSAGES_KEPT = 32


class PerNode:
    """`values` are what the hook adds to each node's score: -inf for a node that a filter rules out."""

    def __init__(
        self,
        impl: Impl,
        table: NodeTable,
        wider: Shape,
        stopwatch: Callable[[], float],
        expire: Callable[[float], None],
    ) -> None:
        self.impl = impl
        self.is_filter = impl.hook == "filter_node"
        self.reads_usage = False
        self._table = table
        self._shape = Shape(wider)
        self._stopwatch = stopwatch
        self._expire = expire
        self._cache: dict[Hashable, tuple[int, FloatArray, dict[int, str]]] = {}

    def clear(self) -> None:
        self._cache.clear()

    def values(self, task: Task) -> FloatArray:
        return self._answers(task)[0]

    def ruled_out(self, task: Task) -> list[RuledOut]:
        values, whys = self._answers(task)
        masks: dict[str, Any] = {}
        for row in (values == -math.inf).nonzero()[0].tolist():
            why = whys[row] if whys[row] in masks or len(masks) < _MESSAGES_KEPT else self._plain_refusal()
            if why not in masks:
                masks[why] = np.zeros(len(values), np.bool_)
            masks[why][row] = True
        lasting = not (self.reads_usage or self.impl.wants_session or self._shape.volatile)
        return [RuledOut(mask, why, lasting) for why, mask in masks.items()]

    def _answers(self, task: Task) -> tuple[FloatArray, dict[int, str]]:
        table, shape = self._table, self._shape
        key, version = shape.key(task), shape.version
        clock, values, whys = self._cache.get(key) or (-1, np.zeros(0), {})
        if clock >= (table.clock if self.reads_usage else table.spec_clock):
            return values, whys
        if len(values) < len(table):
            values = np.concatenate([values, np.zeros(len(table) - len(values))])
        self._ask(task, table.changed_since(clock, spec_only=not self.reads_usage).tolist(), values, whys)
        if shape.version != version:
            self._cache.clear()
            key = shape.key(task)
        if not (self.impl.wants_session or shape.volatile):
            if key not in self._cache and len(self._cache) >= _SHAPES_KEPT:
                del self._cache[next(iter(self._cache))]
            self._cache[key] = table.clock, values, whys
        return values, whys

    def _ask(self, task: Task, rows: list[int], values: FloatArray, whys: dict[int, str]) -> None:
        """The plain loop without the guard's cost per call, which would outweigh most of these functions."""
        table, function, probe = self._table, self.impl.function, self._shape.probe(task)
        nodes, cells, is_filter = table.rows, values.data, self.is_filter
        started, usage_reads = self._stopwatch(), table.usage_reads
        for row in rows:
            node = nodes[row]
            try:
                answer = function(probe, node) if node.exists else None
                if answer is None or (is_filter and answer is True):
                    value = 0.0
                elif is_filter:
                    value = self._refusal(answer, row, whys)
                elif isinstance(answer, _SCORE) and -1e18 < answer < 1e18:
                    value = answer
                else:
                    raise nonsense(answer, "a finite number")
                cells[row] = value  # type: ignore[call-overload]
            except (Exception, SystemExit) as error:
                safe = self.impl.fail(error)
                values[row] = self._refusal(safe, row, whys) if is_filter else 0.0
        self.reads_usage |= table.usage_reads != usage_reads
        self.impl.seconds[0] += self._stopwatch() - started

    def _refusal(self, answer: object, row: int, whys: dict[int, str]) -> float:
        if answer is np.True_:
            return 0.0
        if not isinstance(answer, Reason | str | bool | np.bool_):
            raise nonsense(answer, "a Reason, a message, True or False")
        if isinstance(answer, Reason) and answer.retry_after is not None:
            self._expire(answer.retry_after)
        whys[row] = str(answer) if answer else self._plain_refusal()
        return -math.inf

    def _plain_refusal(self) -> str:
        return f"ruled out by {self.impl.plugin}"
