"""`pumice check`."""

import sys

import click

from pumice.cli import inspect_common
from pumice.cli.common import output_option, warn
from pumice.cli.display import show
from pumice.errors import InputError
from pumice.inspect.conf_checks import Finding, check_conf
from pumice.inspect.inputs import Inputs
from pumice.inspect.inspection import Inspection
from pumice.inspect.queue_checks import check_cluster
from pumice.inspect.sources import Source
from pumice.report.figures import counted


@click.command("check")
@inspect_common.files_option
@inspect_common.conf_option
@click.option("--conf-only", is_flag=True, help="Check --scheduler-conf alone, with no cluster.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("-n", "--namespace", help="Of jobs and LocalQueues, report only this namespace's.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Report on every namespace, as is the default.")
@output_option
@inspect_common.with_source
def command(
    source: Source, conf_only: bool, strict: bool, namespace: str | None, all_namespaces: bool, output: str
) -> None:
    """Look for errors and pitfalls in a conf, its queues and the jobs that wait in them.

    The exit status is 1 if an error is found, and 2 if the input cannot be read.
    """
    inputs = _read(source, conf_only)
    findings = [*check_conf(inputs.conf), *(Finding("warning", "Input", "input", each) for each in inputs.warnings)]
    findings += [Finding("error", "InvalidConf", "conf", each) for each in inputs.conf_errors]
    if inputs.steps:
        findings += check_cluster(Inspection(inputs))
    if namespace and not all_namespaces:
        findings = [each for each in findings if _concerns(each, namespace)]
    findings.sort(key=lambda each: each.severity)
    errors = sum(each.severity == "error" for each in findings)
    if output == "json":
        inspect_common.answer_in_json(inputs, {"findings": findings})
    else:
        summary = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}."
        rows = inspect_common.findings_table(findings)
        show([*([rows, "", summary] if findings else ["Nothing is wrong."]), inspect_common.footer(inputs)])
    sys.exit(int(bool(errors or (strict and findings))))


def _concerns(finding: Finding, namespace: str) -> bool:
    names = (finding.subject.rpartition(" ")[2], *finding.jobs)
    return "/" not in finding.subject or any(name.startswith(f"{namespace}/") for name in names)


def _read(source: Source, conf_only: bool) -> Inputs:
    if not conf_only and (source.files or source.kubeconfig or source.context or not source.scheduler_conf):
        return source.read()
    alone = Inputs(
        [], source.load_conf(source.scheduler_conf), "no cluster", str(source.scheduler_conf or "the default conf")
    )
    if conf_only:
        return alone
    try:
        return source.read()
    except InputError as error:
        warn(f"only the conf is checked: {error}")
        return alone
