"""Replays as one HTML file that needs nothing else."""

from collections.abc import Iterator, Sequence
from html import escape

from plotly.io import to_html
from plotly.offline import get_plotlyjs

from pumice.report.charts import Charts
from pumice.report.figures import counted, figure_rows
from pumice.simulator.replay import Replay

_MOST_WAITING = 50
_POLICY = "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; img-src data: blob:"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; max-width: 1400px; margin: 0 auto; padding: 16px 24px; }
h1 { font-size: 24px; margin: 0; }
h2 { font-size: 20px; margin: 24px 0 0; border-bottom: 1px solid #d8dee4; }
h3 { font-size: 16px; margin: 16px 0 0; }
p { margin: 0 0 4px; color: #59636e; }
h1, h2, p, td, th { overflow-wrap: anywhere; }
main { display: flex; flex-wrap: wrap; gap: 0 36px; align-items: flex-start; }
main > section { flex: 1 1 700px; min-width: 0; }
table { border-collapse: collapse; font-size: 14px; margin-top: 8px; }
td, th { padding: 2px 0 2px 16px; text-align: left; font-weight: normal; vertical-align: top; }
tr > :first-child { padding-left: 0; }
tr { border-bottom: 1px solid #eceef1; }
thead th { font-weight: 600; }
aside td, aside thead th { text-align: right; font-variant-numeric: tabular-nums; }
aside tbody th { white-space: pre-wrap; }
.alarm { color: #d1342f; }
"""


def page(replays: Sequence[Replay]) -> str:
    sources = ", ".join(step.source for step in replays[0].steps)
    names = [replay.name for replay in replays]
    rows = figure_rows([replay.summary for replay in replays if replay.summary])
    sections = (part for number, replay in enumerate(replays) for part in _section(replay, number, len(replays) > 1))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Pumice simulation</title>
<style>{_STYLE}</style>
<script>{get_plotlyjs()}</script>
</head>
<body>
<h1>Pumice simulation</h1>
<p>{escape(sources)} with {escape(" and ".join(names))}. Drag in a chart to zoom; double-click to go back.</p>
<main>
<aside><h3>Summary</h3>{_table(["", *names] if len(names) > 1 else [], rows)}</aside>
<section>{"".join(sections)}</section>
</main>
</body>
</html>
"""


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head = "".join(f"<th>{escape(header)}</th>" for header in headers)
    body = "".join(
        f"<tr><th>{escape(label)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for label, *cells in rows
    )
    return f"<table>{f'<thead><tr>{head}</tr></thead>' if head else ''}<tbody>{body}</tbody></table>"


def _section(replay: Replay, number: int, titled: bool) -> Iterator[str]:
    if titled:
        yield f"<h2>{escape(replay.name)}</h2>"
    for step in replay.steps:
        if not step.result.settled:
            yield f'<p class="alarm">{escape(step.source)} never came to rest, and was stopped.</p>'
    if not replay.history or not replay.history.jobs:
        yield "<h3>No jobs</h3><p>The input has no job, so there is nothing to draw.</p>"
        return
    charts = Charts(replay.history)
    for title, caption, figure in (
        ("Queues", "What each queue uses (solid) against its share (dashed).", charts.queues()),
        ("Jobs", "When each job waited and ran. An arrow goes from a claimant to its victim.", charts.timeline()),
        ("Waits", "From a job's arrival to its first start.", charts.waits()),
    ):
        config = {"displayModeBar": False, "responsive": True}
        name = f"{title.lower()}-{number}"
        drawn = to_html(figure, config, full_html=False, include_plotlyjs=False, validate=False, div_id=name)
        yield f"<h3>{title}</h3><p>{escape(caption)}</p>{drawn}"
    if waiting := [
        [key, job.queue, job.reason]
        for key, job in replay.steps[-1].result.jobs.items()
        if job.state in ("Waiting", "Partial")
    ]:
        yield f"<h3>Still waiting at the end: {counted(len(waiting), 'job')}</h3>"
        yield _table(["Job", "Queue", "Why"], waiting[:_MOST_WAITING])
