"""Says why a task found no node, counting each node under the first thing that rules it out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from pumice.model.arrays import Nodes
from pumice.model.node import BoolArray, IntArray, NodeTable
from pumice.model.reasons import PLACEMENT, RULED_OUT, Reason
from pumice.model.resources import PODS, FrozenMap
from pumice.model.task import Task
from pumice.placement.ranking import Ranking

_OUTSIDE = "outside the topology domain"


class _Causes:
    """How many nodes each cause has ruled out, and which nodes are left."""

    __slots__ = ("counts", "left", "open", "total")

    def __init__(self, table: NodeTable) -> None:
        self.counts: dict[str, int] = {}
        self.total = self.left = table.usable_count
        self.open = table.usable

    def rule_out(self, where: BoolArray, why: str) -> bool:
        """Returns whether any of these nodes was still left."""
        hit = where & self.open
        if count := int(np.count_nonzero(hit)):
            self.counts[why] = self.counts.get(why, 0) + count
            self.left -= count
            self.open = self.open ^ hit
        return count > 0


def no_room(
    table: NodeTable,
    ranking: Ranking,
    tasks: Sequence[Task],
    placed: int,
    within: BoolArray | None,
    filled_with: IntArray | None = None,
) -> tuple[Reason, int]:
    """`placed` of `tasks` are on nodes, or would be if each node were `filled_with` so many; the next one fails.

    Returns the Reason, and how many nodes nothing rules out. The Reason's numbers are `nodes`, `fit`, `needed`, and a
    count under "ruled out: CAUSE" for each cause.
    """
    task = tasks[placed]
    if filled_with is None and (refused := ranking.task_refusal(task, live_only=True)):
        return replace(refused, message=_so_far(placed, len(tasks)) + refused.message), 0
    causes, plugin, until = _Causes(table), "", None
    if within is not None:
        causes.rule_out(~within, _OUTSIDE)
    refusals = ranking.refusals(task) if causes.total else []
    for name, refusal in refusals:
        if refusal.lasting and causes.rule_out(refusal.where, refusal.why):
            plugin = name
    nominee = _first_nominee(table, causes.open) if table.nominees else None
    free = table.free.__getitem__ if filled_with is None else Nodes(table, None, task.request, filled_with).free
    short: tuple[str, ...] = ()
    for resource, amount in (*sorted(task.request.items(), reverse=True), (PODS, 1)):
        if not causes.left:
            break
        why = "Too many pods" if resource == PODS else f"Insufficient {resource}"
        if causes.rule_out(free(resource) < amount, why):
            short += (resource,)
    for name, refusal in refusals:
        if not refusal.lasting and causes.rule_out(refusal.where, refusal.why):
            plugin, until = name, PLACEMENT

    reason = _reason(placed, len(tasks), causes.total, tuple(causes.counts.items()), short, plugin, until)
    if nominee and nominee.node:
        note = f"another scheduler has nominated {nominee.node.name} for its pod {nominee.key}"
        reason = replace(reason, message=f"{reason.message}; {note}")
    return reason, causes.left


def lacks_only_room(reason: Reason) -> bool:
    """Whether a Reason comes from `no_room`, and says that no node is ruled out for good by a filter or a domain."""
    numbers = reason.numbers
    return reason.code == "NoRoom" and not reason.plugin and "nodes" in numbers and RULED_OUT + _OUTSIDE not in numbers


@lru_cache(maxsize=256)
def _reason(
    placed: int,
    needed: int,
    total: int,
    counts: tuple[tuple[str, int], ...],
    short: tuple[str, ...],
    plugin: str,
    until: str | None,
) -> Reason:
    """It is remembered because the jobs of a backlog mostly get the same few."""
    causes = ", ".join(f"{count} {why}" for why, count in sorted(counts, key=lambda cause: (-cause[1], cause[0])))
    message = f"0/{total} nodes are available: {causes}" if total else "there are no nodes"
    numbers = {"nodes": total, "fit": placed, "needed": needed} | {RULED_OUT + why: count for why, count in counts}
    message = _so_far(placed, needed) + message
    return Reason(message, "NoRoom", plugin, FrozenMap(numbers), resources=short, until=until)


def _so_far(placed: int, needed: int) -> str:
    return f"only {placed} of the {needed} pods that must start together fit; then " if placed else ""


def _first_nominee(table: NodeTable, among: BoolArray) -> Task | None:
    """A nominated pod of another scheduler that counts on one of these nodes."""
    nominees = table.nominees.values()
    return next((each for each in nominees if (on := each.node) and among[on.row] and each in on.tasks_on_node), None)
