"""`pumice diff`."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
from rich.console import RenderableType

from pumice.cli import inspect_common
from pumice.cli.common import output_option, warn, warn_of
from pumice.cli.display import show, table, text
from pumice.errors import InputError
from pumice.inspect.difference import Difference, difference
from pumice.inspect.inspection import Inspection
from pumice.inspect.sources import Source
from pumice.report.figures import counted
from pumice.simulator import read_manifests

_SIGNS = {"starts": ("+", "green"), "evicted": ("-", "red"), "stops": ("-", "red"), "waits": ("~", "yellow")}
_CONF = click.Path(path_type=Path)


@click.command("diff")
@click.option(
    "-f", "--filename", "changes", multiple=True, type=inspect_common.PATH, metavar="PATH", help="Manifests to try."
)
@click.option("--scheduler-conf", "new_conf", type=_CONF, metavar="FILE", help="A conf to try.")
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
    namespace: str | None,
    all_namespaces: bool,
    output: str,
) -> None:
    """Show what new manifests or a new conf would start and evict. Nothing is changed in the cluster.

    The exit status is 0 if no job is affected, 1 if any is, and 2 after an error.
    """
    if not (changes or new_conf):
        raise InputError("there is nothing to try; give manifests with -f, or a conf with --scheduler-conf")
    steps = [read_manifests(path, warn) for path in changes]
    conf = source.load_conf(new_conf) if new_conf else None
    warn_of(conf.warnings if conf else ())
    inputs = inspect_common.read(replace(source, for_any_conf=bool(conf)))
    for manifest in (manifest for step in steps for manifest in step):
        manifest.obj["metadata"].setdefault("namespace", namespace or inputs.namespace or "default")
    inspection = Inspection(inputs)
    known = set(inspection.decided().warnings)
    found = difference(inspection, steps, conf)
    warn_of(warning for warning in inspection.warnings if warning not in known)
    if namespace and not all_namespaces:
        found.jobs = {key: job for key, job in found.jobs.items() if key.startswith(f"{namespace}/")}
    if output == "json":
        inspect_common.answer_in_json(inputs, found)
    else:
        show([*_lines(found), inspect_common.footer(inputs)])
    sys.exit(int(bool(found.jobs) or not found.settled))


def _lines(found: Difference) -> list[RenderableType]:
    unsettled = [] if found.settled else [text("After this change the scheduler does not come to rest.", "red")]
    if not found.jobs:
        return [*unsettled] or ["No job would start or be evicted."]
    rows = table("JOB", "QUEUE", "EFFECT", ">RUNNING", "WHY")
    for key in sorted(found.jobs, key=lambda key: found.jobs[key].effect):
        job = found.jobs[key]
        sign, style = _SIGNS[job.effect]
        effect = (
            f"loses {counted(job.after.evicted - job.before.evicted, 'pod')}" if job.effect == "evicted" else job.effect
        )
        names = text(f"{sign} {job.kind} {key}", style), text(job.queue or "-"), text(effect, style)
        rows.add_row(*names, f"{job.before.running:,} → {job.after.running:,}", text(job.reason))
    tally = Counter[str](job.effect for job in found.jobs.values())
    verbs = {"starts": "start", "evicted": "lose pods to evictions", "stops": "stop", "waits": "wait"}
    summary = ", ".join(
        f"{counted(tally[effect], 'job')} would {verb}" for effect, verb in verbs.items() if tally[effect]
    )
    return [rows, "", f"{summary}.", *unsettled]
