"""Every node's score for a task, -inf where it cannot go: the one placement path.

Hooks that judge each row by itself run once per shape over all nodes, and afterwards only over rows that changed.
NumPy costs as much for one row as for a few hundred, so while a gang is placed the best rows are scored ahead with
one, two, … more of its pods on trial. That saves calls and changes no score.
"""

import math
from collections.abc import Callable, Hashable

import numpy as np

from pumice.hooks.answers import RuledOut
from pumice.hooks.dispatch import PLACEMENT_FILTERS, Hooks
from pumice.hooks.faults import PLUGIN_FAILED
from pumice.hooks.guard import Impl
from pumice.model.arrays import Nodes
from pumice.model.node import BoolArray, FloatArray, IntArray, NodeTable
from pumice.model.reasons import Reason
from pumice.model.resources import PODS
from pumice.model.task import Task
from pumice.placement.answers import is_score, ruled_out_by, sum_of_scores
from pumice.placement.per_node import PerNode
from pumice.placement.shapes import Shape

NOWHERE = -math.inf
_SHAPES_KEPT = 128
_AHEAD = 16
_NO_ROWS: IntArray = np.zeros(0, np.int64)


class _Scores:
    """The cached scores of one shape, as of the node table's `clock`."""

    __slots__ = ("ahead", "clock", "values")

    def __init__(self, values: FloatArray, clock: int) -> None:
        self.values = values
        self.clock = clock
        self.ahead: dict[int, list[float]] = {}
        """For some rows, the scores after each further pod of this shape, the next one last."""


class Ranking:
    """Runs the filters and scores. *Row* hooks judge each node by itself and are cached; *live* ones take `session`."""

    def __init__(self, table: NodeTable, hooks: Hooks, shape: Shape, expire: Callable[[float], None]) -> None:
        """`expire` is called with the seconds after which a cached refusal no longer holds."""
        self.shape = shape
        """What any placement hook reads of a task."""
        self.relational = False
        """A filter that looks beyond each node has ruled something out since this was last reset."""
        self.generation = 0
        """Moves whenever a filter may have changed its mind although no node or pod did."""
        self.planned_start: float | None = None
        """`Session.planned_start`. Whoever sets it for a trial resets it afterwards."""
        self.looks_ahead = False
        """Some filter has read `planned_start`."""
        self._table = table
        self._filtering_plugins = {impl.plugin for hook in PLACEMENT_FILTERS for impl in hooks.of[hook]}
        self._task_filters = hooks.of["filter_task"]
        self._live_task_filters = [impl for impl in self._task_filters if impl.wants_session]
        self._live_refusals: set[tuple[str, str]] = set()
        """The plugin and code of each Reason that a live `filter_task` has given."""
        self._row_shape = Shape(self.shape, reads=("request",))
        self._cache: dict[Hashable, _Scores] = {}
        self._last: _Scores | None = None
        self._last_total: FloatArray = np.zeros(0)
        self._may_look_ahead = True
        self._usage_readers: set[Impl] = set()
        filters, scorers = hooks.of["filter_nodes"], hooks.of["score_nodes"]
        self._row_filters = [impl for impl in filters if not impl.wants_session]
        self._row_scorers = [impl for impl in scorers if not impl.wants_session]
        self._live_filters = [impl for impl in filters if impl.wants_session]
        self._live_scorers = [impl for impl in scorers if impl.wants_session]
        self._per_node = [
            PerNode(impl, table, self.shape, expire) for impl in (*hooks.of["filter_node"], *hooks.of["score_node"])
        ]

    def clear(self) -> None:
        self.generation += 1
        self._cache.clear()
        for hook in self._per_node:
            hook.clear()

    def clear_filters_of(self, plugin: str) -> None:
        """Drop one plugin's cached refusals."""
        self.generation += plugin in self._filtering_plugins
        if any(impl.plugin == plugin for impl in self._row_filters):
            self._cache.clear()
        for hook in self._per_node:
            if hook.is_filter and hook.impl.plugin == plugin:
                hook.clear()

    def note_topics(self, topics: set[str]) -> None:
        """Drop the cached refusals that were to hold only until one of these topics came up."""
        for hook in self._per_node:
            if not topics.isdisjoint(hook.impl.topics):
                hook.clear()

    def task_refusal(self, task: Task, *, live_only: bool = False) -> Reason | None:
        """The first Reason that a `filter_task` has against the task.

        A live one takes `session` or reads `task.job`, so that its answer can change with each pod that is placed.
        """
        for impl in self._live_task_filters if live_only and not self.shape.volatile else self._task_filters:
            reason: Reason | None = impl.call(self.shape.probe(task))
            if reason:
                if impl.wants_session or self.shape.volatile:
                    self._live_refusals.add((reason.plugin, reason.code))
                return reason
        return None

    def may_count_pods(self, reason: Reason) -> bool:
        """Whether a refusal comes from a live `filter_task`, and names nothing but other pods that could lift it."""
        names_a_remedy = reason.until or reason.retry_after is not None or reason.code == PLUGIN_FAILED
        return not names_a_remedy and (reason.plugin, reason.code) in self._live_refusals

    def scores(self, task: Task, within: BoolArray | None = None, upcoming: int = 1) -> FloatArray:
        """Read-only, and valid until the next change. `upcoming` is about how many such tasks will follow."""
        if (self._live_task_filters or self.shape.volatile) and self.task_refusal(task, live_only=True):
            return np.full(len(self._table), NOWHERE)
        scores = self._row_scores(task, upcoming, within)
        for hook in self._per_node:
            scores = scores + hook.values(task)
        if within is not None:
            scores = np.where(within, scores, NOWHERE)
        if self._live_filters or self._live_scorers:
            probe, nodes = self.shape.probe(task), Nodes(self._table)
            out: BoolArray | None = None
            for impl in self._live_filters:
                if (answer := impl.call(probe, nodes)) is not None:
                    for refusal in ruled_out_by(impl, answer, nodes):
                        self.relational |= not (refusal.lasting or refusal.local)
                        out = refusal.where if out is None else out | refusal.where
            if out is not None:
                scores = np.where(out, NOWHERE, scores)
            nodes.set_feasible(scores)
            for impl in self._live_scorers:
                if (answer := impl.call(probe, nodes)) is not None and is_score(impl, answer, nodes):
                    scores = scores + answer
        self._last_total = scores
        return scores

    def placed(self, row: int) -> None:
        """The task that was last scored has just been put on this row."""
        last = self._last
        if last and last.clock == self._table.clock - 1 and (ahead := last.ahead.get(row)):
            last.values[row] = ahead.pop()
            last.clock += 1

    def open_now(self, task: Task) -> BoolArray:
        """The nodes on which no terminating pod is in the task's way."""
        table = self._table
        open_now = table.idle(PODS) >= 1
        for resource, amount in task.request.items():
            open_now &= table.idle(resource) >= amount
        nodes = Nodes(table, with_leavers=True)
        for impl in self._live_filters:
            for refusal in ruled_out_by(impl, impl.call(self.shape.probe(task), nodes), nodes):
                open_now &= ~refusal.where
        return open_now

    def refusals(self, task: Task) -> list[tuple[str, RuledOut]]:
        """What each filter rules out at present, with its plugin."""
        table, nodes = self._table, Nodes(self._table)
        found: list[tuple[str, RuledOut]] = []
        for impl in self._row_filters:
            usage_reads = table.usage_reads
            answer = impl.call(self._row_shape.probe(task), nodes)
            if table.usage_reads != usage_reads or self._row_shape.volatile:
                self._usage_readers.add(impl)
            for refusal in ruled_out_by(impl, answer, nodes):
                reads_usage = impl in self._usage_readers
                found.append((impl.plugin, refusal if reads_usage else RuledOut(refusal.where, refusal.why, True)))
        for hook in self._per_node:
            if hook.is_filter:
                found += [(hook.impl.plugin, refusal) for refusal in hook.ruled_out(task)]
        for impl in self._live_filters:
            if (answer := impl.call(self.shape.probe(task), nodes)) is not None:
                found += [(impl.plugin, refusal) for refusal in ruled_out_by(impl, answer, nodes)]
        return found

    def allowed(self, task: Task, *, ever: bool = False) -> BoolArray:
        """The nodes that pass the filters, resources aside; with `ever`, those that evictions could make pass."""
        allowed = self._table.usable
        for _, refusal in self.refusals(task):
            if refusal.lasting or not ever:
                allowed = allowed & ~refusal.where
        return allowed

    def _row_scores(self, task: Task, upcoming: int, within: BoolArray | None) -> FloatArray:
        table, shape = self._table, self._row_shape
        key = shape.key(task)
        scores = self._cache.get(key)
        if scores is None or scores.clock != table.clock or (upcoming > 2 and not scores.ahead):
            version = shape.version
            scores = self._updated(scores, task, upcoming, within)
            if shape.version != version:
                self._cache.clear()
                key = shape.key(task)
            if not shape.volatile:
                if key not in self._cache and len(self._cache) >= _SHAPES_KEPT:
                    del self._cache[next(iter(self._cache))]
                self._cache[key] = scores
        self._last = scores
        return scores.values

    def _updated(self, scores: _Scores | None, task: Task, upcoming: int, within: BoolArray | None) -> _Scores:
        table = self._table
        changed = table.changed_since(scores.clock) if scores and len(scores.values) == len(table) else None
        if scores is None or changed is None or len(changed) > len(table) // 4:
            scores, changed = _Scores(self._evaluate(task, Nodes(table)), table.clock), _NO_ROWS
        scores.clock, scores.ahead = table.clock, {}
        if upcoming > 2 and self._may_look_ahead and not self._row_shape.volatile:
            depth = min(upcoming, _AHEAD)
            self._look_ahead(scores, task, changed, self._likely_rows(scores, task, changed, within, depth), depth)
        elif len(changed):
            scores.values[changed] = self._evaluate(task, Nodes(table, changed))
        return scores

    def _likely_rows(
        self, scores: _Scores, task: Task, changed: IntArray, within: BoolArray | None, pods: int
    ) -> list[int]:
        """The rows that the next pods may go to: those that changed, if they are few, and the best others."""
        if self._last is scores and len(self._last_total) == len(scores.values):  # It includes the live hooks.
            values = self._last_total
        else:
            values = sum((hook.values(task) for hook in self._per_node), scores.values)
        values = values.copy() if within is None else np.where(within, values, NOWHERE)
        values[changed] = NOWHERE
        rows: list[int] = changed.tolist() if len(changed) <= pods else []
        wanted = len(rows) + pods
        if (best := values[values.argmax()]) > NOWHERE:  # Many nodes are alike, so the best often tie.
            tied = (values == best).nonzero()[0][:pods]
            rows += tied.tolist()
            values[tied] = NOWHERE
        while len(rows) < wanted and values[row := int(values.argmax())] > NOWHERE:
            rows.append(row)
            values[row] = NOWHERE
        return rows

    def _look_ahead(self, scores: _Scores, task: Task, changed: IntArray, likely: list[int], pods: int) -> None:
        """In one call, score the rows that changed, and each likely row with `pods`, … two, one more on trial."""
        if not (likely or len(changed)):
            return
        trials = len(likely) * pods
        rows = np.concatenate([np.array(likely, np.int64).repeat(pods), changed])
        nodes = Nodes(self._table, rows, task.request, pods - np.arange(trials) % pods)
        values = self._evaluate(task, nodes)
        scores.values[changed] = values[trials:]
        if nodes.iterated:  # Node objects know nothing of pods on trial.
            self._may_look_ahead = False
        else:
            scores.ahead = dict(zip(likely, values[:trials].reshape(-1, pods).tolist(), strict=True))

    def _evaluate(self, task: Task, nodes: Nodes) -> FloatArray:
        fits = nodes.free(PODS) >= 1
        fits &= nodes.usable
        for resource, amount in task.request.items():
            fits &= nodes.free(resource) >= amount
        if not np.count_nonzero(fits):
            return np.full(len(fits), NOWHERE)
        probe = self._row_shape.probe(task)
        for impl in self._row_filters:
            if (answer := impl.call(probe, nodes)) is not None:
                for refusal in ruled_out_by(impl, answer, nodes):
                    fits &= ~refusal.where
        answers = [(impl, answer) for impl in self._row_scorers if (answer := impl.call(probe, nodes)) is not None]
        total = sum_of_scores(answers, nodes)
        if np.count_nonzero(fits) < len(fits):
            np.putmask(total, ~fits, NOWHERE)
        return total
