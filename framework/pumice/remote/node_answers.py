"""A server's filter and score answers, kept by shape, so that it is asked only about nodes that changed."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from pumice.api import BoolArray, FloatArray, IntArray, Nodes, PluginError, RuledOut, Session, Task
from pumice.remote.outbox import Outbox
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.session.shapes import Shape

_SHAPES_KEPT = 256
_MESSAGES_KEPT = 32
_ATTRIBUTES = frozenset(name for name in dir(Task) if not name.startswith("_"))


class Verdicts:
    """The answers for one shape."""

    def __init__(self, size: int) -> None:
        self.clock = -1
        self.scope: int = pb.SCOPE_NODE_SPEC
        self.scores: FloatArray = np.zeros(size)
        self.ruled_out: list[RuledOut] = []
        self._masks: dict[tuple[str, bool], BoolArray] = {}

    def update(self, rows: IntArray, response: pb.JudgeResponse, ignorable: bool) -> None:
        scores = np.array(response.scores[:] or [0.0] * len(rows))
        if len(scores) != len(rows) or not math.isfinite(scores.sum()):
            raise PluginError(f"the server's scores are not one finite number for each of {len(rows)} nodes")
        self.scores[rows] = scores
        self.scope = min(self.scope, response.reads.scope)
        for mask in self._masks.values():
            mask[rows] = False
        for refusal in response.refusals:
            refused = refusal.nodes[:]
            if not set(refused).issubset(rows.tolist()):
                raise PluginError("the server refused a node that it was not asked about")
            if not (refusal.failed and ignorable):
                self._mask(refusal.why, refusal.lasting or response.reads.scope == pb.SCOPE_NODE_SPEC)[refused] = True
        self._masks = {why: mask for why, mask in self._masks.items() if mask.any()}
        self.ruled_out = [RuledOut(mask, *why) for why, mask in self._masks.items()]

    def _mask(self, why: str, lasting: bool) -> BoolArray:
        if not why or ((why, lasting) not in self._masks and len(self._masks) >= _MESSAGES_KEPT):
            why = "ruled out by the plugin's server"
        if (why, lasting) not in self._masks:
            self._masks[why, lasting] = np.zeros(len(self.scores), np.bool_)
        return self._masks[why, lasting]


class NodeAnswers:
    def __init__(self, session: Session, judge: Callable[[Any], pb.JudgeResponse], ignorable: bool) -> None:
        self.expires = math.inf
        """When a refusal wants to be asked again."""
        self._session, self._table = session, session._cluster.nodes
        self._judge, self._ignorable = judge, ignorable
        self._shape = Shape(session._ranking.shape)
        self._kept: dict[Hashable, Verdicts] = {}
        self._last: tuple[Hashable, Verdicts] | None = None
        """An answer that cannot be kept still serves both the filter and the score of one placement."""

    def clear(self) -> None:
        self._kept.clear()
        self._last, self.expires = None, math.inf

    def begin_cycle(self) -> None:
        self._last = None

    def of(self, task: Task, nodes: Nodes, *, filter: bool, score: bool) -> Verdicts:
        table, shape = self._table, self._shape
        moment = task, table.clock, nodes.with_leavers
        if self._last and self._last[0] == moment and filter:
            return self._last[1]
        key, version = shape.key(task), shape.version
        verdicts = self._kept.pop(key, None) if filter else None
        if verdicts is None or len(verdicts.scores) != len(table):
            verdicts = Verdicts(len(table))
        spec_only = verdicts.scope == pb.SCOPE_NODE_SPEC
        if verdicts.clock < (table.spec_clock if spec_only else table.clock):
            rows = table.changed_since(verdicts.clock, spec_only=spec_only)
            if len(rows := rows[table.usable[rows]]):
                self._ask(verdicts, task, nodes, rows, filter, score)
        verdicts.clock = table.clock
        if filter:
            self._last = moment, verdicts
            if shape.version != version:
                self._kept.clear()
            if verdicts.scope != pb.SCOPE_UNSPECIFIED and not shape.volatile:
                self._kept[key if shape.version == version else shape.key(task)] = verdicts
                if len(self._kept) > _SHAPES_KEPT:
                    del self._kept[next(iter(self._kept))]
        return verdicts

    def _ask(self, verdicts: Verdicts, task: Task, nodes: Nodes, rows: IntArray, filter: bool, score: bool) -> None:
        def request(state: pb.State, outbox: Outbox) -> pb.JudgeRequest:
            return pb.JudgeRequest(
                state=state,
                task=outbox.task(task),
                nodes=rows.tolist(),
                filter=filter,
                score=score,
                infeasible=() if filter else rows[~nodes.feasible[rows]].tolist(),
                with_leavers=nodes.with_leavers,
            )

        response = self._judge(request)
        for read in response.reads.task if response.HasField("reads") else ("uid",):
            is_key = read.startswith(("labels[", "annotations[")) and read.endswith("]")
            if not (is_key or read in _ATTRIBUTES):
                raise PluginError(f"the server reads {read[:60]!r}, which is no field of a task")
            self._shape.note(read)
        verdicts.update(rows, response, self._ignorable)
        for refusal in response.refusals:
            if refusal.HasField("retry_after") and math.isfinite(refusal.retry_after):
                self.expires = min(self.expires, self._session.now + refusal.retry_after)
                self._session._refresh_after(refusal.retry_after)
