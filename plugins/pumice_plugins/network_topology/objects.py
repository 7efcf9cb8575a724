"""The spec of a HyperNode object, read and checked."""

from typing import Annotated, Any, Literal

import msgspec
import re2
from msgspec import Meta, Struct

from pumice.api import InputError, Object, Selector, read_selector

RE2_OPTIONS = re2.Options()
RE2_OPTIONS.log_errors = False


class _ExactMatch(Struct):
    name: str


class _RegexMatch(Struct):
    pattern: str

    def __post_init__(self) -> None:
        try:
            re2.compile(self.pattern, RE2_OPTIONS)
        except re2.error:
            raise ValueError(f"{self.pattern[:100]!r} is not a regular expression") from None


class MemberSelector(Struct, rename="camel"):
    """Selects members by name, by a pattern of names, or by labels."""

    exact_match: _ExactMatch | None = None
    regex_match: _RegexMatch | None = None
    label_match: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        self.labels()

    def labels(self) -> Selector | None:
        return read_selector(self.label_match, "labelMatch")


class _Member(Struct):
    type: Literal["Node", "HyperNode"]
    selector: MemberSelector = msgspec.field(default_factory=MemberSelector)


class HyperNode(Struct, rename="camel"):
    """One domain of the network, such as a rack. The lower its tier, the closer its members are to each other."""

    tier: Annotated[int, Meta(ge=0)]
    tier_name: str = ""
    members: tuple[_Member, ...] = ()


def read_hypernode(obj: Object) -> HyperNode:
    try:
        return msgspec.convert(obj.get("spec") or {}, HyperNode)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        raise InputError(f"spec{path.rstrip('`')}: {problem[:1].lower()}{problem[1:]}") from None
