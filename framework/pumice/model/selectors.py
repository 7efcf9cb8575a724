"""Label selectors, node selector terms, taints and tolerations, with Kubernetes' rules for matching."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Requirement(Struct, frozen=True):
    """One condition on a label: an entry of `matchExpressions`."""

    key: str
    """The label's name."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether these labels meet the condition."""
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1 or not all(map(_INTEGER.fullmatch, (value, *self.values))):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])


class Selector(Struct, frozen=True, cache_hash=True):
    """A label selector. It matches labels that meet every requirement; with no requirements, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        """The selector that asks for exactly these values, as `matchLabels` does."""
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Whether these labels meet every requirement."""
        for requirement in self.requirements:  # noqa: SIM110 (`all` takes twice as long, and this runs for every pod)
            if not requirement.matches(labels):
                return False
        return True


class NodeTerm(Struct, frozen=True, rename="camel"):
    """One term of a node affinity. An empty one matches no node."""

    match_expressions: tuple[Requirement, ...] = ()
    """Conditions on the node's labels."""
    match_fields: tuple[Requirement, ...] = ()
    """Conditions on the node's `metadata.name`."""

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """Whether the node with this name and these labels meets every condition."""
        return (
            bool(self.match_expressions or self.match_fields)
            and all(requirement.matches(labels) for requirement in self.match_expressions)
            and all(requirement.matches({"metadata.name": name}) for requirement in self.match_fields)
        )


class Taint(Struct, frozen=True):
    """A mark on a node that keeps off the pods which do not tolerate it."""

    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""

    def tolerated_by(self, tolerations: Iterable["Toleration"]) -> bool:
        """Whether any of these tolerations matches the taint."""
        return any(
            toleration.effect in ("", self.effect)
            and toleration.key in ("", self.key)
            and _accepts(toleration, self.value)
            for toleration in tolerations
        )


class Toleration(Struct, frozen=True):
    """A pod's leave to run on nodes with a matching taint. An empty `key` or `effect` matches any."""

    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = "Equal"
    """With "Gt" or "Lt", it tolerates the taints whose value is an integer greater or less than `value`."""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


def _accepts(toleration: Toleration, value: str) -> bool:
    """Whether a taint's value is one that the toleration allows."""
    if toleration.operator not in ("Gt", "Lt"):
        return toleration.operator == "Exists" or toleration.value == value
    if not all(_PLAIN_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in (value, toleration.value)):
        return False
    return int(value) > int(toleration.value) if toleration.operator == "Gt" else int(value) < int(toleration.value)


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
"""What a pod must tolerate to be bound to a cordoned node."""
