"""A history as Plotly figures. Plotly reads tags in its texts, so every name and reason is escaped."""

import html
import itertools
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from pumice.model.lost_work import in_units
from pumice.model.resources import CPU, GPU, GPU_MILLI, MEMORY, PODS
from pumice.report.figures import counted, span
from pumice.simulator.history import History, JobHistory, QueueUsage
from pumice.simulator.summary import NO_QUEUE, size_classes, wait_of

Figure = dict[str, Any]

_COLOURS = ("#2f6fb3", "#e08a1e", "#2e9470", "#8e62b8", "#3aa6c4", "#a9713f", "#cf6aa8", "#7d8a2e")
_WAITING, _ARROW, _GRID = "#b4bac2", "#d1342f", "#eceef1"
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_AXIS_TITLES = {CPU: "cores", MEMORY: "GiB of memory", GPU: "GPUs", GPU_MILLI: "GPUs"}
_MOST_LABELS = 60


def _plain(text: str) -> str:
    return html.escape(text, quote=False)


def _unit(longest: float) -> tuple[str, int]:
    return next(((name, seconds) for name, seconds in _UNITS if longest >= 3 * seconds), _UNITS[-1])


def _layout(height: int, **more: Any) -> Figure:
    for axis in ("xaxis", "yaxis", "xaxis2"):
        if axis in more:
            more[axis] = {"gridcolor": _GRID, "zeroline": False, "automargin": True} | more[axis]
    return {
        "height": height,
        "margin": {"l": 60, "r": 20, "t": 36, "b": 44},
        "font": {"family": "system-ui, sans-serif", "size": 13},
        "hovermode": "closest",
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom", "x": 0},
        **more,
    }


class _Sample(NamedTuple):
    time: float
    amount: float


class Charts:
    """The three charts of one simulation, on a common time axis and with one colour for each queue."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._start = history.start or 0.0
        self._end = max(history.end, self._start + 1)
        self._end += (self._end - self._start) / 50  # so that what starts last is seen
        self._unit_name, self._unit = _unit(self._end - self._start)
        queues = {*history.queues, *(job.queue or NO_QUEUE for job in history.jobs.values())}
        names = sorted(queues, key=lambda queue: (self._is_unused(queue), queue))
        self._colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(names)}

    def _is_unused(self, queue: str) -> bool:
        return not any(any(use.used.values()) for use in self._history.queues.get(queue, ()))

    def _x(self, time: float) -> float:
        return round(max(0.0, time - self._start) / self._unit, 6)

    def _time_axis(self) -> Figure:
        return {"title": {"text": self._unit_name}, "range": [0, self._x(self._end)]}

    def queues(self) -> Figure:
        """Each queue's use against its share, one resource at a time, with a button for each resource."""
        queues = self._history.queues
        used = {name for uses in queues.values() for use in uses for name, amount in use.used.items() if amount}
        resources = sorted(used - {PODS}, key=lambda name: (name not in (GPU, GPU_MILLI), name != CPU, name)) or [CPU]
        lines = [
            (resource, line)
            for resource in resources
            for name, uses in queues.items()
            for line in self._queue_lines(name, uses, resource)
        ]
        titles = {resource: _plain(_AXIS_TITLES.get(resource, resource)) for resource in resources}
        buttons = [
            {
                "label": _plain(shown),
                "method": "update",
                "args": [{"visible": [resource == shown for resource, _ in lines]}, {"yaxis.title.text": title}],
            }
            for shown, title in titles.items()
        ]
        menu = {"type": "buttons", "direction": "left", "buttons": buttons, "x": 1, "xanchor": "right"}
        layout = _layout(
            300,
            xaxis=self._time_axis(),
            yaxis={"title": {"text": titles[resources[0]]}, "rangemode": "tozero"},
            updatemenus=[menu | {"y": 1.02, "yanchor": "bottom"}],
            showlegend=True,
        )
        return {"data": [line | {"visible": resource == resources[0]} for resource, line in lines], "layout": layout}

    def _queue_lines(self, queue: str, uses: list[QueueUsage], resource: str) -> Iterable[Figure]:
        dashes = f"6px,{5 + 2 * (list(self._colours).index(queue) % 4)}px"  # so that equal shares both show
        for part, dash, width in (("used", "solid", 2), ("share", dashes, 1.5)):
            samples = [_Sample(use.time, in_units(resource, getattr(use, part).get(resource, 0))) for use in uses]
            steps = [next(equal) for _, equal in itertools.groupby(samples, key=lambda sample: sample.amount)]
            if any(step.amount for step in steps):
                steps.append(_Sample(self._end, steps[-1].amount))
                yield {
                    "x": [self._x(time) for time, _ in steps],
                    "y": [round(amount, 3) for _, amount in steps],
                    "mode": "lines",
                    "name": _plain(queue if part == "used" else f"{queue}: share"),
                    "legendgroup": queue,
                    "showlegend": part == "used" or self._is_unused(queue),
                    "line": {"shape": "hv", "dash": dash, "width": width, "color": self._colours[queue]},
                }

    def timeline(self) -> Figure:
        jobs = self._history.jobs
        rows = {key: row for row, key in enumerate(jobs)}
        height = min(760, 110 + 18 * len(rows))
        width = max(1.0, min(11.0, 0.65 * (height - 110) / max(1, len(rows))))
        waiting, running = _Strokes(), defaultdict[str, _Strokes](_Strokes)
        for key, job in jobs.items():
            for start, end, runs in self._periods(job):
                text = f"{_plain(key)}<br>{'ran' if runs else 'waited'} {span(min(end, self._history.end) - start)}"
                strokes = running[job.queue or NO_QUEUE] if runs else waiting
                strokes.add((self._x(start), rows[key]), (self._x(end), rows[key]), text)
        data = [waiting.trace("waiting", _WAITING, max(1.0, width / 3))]
        data += [strokes.trace(queue, self._colours[queue], width) for queue, strokes in sorted(running.items())]
        data.append(self._arrows(rows))
        axis: Figure = {"range": [len(rows) - 0.3, -0.7], "showgrid": False, "title": {"text": "jobs, by arrival"}}
        if len(rows) <= _MOST_LABELS:
            labels = [_plain(key.removeprefix("default/")[:40]) for key in rows]
            axis |= {"tickvals": list(rows.values()), "ticktext": labels, "title": None, "tickfont": {"size": 11}}
        return {"data": data, "layout": _layout(height, xaxis=self._time_axis(), yaxis=axis)}

    def _periods(self, job: JobHistory) -> Iterable[tuple[float, float, bool]]:
        """The start and end of each time in which the job waited or ran, and whether it ran."""
        since = job.submitted
        for run in job.runs:
            if run.start > since:
                yield since, run.start, False
            since = self._end if run.end is None else run.end
            yield run.start, since, True
        if job.waits_at_the_end and since < self._end:
            yield since, self._end, False

    def _arrows(self, rows: dict[str, int]) -> Figure:
        arrows = _Strokes()
        for eviction in self._history.evictions:
            if (victim := eviction.victim) in rows:
                lines = [f"{victim} lost {counted(eviction.pods, 'pod')}", *textwrap.wrap(eviction.summary, 70)]
                x, tail = self._x(eviction.time), rows.get(eviction.claimant or "", rows[victim] + 0.5)
                arrows.add((x, tail), (x, rows[victim]), "<br>".join(map(_plain, lines)))
        heads = {"symbol": "arrow", "angleref": "previous", "size": [0, 10, 0] * (len(arrows.x) // 3), "color": _ARROW}
        marks = {"mode": "lines+markers", "marker": heads | {"opacity": 1, "line": {"width": 0}}}
        return arrows.trace("evicts", _ARROW, 1.3) | marks

    def waits(self) -> Figure:
        started = [job for job in self._history.jobs.values() if job.runs]
        name, unit = _unit(max((wait_of(job) or 0 for job in started), default=0))
        by_queue = defaultdict(list)
        for job in sorted(started, key=lambda job: job.queue):
            by_queue[job.queue or NO_QUEUE].append(job)
        boxes = [
            {
                "type": "box",
                "name": _plain(label),
                "xaxis": axis,
                "y": [round((wait_of(job) or 0) / unit, 4) for job in members],
                "marker": {"color": self._colours[label] if axis == "x" else "#59636e", "size": 4},
                "line": {"width": 1.5},
            }
            for axis, groups in (("x", by_queue), ("x2", size_classes(self._history)))
            for label, members in groups.items()
        ]
        layout = _layout(
            280,
            xaxis={"domain": [0, 0.48], "title": {"text": "by queue"}, "type": "category"},
            xaxis2={"domain": [0.52, 1], "title": {"text": "by size"}, "type": "category"},
            yaxis={"title": {"text": name}, "rangemode": "tozero"},
            showlegend=False,
        )
        return {"data": boxes, "layout": layout}


class _Strokes:
    """Many separate lines as one trace, which keeps thousands of them quick."""

    def __init__(self) -> None:
        self.x: list[float | None] = []
        self.y: list[float | None] = []
        self.texts: list[str] = []

    def add(self, start: tuple[float, float], end: tuple[float, float], text: str) -> None:
        (start_x, start_y), (end_x, end_y) = start, end
        self.x += start_x, end_x, None
        self.y += start_y, end_y, None
        self.texts += text, text, ""

    def trace(self, name: str, colour: str, width: float) -> Figure:
        points = {"x": self.x, "y": self.y, "hovertext": self.texts, "hoverinfo": "text"}
        return points | {"mode": "lines", "name": _plain(name), "line": {"color": colour, "width": width}}
