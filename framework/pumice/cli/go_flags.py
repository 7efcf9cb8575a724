"""Flags as Go programs spell them, and those of vc-scheduler that mean nothing to Pumice."""

import re
from collections.abc import Callable
from typing import Any

import click

from pumice.errors import InputError

_EVERY_NODE = "every node is scored"
_ON_EVENTS = "sessions start on events"
_ONE_THREAD = "there are no worker threads to size"
_STDERR = "logs go to standard error"
_SNAPSHOT = "`pumice snapshot` saves a cluster"
_IGNORED_VALUES = {
    "schedule-period": _ON_EVENTS,
    "resync-period": _ON_EVENTS,
    "minimum-feasible-nodes": _EVERY_NODE,
    "minimum-percentage-nodes-to-find": _EVERY_NODE,
    "percentage-nodes-to-find": _EVERY_NODE,
    "node-worker-threads": _ONE_THREAD,
    "gate-removal-worker-num": _ONE_THREAD,
    "cache-dump-dir": _SNAPSHOT,
    "ignored-provisioners": "only drivers that state an attach limit are counted",
    "feature-gates": "there are no feature gates",
    "scheduler-sharding-name": "there is no sharding",
    "ca-cert-file": "the health endpoint asks for no client certificate",
    **dict.fromkeys(["log-dir", "log-file", "log-file-max-size", "log-flush-frequency", "log-backtrace-at"], _STDERR),
    **dict.fromkeys(["stderrthreshold", "alsologtostderrthreshold", "vmodule"], _STDERR),
}
_IGNORED_SWITCHES = {
    "cache-dumper": _SNAPSHOT,
    "csi-storage": "the conf's plugins decide what is watched",
    "enable-pprof": "profile with py-spy",
    "disable-default-scheduler-config": "a bad conf is never replaced by the default",
    **dict.fromkeys(["logtostderr", "alsologtostderr", "add-dir-header", "one-output", "skip-headers"], _STDERR),
    **dict.fromkeys(["skip-log-headers", "legacy-stderr-threshold-behavior"], _STDERR),
}
_ONLY_VALUE = {
    "scheduler-sharding-mode": ("none", "NodeShards are not read; split a cluster with --node-selector"),
    "leader-elect-resource-lock": ("leases", "leaders are elected on a Lease only"),
}


class GoCommand(click.Command):
    """A command that takes flags as Go spells them, such as `-v=3` and `--log_dir`, and all of vc-scheduler's.

    For each given flag that has no effect, the context's `meta["ignored"]` gets a note.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        quiet: dict[str, Any] = {"hidden": True, "expose_value": False, "callback": _note_ignored}
        self.params += [click.Option([f"--{name}"], **quiet) for name in (*_IGNORED_VALUES, *_ONLY_VALUE)]
        self.params += [click.Option([f"--{name}"], **quiet, **_SWITCH) for name in _IGNORED_SWITCHES]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.token_normalize_func = lambda token: token.replace("_", "-")
        ctx.meta["ignored"] = []
        # Volcano's chart passes "2>&1" as an argument.
        return super().parse_args(ctx, [re.sub("^-v=", "--v=", arg) for arg in args if arg != "2>&1"])


_SWITCH: dict[str, Any] = {"type": bool, "is_flag": False, "flag_value": True, "metavar": "[=BOOL]"}


def switch(name: str, text: str, default: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`--name`, `--name=true` or `--name=false`."""
    return click.option(name, default=default, help=text, **_SWITCH)


def _note_ignored(ctx: click.Context, option: click.Parameter, value: object) -> None:
    name = option.opts[0].removeprefix("--")
    if value is None:
        return
    if name not in _ONLY_VALUE:
        ctx.meta["ignored"].append(f"--{name} has no effect: {(_IGNORED_VALUES | _IGNORED_SWITCHES)[name]}")
        return
    served, why = _ONLY_VALUE[name]
    if value != served:
        raise InputError(f"--{name}={value} is not served: {why}")
