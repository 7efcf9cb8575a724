"""The public API as griffe reads it from the source: which names it has, and how each is spelled."""

import re
from functools import cache
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[2]
MODULES = "api", "api.job_plugins", "api.job_kinds", "api.kueue"
WITHHELD = "For the framework:"
"""A member whose docstring starts with this is not public."""
CONSTRUCTED = {
    "api": [
        "Device",
        "DeviceNeeds",
        "Domain",
        "Feed",
        "Kind",
        "NodeTerm",
        "Reason",
        "Requirement",
        "RuledOut",
        "Selector",
        "State",
        "Taint",
        "Toleration",
        "Victim",
        "Write",
    ],
    "api.job_plugins": ["JobObject"],
    "api.job_kinds": ["Ending", "PodSet"],
    "api.kueue": ["Allotment", "Candidate", "Demand", "Proposal", "Run"],
}
"""The classes whose constructors are public. Only the framework makes instances of the others."""


class RecordConstructors(griffe.Extension):
    """Gives named tuples and msgspec structs the `__init__` that griffe gives dataclasses."""

    def on_class_members(self, *, cls, **_):
        if {"NamedTuple", "Struct", "msgspec.Struct"}.isdisjoint(map(str, cls.bases)):
            return
        fields = [each for each in cls.members.values() if each.kind is griffe.Kind.ATTRIBUTE]
        kind = griffe.ParameterKind.positional_or_keyword
        parameters = [
            griffe.Parameter(field.name, annotation=field.annotation, kind=kind, default=field.value)
            for field in fields
            if field.annotation and "property" not in field.labels and not str(field.annotation).startswith("ClassVar")
        ]
        this = griffe.Parameter("self", kind=kind)
        cls.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(this, *parameters)))


@cache
def load(revision=None):
    """The package `pumice` of the working tree, or of a git revision."""
    options = {"extensions": griffe.load_extensions(RecordConstructors), "allow_inspection": False}
    if revision:
        return griffe.load_git("pumice", ref=revision, repo=ROOT, search_paths=["framework"], **options)
    return griffe.load("pumice", search_paths=[ROOT / "framework"], try_relative_path=False, **options)


def exports(module):
    """What one of `MODULES` exports, by name."""
    module = load()[module]
    return {name: resolved(module[name]) for name in module.exports}


def resolved(thing):
    """The definition behind an imported name."""
    return thing.final_target if thing.is_alias else thing


def sentence(thing):
    return thing.docstring.value if thing.docstring else ""


def is_withheld(member):
    return sentence(member).startswith(WITHHELD)


def public_members(cls):
    """The members that the class itself adds, in the order of the source."""
    overridden = dir(dict) if any(str(base).startswith("dict[") for base in cls.bases) else ()
    own = (member for name, member in cls.members.items() if not (name.startswith("_") or name in overridden))
    return [member for member in own if not is_withheld(member)]


def is_enum_member(member):
    is_enum = any(str(base).endswith("Enum") for base in getattr(member.parent, "bases", ()))
    return is_enum and member.name.isupper()


def type_of(attribute):
    """The attribute's annotation, or else that of the constructor's parameter which it copies; None if neither."""
    if attribute.annotation:
        return attribute.annotation
    constructor = attribute.parent.members.get("__init__")
    if constructor and str(attribute.value) in constructor.parameters:
        return constructor.parameters[str(attribute.value)].annotation
    return None


def spelling(thing):
    """How the reference writes a function, an attribute or a constant."""
    if thing.is_function:
        return f"{thing.name}({parameter_list(thing.parameters, thing)}) -> {type_name(thing.returns, thing)}"
    if is_enum_member(thing):
        return thing.name
    if thing.parent.is_module and not thing.annotation:
        return f"{thing.name} = {type_name(thing.value, thing)}"
    return f"{thing.name}: {type_name(type_of(thing), thing)}"


def constructor(cls):
    """The call that makes an instance, without the optional parameters that set withheld members."""
    parameters, after_a_gap = [], False
    for each in cls["__init__"].parameters:
        if not each.required and each.name in cls.members and is_withheld(cls[each.name]):
            after_a_gap = True
        else:
            kind = griffe.ParameterKind.keyword_only if after_a_gap else each.kind
            parameters.append(griffe.Parameter(each.name, annotation=each.annotation, kind=kind, default=each.default))
    return f"{cls.name}({parameter_list(parameters, cls)})"


def parameter_list(parameters, owner):
    parts = []
    for each in parameters:
        if each.name in ("self", "cls"):
            continue
        if each.kind is griffe.ParameterKind.keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        text = f"{each.name}: {type_name(each.annotation, owner)}"
        if each.kind is griffe.ParameterKind.var_positional:
            parts.append(f"*{text}")
        else:
            parts.append(text if each.required else f"{text} = {each.default}")
    return ", ".join(parts)


def type_name(annotation, owner):
    """The annotation as text. A type alias that plugins cannot import is replaced by what it stands for."""

    def expand(match):
        name = match[0]
        alias = owner.module.members.get(name)
        is_foreign = alias is None or (alias.is_alias and not alias.target_path.startswith("pumice."))
        if is_foreign or name in _exported_names():
            return name
        if not (alias.is_attribute and isinstance(alias.value, griffe.ExprSubscript | griffe.ExprBinOp)):
            return name
        return type_name(alias.value, resolved(alias))

    if isinstance(annotation, griffe.ExprSubscript) and str(annotation.left) == "Annotated":
        annotation = annotation.slice.elements[0]
    return re.sub(r"(?<![\w.'])_?[A-Z]\w+", expand, str(annotation))


@cache
def _exported_names():
    return {name for module in MODULES for name in exports(module)}
