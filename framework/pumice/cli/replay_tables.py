"""Replays as tables for a person."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from pumice.cli.display import STATE_STYLES, cost_and_choice, table, text
from pumice.report.figures import counted, figure_rows, span
from pumice.simulator.history import History, JobHistory
from pumice.simulator.replay import Replay, ReplayStep
from pumice.simulator.results import JobResult
from pumice.simulator.summary import wait_of

_MOST_JOBS = 50
_MOST_EVICTIONS = 10
_MOST_NODES = 3
_WHY = "WHY IT WAITS"
_ROOM_FOR_REASONS = 50


class ReplayTables:
    """Lays out replays for a terminal of this `width`. Without `every_job`, long lists are cut short."""

    def __init__(self, *, width: int, every_job: bool) -> None:
        self._width = width
        self._every_job = every_job

    def render(self, replays: Sequence[Replay]) -> Iterator[RenderableType]:
        if len(replays) == 1:
            before: dict[str, JobResult] = {}
            for step in replays[0].steps:
                yield from self._step(step, before, replays[0].history)
                before = step.result.jobs
        else:
            yield from self._differences(replays)
        if summaries := [replay.summary for replay in replays if replay.summary and replay.summary.seconds]:
            rows = table("SUMMARY", *(f">{replay.name * (len(replays) > 1)}" for replay in replays))
            if len(summaries) == len(replays):
                for row in figure_rows(summaries):
                    rows.add_row(*map(text, row))
                yield rows

    def _step(
        self, step: ReplayStep, before: dict[str, JobResult], history: History | None
    ) -> Iterator[RenderableType]:
        result = step.result
        jobs = {
            key: job
            for key, job in result.jobs.items()
            if job.state != "Gone" or job.evicted or key not in before or before[key].state != "Gone"
        }
        states = Counter(job.state.lower() for job in jobs.values())
        tally = ", ".join(f"{count:,} {state}" for state, count in states.items())
        about = f"{counted(step.nodes, 'node')}, {counted(len(jobs), 'job')}{f' ({tally})' if jobs else ''}"
        yield text(step.source, "bold") + Text(f": {about}")
        if not result.settled:
            yield Text("This step never came to rest. It was stopped as shown.", "red")
        if jobs:
            yield ""
            yield from self._jobs(jobs, history.jobs if history else {})
        if result.evictions:
            yield ""
        shown = result.evictions if self._every_job else result.evictions[:_MOST_EVICTIONS]
        for eviction in shown:
            victim = eviction.victim.removeprefix("default/")
            yield text(f"{victim} lost {counted(eviction.pods, 'pod')}: {eviction.message}")
            yield text(f"  {cost_and_choice(str(eviction.lost), eviction.choice)}", "dim")
        yield from _rest(len(result.evictions) - len(shown), "more eviction")
        yield ""

    def _shown(self, keys: list[str], interest: Callable[[str], object]) -> list[str]:
        """The keys that there is room for, in their order."""
        chosen = set(keys if self._every_job else sorted(keys, key=lambda key: not interest(key))[:_MOST_JOBS])
        return [key for key in keys if key in chosen]

    def _jobs(self, jobs: dict[str, JobResult], past: dict[str, JobHistory]) -> Iterator[RenderableType]:
        keys = list(jobs)
        if len(keys) > _MOST_JOBS and not self._every_job:
            keys = [key for key in keys if jobs[key].state not in ("Finished", "Gone") or jobs[key].failure]
        keys = self._shown(keys, lambda key: jobs[key].pending or jobs[key].evicted)
        columns: dict[str, list[str]] = {
            "JOB": [key.removeprefix("default/") for key in keys],
            "KIND": [jobs[key].kind for key in keys],
            "QUEUE": [jobs[key].queue for key in keys],
            "STATE": [jobs[key].state for key in keys],
            "FAILURE": [jobs[key].failure for key in keys],
            "PODS": [_pods(jobs[key]) for key in keys],
            "WAITED": [_waited(past.get(key)) if jobs[key].state != "Waiting" else "" for key in keys],
            "EVICTED": [str(jobs[key].evicted or "") for key in keys],
            "WHERE": [_where(jobs[key]) for key in keys],
            _WHY: [jobs[key].reason for key in keys],
        }
        if keys:
            yield from self._job_table({header: cells for header, cells in columns.items() if any(cells)})
        yield from _rest(len(jobs) - len(keys), "more job" if keys else "job")

    def _job_table(self, columns: dict[str, list[str]]) -> Iterator[RenderableType]:
        """Reasons go below the table where it leaves them too little room."""
        widths = {header: max(map(len, (header, *cells))) + 2 for header, cells in columns.items()}
        room = self._width - sum(width for header, width in widths.items() if header != _WHY)
        below = columns.pop(_WHY) if _WHY in columns and room < min(widths[_WHY], _ROOM_FOR_REASONS) else []
        rows = table(*columns)
        for column, header in zip(rows.columns, columns, strict=True):
            column.no_wrap = header not in ("JOB", "WHERE", _WHY) and widths[header] <= 24
        for row in zip(*columns.values(), strict=True):
            cells = zip(columns, row, strict=True)
            rows.add_row(*(text(cell, STATE_STYLES.get(cell, "") if name == "STATE" else "") for name, cell in cells))
        yield rows
        if below:
            yield ""
            waiting = zip(columns["JOB"], below, strict=True)
            yield from (text(f"{name} waits: {reason}") for name, reason in waiting if reason)

    def _differences(self, replays: Sequence[Replay]) -> Iterator[RenderableType]:
        for replay in replays:
            for step in replay.steps:
                if not step.result.settled:
                    yield text(f"{step.source} never came to rest with {replay.name}.", "red")
        ends = [replay.steps[-1].result.jobs for replay in replays]
        keys = dict.fromkeys(key for jobs in ends for key in jobs)
        cells = {key: [_outcome(jobs.get(key)) for jobs in ends] for key in keys}
        differing = [key for key, row in cells.items() if len(set(row)) > 1]
        if not differing and all(replay.summary and replay.summary.seconds for replay in replays):
            return  # with run times, jobs end alike, and the summaries tell the confs apart
        yield f"{len(differing):,} of {counted(len(keys), 'job')} end differently."
        if shown := self._shown(differing, bool):
            rows = table("JOB", *(replay.name for replay in replays))
            for key in shown:
                rows.add_row(*map(text, (key.removeprefix("default/"), *cells[key])))
            yield ""
            yield rows
            yield from _rest(len(differing) - len(shown), "more job")
        yield ""


def _rest(number: int, noun: str) -> Iterator[Text]:
    if number:
        yield Text(f"{counted(number, noun)} not shown; --all lists them.", "dim")


def _waited(job: JobHistory | None) -> str:
    return span(wait_of(job)) if job and job.runs else ""


def _pods(job: JobResult) -> str:
    return f"{job.running}/{job.running + job.pending}" if job.running or job.pending else ""


def _where(job: JobResult) -> str:
    nodes = sorted(job.nodes.items())
    places = [name if count == 1 else f"{name} ×{count}" for name, count in nodes[:_MOST_NODES]]
    if len(nodes) > _MOST_NODES:
        places.append(f"{len(nodes) - _MOST_NODES:,} more")
    flavors = dict.fromkeys(flavor for by_resource in job.flavors.values() for flavor in by_resource.values())
    return " ".join(filter(None, (", ".join(places), f"[{', '.join(flavors)}]" if flavors else "")))


def _outcome(job: JobResult | None) -> str:
    return (
        " ".join(filter(None, (job.state, job.failure, _pods(job), _where(job) if job.nodes else ""))) if job else "-"
    )
