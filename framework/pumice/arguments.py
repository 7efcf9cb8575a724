"""Typed arguments of plugins and actions."""

import msgspec


class Duration(float):
    """Seconds, written in a conf as a Go duration ("90s", "1h30m") or as a number."""


class Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Subclass this as `Args` inside a plugin or action. An unknown key or a wrong type fails when the conf loads.

    `msgspec.field(name=...)` gives a key that is no Python name. A name that ends in ".*" collects all keys with
    that prefix into a dict. A field named "enableHierarchy" receives that flag of the plugin's entry.
    """
