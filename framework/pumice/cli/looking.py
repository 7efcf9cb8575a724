"""What the commands that look at a cluster or at files have in common."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from pumice.cli.common import console, plugin_options, print_json, printable, spare_the_collector, warn
from pumice.inspect.sources import Source
from pumice.inspect.world import World
from pumice.model.queue import unpair
from pumice.model.resources import CPU, quantity

_Command = Callable[..., Any]
_MOST_WARNINGS = 10
PATH = click.Path(path_type=Path, allow_dash=True)
STATE_STYLES = {"Running": "green", "Admitted": "green", "Partial": "yellow", "Waiting": "yellow", "Finished": "dim"}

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
        spare_the_collector()
        source = Source(**{name: options.pop(name) for name in Source.__dataclass_fields__ if name in options})
        return command(source=source, **options)

    return folded


def read(source: Source) -> World:
    world = source.read()
    warn_of([*world.warnings, *world.conf.warnings])
    return world


def warn_of(warnings: Iterable[str]) -> None:
    distinct = list(dict.fromkeys(warnings))
    for warning in distinct[:_MOST_WARNINGS]:
        warn(warning)
    if len(distinct) > _MOST_WARNINGS:
        warn(f"there are {len(distinct) - _MOST_WARNINGS:,} more warnings")


def answer_in_json(world: World, answer: object) -> None:
    print_json({"source": world.source, "conf": world.conf_source, **to_builtins(answer)})


def text(words: object, style: str = "") -> Text:
    return Text(printable(str(words)).replace("\n", " "), style)


def table(*headers: str) -> Table:
    """As kubectl prints one. A header that starts with ">" is of a column of numbers."""
    made = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        made.add_column(header.lstrip(">"), justify=justify, overflow="fold", no_wrap=justify == "right")
    return made


def footer(world: World) -> Text:
    return text(f"From {world.source}, with {world.conf_source}.", "dim")


def show(parts: Iterable[RenderableType]) -> None:
    terminal = console()
    with terminal.capture() as capture:
        for part in parts:
            terminal.print(part)
    click.echo("\n".join(line.rstrip() for line in capture.get().rstrip().split("\n")))


def amount(resource: str, value: int | None) -> str:
    """Rounded for reading, where Kubernetes' exact spelling would be long."""
    if value is None:
        return "-"
    if resource == CPU:
        return f"{value / 1000:.3f}".rstrip("0").rstrip(".")
    exact = quantity(resource, value)
    if len(exact) > 6 and quantity(resource, 1024) != "1024":
        suffix, size = next(
            ((unit, 2**bits) for unit, bits in (("Ti", 40), ("Gi", 30)) if value >= 2**bits), ("Mi", 2**20)
        )
        return f"{value / size:.1f}{suffix}"
    return exact


def amount_of(key: str, value: int) -> str:
    return f"{amount(unpair(key)[1], value)} {unpair(key)[1]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Iterable[str], most: int = 3) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")
