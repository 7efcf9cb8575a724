"""A server's filter and score answers, kept by shape, so that it is asked only about nodes that changed."""

import math
import operator
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from pumice.api import PODS, BoolArray, FloatArray, IntArray, Nodes, PluginError, RuledOut, Task
from pumice.model.node import NodeTable
from pumice.placement.shapes import Shape
from pumice.remote import wire
from pumice.remote.link import MakeRequest
from pumice.remote.state_feed import StateFeed
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.session.clock import Clock

_SHAPES_KEPT = 256
_MESSAGES_KEPT = 32
_USAGES_KEPT = 1024
_FEW_ROWS = 24
_LEAST_AHEAD = 8
_BY_USAGE = (pb.SCOPE_NODE, pb.SCOPE_NODE_ROOM)
_NO_ROWS: IntArray = np.zeros(0, np.int64)


class _Why(NamedTuple):
    """The fields of `RuledOut` after `where`."""

    message: str
    lasting: bool
    local: bool


class _LastAnswers(NamedTuple):
    """The answers for the placement under way. Even those that cannot be kept serve both its filter and its score."""

    placement: Hashable
    answers: "ShapeAnswers"


class ShapeAnswers:
    """The server's score and refusals for every node, for the tasks of one shape, as of the node table's `clock`."""

    def __init__(self, table: NodeTable) -> None:
        self.clock = -1
        self.scope: int = pb.SCOPE_NODE_SPEC
        self.scores: FloatArray = np.zeros(len(table))
        self._table = table
        self._masks: dict[_Why, BoolArray] = {}
        self._by_usage: dict[Hashable, tuple[float, tuple[_Why, ...]]] = {}
        """Scores and refusals by `_usage_key`, for when a trial is undone or a node fills as an outlook foresaw."""
        self._spec_clock = table.spec_clock

    @property
    def ruled_out(self) -> list[RuledOut]:
        return [RuledOut(mask, *why) for why, mask in self._masks.items()]

    def stale_rows(self) -> IntArray:
        """The rows that the server must be asked about."""
        table, spec_only = self._table, self.scope == pb.SCOPE_NODE_SPEC
        if self.clock >= (table.spec_clock if spec_only else table.clock):
            return _NO_ROWS
        if self._spec_clock != table.spec_clock or len(self._by_usage) > _USAGES_KEPT:
            self._spec_clock, self._by_usage = table.spec_clock, {}
        rows = table.changed_since(self.clock, spec_only=spec_only)
        if self.scope in _BY_USAGE and len(rows) <= _FEW_ROWS:
            rows = np.array([row for row in rows.tolist() if not self._recall(row)], np.int64)
        return rows[table.usable[rows]]

    def update(self, task: Task, rows: IntArray, response: pb.JudgeResponse, ignorable: bool) -> None:
        scores = np.array(response.scores[:] or [0.0] * len(rows))
        if len(scores) != len(rows) or not math.isfinite(scores.sum()):
            raise PluginError(f"the server's scores are not one finite number for each of {len(rows)} nodes")
        self.scores[rows] = scores
        scope = response.reads.scope
        self.scope = min(self.scope, scope)
        for mask in self._masks.values():
            mask[rows] = False
        asked = set(rows.tolist())
        for refusal in response.refusals:
            if not asked.issuperset(refused := refusal.nodes[:]):
                raise PluginError("the server refused a node that it was not asked about")
            if not (refusal.failed and ignorable):
                lasting, local = refusal.lasting or scope == pb.SCOPE_NODE_SPEC, refusal.local or bool(scope)
                self._mask(_Why(refusal.why, lasting, local))[refused] = True
        self._masks = {why: mask for why, mask in self._masks.items() if mask.any()}
        if self.scope in _BY_USAGE:
            for row in asked if len(asked) <= _FEW_ROWS else ():
                whys = tuple(why for why, mask in self._masks.items() if mask[row])
                self._by_usage[self._usage_key(row)] = self.scores[row], whys
            for outlook in response.outlooks if self.scope == pb.SCOPE_NODE_ROOM else ():
                self._store_outlook(task, outlook)

    def _store_outlook(self, task: Task, outlook: pb.Outlook) -> None:
        if outlook.node >= len(self.scores) or not math.isfinite(sum(outlook.scores)):
            raise PluginError("the server's outlook names no node, or has a score that is not finite")
        room = self._room(outlook.node)
        step = 0, *(task.request.get(name, name == PODS) for name in self._table.free.cells)
        for score in outlook.scores:
            room = tuple(map(operator.sub, room, step))
            self._by_usage[room] = score, ()

    def _room(self, row: int) -> tuple[int, ...]:
        return row, *[cells[row] for cells in self._table.free.cells.values()]

    def _usage_key(self, row: int) -> Hashable:
        """All that the answer for a node depends on, besides the Node object."""
        if self.scope == pb.SCOPE_NODE_ROOM:
            return self._room(row)
        return self._room(row), frozenset((task.version, task.state) for task in self._table.rows[row].tasks_on_node)

    def _recall(self, row: int) -> bool:
        """Reuse the answer from an earlier time when the node had the same usage. Returns whether there was one."""
        known = self._by_usage.get(self._usage_key(row))
        if known:
            self.scores[row], whys = known
            for mask in self._masks.values():
                mask[row] = False
            for why in whys:
                self._mask(why)[row] = True
        return bool(known)

    def _mask(self, why: _Why) -> BoolArray:
        if not why.message or (why not in self._masks and len(self._masks) >= _MESSAGES_KEPT):
            why = why._replace(message="ruled out by the plugin's server")
        if why not in self._masks:
            self._masks[why] = np.zeros(len(self.scores), np.bool_)
        return self._masks[why]


class NodeAnswers:
    """The cache in front of the call `Judge`. It learns the tasks' shape from what the server says that it reads."""

    def __init__(
        self,
        table: NodeTable,
        clock: Clock,
        wider: Shape,
        judge: Callable[[MakeRequest], pb.JudgeResponse],
        ignorable: bool,
    ) -> None:
        self._last_choice: tuple[FloatArray, FloatArray] = np.zeros(0), np.zeros(0)
        """For the last task, the other plugins' scores and this server's."""
        self._clock, self._table = clock, table
        self._judge, self._ignorable = judge, ignorable
        self._shape = Shape(wider)
        self._kept: dict[Hashable, ShapeAnswers] = {}
        self._last: _LastAnswers | None = None

    def clear(self) -> None:
        self._kept, self._last = {}, None

    def note_other_scores(self, others: FloatArray | None) -> None:
        """Take note of the other plugins' scores for the last task, from which `_likely` predicts the next nodes."""
        if others is not None and self._last:
            self._last_choice = others, self._last.answers.scores

    def begin_cycle(self) -> None:
        self._last = None

    def of(self, task: Task, nodes: Nodes, *, filter: bool, score: bool) -> ShapeAnswers:
        """Current answers for the task. `filter` and `score` say which of the two are needed."""
        table, shape = self._table, self._shape
        placement = task, table.clock, nodes.with_leavers
        if self._last and self._last.placement == placement and filter:
            return self._last.answers
        key, version = shape.key(task), shape.version
        kept = self._kept  # The call may replace it, and then this answer is dropped with the others.
        answers = kept.pop(key, None) if filter else None
        if answers is None or len(answers.scores) != len(table):
            answers = ShapeAnswers(table)
        if len(rows := answers.stale_rows()):
            self._ask(answers, task, nodes, rows, filter, score)
        answers.clock = table.clock
        if filter:
            self._last = _LastAnswers(placement, answers)
            if shape.version != version:
                kept.clear()
            if answers.scope != pb.SCOPE_UNSPECIFIED and not shape.volatile:
                kept[key if shape.version == version else shape.key(task)] = answers
                if len(kept) > _SHAPES_KEPT:
                    del kept[next(iter(kept))]
        return answers

    def _likely(self, answers: ShapeAnswers, task: Task) -> dict[int, int]:
        """The rows that the next such tasks will probably take, each with how many: the best of the last placement."""
        others, own = self._last_choice
        if answers.scope != pb.SCOPE_NODE_ROOM or not len(others) == len(own) == len(self._table):
            return {}
        ahead = min(max(len(task.job.pending) if task.job else 0, _LEAST_AHEAD), _FEW_ROWS)
        totals = np.where(self._table.usable, others + own, -np.inf)
        likely: dict[int, int] = {}
        while len(likely) <= ahead and totals[row := int(totals.argmax())] > -np.inf:
            likely[row], totals[row] = max(ahead >> max(0, len(likely) - 1), 2), -np.inf
        return likely

    def _ask(self, answers: ShapeAnswers, task: Task, nodes: Nodes, rows: IntArray, filter: bool, score: bool) -> None:
        def request(state: pb.State, feed: StateFeed) -> pb.JudgeRequest:
            return pb.JudgeRequest(
                state=state,
                task=feed.task(task),
                nodes=rows.tolist(),
                filter=filter,
                score=score,
                infeasible=() if filter else rows[~nodes.feasible[rows]].tolist(),
                with_leavers=nodes.with_leavers,
                likely=self._likely(answers, task),
            )

        response = self._judge(request)
        for read in wire.read_task_reads(response):
            self._shape.note(read)
        answers.update(task, rows, response, self._ignorable)
        for refusal in response.refusals:
            if refusal.HasField("retry_after"):
                self._clock.refresh_after(refusal.retry_after)
