"""Nodes as arrays, for filters and scores that judge many nodes at once."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pumice.model.node import BoolArray, FloatArray, IntArray, Node, NodeTable
from pumice.model.plugin_cache import Cached
from pumice.model.resources import EMPTY, PODS, Resources

_T = TypeVar("_T")

FreeRoom = Callable[[str], IntArray]
"""How much of a resource each node has free: `Nodes.free`, or what would be free if some pods were gone."""


def slots_in(free: FreeRoom, request: Resources) -> IntArray:
    """How many pods of this request each node has room for, filters aside."""
    slots = free(PODS)
    for resource, amount in request.items():
        slots = np.minimum(slots, free(resource) // amount)
    return np.maximum(slots, 0)


@lru_cache(maxsize=64)
def _zeros(length: int) -> FloatArray:
    return np.zeros(length)


class Nodes:
    """Some nodes as NumPy arrays, for a filter or a score that judges many nodes at once.

    Each node is a row of the node table. Every array has one element per row; treat it as read-only. Iterating gives
    the `Node` of each row.

    Hooks that take `session` get all rows, so that `node.row` indexes their arrays. Other hooks may get any rows,
    repeated or with pods added on trial, and must judge each row by itself. Some rows hold no node; their answers are
    ignored.
    """

    __slots__ = (
        "_fills",
        "_frees",
        "_rows",
        "_table",
        "_trial",
        "_trial_request",
        "feasible_of",
        "iterated",
        "with_leavers",
    )

    def __init__(
        self,
        table: NodeTable,
        rows: IntArray | None = None,
        trial_request: Resources = EMPTY,
        trial: IntArray | None = None,
        *,
        with_leavers: bool = False,
    ) -> None:
        """For the framework. `trial` says how many more pods of `trial_request` each of the first `rows` has."""
        self._table = table
        self._rows = rows
        self._trial = trial
        self._trial_request = trial_request
        self._fills: dict[tuple[str, int], FloatArray] = {}
        self._frees: dict[str, IntArray] = {}
        self.iterated: bool = False
        """For the framework: a plugin has looked at single `Node` objects, which know nothing of pods on trial."""
        self.feasible_of: FloatArray | None = None
        """For the framework: the scores behind `feasible`."""
        self.with_leavers: bool = with_leavers
        """True when the question is whether a pod can bind at once, so that terminating pods still count."""

    def __len__(self) -> int:
        return len(self._table.rows if self._rows is None else self._rows)

    def __iter__(self) -> Iterator[Node]:
        self.iterated = True
        nodes = self._table.rows
        return iter(nodes) if self._rows is None else (nodes[row] for row in self._rows.tolist())

    def set_feasible(self, scores: FloatArray) -> None:
        """For the framework: the nodes with a finite score passed every filter."""
        self.feasible_of = scores

    def get(self, name: str) -> Node | None:
        """The node of this name, among all nodes; None if there is none."""
        self.iterated = True
        node = self._table.by_name.get(name)
        return node if node and node.exists else None

    @property
    def usable(self) -> BoolArray:
        """Which rows hold a node."""
        return self.pick(self._table.usable)

    @property
    def feasible(self) -> BoolArray:
        """In a score hook that takes `session`: the nodes that passed every filter."""
        return self.usable if self.feasible_of is None else self.feasible_of > -np.inf

    @property
    def version(self) -> int:
        """A number that changes when a node comes, goes or is edited. Pods do not change it."""
        return self._table.spec_clock

    def allocatable(self, resource: str) -> IntArray:
        """How much of a resource each node offers to pods."""
        return self.pick(self._table.allocatable[resource])

    def free(self, resource: str) -> IntArray:
        """How much of a resource is left on each node once the leaving pods have gone and the claims are served.

        The amount may be negative.
        """
        self._table.usage_reads += 1
        if self._rows is None and self._trial is None:
            return self._table.free[resource]
        free = self._frees.get(resource)
        if free is None:
            free = self.pick(self._table.free[resource])
            if self._trial is not None:
                each = 1 if resource == PODS else self._trial_request.get(resource, 0)
                free = free.copy()
                free[: len(self._trial)] -= self._trial * each
            self._frees[resource] = free
        return free

    def used(self, resource: str) -> IntArray:
        """How much of a resource is taken on each node: `allocatable` less `free`."""
        return self.allocatable(resource) - self.free(resource)

    def fill(self, resource: str, adding: int = 0) -> FloatArray:
        """The fraction of a resource that each node uses with `adding` on top, at most 1; 1 where the node has none."""
        self._table.usage_reads += 1
        fill = self._fills.get((resource, adding))
        if fill is None:
            fill = (self.free(resource) - adding).astype(float)
            np.maximum(fill, _zeros(len(fill)), out=fill)  # NumPy is twice as fast with an array as with a scalar.
            fill /= self.pick(self._table.divisor(resource))
            self._fills[resource, adding] = np.subtract(1.0, fill, out=fill)
        return fill

    def slots(self, request: Resources) -> IntArray:
        """How many pods of this request each node has room for, filters aside."""
        return slots_in(self.free, request)

    def column(self, key: Hashable, value_of: Callable[[Node], object], dtype: DTypeLike = float) -> NDArray[Any]:
        """An array of `value_of` each node, which is remembered under `key` and asked again only for edited nodes.

        `value_of` must not depend on the node's pods. Rows without a node are zero. Keys belong to the calling plugin,
        so two plugins may use the same one. Values last until `session.refresh()` or a conf reload.
        """
        table = self._table
        column, clock = table.plugin_cache.get(key) or (np.zeros(0, dtype), -1)
        if clock != table.spec_clock:
            column = np.concatenate([column, np.zeros(len(table) - len(column), dtype)])
            for row in table.changed_since(clock, spec_only=True).tolist():
                column[row] = value_of(table.rows[row]) if table.rows[row].exists else 0
            column.flags.writeable = False
            table.plugin_cache.put(key, Cached(column, table.spec_clock))
        return self.pick(column)

    def derived(self, key: Hashable, compute: Callable[["Nodes"], _T]) -> _T:
        """The result of `compute` over all nodes, which is remembered under `key` until any node is edited.

        Use `pick` to get these rows' part of a resulting array. Keys belong to the calling plugin, so two plugins may
        use the same one. Values last until `session.refresh()` or a conf reload.
        """
        table = self._table
        cached = table.plugin_cache.get(key)
        if cached and cached.spec_clock == table.spec_clock:
            return cached.value  # type: ignore[no-any-return]
        value = compute(Nodes(table))
        table.plugin_cache.put(key, Cached(value, table.spec_clock))
        return value

    def domains(self, label: str) -> IntArray:
        """A small number for each value of a node label, counted from 1; 0 where the label is absent."""

        def number(nodes: Nodes) -> IntArray:
            codes: dict[str | None, int] = {None: 0}
            return np.array([codes.setdefault(node.labels.get(label), len(codes)) for node in nodes], np.int64)

        return self.pick(self.derived(("domains", label), number))

    def pick(self, over_all_nodes: NDArray[Any]) -> NDArray[Any]:
        """These rows' part of an array over all nodes."""
        return over_all_nodes if self._rows is None else over_all_nodes.take(self._rows, 0)
