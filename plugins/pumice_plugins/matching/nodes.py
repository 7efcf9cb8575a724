"""Selectors and tolerations over all nodes at once. A rule is judged once per distinct value, never per node."""

from collections.abc import Callable, Hashable, Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pumice.api import BoolArray, IntArray, Node, NodeRules, Nodes, NodeTerm, Requirement, Selector, Taint, Toleration

HOSTNAME = "kubernetes.io/hostname"
_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_NAME_FIELD = "metadata.name"


class Partition(NamedTuple):
    """All nodes, grouped by some value such as a label's. Code 0 stands for None, and for rows without a node."""

    codes: IntArray
    """The code of each row."""
    values: dict[Any, int]
    """The code of each distinct value."""
    missing: BoolArray
    """The rows whose code is 0."""
    is_unique: bool
    """No two nodes have the same value, other than None, as with hostnames."""

    def judge(self, verdict: Callable[[Any], object], dtype: type = bool) -> Any:
        """An array over all nodes that holds `verdict` of each node's value."""
        return np.array([verdict(value) for value in self.values], dtype).take(self.codes)

    def around(self, rows: list[int]) -> BoolArray:
        """A mask over all nodes of those that have the same value, other than None, as one of these rows."""
        if self.is_unique:
            found = np.zeros(len(self.codes), bool)
            found.put([row for row in rows if self.codes[row]], True)
            return found
        found = np.zeros(len(self.values), bool)
        found.put(self.codes.take(rows), True)
        found[0] = False
        return found.take(self.codes)


def partition(nodes: Nodes, key: Hashable, value_of: Callable[[Node], Hashable]) -> Partition:
    """Group all nodes by `value_of`. The result is remembered under `key` until a node is edited."""
    return nodes.derived(("partition", key), lambda every: _partition(every, value_of))


def _partition(every: Nodes, value_of: Callable[[Node], Hashable]) -> Partition:
    values: dict[Hashable, int] = {None: 0}
    codes = np.array([values.setdefault(value_of(node), len(values)) if node.exists else 0 for node in every], np.int64)
    return Partition(codes, values, codes == 0, int(np.count_nonzero(codes)) == len(values) - 1)


class _LabelPartitions(dict[str, Partition]):
    """The partition by each label that was asked for. Only those of labels that nodes have take time and memory."""

    def __init__(self, every: Nodes) -> None:
        self._every = every
        self._known = set[str]().union(*(node.labels for node in every))
        self._unknown = _partition(every, lambda node: None)

    def __missing__(self, label: str) -> Partition:
        if label not in self._known:
            return self._unknown
        found = self[label] = _partition(self._every, lambda node: node.labels.get(label))
        return found


def by_label(nodes: Nodes, label: str) -> Partition:
    return nodes.derived("label partitions", _LabelPartitions)[label]


def by_taints(nodes: Nodes, *effects: str) -> Partition:
    def taints(node: Node) -> tuple[Taint, ...] | None:
        return tuple(taint for taint in node.taints if taint.effect in effects) or None

    return partition(nodes, ("taints", effects), taints)


def matching(nodes: Nodes, terms: Iterable[NodeTerm]) -> BoolArray:
    """A mask over all nodes of those that match any of the terms."""
    names = partition(nodes, "name", lambda node: node.name)
    result = np.zeros(len(names.codes), bool)
    for term in terms:
        masks = [_meeting(by_label(nodes, rule.key), rule) for rule in term.match_expressions]
        masks += [_meeting(names, rule) & (rule.key == _NAME_FIELD) for rule in term.match_fields]
        if masks:
            result |= np.logical_and.reduce(masks)
    return result


def selected(nodes: Nodes, selector: Selector) -> BoolArray:
    """A mask of the nodes whose labels the selector matches. `nodes` are all nodes."""
    mask = np.ones(len(nodes), bool)
    for rule in selector.requirements:
        mask &= _meeting(by_label(nodes, rule.key), rule)
    return mask


def unselected(nodes: Nodes, rules: NodeRules) -> BoolArray | None:
    """A mask over all nodes of those that fail the node selector or the required affinity; None if there is neither."""
    if rules.required is None and not rules.selector.requirements:
        return None

    def find(every: Nodes) -> BoolArray:
        mask = selected(every, rules.selector)
        return ~(mask if rules.required is None else mask & matching(every, rules.required))

    return nodes.derived(("unselected", rules.selector, rules.required), find)


def tolerance(tolerations: tuple[Toleration, ...]) -> Callable[[Taint], bool]:
    """A test of whether a taint is tolerated, which looks only at the tolerations that could match it."""
    by_key_and_value: dict[tuple[str, str | None], list[Toleration]] = {}
    for each in tolerations:
        by_key_and_value.setdefault((each.key, each.value if each.operator in ("", "Equal") else None), []).append(each)
    return lambda taint: any(
        taint.tolerated_by(by_key_and_value.get(entry, ())) for entry in product((taint.key, ""), (taint.value, None))
    )


def undeclared(nodes: Nodes, feature: str) -> BoolArray:
    """A mask over all nodes of those that do not declare the feature."""
    by_features = partition(nodes, "declared features", lambda node: node.declared_features)
    mask: BoolArray = by_features.judge(lambda declared: feature not in (declared or ()))
    return mask


def untolerated(nodes: Nodes, tolerations: tuple[Toleration, ...]) -> dict[Taint, BoolArray]:
    """For each taint, a mask over all nodes of those where it is the first to keep out a pod with these tolerations."""

    def find(every: Nodes) -> dict[Taint, BoolArray]:
        tainted = by_taints(every, "NoSchedule", "NoExecute")
        codes: dict[Taint, list[int]] = {}
        tolerates = tolerance(tolerations)
        for taints, code in tainted.values.items():
            if first := next((taint for taint in taints or () if not tolerates(taint)), None):
                # Values are left out, since some controllers give every node its own.
                codes.setdefault(Taint(first.key, first.effect), []).append(code)
        return {taint: np.isin(tainted.codes, where) for taint, where in codes.items()}

    return nodes.derived(("untolerated", tolerations), find)


def cordoned(nodes: Nodes, tolerations: tuple[Toleration, ...]) -> BoolArray | None:
    """A mask over all nodes of those that are cordoned; None if there are none, or these tolerations allow them."""

    def find(every: Nodes) -> BoolArray | None:
        mask = every.column("unschedulable", lambda node: node.unschedulable, bool)
        return mask if mask.any() else None

    mask = nodes.derived("cordoned", find)
    return None if mask is None or _CORDON.tolerated_by(tolerations) else mask


def _meeting(nodes: Partition, rule: Requirement) -> BoolArray:
    if rule.operator in ("In", "NotIn"):
        listed = np.zeros(len(nodes.values), bool)
        listed[[nodes.values[value] for value in rule.values if value in nodes.values]] = True
        return (listed if rule.operator == "In" else ~listed).take(nodes.codes)
    if rule.operator in ("Exists", "DoesNotExist"):
        return ~nodes.missing if rule.operator == "Exists" else nodes.missing
    mask: BoolArray = nodes.judge(lambda value: rule.matches({} if value is None else {rule.key: value}))
    return mask
