"""HyperNode objects, and which of them select a given node or HyperNode."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
import re2
from msgspec import Meta, Struct

from pumice.api import InputError, Object, Selector, read_selector

_RE2_OPTIONS = re2.Options()
_RE2_OPTIONS.log_errors = False


class _Exact(Struct):
    name: str


class _Regex(Struct):
    pattern: str

    def __post_init__(self) -> None:
        try:
            re2.compile(self.pattern, _RE2_OPTIONS)
        except re2.error:
            raise ValueError(f"{self.pattern[:100]!r} is not a regular expression") from None


class _Selector(Struct, rename="camel"):
    exact_match: _Exact | None = None
    regex_match: _Regex | None = None
    label_match: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.labels()

    def labels(self) -> Selector | None:
        return read_selector(self.label_match, "labelMatch")


class _Member(Struct):
    type: Literal["Node", "HyperNode"]
    selector: _Selector = msgspec.field(default_factory=_Selector)


class HyperNode(Struct, rename="camel"):
    tier: Annotated[int, Meta(ge=0)]
    tier_name: str = ""
    members: tuple[_Member, ...] = ()


def read_hypernode(obj: Object) -> HyperNode:
    try:
        return msgspec.convert(obj.get("spec") or {}, HyperNode)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise InputError(f"spec{path.rstrip('`')}: {problem[:1].lower()}{problem[1:]}") from None


class Members:
    """All selectors for one type of member, indexed so that a lookup does not try them one by one."""

    def __init__(self, hypernodes: Mapping[str, HyperNode], member_type: str) -> None:
        self._by_name: dict[str, list[str]] = {}
        self._by_label: dict[tuple[str, str] | None, list[tuple[Selector, str]]] = {}
        self._patterns = re2.Set.SearchSet(_RE2_OPTIONS)
        self._by_pattern: list[str] = []
        for parent, hypernode in hypernodes.items():
            for member in hypernode.members:
                if member.type == member_type:
                    self._add(parent, member.selector)
        self._patterns.Compile()

    def parents(self, name: str, labels: Mapping[str, str]) -> list[str]:
        found = set(self._by_name.get(name, ()))
        if self._by_pattern:
            found.update(self._by_pattern[index] for index in self._patterns.Match(name) or ())
        for pair in (None, *labels.items()) if self._by_label else ():
            if selectors := self._by_label.get(pair):
                found.update(parent for selector, parent in selectors if selector.matches(labels))
        return sorted(found)

    def _add(self, parent: str, selector: _Selector) -> None:
        if selector.exact_match:
            self._by_name.setdefault(selector.exact_match.name, []).append(parent)
        if selector.regex_match:
            self._patterns.Add(selector.regex_match.pattern)
            self._by_pattern.append(parent)
        if (labels := selector.labels()) is not None:
            pairs: Iterable[tuple[str, str] | None] = [None]
            for requirement in labels.requirements:
                if requirement.operator == "In":
                    pairs = [(requirement.key, value) for value in requirement.values]
            for pair in pairs:
                self._by_label.setdefault(pair, []).append((labels, parent))
