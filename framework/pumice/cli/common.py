"""Options and terminal helpers that commands share."""

import atexit
import gc
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from rich.console import Console

_Command = TypeVar("_Command", bound=Callable[..., Any])
_PIPED_WIDTH = 200
_MOST_WARNINGS = 20

output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table", help="How to print the answer."
)


def plugin_options(command: _Command) -> _Command:
    """Adds the parameters `plugins_dir` and `ignore_unknown_plugins`."""
    command = click.option(
        "--ignore-unknown-plugins", is_flag=True, help="Warn of a plugin that Pumice lacks, and go on without it."
    )(command)
    return click.option(
        "--plugins-dir", type=click.Path(path_type=Path), metavar="DIR", help="A folder of Python plugins."
    )(command)


def conf_options(command: _Command) -> _Command:
    """Adds the parameters `scheduler_conf`, `plugins_dir` and `ignore_unknown_plugins`."""
    return click.option(
        "--scheduler-conf",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A Volcano scheduler conf, or a ConfigMap that holds one. Without it, the default conf.",
    )(plugin_options(command))


def tune_garbage_collector() -> None:
    """Collect garbage rarely and not at exit, since nearly all objects of a loaded cluster live to the end."""
    gc.set_threshold(500_000, 50, 100)
    atexit.register(gc.freeze)


def printable(text: str) -> str:
    """The text with escapes in place of control characters, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)


def warn_of(warnings: Iterable[str]) -> None:
    distinct = list(dict.fromkeys(warnings))
    for warning in distinct[:_MOST_WARNINGS]:
        warn(warning)
    if len(distinct) > _MOST_WARNINGS:
        warn(f"there are {len(distinct) - _MOST_WARNINGS:,} more warnings")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def console(*, stderr: bool = False) -> "Console":
    """A console that finds no markup or emoji in strings; style with `rich.text.Text`. Pipes get long lines."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)
