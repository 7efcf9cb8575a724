"""The `arguments` of a plugin or action, as its `Args`.

msgspec does the checking. The walk here finds the line of each mistake, and accepts the spellings that Volcano does.
"""

import math
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import inspect

from pumice.arguments import Metrics
from pumice.errors import InputError, did_you_mean
from pumice.hooks.conf import Arguments, Duration
from pumice.loading.field import Field, show
from pumice.model.values import parse_duration

HIERARCHY = "enableHierarchy"
BOOLEANS = {
    **dict.fromkeys(("true", "t", "1", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "f", "0", "no", "n", "off"), False),
}
_SEQUENCES = (inspect.ListType, inspect.VarTupleType, inspect.SetType, inspect.FrozenSetType)
_WORDS: dict[type, str] = {
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.StrType: "text",
    inspect.DictType: "a mapping",
    inspect.StructType: "a mapping",
    **dict.fromkeys(_SEQUENCES, "a list"),
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def read_arguments(
    cls: type[Any], field: Field, owner: str, hierarchy: Field | None = None, metrics: Field | None = None
) -> Arguments | None:
    """An instance of the class's `Args`; None if the class has none.

    `owner` is for messages, such as "plugin 'sla'". `hierarchy` is the entry's flag `enableHierarchy`, and `metrics`
    the conf's.
    """
    given = field.mapping(f"the arguments of {owner}", "key: value")
    if HIERARCHY in given:
        raise given[HIERARCHY].error(f"{HIERARCHY} is a flag, not an argument; put it beside `name`")
    try:
        info = arguments_type(cls)
    except InputError as error:
        raise field.error(f"{owner}: {error}") from None
    if hierarchy is not None and hierarchy.value is not None:
        if any(member.encode_name == HIERARCHY for member in info.fields):
            given[HIERARCHY] = hierarchy
        elif BOOLEANS[str(hierarchy.value).lower()]:
            hierarchy.warn(f"{HIERARCHY} has no effect on {owner}")
    if metrics is not None and (key := metrics_argument(cls)) and key not in given:
        given[key] = metrics
        if not metrics.get("type").value:
            field.warn(f"{owner} reads no load from a cluster, since the conf has no `metrics` with a `type`")
    values = _read_struct(info, field, given, owner, "")
    arguments: Arguments = msgspec.convert(values, info.cls, strict=False, dec_hook=_custom)  # type: ignore[assignment]
    return None if info.cls is Arguments else arguments


def arguments_type(cls: object) -> inspect.StructType:
    """The type of the class's `Args`; one without fields if the class has none."""
    spec = getattr(cls, "Args", Arguments)
    if not (isinstance(spec, type) and issubclass(spec, Arguments)):
        raise InputError("its class Args must inherit from pumice.api.Arguments")
    try:
        info = inspect.type_info(spec)
    except (TypeError, NameError) as error:
        raise InputError(f"its class Args has a type that a conf cannot hold: {error}") from None
    assert isinstance(info, inspect.StructType)
    return info


def metrics_argument(cls: type[Any]) -> str | None:
    """The argument that receives the conf's `metrics`; None if the class has no such one."""
    fields = arguments_type(cls).fields
    return next((each.encode_name for each in fields if getattr(each.type, "cls", None) is Metrics), None)


def argument_names(cls: type[Any] | None) -> tuple[str, ...]:
    """The class's arguments, as a conf spells them."""
    return getattr(getattr(cls, "Args", None), "__struct_encode_fields__", ())


def expected(info: inspect.Type) -> str:
    """What a type accepts, in words."""
    if isinstance(info, inspect.Metadata):
        return expected(info.type)
    if isinstance(info, inspect.UnionType):
        return " or ".join(expected(member) for member in info.types if not isinstance(member, inspect.NoneType))
    if choices := _choices(info):
        return "one of " + ", ".join(choices)
    if isinstance(info, inspect.CustomType) and info.cls is Duration:
        return "a duration such as 90s or 1h30m"
    bounds = [f"{words} {limit}" for key, words in _BOUNDS.items() if (limit := getattr(info, key, None)) is not None]
    return ", ".join([_WORDS.get(type(info), "any value"), *bounds])


def _choices(info: inspect.Type) -> list[str]:
    if isinstance(info, inspect.EnumType):
        return [str(member.value) for member in info.cls]
    return [str(value) for value in info.values] if isinstance(info, inspect.LiteralType) else []


def _read_struct(
    info: inspect.StructType, field: Field, given: Mapping[str, Field], owner: str, prefix: str
) -> dict[str, Any]:
    members = {member.encode_name: member for member in info.fields}
    annotations = {member.encode_name: member.type for member in msgspec.structs.fields(info.cls)}
    wildcards = sorted((name for name in members if name.endswith(".*")), key=len, reverse=True)
    values: dict[str, Any] = {}
    for key, child in given.items():
        name = f"{prefix}{key}"
        wildcard = next((wildcard for wildcard in wildcards if key.startswith(wildcard[:-1])), None)
        if key in members and key != wildcard:
            if child.value is not None:
                values[key] = _respell(members[key].type, child, owner, name)
                _check(values[key], annotations[key], members[key].type, child, owner, name)
        elif any(fnmatchcase(key, pattern) for pattern in getattr(info.cls, "ignored", ())):
            child.warn(f"{owner}: Volcano's argument {show(name)} has no effect in Pumice")
        elif wildcard:
            inner = getattr(members[wildcard].type, "value_type", inspect.AnyType())
            item = {key[len(wildcard) - 1 :]: _respell(inner, child, owner, name)}
            _check(item, annotations[wildcard], inner, child, owner, name)
            values.setdefault(wildcard, {}).update(item)
        elif info.forbid_unknown_fields:
            raise child.error(f"{owner} has no argument {show(name)}{_alternatives(key, members)}")
        else:
            child.warn(f"{owner}: unknown argument {show(name)} has no effect{did_you_mean(key, members)}")
    for key, member in members.items():
        if member.required and key not in values:
            raise field.error(f"{owner} needs the argument {prefix + key!r} ({expected(member.type)})")
    try:
        msgspec.convert(values, info.cls, strict=False, dec_hook=_custom)
    except Exception as error:  # __post_init__ is the author's own code
        raise field.error(f"{owner}: {prefix[:-1] + ': ' if prefix else ''}{error}") from None
    return values


def _alternatives(key: str, members: Mapping[str, object]) -> str:
    known = [name for name in members if name != HIERARCHY]
    return did_you_mean(key, known) or f"; it takes {', '.join(known) or 'none'}"


def _respell(info: inspect.Type, field: Field, owner: str, name: str) -> Any:
    """The field's value, spelt the way that msgspec wants it."""
    value = field.value
    if isinstance(info, inspect.Metadata):
        return _respell(info.type, field, owner, name)
    if isinstance(info, inspect.UnionType):
        members = [member for member in info.types if not isinstance(member, inspect.NoneType)]
        fitting = [member for member in members if _container(member) is (type(value) if _nests(value) else None)]
        return _respell(fitting[0], field, owner, name) if len(fitting) == 1 else value
    if isinstance(info, inspect.StructType) and isinstance(value, dict):
        return _read_struct(info, field, field.mapping(name, ""), owner, f"{name}.")
    if isinstance(info, inspect.DictType) and isinstance(value, dict):
        children = field.mapping(name, "").items()
        return {key: _respell(info.value_type, child, owner, f"{name}.{key}") for key, child in children}
    if isinstance(info, _SEQUENCES) and isinstance(value, list):
        return [_respell(info.item_type, child, owner, name) for child in field.items(name, "")]
    if isinstance(info, _SEQUENCES) and isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    if isinstance(info, inspect.BoolType) and not _nests(value):
        return BOOLEANS.get(str(value).lower(), value)
    if isinstance(info, inspect.StrType) and type(value) is int:
        return str(value)
    if isinstance(info, inspect.FloatType) and _is_unbounded(value):
        raise field.error(f"{owner}: {show(name)} must be a finite number, not {show(value)}")
    return value


def _is_unbounded(value: object) -> bool:
    try:
        return not math.isfinite(float(str(value)))
    except ValueError:
        return False


def _nests(value: object) -> bool:
    return isinstance(value, dict | list)


def _container(info: inspect.Type) -> type | None:
    if isinstance(info, inspect.StructType | inspect.DictType):
        return dict
    return list if isinstance(info, _SEQUENCES) else None


def _check(value: Any, annotation: Any, info: inspect.Type, field: Field, owner: str, name: str) -> None:
    try:
        msgspec.convert(value, annotation, strict=False, dec_hook=_custom)
    except msgspec.ValidationError as error:
        if _container(info) is type(field.value) or str(error).startswith("Expected `str` "):
            raise field.error(f"{owner}: {show(name)}: {error}") from None
        hint = did_you_mean(str(field.value), _choices(info))
        raise field.error(f"{owner}: {show(name)} must be {expected(info)}, not {show(field.value)}{hint}") from None


def _custom(cls: type, value: Any) -> Any:
    if cls is not Duration:
        raise TypeError(f"a conf cannot hold a {cls.__name__}")
    is_number = type(value) in (int, float) or (isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)?", value))
    seconds = float(str(value)) if is_number else parse_duration(value)
    if not 0 <= seconds < math.inf:
        raise InputError("a duration must be finite and not negative")
    return Duration(seconds)
