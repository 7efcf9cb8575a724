"""Scheduler confs from lists of plugins and actions."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from pumice.hooks.conf import Conf
from pumice.loading import load_conf, parse_conf

_log = logging.getLogger(__name__)

Part = str | type | tuple[str | type, Mapping[str, Any]] | Mapping[str, Any]
"""A plugin or action: its name, its class, either of these with its arguments, or its entry as in a conf."""

Plugins = Sequence[Part] | Sequence[list[Part]]
"""One tier, or a list of tiers."""

DEFAULT_ACTIONS: tuple[Part, ...] = (
    "enqueue",
    "allocate",
    "backfill",
    "reclaim",
    ("preempt", {"allowWholeBundle": True}),
)


def make_conf(plugins: Plugins | None, actions: str | Sequence[Part] | None, conf: str | Conf | None) -> Conf:
    """The conf goes through the real loader, so that hooks and arguments are checked as they are in production."""
    if conf is not None:
        if plugins is not None or actions is not None:
            raise TypeError("give either `conf`, or `plugins` and `actions`")
        return conf if isinstance(conf, Conf) else parse_conf(conf, "conf")
    if plugins is None and actions is None:
        return load_conf(None)
    classes: dict[str, type] = {}
    if isinstance(actions, str):
        actions = [name.strip() for name in actions.split(",")]
    steps = [_entry(action, classes) for action in actions or DEFAULT_ACTIONS]
    parts: list[Any] = list(plugins or ())
    tiers = parts if parts and isinstance(parts[0], list) else [parts]
    document = {
        "actions": ", ".join(step["name"] for step in steps),
        "configurations": [step for step in steps if "arguments" in step],
        "tiers": [{"plugins": [_entry(plugin, classes) for plugin in tier]} for tier in tiers],
    }
    made = parse_conf(json.dumps(document, indent=1), "conf", extra=classes)
    for warning in made.warnings if plugins else ():  # pytest shows them beside a test that fails
        _log.warning(warning)
    return made if plugins is not None else dataclasses.replace(made, plugins=load_conf(None).plugins)


def _entry(part: Part, classes: dict[str, type]) -> dict[str, Any]:
    if isinstance(part, Mapping):
        entry = dict(part)
    elif isinstance(part, tuple):
        name, arguments = part
        entry = {"name": name, "arguments": dict(arguments)}
    else:
        entry = {"name": part}
    if isinstance(cls := entry["name"], type):
        entry["name"] = cls.__name__
        classes[cls.__name__] = cls
    elif not isinstance(cls, str):
        raise TypeError(f"give a plugin's name or class, not an instance of {type(cls).__name__}")
    return entry
