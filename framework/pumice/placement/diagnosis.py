"""Says why a task found no node, counting each node under the first thing that rules it out."""

from collections.abc import Sequence
from dataclasses import replace

from pumice.model.arrays import Nodes
from pumice.model.node import BoolArray, IntArray, NodeTable
from pumice.model.reasons import PLACEMENT, RULED_OUT, Reason
from pumice.model.resources import PODS
from pumice.model.task import Task
from pumice.placement.ranking import Ranking


def no_room(
    table: NodeTable,
    ranking: Ranking,
    tasks: Sequence[Task],
    placed: int,
    within: BoolArray | None,
    filled_with: IntArray | None = None,
) -> Reason:
    """`placed` of `tasks` are on nodes, or would be if each node were `filled_with` so many; the next one fails.

    The numbers are `nodes`, `fit`, `needed`, and a count under "ruled out: CAUSE" for each cause.
    """
    task, left = tasks[placed], table.usable.copy()
    so_far = f"only {placed} of the {len(tasks)} pods that must start together fit; then " if placed else ""
    if filled_with is None and (refused := ranking.task_refusal(task, live_only=True)):
        return replace(refused, message=so_far + refused.message)
    total, plugin, relational = int(left.sum()), "", False
    counts: dict[str, int] = {}

    def rule_out(where: BoolArray, why: str) -> int:
        hit = where & left
        if count := int(hit.sum()):
            counts[why] = counts.get(why, 0) + count
            left[hit] = False
        return count

    if within is not None:
        rule_out(~within, "outside the topology domain")
    refusals = list(ranking.refusals(task)) if total else []
    for name, refusal in refusals:
        if refusal.lasting and rule_out(refusal.where, refusal.why):
            plugin = name
    nominee = _first_nominee(table, left)
    nodes, short = Nodes(table, None, task.request, filled_with), []
    for resource, amount in (*sorted(task.request.items(), reverse=True), (PODS, 1)):
        if rule_out(nodes.free(resource) < amount, "Too many pods" if resource == PODS else f"Insufficient {resource}"):
            short.append(resource)
    for name, refusal in refusals:
        if not refusal.lasting and rule_out(refusal.where, refusal.why):
            plugin, relational = name, True

    causes = ", ".join(f"{counts[why]} {why}" for why in sorted(counts, key=lambda why: (-counts[why], why)))
    message = f"0/{total} nodes are available: {causes}" if total else "there are no nodes"
    if nominee and nominee.node:
        message += f"; another scheduler has nominated {nominee.node.name} for its pod {nominee.key}"
    numbers = {"nodes": total, "fit": placed, "needed": len(tasks)}
    numbers |= {RULED_OUT + why: count for why, count in counts.items()}
    return Reason(
        so_far + message, "NoRoom", plugin, numbers, resources=tuple(short), until=PLACEMENT if relational else None
    )


def _first_nominee(table: NodeTable, among: BoolArray) -> Task | None:
    """A nominated pod of another scheduler that counts on one of these nodes."""
    nominees = table.nominees.values()
    return next((each for each in nominees if (on := each.node) and among[on.row] and each in on.tasks_on_node), None)
