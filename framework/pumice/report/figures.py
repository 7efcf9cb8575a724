"""The summaries of one or more replays as rows of text, for the terminal and the page alike."""

from collections.abc import Callable, Iterable, Sequence

from pumice.model.resources import CPU, MEMORY, PODS
from pumice.model.values import format_duration
from pumice.simulator.summary import Summary, Waits

_LOST_UNITS = {PODS: "pod", CPU: "core", MEMORY: "GiB"}


def span(seconds: float | None) -> str:
    """A time to two units: "45s", "1h30m", "12d4h"."""
    if seconds is None:
        return "-"
    days, hours = divmod(round(seconds / 3600), 24)
    if days > 1:
        return f"{days}d{hours}h" if hours else f"{days}d"
    return format_duration(round(seconds / 60) * 60 if seconds >= 3600 else seconds)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure_rows(summaries: Sequence[Summary]) -> list[list[str]]:
    """Each row is a label, then a cell for each summary. A heading has empty cells."""
    rows: list[list[str]] = []

    def row(label: str, cell: Callable[[Summary], str] = lambda summary: "") -> None:
        rows.append([label, *map(cell, summaries)])

    def named(heading: str, cells: Iterable[dict[str, str]]) -> None:
        columns = list(cells)
        if labels := dict.fromkeys(label for column in columns for label in column):
            row(heading)
            rows.extend([f"  {label}", *(column.get(label, "-") for column in columns)] for label in labels)

    named("Useful utilisation", (_percentages(each.useful_utilisation) for each in summaries))
    named("Utilisation, with lost work", (_percentages(each.utilisation) for each in summaries))
    row("Simulated time", lambda summary: span(summary.seconds))
    row("Jobs started", lambda summary: f"{summary.waits.started:,}")
    row("Jobs never started", lambda summary: f"{summary.waits.never_started:,}")
    row("Wait (median / 95th percentile)", lambda summary: _waits(summary.waits))
    named("Wait by queue", ({name: _waits(w) for name, w in each.waits_by_queue.items()} for each in summaries))
    named("Wait by size", ({name: _waits(w) for name, w in each.waits_by_size.items()} for each in summaries))
    row("Evicted pods", lambda summary: f"{summary.evicted_pods:,}")
    named("Work lost to evictions", (lost_work(each.lost_hours) for each in summaries))
    named("Work lost in other ways", (lost_work(each.other_lost_hours) for each in summaries))
    return rows


def _waits(waits: Waits) -> str:
    return f"{span(waits.median)} / {span(waits.p95)}"


def _percentages(parts: dict[str, float]) -> dict[str, str]:
    return {name: f"{part:.1%}" for name, part in parts.items()}


def lost_work(lost_hours: dict[str, float]) -> dict[str, str]:
    """Each figure as text, by its unit: {"core hours": "412.0"}."""
    lost = lost_hours.items()
    return {f"{_LOST_UNITS.get(name, name)} hours": f"{hours:,.1f}" for name, hours in lost if name != MEMORY}
