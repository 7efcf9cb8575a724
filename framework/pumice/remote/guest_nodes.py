"""A served plugin's filters and scores. The scheduler does the caching; this side finds out what answers depend on."""

from typing import Any

import numpy as np

from pumice.api import FloatArray, IntArray, Nodes, Reason, Task
from pumice.model.node import NodeTable
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.session.guard import PLUGIN_FAILED, nonsense
from pumice.session.hooks import Hooks
from pumice.session.ranking import Ranking
from pumice.session.shapes import Shape

_Why = tuple[str, bool, float | None, bool]
"""The message, whether it lasts, when to ask again, and whether the plugin failed."""


class NodeJudge:
    def __init__(self, hooks: Hooks, table: NodeTable) -> None:
        self._hooks, self._table = hooks, table
        self._shape = Shape()
        self._checks = Ranking(table, hooks, lambda seconds: None)

    def judge(self, task: Task, rows: IntArray, infeasible: IntArray, request: pb.JudgeRequest) -> pb.JudgeResponse:
        of, table, response = self._hooks.of, self._table, pb.JudgeResponse()
        probe, usage_reads = self._shape.probe(task), table.usage_reads
        asked = []
        if request.filter:
            asked += of["filter_node"] + of["filter_nodes"]
            for (why, lasting, wait, failed), places in self._refusals(probe, rows, request.with_leavers).items():
                nodes = [request.nodes[place] for place in places]
                response.refusals.add(nodes=nodes, why=why, lasting=lasting, retry_after=wait, failed=failed)
        if request.score and (scorers := of["score_node"] + of["score_nodes"]):
            asked += scorers
            response.scores.extend(self._scores(probe, rows, infeasible).tolist())
        response.reads.task.extend(self._shape.reads)
        if not any(impl.wants_session for impl in asked):
            response.reads.scope = pb.SCOPE_NODE_SPEC if table.usage_reads == usage_reads else pb.SCOPE_NODE
        return response

    def _refusals(self, task: Task, rows: IntArray, with_leavers: bool) -> dict[_Why, list[int]]:
        """Places in `rows`."""
        hooks, table = self._hooks, self._table
        refusals: dict[_Why, list[int]] = {}
        for impl in hooks.of["filter_node"]:
            usage_reads, found = table.usage_reads, []
            for place, row in enumerate(rows.tolist()):
                answer = impl.call(task, table.rows[row])
                if answer is not None and answer is not True and answer is not np.True_:
                    found.append((place, answer if isinstance(answer, Reason) else Reason(answer or "")))
            lasting = table.usage_reads == usage_reads and not (impl.wants_session or self._shape.volatile)
            for place, reason in found:
                why = reason.message, lasting, reason.retry_after, reason.code == PLUGIN_FAILED
                refusals.setdefault(why, []).append(place)
        for impl in hooks.of["filter_nodes"]:
            nodes, faults, usage_reads = (
                Nodes(table, None if impl.wants_session else rows),
                hooks.faults,
                table.usage_reads,
            )
            nodes.with_leavers = with_leavers
            for refusal in self._checks._refusals(impl, impl.call(task, nodes), nodes):
                fixed = table.usage_reads == usage_reads and not (impl.wants_session or self._shape.volatile)
                where = refusal.where[rows] if impl.wants_session else refusal.where
                why = refusal.why, refusal.lasting or fixed, None, hooks.faults != faults
                refusals.setdefault(why, []).extend(where.nonzero()[0].tolist())
        return refusals

    def _scores(self, task: Task, rows: IntArray, infeasible: IntArray) -> FloatArray:
        table, total = self._table, np.zeros(len(rows))
        for impl in self._hooks.of["score_node"]:
            scores: Any = np.array([impl.call(task, table.rows[row]) or 0.0 for row in rows.tolist()], float)
            if not (finite := np.isfinite(scores)).all():
                impl.fail(nonsense(float(scores[~finite][0]), "a finite number"))
                scores[~finite] = 0.0
            total += scores
        for impl in self._hooks.of["score_nodes"]:
            nodes = Nodes(table, None if impl.wants_session else rows)
            if impl.wants_session:
                nodes.feasible_of = np.where(table.usable, 0.0, -np.inf)
                nodes.feasible_of[infeasible] = -np.inf
            if (scores := impl.call(task, nodes)) is not None and self._checks._is_score(impl, scores, nodes):
                total += scores[rows] if impl.wants_session else scores
        return total
