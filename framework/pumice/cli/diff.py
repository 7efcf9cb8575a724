"""`pumice diff`."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
from rich.console import RenderableType

from pumice.cli import drain_text, inspect_common
from pumice.cli.common import output_option, warn, warn_of
from pumice.cli.display import show, table, text
from pumice.errors import InputError
from pumice.inspect.difference import Difference, Effect, difference
from pumice.inspect.inspection import Inspection
from pumice.inspect.sources import Source
from pumice.model.lost_work import Account
from pumice.report.figures import counted
from pumice.simulator import read_manifests

_SIGNS = {"starts": ("+", "green"), "waits": ("~", "yellow")} | dict.fromkeys(
    ("drained", "evicted", "stops"), ("-", "red")
)
_VERBS = {
    "starts": "start",
    "drained": "lose pods to the drain",
    "evicted": "lose pods to evictions",
    "stops": "stop",
    "waits": "wait",
}
_CONF = click.Path(path_type=Path)


@click.command("diff")
@click.option(
    "-f", "--filename", "changes", multiple=True, type=inspect_common.PATH, metavar="PATH", help="Manifests to try."
)
@click.option("--scheduler-conf", "new_conf", type=_CONF, metavar="FILE", help="A conf to try.")
@click.option("--drain", "nodes", multiple=True, metavar="NODE", help="A node to drain, as by kubectl. Repeatable.")
@click.option(
    "--snapshot", "files", multiple=True, type=inspect_common.PATH, metavar="PATH", help="In place of the cluster."
)
@click.option(
    "--current-conf", "scheduler_conf", type=_CONF, metavar="FILE", help="The conf of today, if it is not found."
)
@click.option("-n", "--namespace", help="List only this namespace's jobs, and put manifests without one in it.")
@click.option("-A", "--all-namespaces", is_flag=True, help="List every job, as is the default.")
@output_option
@inspect_common.with_source
def command(
    source: Source,
    changes: Sequence[Path],
    new_conf: Path | None,
    nodes: Sequence[str],
    namespace: str | None,
    all_namespaces: bool,
    output: str,
) -> None:
    """Show what new manifests, a new conf or a drain would start and evict. Nothing is changed in the cluster.

    The exit status is 0 if no job is affected, 1 if any is or a drain is blocked, and 2 after an error.
    """
    if not (changes or new_conf or nodes):
        raise InputError(
            "there is nothing to try; give manifests with -f, a conf with --scheduler-conf, or --drain NODE"
        )
    steps = [read_manifests(path, warn) for path in changes]
    conf = source.load_conf(new_conf) if new_conf else None
    warn_of(conf.warnings if conf else ())
    inputs = inspect_common.read(replace(source, for_any_conf=bool(conf or nodes)))
    for manifest in (manifest for step in steps for manifest in step):
        manifest.obj["metadata"].setdefault("namespace", namespace or inputs.namespace or "default")
    inspection = Inspection(inputs)
    known = set(inspection.decided().warnings)
    found = difference(inspection, steps, conf, nodes)
    warn_of(warning for warning in inspection.warnings if warning not in known)
    if namespace and not all_namespaces:
        found.jobs = {key: job for key, job in found.jobs.items() if key.startswith(f"{namespace}/")}
    if output == "json":
        inspect_common.answer_in_json(inputs, found)
    else:
        show([*_lines(found), inspect_common.footer(inputs)])
    sys.exit(int(bool(found.jobs) or not found.settled or bool(found.drain and found.drain.blocked)))


def _lines(found: Difference) -> list[RenderableType]:
    unsettled = [] if found.settled else [text("After this change the scheduler does not come to rest.", "red")]
    costs = [job.cost for job in found.jobs.values() if job.cost]
    notes = [*(drain_text.notes(found.drain, costs) if found.drain else ()), *unsettled]
    if not found.jobs:
        return [*notes] or ["No job would start or be evicted."]
    shows_work = any(cost.lost_hours for cost in costs)
    rows = table("JOB", "QUEUE", "EFFECT", ">RUNNING", *["WORK LOST"] * shows_work, "THEN" if found.drain else "WHY")
    for key in sorted(found.jobs, key=lambda key: found.jobs[key].effect):
        job = found.jobs[key]
        sign, style = _SIGNS[job.effect]
        names = text(f"{sign} {job.kind} {key}", style), text(job.queue or "-"), text(_effect(job), style)
        work = [text(drain_text.work_lost(job.cost))] if shows_work and job.cost else []
        rows.add_row(*names, f"{job.before.running:,} → {job.after.running:,}", *work, text(_why(job)))
    tally = Counter[str](job.effect for job in found.jobs.values())
    summary = ", ".join(
        f"{counted(tally[effect], 'job')} would {verb}" for effect, verb in _VERBS.items() if tally[effect]
    )
    return [rows, "", f"{summary}.", *notes]


def _effect(job: Effect) -> str:
    if job.cost and job.cost.drained:
        return f"{counted(job.cost.drained, 'pod')} drained"
    return f"loses {counted(job.after.evicted - job.before.evicted, 'pod')}" if job.effect == "evicted" else job.effect


def _why(job: Effect) -> str:
    if not job.cost:
        return str(Account(job.reason, job.lost, job.choice))
    reason = str(Account(job.reason, choice=job.choice)) if job.reason != job.cost.waits else ""
    return "; ".join(drain_text.consequences(job.cost, reason))
