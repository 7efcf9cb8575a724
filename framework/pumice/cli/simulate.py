"""`pumice simulate`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from pumice.cli.common import (
    console,
    output_option,
    plugin_options,
    print_json,
    printable,
    tune_garbage_collector,
    warn,
    warn_of,
)
from pumice.errors import InputError
from pumice.inspect.snapshot import pop_header
from pumice.loading import load_conf
from pumice.report.data import as_data
from pumice.simulator.replay import Replay, read_input, replay
from pumice.simulator.timing import parse_seconds
from pumice.simulator.traces import FIELDS, parse_columns


@click.command("simulate")
@click.option(
    "--scheduler-conf",
    "confs",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A Volcano scheduler conf, or a ConfigMap that holds one. Give several to compare them.",
)
@plugin_options
@output_option
@click.option("--all", "every_job", is_flag=True, help="List every job and eviction, however many.")
@click.option("--until", metavar="DURATION", help="Stop each step after this much simulated time, such as 90m.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=HEADER[:UNIT]",
    help=f"Which column of a CSV trace holds a field: {', '.join(FIELDS)}.",
)
@click.option("--report", type=click.Path(path_type=Path, dir_okay=False), metavar="FILE.html", help="Draw charts.")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(path_type=Path, allow_dash=True))
def command(
    confs: Sequence[Path],
    plugins_dir: Path | None,
    ignore_unknown_plugins: bool,
    output: str,
    every_job: bool,
    until: str | None,
    columns: Sequence[str],
    report: Path | None,
    paths: Sequence[Path],
) -> None:
    """Run manifests or a trace through the scheduler, without a cluster.

    Each PATH is one step: a YAML or JSON file, a folder of them, - for standard input, or a CSV file of nodes or
    jobs. Its objects are applied, and the clock runs until nothing more would change.
    """
    tune_garbage_collector()
    span = None if until is None else _parse_span(until)
    if report:
        _check_report_path(report)
    load = partial(load_conf, plugins_dir=plugins_dir, ignore_unknown_plugins=ignore_unknown_plugins)
    loaded = [(str(path), load(path)) for path in confs]
    mapping = parse_columns(columns)
    inputs = [read_input(path, mapping, warn) for path in paths]
    scheduler, now = pop_header([each.manifests for each in inputs])
    loaded = loaded or [(scheduler.conf_source, scheduler.load_conf(plugins_dir))]
    warn_of(warning for _, conf in loaded for warning in conf.warnings)
    run = partial(replay, inputs=inputs, options=scheduler.options(), now=now, span=span, for_charts=bool(report))
    replays = []
    for name, conf in loaded:
        with _progress_bar(f"{name}: " if len(loaded) > 1 else "") as progress:
            replays.append(run(name, conf, progress=progress))
    _warn_of_replays(replays)
    if output == "json":
        print_json(as_data(replays))
    else:
        _print_tables(replays, every_job)
    if report:
        _write_report(replays, report)


def _parse_span(text: str) -> float:
    try:
        return parse_seconds(text)
    except InputError as error:
        raise InputError(f"--until: {error}") from None


def _check_report_path(path: Path) -> None:
    """Before the run, so that neither a long run nor an input given here by mistake is lost."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {path}: the report's name must end in .html")
    if not path.parent.is_dir():
        raise InputError(f"--report {path}: there is no folder {path.parent}")


@contextmanager
def _progress_bar(prefix: str) -> Iterator[Callable[[str, int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    parts = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*parts, console=console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=None)
        yield lambda source, done, total: bar.update(
            task, description=printable(prefix + source), completed=done, total=total or None
        )


def _warn_of_replays(replays: Sequence[Replay]) -> None:
    steps = [step for each in replays for step in each.steps]
    if not any(step.nodes for step in steps):
        warn("the input has no Nodes, so no pod can be placed; Kueue's admission works all the same")
    warn_of(warning for step in steps for warning in step.result.warnings)


def _print_tables(replays: Sequence[Replay], every_job: bool) -> None:
    from pumice.cli.display import show
    from pumice.cli.replay_tables import ReplayTables

    show(ReplayTables(width=console().width, every_job=every_job).render(replays))


def _write_report(replays: Sequence[Replay], path: Path) -> None:
    from pumice.report.page import page

    try:
        path.write_text(page(replays), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"--report {path}: cannot write it: {error.strerror}") from None
    click.echo(f"Wrote {printable(str(path))}", err=True)
