"""Hooks that judge one node at a time, presented as arrays over all nodes.

Each keeps an array per shape, and asks its plugin again only about nodes that changed: about edited nodes if it was
never seen to read their usage, about every touched node if it was.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from pumice.hooks.answers import RuledOut
from pumice.hooks.guard import Impl, wrong_answer
from pumice.hooks.specs import NODE_VERDICT, SCORE
from pumice.model.node import FloatArray, NodeTable
from pumice.model.reasons import Reason
from pumice.model.task import Task
from pumice.placement.shapes import Shape

_SHAPES_KEPT = 256
_MESSAGES_KEPT = 32


class _Answers(NamedTuple):
    """One hook's answers for one shape, as of the node table's `clock`."""

    clock: int
    values: FloatArray
    whys: dict[int, str]
    """By row, the message of each refusal."""


class PerNode:
    """One `filter_node` or `score_node`. Its `values` are added to the nodes' scores: -inf rules a node out."""

    def __init__(self, impl: Impl, table: NodeTable, wider: Shape, expire: Callable[[float], None]) -> None:
        self.impl = impl
        self.is_filter = impl.hook == "filter_node"
        self.reads_usage = False
        self._table = table
        self._shape = Shape(wider)
        self._expire = expire
        self._cache: dict[Hashable, _Answers] = {}

    def clear(self) -> None:
        self._cache.clear()

    def values(self, task: Task) -> FloatArray:
        return self._answers(task).values

    def ruled_out(self, task: Task) -> list[RuledOut]:
        _, values, whys = self._answers(task)
        masks: dict[str, Any] = {}
        for row in (values == -math.inf).nonzero()[0].tolist():
            why = whys[row] if whys[row] in masks or len(masks) < _MESSAGES_KEPT else self._plain_refusal()
            if why not in masks:
                masks[why] = np.zeros(len(values), np.bool_)
            masks[why][row] = True
        lasting = not (self.reads_usage or self.impl.wants_session or self._shape.volatile)
        return [RuledOut(mask, why, lasting) for why, mask in masks.items()]

    def _answers(self, task: Task) -> _Answers:
        table, shape = self._table, self._shape
        key, version = shape.key(task), shape.version
        cached = self._cache.get(key)
        if cached and cached.clock >= (table.clock if self.reads_usage else table.spec_clock):
            return cached
        clock, values, whys = cached or (-1, np.zeros(0), {})
        if len(values) < len(table):
            values = np.concatenate([values, np.zeros(len(table) - len(values))])
        self._ask(task, table.changed_since(clock, spec_only=not self.reads_usage).tolist(), values, whys)
        answers = _Answers(table.clock, values, whys)
        if shape.version != version:
            self._cache.clear()
            key = shape.key(task)
        if not (self.impl.wants_session or shape.volatile):
            if key not in self._cache and len(self._cache) >= _SHAPES_KEPT:
                del self._cache[next(iter(self._cache))]
            self._cache[key] = answers
        return answers

    def _ask(self, task: Task, rows: list[int], values: FloatArray, whys: dict[int, str]) -> None:
        """The plain loop without the guard's cost per call, which would outweigh most of these functions."""
        table, function, probe = self._table, self.impl.function, self._shape.probe(task)
        nodes, cells, is_filter, numbers = table.rows, values.data, self.is_filter, SCORE.types
        usage_reads = table.usage_reads
        with self.impl.calls:
            for row in rows:
                node = nodes[row]
                try:
                    answer: Any = function(probe, node) if node.exists else None
                    if answer is None or (is_filter and answer is True):
                        value = 0.0
                    elif is_filter:
                        value = self._refusal(answer, row, whys)
                    elif isinstance(answer, numbers) and -1e18 < answer < 1e18:  # type: ignore[operator]
                        value = answer  # type: ignore[assignment]
                    else:
                        raise wrong_answer(answer, SCORE.description)
                    cells[row] = value  # type: ignore[call-overload]
                except (Exception, SystemExit) as error:
                    safe = self.impl.fail(error)
                    values[row] = self._refusal(safe, row, whys) if is_filter else 0.0
        self.reads_usage |= table.usage_reads != usage_reads

    def _refusal(self, answer: object, row: int, whys: dict[int, str]) -> float:
        if answer is np.True_:
            return 0.0
        if not isinstance(answer, NODE_VERDICT.types):
            raise wrong_answer(answer, NODE_VERDICT.description)
        if isinstance(answer, Reason) and answer.retry_after is not None:
            self._expire(answer.retry_after)
        if isinstance(answer, Reason) and answer.until:
            self.impl.topics[answer.until] = None
        whys[row] = str(answer) if answer else self._plain_refusal()
        return -math.inf

    def _plain_refusal(self) -> str:
        return f"ruled out by {self.impl.plugin}"
