"""Finds the hooks that a plugin implements, and refuses those that would not be called as their author expects."""

import inspect
from functools import lru_cache
from typing import NamedTuple

import pluggy

from pumice.errors import InputError, did_you_mean
from pumice.hooks.catalog import SPECS

_ORDER_OPTIONS = ("tryfirst", "trylast")
_WRAPPER_OPTIONS = ("wrapper", "hookwrapper")


class Implementation(NamedTuple):
    """A method, or a module's function, that is marked `@hookimpl`."""

    hook: str
    method: str
    arguments: tuple[str, ...]
    options: frozenset[str]
    """The options of `@hookimpl` that are set."""


def marked(extension: object) -> list[Implementation]:
    """All that a class, an instance or a module marks `@hookimpl`. A method that is set to None is left out."""
    owner: object = extension if inspect.isclass(extension) or inspect.ismodule(extension) else type(extension)
    return [found for found in _marked_in(owner) if getattr(extension, found.method) is not None]


@lru_cache(maxsize=256)
def _marked_in(owner: object) -> list[Implementation]:
    manager, found = pluggy.PluginManager("pumice"), []
    for method in dir(owner):
        if inspect.isroutine(inspect.getattr_static(owner, method, None)):
            options = manager.parse_hookimpl_opts(owner, method)
            if options is not None:
                arguments = tuple(
                    name for name in inspect.signature(getattr(owner, method)).parameters if name != "self"
                )
                chosen = frozenset(option for option, value in options.items() if value)
                found.append(Implementation(options.get("specname") or method, method, arguments, chosen))
    return found


def implementations(plugin: object) -> list[Implementation]:
    """A plugin's implementations of the scheduler's hooks. An `optionalhook` that this release lacks is left out."""
    return [found for found in marked(plugin) if found.hook in SPECS]


def _check_options(found: Implementation, place: str) -> None:
    """Refuse the options of `@hookimpl` that reorder or wrap other plugins."""
    for option in sorted(found.options.intersection((*_ORDER_OPTIONS, *_WRAPPER_OPTIONS))):
        fix = "remove it" if option in _ORDER_OPTIONS else "remove it and return an answer in place of `yield`"
        order = "The order of the plugins in the conf decides which is asked first"
        raise InputError(f"{place}: @hookimpl({option}=True) is not supported; {fix}. {order}")


@lru_cache(maxsize=256)
def check_plugin(cls: type, name: str) -> tuple[str, ...]:
    """Refuse a plugin whose hooks could never be called as it expects. Returns warnings."""
    what = f"plugin {name!r}"
    for found in marked(cls):
        place = f"{what}: {cls.__name__}.{found.method}"
        _check_options(found, place)
        if found.hook in SPECS:
            _check_signature(cls, found, place)
        elif "optionalhook" not in found.options:
            raise InputError(f"{place}: unknown hook {found.hook!r}{did_you_mean(found.hook, SPECS)}")
    methods = {found.method for found in marked(cls)}
    unmarked = [hook for hook in SPECS if hook not in methods and inspect.isroutine(getattr(cls, hook, None))]
    if not methods:
        hint = f"; put @hookimpl above {cls.__name__}.{unmarked[0]}" if unmarked else ""
        raise InputError(f"{what} has no method marked @hookimpl, so it would never be called{hint}")
    # Only a warning, because the hook may be newer than the plugin.
    fix = "put @hookimpl above it, or rename it if it is not meant as that hook"
    return tuple(f"{what}: {cls.__name__}.{hook} is named after a hook, but is not called; {fix}" for hook in unmarked)


def _check_signature(cls: type, found: Implementation, place: str) -> None:
    offered = ["session", *SPECS[found.hook].arguments]
    for argument in found.arguments:
        if argument not in offered:
            raise InputError(f"{place}: unknown argument {argument!r}; the hook offers {', '.join(offered)}")
    if inspect.iscoroutinefunction(getattr(cls, found.method)):
        raise InputError(f"{place}: hooks are called synchronously; remove `async`")
