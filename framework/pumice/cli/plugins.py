"""`pumice plugins`: list what is installed, start a new plugin, or serve one over gRPC."""

import dataclasses
import gc
import json
import logging
import signal
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pumice.cli.common import console, output_option, print_json, printable, warn
from pumice.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from pumice.hooks.conf import Entry
    from pumice.loading.listing import Argument, Extension

_PATH = click.Path(path_type=Path)
_dir_option = click.option("--plugins-dir", type=_PATH, metavar="DIR", help="A folder of Python plugins.")


@click.group(invoke_without_command=True)
@_dir_option
@output_option
@click.pass_context
def command(context: click.Context, plugins_dir: Path | None, output: str) -> None:
    """List the installed plugins and actions, with their hooks and arguments."""
    if context.invoked_subcommand is None:
        context.invoke(list_, names=(), plugins_dir=plugins_dir, output=output)
    else:
        context.default_map = {context.invoked_subcommand: {"plugins_dir": plugins_dir, "output": output}}


@command.command("list")
@click.argument("names", nargs=-1)
@_dir_option
@output_option
def list_(names: tuple[str, ...], plugins_dir: Path | None, output: str) -> None:
    """List what is installed, or only NAMES."""
    from pumice.loading.catalog import Catalog
    from pumice.loading.listing import extensions

    found = list(extensions(Catalog(plugins_dir)))
    known = [extension.name for extension in found]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"nothing named {unknown[0]!r} is installed{did_you_mean(unknown[0], known)}")
    found = [extension for extension in found if extension.name in (names or known)]
    if output == "json":
        print_json({"extensions": [dataclasses.asdict(extension) for extension in found]})
    else:
        _print_list(found)


def _print_list(found: "list[Extension]") -> None:
    from rich.padding import Padding
    from rich.text import Text

    terminal = console()
    for extension in found:
        heading = Text.assemble((printable(extension.name), "bold"), (f"  {extension.kind}", "cyan"))
        terminal.print(heading.append(printable(f"  {extension.source}".rstrip()), "dim"))
        hooks = f"hooks: {', '.join(extension.hooks)}" if extension.hooks else ""
        for line in (extension.error, extension.summary, hooks, *map(_argument, extension.arguments)):
            if line:
                text = Text(printable(line), "red" if extension.error else "")
                terminal.print(Padding(text, (0, 0, 0, 4), expand=False))


def _argument(argument: "Argument") -> str:
    default = "required" if argument.required else f"default {json.dumps(argument.default)}"
    return f"argument {argument.name}: {argument.type}; {default}"


@command.command()
@click.argument("name")
@click.option("--directory", type=_PATH, default=".", metavar="DIR", help="Where to make the new folder.")
def new(name: str, directory: Path) -> None:
    """Write a package NAME with a plugin, its test and a conf."""
    from pumice.loading.scaffold import write_package

    folder = printable(str(write_package(name, directory)))
    steps = f"cd {folder}", "pytest", "pip install -e .", "pumice simulate --scheduler-conf scheduler.conf cluster.yaml"
    click.echo("\n  ".join([f"Wrote {folder}. Next:", *steps]))


@command.command()
@click.argument("plugin")
@click.option(
    "--listen", default="127.0.0.1:50051", show_default=True, metavar="ADDRESS", help="HOST:PORT or unix:PATH."
)
@click.option(
    "--arg", "args", multiple=True, metavar="KEY=VALUE", help="An argument; the scheduler's conf overrides it."
)
@click.option("--cert-file", type=_PATH, metavar="FILE", help="Serve TLS with this certificate.")
@click.option("--key-file", type=_PATH, metavar="FILE", help="The certificate's key.")
@click.option("--client-ca-file", type=_PATH, metavar="FILE", help="Admit only clients that this authority signed.")
@_dir_option
def serve(
    plugin: str,
    listen: str,
    args: tuple[str, ...],
    cert_file: Path | None,
    key_file: Path | None,
    client_ca_file: Path | None,
    plugins_dir: Path | None,
) -> None:
    """Serve PLUGIN, a name or module:Class, to the `grpc` plugin of a scheduler."""
    from pumice.loading.catalog import PLUGINS, Catalog
    from pumice.loading.checks import check_class
    from pumice.loading.conf import served_entry
    from pumice.remote.server import Server, Tls, check_servable

    if bool(cert_file) != bool(key_file) or (client_ca_file and not cert_file):
        raise InputError("TLS needs both --cert-file and --key-file")
    if ":" in plugin:
        sys.path.append(str(Path.cwd()))
    cls = Catalog(plugins_dir).find(PLUGINS, plugin)
    for warning in check_class(PLUGINS, cls, plugin):
        warn(warning)
    check_servable(cls, plugin)
    defaults = dict(map(_read_argument, args))

    def make_entry(arguments: Mapping[str, Any]) -> "Entry":
        return served_entry(cls, plugin, {**defaults, **arguments})

    if defaults:
        make_entry({})
    gc.set_threshold(20_000, 5, 5)  # The mirror's objects live as long as their pods.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    stop = threading.Event()
    signals = signal.SIGINT, signal.SIGTERM
    for number in signals:
        signal.signal(number, lambda *_: stop.set())
    server = Server(make_entry, listen, Tls(cert_file, key_file, client_ca_file) if cert_file and key_file else None)
    click.echo(printable(f"Serving {plugin} on {server.address}"))
    if not (cert_file or listen.startswith(("unix", "127.", "localhost:", "[::1]:"))):
        warn("without TLS, whole Pods cross the network in the clear; see --cert-file")
    stop.wait()
    for number in signals:  # A second one ends even a plugin that is stuck.
        signal.signal(number, signal.SIG_DFL)
    server.stop(grace=1)


def _read_argument(pair: str) -> tuple[str, object]:
    from pumice.documents import parse

    key, equals, text = pair.partition("=")
    if not equals:
        raise InputError(f"--arg {pair!r} has no value; write KEY=VALUE")
    return key, next((document.value for document in parse(text, f"--arg {key}")), "")
