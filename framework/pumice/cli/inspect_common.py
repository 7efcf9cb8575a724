"""The options and the output that `explain`, `queues`, `jobs`, `diff`, `check` and `snapshot` share."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins
from rich.table import Table
from rich.text import Text

from pumice.cli.common import plugin_options, print_json, tune_garbage_collector, warn_of
from pumice.cli.display import table, text
from pumice.inspect.conf_checks import Finding
from pumice.inspect.inputs import Inputs
from pumice.inspect.sources import Source

_Command = Callable[..., Any]
PATH = click.Path(path_type=Path, allow_dash=True)

files_option = click.option(
    "-f",
    "--filename",
    "--snapshot",
    "files",
    multiple=True,
    type=PATH,
    metavar="PATH",
    help="Read a snapshot or manifests in place of the cluster. Each PATH is a step, as for `pumice simulate`.",
)
conf_option = click.option(
    "--scheduler-conf",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Without it, the conf of the cluster's scheduler or of the snapshot; else the default conf.",
)
namespace_option = click.option("-n", "--namespace", help="By default the context's; with files, any.")
all_namespaces_option = click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")


def with_source(command: _Command) -> _Command:
    """Adds the options for a cluster and for plugins, and folds them, `files` and `scheduler_conf` into `source`."""

    @click.option("--kubeconfig", metavar="FILE", help="Else $KUBECONFIG or ~/.kube/config.")
    @click.option("--context", metavar="NAME", help="A context of the kubeconfig.")
    @plugin_options
    @functools.wraps(command)
    def folded(**options: Any) -> Any:
        tune_garbage_collector()
        source = Source(**{name: options.pop(name) for name in Source.__dataclass_fields__ if name in options})
        return command(source=source, **options)

    return folded


def read(source: Source) -> Inputs:
    inputs = source.read()
    warn_about(inputs)
    return inputs


def warn_about(inputs: Inputs) -> None:
    warn_of([*inputs.conf_errors, *inputs.warnings, *inputs.conf.warnings])


def answer_in_json(inputs: Inputs, answer: object) -> None:
    print_json({"source": inputs.source, "conf": inputs.conf_source, **to_builtins(answer)})


def findings_table(findings: Iterable[Finding]) -> Table:
    rows = table("", "", "")
    for each in findings:
        severity = text(each.severity, {"error": "red", "warning": "yellow"}.get(each.severity, ""))
        rows.add_row(severity, text(each.subject, "bold"), text(each.message))
    return rows


def footer(inputs: Inputs) -> Text:
    return text(f"From {inputs.source}, with {inputs.conf_source}.", "dim")
