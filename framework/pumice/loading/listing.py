"""What is installed, as plain data."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from pumice.errors import InputError
from pumice.hooks.conf import Duration
from pumice.loading.arguments import arguments_type, expected
from pumice.loading.catalog import ACTIONS, NOUNS, PLUGINS, Catalog, hooks_of, load_installed
from pumice.loading.checks import check_class
from pumice.model.values import format_duration


@dataclass(frozen=True)
class Argument:
    """One key of an extension's `arguments`. `type` says in words what the key accepts."""

    name: str
    type: str
    required: bool
    default: object


@dataclass(frozen=True)
class Extension:
    """One plugin, action, job plugin or job kind, as `pumice plugins list` shows it."""

    name: str
    kind: str
    source: str = ""
    summary: str = ""
    hooks: list[str] = field(default_factory=list)
    arguments: list[Argument] = field(default_factory=list)
    error: str = ""
    """Why the extension does not load; empty if it does."""


def extensions(catalog: Catalog) -> Iterator[Extension]:
    for group, noun in NOUNS.items():
        for name in catalog.names(group):
            try:
                yield _describe(catalog, group, name)
            except InputError as error:
                yield Extension(name, noun, error=str(error))
    for name, failure in catalog.broken.items():
        yield Extension(name, NOUNS[PLUGINS], error=str(failure))


def _describe(catalog: Catalog, group: str, name: str) -> Extension:
    local = catalog.in_folder(group).get(name)
    found = local or load_installed(group, name)
    if group in (PLUGINS, ACTIONS):
        check_class(group, catalog.find(group, name), name)
    if local:
        source = inspect.getfile(local)
    else:
        source = found.__name__ if inspect.ismodule(found) else f"{found.__module__}:{found.__qualname__}"
    summary = " ".join((inspect.getdoc(found) or "").partition("\n\n")[0].split())
    members = arguments_type(found).fields
    arguments = [Argument(each.encode_name, expected(each.type), each.required, _default(each)) for each in members]
    return Extension(name, NOUNS[group], source, summary, hooks_of(found), arguments)


def _default(member: msgspec.inspect.Field) -> object:
    if member.required:
        return None
    value = member.default_factory() if member.default is msgspec.NODEFAULT else member.default
    if isinstance(member.type, msgspec.inspect.CustomType) and member.type.cls is Duration:
        return _plain(value)
    return None if value is msgspec.UNSET else msgspec.to_builtins(value, enc_hook=_plain)


def _plain(value: Any) -> str:
    if not isinstance(value, float | int):
        return str(value)
    return f"{value:g}s" if value % 1 else format_duration(value)
