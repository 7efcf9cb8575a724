"""A served plugin's filters and scores. The scheduler does the caching; this side finds out what answers depend on."""

from contextlib import suppress
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from pumice.api import FloatArray, IntArray, Nodes, Reason, Task
from pumice.hooks.dispatch import Hooks
from pumice.hooks.faults import PLUGIN_FAILED
from pumice.hooks.guard import Impl, wrong_answer
from pumice.model import replica
from pumice.placement.answers import is_score, ruled_out_by
from pumice.placement.shapes import Shape
from pumice.remote.mirror import Mirror
from pumice.remote.v1 import plugin_pb2 as pb

_PLAIN_VERDICTS = frozenset({NoneType, bool, str, Reason})
_PLAIN_SCORES = frozenset({NoneType, int, float})


class _Why(NamedTuple):
    """The fields of a Refusal besides its nodes."""

    why: str
    lasting: bool
    local: bool = True
    failed: bool = False
    retry_after: float | None = None


class NodeJudge:
    """Answers the call `Judge` by running the plugin's filters and scores on the mirror's nodes."""

    def __init__(self, hooks: Hooks, mirror: Mirror) -> None:
        self._hooks, self._mirror, self._table = hooks, mirror, mirror.cluster.nodes
        self._shape = Shape()

    def judge(self, request: pb.JudgeRequest) -> pb.JudgeResponse:
        task, rows = self._mirror.task(request.task), self._mirror.rows(request.nodes[:])
        of, table, response = self._hooks.of, self._table, pb.JudgeResponse()
        probe, usage_reads = self._shape.probe(task), table.usage_reads
        asked = []
        if request.filter:
            asked += of["filter_node"] + of["filter_nodes"]
            for why, indexes in self._refusals(probe, rows, request.with_leavers).items():
                response.refusals.add(nodes=[request.nodes[index] for index in indexes], **why._asdict())
        if request.score and (scorers := of["score_node"] + of["score_nodes"]):
            asked += scorers
            response.scores.extend(self._scores(probe, rows, self._mirror.rows(request.infeasible[:])).tolist())
        response.reads.task.extend(self._shape.reads)
        if not any(impl.wants_session for impl in asked):
            only_room = not (self._mirror.task_reads or of["task_counted"] or self._shape.volatile)
            usage = pb.SCOPE_NODE_ROOM if only_room else pb.SCOPE_NODE
            response.reads.scope = pb.SCOPE_NODE_SPEC if table.usage_reads == usage_reads else usage
        if response.reads.scope == pb.SCOPE_NODE_ROOM and request.likely:
            faults, version, records = self._hooks.faults.count, self._shape.version, len(self._hooks.faults.records)
            outlooks = self._look_ahead(task, dict(request.likely))
            if (self._hooks.faults.count, self._shape.version, self._mirror.task_reads) == (faults, version, 0):
                response.outlooks.extend(outlooks)
            del self._hooks.faults.records[records:]  # A fault over a node that never gets this full is none.
        return response

    def _look_ahead(self, task: Task, likely: dict[int, int]) -> list[pb.Outlook]:
        """Add one pod after another to the likely nodes, and judge them each time."""
        table, probe = self._table, self._shape.probe(task)
        rows = dict(zip(likely, self._mirror.rows(list(likely)).tolist(), strict=True))
        slots = Nodes(table, np.array(list(rows.values()))).slots(task.request).tolist()
        likely = {id: min(most, room) for (id, most), room in zip(likely.items(), slots, strict=True)}
        scores: dict[int, list[float]] = {id: [] for id in likely}
        added = dict.fromkeys(likely, 0)
        while ids := [id for id, most in likely.items() if len(scores[id]) == added[id] < most]:
            for id in ids:
                self._take_room(rows[id], task, 1)
                added[id] += 1
            fuller = np.array([rows[id] for id in ids])
            refused = {index for indexes in self._refusals(probe, fuller, False).values() for index in indexes}
            for index, score in enumerate(self._scores(probe, fuller, fuller[:0]).tolist()):
                if index not in refused:
                    scores[ids[index]].append(score)
        for id, pods in added.items():
            self._take_room(rows[id], task, -pods)
        return [pb.Outlook(node=id, scores=series) for id, series in scores.items()]

    def _take_room(self, row: int, task: Task, pods: int) -> None:
        replica.add_free_room(self._table, row, task.request, -pods, -pods)

    def _ask_each_node(self, impl: Impl, task: Task, rows: IntArray, plain: frozenset[type]) -> list[Any]:
        """The hook's answer for each row. The guard costs more than most hooks, so it runs only if an answer is odd."""
        nodes, function = [self._table.rows[row] for row in rows.tolist()], impl.function
        with suppress(Exception, SystemExit), impl.calls:
            answers = [function(task, node) for node in nodes]
            if plain.issuperset(map(type, answers)):
                return answers
        return [impl.call(task, node) for node in nodes]

    def _refusals(self, task: Task, rows: IntArray, with_leavers: bool) -> dict[_Why, list[int]]:
        """For each reason that the filters give, the indexes into `rows` of the nodes that it rules out."""
        hooks, table = self._hooks, self._table
        refusals: dict[_Why, list[int]] = {}
        for impl in hooks.of["filter_node"]:
            usage_reads = table.usage_reads
            answers = self._ask_each_node(impl, task, rows, _PLAIN_VERDICTS)
            lasting = table.usage_reads == usage_reads and not (impl.wants_session or self._shape.volatile)
            for index, answer in enumerate(answers):
                if isinstance(answer, Reason):
                    why = _Why(
                        answer.message, lasting, failed=answer.code == PLUGIN_FAILED, retry_after=answer.retry_after
                    )
                    refusals.setdefault(why, []).append(index)
                elif answer is not None and answer is not True and answer is not np.True_:
                    refusals.setdefault(_Why(answer or "", lasting), []).append(index)
        for impl in hooks.of["filter_nodes"]:
            faults, usage_reads = hooks.faults.count, table.usage_reads
            nodes = Nodes(table, None if impl.wants_session else rows, with_leavers=with_leavers)
            for refusal in ruled_out_by(impl, impl.call(task, nodes), nodes):
                fixed = table.usage_reads == usage_reads and not (impl.wants_session or self._shape.volatile)
                where = refusal.where[rows] if impl.wants_session else refusal.where
                local = refusal.local or not impl.wants_session
                why = _Why(refusal.why, refusal.lasting or fixed, local, hooks.faults.count != faults)
                refusals.setdefault(why, []).extend(where.nonzero()[0].tolist())
        return refusals

    def _scores(self, task: Task, rows: IntArray, infeasible: IntArray) -> FloatArray:
        table, total = self._table, np.zeros(len(rows))
        for impl in self._hooks.of["score_node"]:
            scores: Any = np.array(
                [score or 0.0 for score in self._ask_each_node(impl, task, rows, _PLAIN_SCORES)], float
            )
            if not (finite := np.isfinite(scores)).all():
                impl.fail(wrong_answer(float(scores[~finite][0]), "a finite number"))
                scores[~finite] = 0.0
            total += scores
        for impl in self._hooks.of["score_nodes"]:
            nodes = Nodes(table, None if impl.wants_session else rows)
            if impl.wants_session:
                feasible = np.where(table.usable, 0.0, -np.inf)
                feasible[infeasible] = -np.inf
                nodes.set_feasible(feasible)
            if (scores := impl.call(task, nodes)) is not None and is_score(impl, scores, nodes):
                total += scores[rows] if impl.wants_session else scores
        return total
