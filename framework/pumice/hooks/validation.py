"""Finds the hooks that a plugin implements, and refuses those that could never be called."""

import inspect
from functools import lru_cache
from typing import NamedTuple

import pluggy

from pumice.errors import InputError, did_you_mean
from pumice.hooks.catalog import SPECS


class Implementation(NamedTuple):
    """A method that is marked `@hookimpl`."""

    hook: str
    method: str
    arguments: tuple[str, ...]


@lru_cache(maxsize=256)
def _declared(cls: type) -> list[Implementation]:
    manager, found = pluggy.PluginManager("pumice"), []
    for method in dir(cls):
        if inspect.isroutine(inspect.getattr_static(cls, method, None)):
            options = manager.parse_hookimpl_opts(cls, method)
            if options is not None:
                arguments = tuple(name for name in inspect.signature(getattr(cls, method)).parameters if name != "self")
                found.append(Implementation(options.get("specname") or method, method, arguments))
    return found


def implementations(plugin: object) -> list[Implementation]:
    """The hook implementations of a class or an instance. One that is set to None is hidden."""
    declared = _declared(plugin if isinstance(plugin, type) else type(plugin))
    return [entry for entry in declared if getattr(plugin, entry.method) is not None]


@lru_cache(maxsize=256)
def check_plugin(cls: type, name: str) -> None:
    """Refuse a plugin whose hooks could never be called as it expects."""
    found = implementations(cls)
    for hook, method, arguments in found:
        place = f"plugin {name!r}: {cls.__name__}.{method}"
        if hook not in SPECS:
            raise InputError(f"{place}: unknown hook {hook!r}{did_you_mean(hook, SPECS)}")
        offered = ["session", *SPECS[hook].arguments]
        for argument in arguments:
            if argument not in offered:
                raise InputError(f"{place}: unknown argument {argument!r}; the hook offers {', '.join(offered)}")
        if inspect.iscoroutinefunction(getattr(cls, method)):
            raise InputError(f"{place}: hooks are called synchronously; remove `async`")
    marked = {method for _, method, _ in found}
    for hook in SPECS:
        if hook not in marked and inspect.isroutine(getattr(cls, hook, None)):
            raise InputError(f"plugin {name!r}: {cls.__name__}.{hook} is named after a hook; put @hookimpl above it")
