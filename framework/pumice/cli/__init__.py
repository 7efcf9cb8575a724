"""The `pumice` command. A subcommand is imported only when it runs, so that `--help` is quick."""

import gc
import importlib
import os
from typing import Any

import click

from pumice.errors import InputError

_COMMANDS = {
    "run": "Schedule a cluster.",
    "simulate": "Run manifests or a trace through the scheduler, without a cluster.",
    "explain": "Say why a job waits or was evicted, and what would let it start.",
    "queues": "Show the queue tree, with use against shares.",
    "jobs": "List jobs and their states.",
    "diff": "Show what a change would start and evict.",
    "check": "Look for errors and pitfalls in a conf and its queues.",
    "snapshot": "Save a cluster as a file for `pumice simulate`.",
    "migrate": "Plan the switch from Volcano or Kueue, and the way back.",
    "plugins": "List, describe and write plugins.",
}


class _BadInput(click.ClickException):
    """An InputError as click prints it: one line, and exit status 2."""

    exit_code = 2


class _Commands(click.Group):
    """The group of subcommands, each of which is imported when it is first asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start spinning threads that nothing uses.
        gc.disable()  # Importing makes no garbage, and looking for it takes a tenth of the start.
        try:
            command: click.Command = importlib.import_module(f"pumice.cli.{cmd_name}").command
        finally:
            gc.freeze()
            gc.enable()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            from pumice.cli.common import printable

            raise _BadInput(printable(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="pumice", prog_name="pumice")
def main() -> None:
    """A batch scheduler for Kubernetes that reads Volcano's and Kueue's APIs."""
