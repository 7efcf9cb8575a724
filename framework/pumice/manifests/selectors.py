"""Selectors as objects spell them."""

from typing import Any

from msgspec import Struct

from pumice.manifests.meta import typed
from pumice.model.selectors import NodeTerm, Requirement, Selector


class LabelSelector(Struct, rename="camel"):
    """A label selector as objects spell it."""

    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None

    def selector(self, *more: Requirement) -> Selector:
        return Selector((*Selector.of(self.match_labels or {}).requirements, *(self.match_expressions or ()), *more))


class NodeSelector(Struct, rename="camel"):
    """A required node affinity as objects spell it."""

    node_selector_terms: tuple[NodeTerm, ...] = ()


def read_selector(value: Any, place: str = "selector") -> Selector | None:
    """A LabelSelector from an object as a `Selector`; None if it is absent. `place` is its path, for the error."""
    return None if value is None else typed(value, LabelSelector, place).selector()


def read_node_terms(value: Any, place: str = "nodeAffinity") -> tuple[NodeTerm, ...] | None:
    """The terms of a NodeSelector, any of which a node must match; None if it is absent."""
    return None if value is None else typed(value, NodeSelector, place).node_selector_terms
