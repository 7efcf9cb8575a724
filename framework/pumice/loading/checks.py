"""What the class of a plugin or an action must look like."""

import inspect
from typing import Any

from pumice.errors import InputError
from pumice.hooks.conf import BuiltIn
from pumice.hooks.validation import check_plugin, implementations
from pumice.loading.catalog import ACTIONS, NOUNS, PLUGINS
from pumice.manifests.kinds import Kind


def check_class(group: str, cls: type, name: str) -> tuple[str, ...]:
    """Refuse a plugin or an action that could not be made or called. Returns warnings."""
    what = f"{NOUNS[group]} {name!r}"
    takes_args = hasattr(cls, "Args")
    if not issubclass(cls, BuiltIn) and not _accepts(cls, int(takes_args)):
        fix = "has `Args`, so it needs `__init__(self, args)`" if takes_args else "has no `Args` for its `__init__`"
        raise InputError(f"{what} {fix}")
    if group == ACTIONS and not _accepts(getattr(cls, "run", None), 2):
        raise InputError(f"{what} needs a method `run(self, session)`")
    if group != PLUGINS:
        return ()
    warnings = check_plugin(cls, name)
    for found in implementations(cls):
        function = inspect.getattr_static(cls, found.method)
        if inspect.isfunction(function) and not _accepts(function, 1 + len(found.arguments)):
            raise InputError(f"{what}: {cls.__name__}.{found.method} must take `self`, and then the hook's arguments")
    watches = getattr(cls, "watches", ())
    if not inspect.isdatadescriptor(watches) and not (
        isinstance(watches, tuple | list) and all(isinstance(kind, Kind) for kind in watches)
    ):
        raise InputError(f"{what}: `watches` must be a tuple of Kinds, such as (pumice.api.kinds.CONFIG_MAP,)")
    resources = getattr(cls, "device_resources", ())
    if not inspect.isdatadescriptor(resources) and not (
        isinstance(resources, tuple | list) and all(isinstance(resource, str) for resource in resources)
    ):
        raise InputError(f'{what}: `device_resources` must be a tuple of names, such as ("example.com/gpu-percent",)')
    return warnings


def _accepts(function: Any, count: int) -> bool:
    """Whether the function can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # a built-in class without a signature
        return True
    return True
