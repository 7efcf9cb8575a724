"""What the commands that look at a cluster or at files have in common."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from msgspec import to_builtins
from rich.text import Text

from pumice.cli.common import plugin_options, print_json, spare_the_collector, warn_of
from pumice.cli.display import text
from pumice.inspect.sources import Source
from pumice.inspect.world import World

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
        spare_the_collector()
        source = Source(**{name: options.pop(name) for name in Source.__dataclass_fields__ if name in options})
        return command(source=source, **options)

    return folded


def read(source: Source) -> World:
    world = source.read()
    warn_about(world)
    return world


def warn_about(world: World) -> None:
    warn_of([*world.warnings, *world.conf.warnings])


def answer_in_json(world: World, answer: object) -> None:
    print_json({"source": world.source, "conf": world.conf_source, **to_builtins(answer)})


def footer(world: World) -> Text:
    return text(f"From {world.source}, with {world.conf_source}.", "dim")
