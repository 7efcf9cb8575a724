"""Finds the class behind a name: among those handed in, in --plugins-dir, by entry point, or as `module:Class`."""

import importlib
import inspect
import traceback
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pumice.controllers.volcano.job_plugins import JobHooks
from pumice.errors import InputError, did_you_mean
from pumice.hooks.validation import marked
from pumice.loading import folder
from pumice.loading.field import show

PLUGINS, ACTIONS = "pumice.plugins", "pumice.actions"
JOB_PLUGINS, JOB_KINDS = "pumice.job_plugins", "pumice.job_kinds"
NOUNS = {PLUGINS: "plugin", ACTIONS: "action", JOB_PLUGINS: "job plugin", JOB_KINDS: "job kind"}

_T = TypeVar("_T")


class UnavailableError(InputError):
    """A plugin or action that a conf names is not installed. --ignore-unknown-plugins makes this a warning."""


def hooks_of(extension: object) -> list[str]:
    """The names of the hooks that a class or module implements."""
    return sorted({found.hook for found in marked(extension)})


def group_of(cls: type[Any]) -> str | None:
    """The entry point group that a class belongs to, judged by its methods; None if it is no extension."""
    if hooks := hooks_of(cls):
        return JOB_PLUGINS if any(hook in vars(JobHooks) for hook in hooks) else PLUGINS
    return ACTIONS if callable(getattr(cls, "run", None)) else None


@cache
def installed(group: str) -> Mapping[str, list[EntryPoint]]:
    """A group's entry points by name. A name has several if packages clash."""
    points: dict[str, dict[str, EntryPoint]] = {}
    for point in sorted(entry_points(group=group), key=lambda point: (point.name, point.value)):
        points.setdefault(point.name, {})[point.value] = point
    return {name: list(by_target.values()) for name, by_target in points.items()}


def load_extensions(group: str, warnings: list[str] | None = None) -> dict[str, object]:
    """What the entry points of a group name. One that does not load is left out, with a line in `warnings`."""
    loaded = {}
    for name in installed(group):
        try:
            loaded[name] = load_installed(group, name)
        except InputError as error:
            if warnings is not None:
                warnings.append(f"{error}; it is left out")
    return loaded


def load_installed(group: str, name: str) -> Any:
    point, *others = installed(group)[name]
    what = f"{NOUNS.get(group, group)} {name!r}"
    if others:
        raise InputError(f"{what} is installed twice, as {point.value} and {others[0].value}; uninstall one")
    return _importing(what, point.module, point.load)


def _importing(what: str, module: str, load: Callable[[], _T]) -> _T:
    """Import a third party's module through `load`, and turn whatever it raises into a one-line InputError."""
    try:
        return load()
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            fix = "install its package, or put its file in --plugins-dir"
            raise UnavailableError(f"{what}: there is no module {show(module)}; {fix}") from None
        raise InputError(f"{what} does not load: {_describe_error(error)}") from None


def _describe_error(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    return f"{place}{type(error).__name__}: {error}"


def _name(stem: str) -> str:
    return stem.replace("_", "-")


class Catalog:
    """All the plugins, actions, job plugins and job kinds that a conf could use.

    The files of --plugins-dir are imported at once; installed extensions only when they are asked for. `extra` has
    classes by name that go before all others.
    """

    def __init__(self, plugins_dir: Path | None = None, extra: Mapping[str, type] | None = None) -> None:
        self._extra = extra or {}
        self.modules: dict[str, ModuleType] = {}
        """The files of --plugins-dir, by the name that they give."""
        self.broken: dict[str, InputError] = {}
        """The files of --plugins-dir that could not be imported."""
        if plugins_dir is not None:
            paths = folder.plugin_files(plugins_dir)
            folder.open_folder(plugins_dir)
            for path in paths:
                try:
                    self.modules[_name(path.stem)] = _importing(path.name, "", partial(folder.import_file, path))
                except InputError as error:
                    self.broken[_name(path.stem)] = error

    def names(self, group: str) -> list[str]:
        return sorted({*installed(group), *self._extra, *self.in_folder(group)})

    def in_folder(self, group: str) -> dict[str, Any]:
        """The group's extensions in --plugins-dir, each named after its file; `file:Class` if a file has several."""
        if group == JOB_KINDS:
            return {name: module for name, module in self.modules.items() if "job_kinds" in hooks_of(module)}
        found = {}
        for name in self.modules:
            classes = self._classes(name, group)
            found.update({name if len(classes) == 1 else f"{name}:{cls.__name__}": cls for cls in classes})
        return found

    def hides_installed(self, group: str, name: str) -> bool:
        return name in installed(group) and name in self.in_folder(group)

    def find(self, group: str, name: str) -> type[Any]:
        what = f"{NOUNS[group]} {show(name)}"
        cls = self._extra.get(name) or self._find(group, name, what)
        if not isinstance(cls, type):
            raise InputError(f"{what} is not a class; name a class, as in package.module:Class")
        return cls

    def _find(self, group: str, name: str, what: str) -> object:
        module_name, colon, attribute = name.partition(":")
        file = _name(module_name.removesuffix(".py"))
        if file in self.broken:
            raise self.broken[file]
        if colon:
            return self._attribute(self.modules.get(file), module_name, attribute, what)
        classes = self._classes(file, group)
        if len(classes) > 1:
            choices = " or ".join(f"{name}:{cls.__name__}" for cls in classes)
            raise InputError(f"the file of {what} holds several; write {choices}")
        if classes:
            return classes[0]
        if name in installed(group):
            return load_installed(group, name)
        if file in self.modules:
            needs = "a `run(self, session)` method" if group == ACTIONS else "a method marked @hookimpl"
            raise InputError(f"{self.modules[file].__file__} holds no {NOUNS[group]}; give a class there {needs}")
        known = self.names(group)
        own = f"; for one of your own, install its package or pass --plugins-dir. There are {', '.join(known)}"
        message = f"unknown {what}{did_you_mean(name, known) or own}"
        raise UnavailableError(message) if group == PLUGINS else InputError(message)  # as in Volcano

    @staticmethod
    def _attribute(module: ModuleType | None, module_name: str, attribute: str, what: str) -> object:
        if module is None:
            if not all(part.isidentifier() for part in module_name.split(".")):
                raise InputError(f"{what}: {show(module_name)} is not a module name; write package.module:Class")
            module = _importing(what, module_name, partial(importlib.import_module, module_name))
        try:
            return reduce(getattr, attribute.split("."), module)
        except AttributeError:
            hint = did_you_mean(attribute, (name for name, _ in inspect.getmembers(module, inspect.isclass)))
            raise InputError(f"{what}: {module_name} has no class {show(attribute)}{hint}") from None

    def _classes(self, file: str, group: str) -> list[type[Any]]:
        module = self.modules.get(file)
        if module is None:
            return []
        own = [cls for _, cls in inspect.getmembers(module, inspect.isclass) if cls.__module__ == module.__name__]
        return [cls for cls in own if not cls.__name__.startswith("_") and group_of(cls) == group]
