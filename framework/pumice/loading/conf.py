"""Volcano's scheduler conf, read into its actions and plugins."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pumice.errors import InputError
from pumice.hooks.catalog import FLAGS
from pumice.hooks.conf import Conf, Entry
from pumice.hooks.declaration import VICTIM_FLAGS
from pumice.loading.arguments import BOOLEANS, HIERARCHY, argument_names, metrics_argument, read_arguments
from pumice.loading.catalog import (
    ACTIONS,
    JOB_KINDS,
    JOB_PLUGINS,
    NOUNS,
    PLUGINS,
    Catalog,
    UnavailableError,
    load_extensions,
)
from pumice.loading.checks import check_class
from pumice.loading.field import Field, show
from pumice.loading.source import ACTIONS_EXAMPLE, find_conf, read_conf

FLAGS_WITHOUT_HOOKS = (
    "enableTargetJob",
    "enableReservedNodes",
    "enabledClusterOrder",
    "enabledHyperNodeOrder",
    "enabledSubJobReady",
    "enabledSubJobPipelined",
    "enabledSubJobOrder",
)
"""Volcano's flags for hooks that Pumice does not have. A conf may set them, to no effect."""
ALL_FLAGS = (*FLAGS, *VICTIM_FLAGS.values(), HIERARCHY, *FLAGS_WITHOUT_HOOKS)
_ENTRY_KEYS = ("name", "alias", "arguments", *ALL_FLAGS)
_FOR_WORKLOADS = (
    ("capacity", "pumice_plugins.capacity", "Capacity", "CohortPolicy"),
    ("network-topology-aware", "pumice_plugins.network_topology", "NetworkTopology", "WorkloadTopology"),
)
"""A plugin's name, module and class, and the class that stands in for it in a conf without it."""


def load_conf(path: Path | None, *, plugins_dir: Path | None = None, ignore_unknown_plugins: bool = False) -> Conf:
    """The conf in a file, or the default one."""
    text, source = read_conf(path)
    return parse_conf(text, source, plugins_dir=plugins_dir, ignore_unknown_plugins=ignore_unknown_plugins)


def parse_conf(
    text: str,
    source: str = "conf",
    *,
    plugins_dir: Path | None = None,
    ignore_unknown_plugins: bool = False,
    extra: Mapping[str, type] | None = None,
) -> Conf:
    """The conf in a text. `extra` has plugins and actions by name, which go before all others."""
    root = find_conf(text, source)
    root.mapping("a scheduler conf", ACTIONS_EXAMPLE)
    catalog = Catalog(plugins_dir, extra)
    reader = _EntryReader(catalog, ignore_unknown_plugins, metrics := root.get("metrics"))
    names = _action_names(root)
    root.warn_of_other_keys(("actions", "tiers", "configurations", "metrics"))
    metrics.mapping("metrics", "type: prometheus")
    plugins = reader.plugins(root.get("tiers"))
    actions = reader.actions(root.get("actions"), names, root.get("configurations"))
    if metrics.value and not any(metrics_argument(entry.cls) for entry in (*plugins, *actions)):
        metrics.warn("metrics has no effect: no plugin of the conf reads it, as `usage` would")
    warnings = [*root.warnings, *(f"{error}; it is left out" for error in catalog.broken.values())]
    job_plugins = _job_extensions(JOB_PLUGINS, catalog, warnings)
    job_kinds = _job_extensions(JOB_KINDS, catalog, warnings)
    for_workloads = _for_workloads(catalog, plugins)
    return Conf(actions, plugins, source, tuple(dict.fromkeys(warnings)), job_plugins, job_kinds, for_workloads)


def _for_workloads(catalog: Catalog, plugins: Sequence[Entry]) -> dict[type, Entry]:
    """See `Conf.for_workloads`."""
    found = {}
    for name, module, whole, part in _FOR_WORKLOADS:
        entry = Entry(_unique(name, plugins), catalog.find(PLUGINS, f"{module}:{part}"))
        found[catalog.find(PLUGINS, f"{module}:{whole}")] = entry
    return found


def _job_extensions(group: str, catalog: Catalog, warnings: list[str]) -> dict[str, object]:
    """All job plugins or all job kinds, by name. A conf does not name these: whatever is installed is used."""
    return {**load_extensions(group, warnings), **catalog.in_folder(group)}


def _action_names(root: Field) -> list[str]:
    field = root.get("actions")
    if not field.value:
        stray = next(
            (key for key in root.value or {} if str(key).lower() in ("action", "actions") and key != "actions"), ""
        )
        fix = f"rename {stray!r}" if stray else f"add `{ACTIONS_EXAMPLE}`"
        raise (root.get(stray) if stray else field).error(f"the conf has no `actions`; {fix}")
    if not isinstance(field.value, str):
        raise field.error(f"actions must be one string, not {show(field.value)}; write `{ACTIONS_EXAMPLE}`")
    names = [name.strip() for name in field.value.split(",")]
    if not all(names):
        raise field.error("actions has an empty name; remove the extra comma")
    return names


def _unique(name: str, entries: Sequence[Entry]) -> str:
    """The name itself, or "name#2", "name#3" and so on if entries have taken it."""
    taken = {entry.name for entry in entries}
    return next(free for n in range(1, len(taken) + 2) if (free := name if n == 1 else f"{name}#{n}") not in taken)


def _name_of(item: Field, what: str) -> str:
    is_name = isinstance(item.value, str) and re.fullmatch(r"[\w-]{1,63}", item.value)
    example = f"- name: {item.value if is_name else 'NAME'}"
    item.mapping(what, example)
    name = item.get("name")
    if not isinstance(name.value, str) or not name.value.strip():
        raise name.error(f"{what} needs a name; write `{example}`")
    return name.value.strip()


def _flags(item: Field) -> dict[str, bool]:
    flags = {}
    for flag in ALL_FLAGS:
        field = item.get(flag)
        if field.value is not None:
            if str(field.value).lower() not in BOOLEANS:
                raise field.error(f"{flag} must be true or false, not {show(field.value)}")
            flags[flag] = BOOLEANS[str(field.value).lower()]
    return flags


class _EntryReader:
    """Reads a conf's `tiers` and `actions` into entries: finds each class, checks it, and reads its arguments."""

    def __init__(self, catalog: Catalog, ignore_unknown: bool, metrics: Field) -> None:
        self._metrics = metrics
        self._catalog = catalog
        self._ignore_unknown = ignore_unknown

    def plugins(self, tiers: Field) -> tuple[Entry, ...]:
        entries: list[Entry] = []
        for number, tier in enumerate(tiers.items("tiers", "- plugins:")):
            if "name" in tier.mapping("a tier", "- plugins:"):
                raise tier.error("a tier holds `plugins`, not `name`; indent this entry below `- plugins:`")
            tier.warn_of_other_keys(("plugins",))
            share_plugins = set()
            for item in tier.get("plugins").items("plugins", "- name: gang"):
                name, flags = _name_of(item, "a plugin"), _flags(item)
                if name == "proportion" or (name == "drf" and flags.get(HIERARCHY)):
                    share_plugins.add(name)
                if len(share_plugins) == 2:
                    raise item.error(f"proportion conflicts with drf's {HIERARCHY} in one tier; remove one of them")
                cls = self._find(PLUGINS, name, item.get("name"))
                misplaced = [key for key in argument_names(cls) if key in item.value and key not in _ENTRY_KEYS]
                for key in misplaced:
                    item.get(key).warn(f"{key!r} has no effect here, as in Volcano; put it below `arguments:`")
                item.warn_of_other_keys((*_ENTRY_KEYS, *misplaced))
                if cls:
                    given, hierarchy = item.get("arguments"), item.get(HIERARCHY)
                    args = read_arguments(cls, given, f"plugin {name!r}", hierarchy, self._metrics)
                    disabled = frozenset(flag for flag, enabled in flags.items() if not enabled)
                    entries.append(Entry(self._entry_name(item, name, cls, entries), cls, args, number, disabled))
        if not entries:
            tiers.warn("the conf has no plugins, so only resource requests decide where pods go")
        return tuple(entries)

    def actions(self, field: Field, names: list[str], configurations: Field) -> tuple[Entry, ...]:
        arguments: dict[str, Field] = {}
        for item in configurations.items("configurations", "- name: preempt"):
            name = _name_of(item, "a configuration")
            item.warn_of_other_keys(("name", "arguments"))
            if name in arguments:
                item.warn(f"only the first configuration of {show(name)} counts; merge the two")
            elif name not in names:
                item.warn(f"this configuration has no effect: {show(name)} is not among the actions")
            arguments.setdefault(name, item.get("arguments"))
        entries: list[Entry] = []
        for name in names:
            if cls := self._find(ACTIONS, name, field):
                given = arguments.get(name, field.get("arguments"))
                args = read_arguments(cls, given, f"action {name!r}", metrics=self._metrics)
                entries.append(Entry(_unique(name, entries), cls, args))
        return tuple(entries)

    @staticmethod
    def _entry_name(item: Field, name: str, cls: type[Any], entries: list[Entry]) -> str:
        alias = item.get("alias")
        if alias.value is not None:
            if not isinstance(alias.value, str) or not re.fullmatch(r"[\w.-]{1,63}", alias.value):
                raise alias.error(f"an alias is a short word of letters, digits and dashes, not {show(alias.value)}")
            if _unique(alias.value, entries) != alias.value:
                raise alias.error(f"another plugin is already called {alias.value!r}; choose another alias")
            return alias.value
        unique = _unique(name, entries)
        if unique != name and not hasattr(cls, "instance_name"):
            item.warn(f"plugin {name!r} is named twice, and will be asked twice")
        return unique

    def _find(self, group: str, name: str, field: Field) -> type[Any] | None:
        try:
            cls = self._catalog.find(group, name)
            warnings = check_class(group, cls, name)
        except InputError as error:
            if not (self._ignore_unknown and isinstance(error, UnavailableError)):
                raise field.error(str(error)) from None
            field.warn(f"{str(error).partition('; remove it')[0]}; it is left out")
            return None
        for warning in warnings:
            field.warn(warning)
        if self._catalog.hides_installed(group, name):
            field.warn(f"{name!r} comes from --plugins-dir, in place of the installed {NOUNS[group]}")
        return cls


def served_entry(cls: type[Any], name: str, arguments: Mapping[str, Any]) -> Entry:
    """The entry for a served plugin, whose arguments come from the handshake and may include `enableHierarchy`."""
    given = {key: value for key, value in arguments.items() if key != HIERARCHY}
    item = Field({"arguments": given, HIERARCHY: arguments.get(HIERARCHY)}, None, [])
    _flags(item)
    return Entry(name, cls, read_arguments(cls, item.get("arguments"), f"plugin {name!r}", item.get(HIERARCHY)))
