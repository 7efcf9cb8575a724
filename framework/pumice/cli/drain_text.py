"""What `pumice diff --drain` adds to the table of jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.text import Text

from pumice.cli.display import some, text
from pumice.inspect.drain import Cost, DrainOutcome
from pumice.model.resources import CPU, MEMORY, PODS
from pumice.report.figures import counted, lost_work


def consequences(cost: Cost, reason: str) -> Iterator[str]:
    """What happens to one job, in the order in which it happens. `reason` is Pumice's, if it evicts any of the pods."""
    others = cost.stopped - cost.drained if cost.drained else 0
    if reason and not others:
        yield reason
    if cost.breaks_gang:
        yield "its gang falls below its minimum"
    if others:
        yield f"loses {counted(others, 'more pod')} on other nodes{f' ({reason})' if reason else ''}"
    if cost.starts_on:
        places = some(node if count == 1 else f"{node} ×{count}" for node, count in cost.starts_on.items())
        yield f"{'restarts' if cost.stopped else 'starts'} on {places}"
    if cost.waits:
        yield f"waits: {cost.waits}"
    if cost.drained and not (cost.starts_on or cost.waits):
        yield "is not replaced"


def work_lost(cost: Cost) -> str:
    """The work that one job loses, in hours of its devices, or else of its cores."""
    hours = cost.lost_hours or {}
    shown = [name for name in hours if name not in (CPU, MEMORY, PODS)] or [CPU if CPU in hours else PODS]
    return _hours({name: hours[name] for name in shown if name in hours})


def notes(outcome: DrainOutcome, costs: Iterable[Cost]) -> Iterator[Text]:
    """The lines below the table."""
    yield text(f"Draining {some(outcome.nodes)} would evict {counted(len(outcome.evicted), 'pod')}.")
    total: defaultdict[str, float] = defaultdict(float)
    for cost in costs:
        for name, hours in (cost.lost_hours or {}).items():
            total[name] += hours
    if total:
        yield text(f"Work lost: {_hours(total)}.")
    if outcome.staying:
        yield text(f"DaemonSet and mirror pods stay: {some(outcome.staying)}.")
    if outcome.unmanaged:
        yield text(f"kubectl drain needs --force for pods without a controller: {some(outcome.unmanaged)}.", "yellow")
    blocked = defaultdict(list)
    for each in outcome.blocked:
        blocked[" and ".join(each.budgets), each.reason].append(each.pod)
    for (budgets, reason), pods in blocked.items():
        yield text(f"The drain would not finish: PodDisruptionBudget {budgets} keeps {some(pods)} ({reason}).", "red")


def _hours(lost_hours: dict[str, float]) -> str:
    return ", ".join(f"{figure} {unit}" for unit, figure in lost_work(lost_hours).items())
