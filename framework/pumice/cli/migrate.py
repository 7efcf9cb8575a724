"""`pumice migrate`."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins

from pumice.cli.common import output_option, print_json, printable, tune_garbage_collector
from pumice.cli.display import show, text
from pumice.cli.inspect_common import findings_table
from pumice.errors import InputError
from pumice.migration.plan import Request, make_plan
from pumice.migration.scripts import as_shell
from pumice.migration.target import PROGRAMS

_TITLES = {
    "switch": "The switch",
    "back": "The way back, which cannot be worked out after the switch",
    "retire": "Later, and with no way back, to remove what Pumice has replaced",
}


@click.command("migrate")
@click.option(
    "--replace",
    "choices",
    multiple=True,
    type=click.Choice(list(PROGRAMS)),
    help="By default all that is installed. With vc-scheduler, Volcano's controllers stay. Repeatable.",
)
@click.option("--image", metavar="REPOSITORY[:TAG]", help="Pumice's image. An installed Pumice keeps its own.")
@click.option("--chart", default="deploy/chart", show_default=True, help="Pumice's Helm chart.")
@click.option("--save", type=click.Path(path_type=Path), metavar="DIR", help="Write the commands to this new folder.")
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Look for Deployments only here. Repeatable.")
@click.option("--plugins-dir", type=click.Path(path_type=Path), metavar="DIR", help="A folder of Python plugins.")
@click.option("--kubeconfig", metavar="FILE", help="Else $KUBECONFIG or ~/.kube/config.")
@click.option("--context", metavar="NAME", help="A context of the kubeconfig.")
@output_option
def command(save: Path | None, output: str, **options: Any) -> None:
    """Say what stands in the way of replacing Volcano or Kueue, and print the commands there and back.

    It changes nothing in the cluster. The exit status is 1 if there is an error that the commands do not deal with.
    """
    tune_garbage_collector()
    plan = make_plan(Request(**options, to_save=bool(save)))
    scripts = {name: as_shell(steps) for name in _TITLES if (steps := getattr(plan, name))}
    if save and scripts:
        _save(scripts, save)
    if output == "json":
        print_json(to_builtins(plan))
    elif not plan.replaces:
        show([text(f"Neither Volcano nor Kueue is installed in {plan.source}.")])
    else:
        show([text(f"Pumice replaces {', '.join(plan.replaces)} in {plan.source}."), ""])
        show([findings_table(plan.findings) if plan.findings else "Nothing stands in the way."])
        for name, script in scripts.items():
            click.secho(f"\n{_TITLES[name]}:", bold=True)
            click.echo(printable(f"  sh {shlex.quote(str(save / name))}.sh" if save else f"\n{script}"))
    sys.exit(int(any(each.severity == "error" for each in plan.findings)))


def _save(scripts: dict[str, str], folder: Path) -> None:
    try:
        folder.mkdir(parents=True)
        for name, script in scripts.items():
            head = f'#!/bin/sh\n# {_TITLES[name]}.\nset -eu\ncd "$(dirname "$0")"'
            (folder / f"{name}.sh").write_text(f"{head}\n\n{script}\n", "utf-8")
    except FileExistsError:
        raise InputError(f"--save: {folder} exists, and may hold an earlier way back; name a new folder") from None
    except OSError as error:
        raise InputError(f"--save: {folder}: {error.strerror}") from None
