"""`pumice jobs`."""

from dataclasses import asdict, replace

import click

from pumice.cli import inspect_common
from pumice.cli.common import output_option
from pumice.cli.display import STATE_STYLES, show, table, text
from pumice.errors import did_you_mean
from pumice.inspect.inspection import Inspection
from pumice.inspect.sources import Source
from pumice.simulator import JobResult


@click.command("jobs")
@inspect_common.namespace_option
@inspect_common.all_namespaces_option
@click.option("-q", "--queue", help="Only the jobs of this queue.")
@click.option("--waiting", is_flag=True, help="Only the jobs with pods that wait.")
@inspect_common.files_option
@inspect_common.conf_option
@output_option
@inspect_common.with_source
def command(
    source: Source, namespace: str | None, all_namespaces: bool, queue: str | None, waiting: bool, output: str
) -> None:
    """List jobs and their states, with the reason of each that waits."""
    inputs = inspect_common.read(source)
    namespace = None if all_namespaces else namespace or inputs.namespace
    every = _jobs(Inspection(inputs))
    jobs = {
        key: job
        for key, job in sorted(every.items())
        if namespace in (None, key.partition("/")[0]) and queue in (None, job.queue) and (job.reason or not waiting)
    }
    if output == "json":
        inspect_common.answer_in_json(inputs, {"jobs": {key: asdict(job) for key, job in jobs.items()}})
    elif jobs:
        rows = table(*["NAMESPACE"] * (not namespace), "NAME", "QUEUE", "STATE", ">RUNNING", ">WAITING", "REASON")
        for key, job in jobs.items():
            home, _, name = key.partition("/")
            names = [*[home] * (not namespace), f"{job.kind.lower()}/{name}", job.queue or "-"]
            state = text(job.state, STATE_STYLES.get(job.state, ""))
            rows.add_row(*map(text, names), state, f"{job.running:,}", f"{job.pending:,}", text(job.reason))
        show([rows, "", inspect_common.footer(inputs)])
    else:
        hint = did_you_mean(queue, {job.queue for job in every.values()} - {queue}) if queue else ""
        show([text(f"No such jobs{f' in namespace {namespace}' if namespace else ''}{hint or '.'}")])


def _jobs(inspection: Inspection) -> dict[str, JobResult]:
    """As found, with the reasons that a cycle of the scheduler gives. Other schedulers' pods are not jobs."""
    found = {
        key: job
        for key, job in inspection.jobs.items()
        if job.state != "Gone" and (job.queue or key in inspection.unserved or not inspection.inputs.is_saved)
    }
    inspection.decided()
    return {
        key: replace(job, reason=inspection.why_it_waits(key) or "Pumice would start it now" * bool(job.pending))
        if job.pending or job.reason
        else job
        for key, job in found.items()
    }
