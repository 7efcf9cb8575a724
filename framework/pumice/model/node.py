"""Nodes, as one contiguous array of exact integers per resource.

For every resource and row:

    free = allocatable - (tasks that stay)
    idle = free - leaving + claimed

`free` is the room once the leaving pods have gone, and what is planned with; `idle` is the room at this moment. A
pod binds only where it fits both. Rows are stable, so a deleted node leaves a hole that is not `usable`.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pumice.model.plugin_cache import Caller, PluginCache
from pumice.model.resources import EMPTY, PODS, FrozenMap, Resources
from pumice.model.selectors import Taint
from pumice.model.task import Task

BoolArray = NDArray[np.bool_]
"""A NumPy array of booleans, usually with one element per node."""
IntArray = NDArray[np.int64]
"""A NumPy array of 64-bit integers, usually with one element per node."""
FloatArray = NDArray[np.float64]
"""A NumPy array of 64-bit floats, usually with one element per node."""

_MOST = 2**60  # leaves headroom for sums in 64 bits
_MOST_PODS = 2**20  # so does this for sums of slots over all nodes


class NodeSpec(Struct, frozen=True):
    """What a Node object says, as far as scheduling is concerned. The fields are those of `Node`."""

    allocatable: Resources = EMPTY
    labels: Mapping[str, str] = EMPTY
    annotations: Mapping[str, str] = EMPTY
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: Mapping[str, int] = EMPTY
    declared_features: tuple[str, ...] = ()
    offered: frozenset[str] = frozenset()


class Node:
    """One Kubernetes node, with the tasks on it. Plugins read nodes and never change them."""

    def __init__(self, table: "NodeTable", row: int, name: str = "") -> None:
        self._table = table
        self.tasks_on_node: dict[Task, None] = {}
        """For the framework: `tasks`, without telling the caches that usage was read."""
        self.row: int = row
        """Its index in arrays over all nodes."""
        self.name: str = name
        self.exists: bool = False
        """False for a node that is deleted or not seen yet, but that some pod names."""
        self.labels: Mapping[str, str] = EMPTY
        self.annotations: Mapping[str, str] = EMPTY
        self.taints: tuple[Taint, ...] = ()
        self.unschedulable: bool = False
        """The node is cordoned."""
        self.allocatable: Resources = EMPTY
        """What the node offers to pods, with the whole of each counted pool."""
        self.own_allocatable: Resources = EMPTY
        """For the framework: `allocatable` without the pools."""
        self.images: Mapping[str, int] = EMPTY
        """The size in bytes of each container image that the node has, under each of the image's names."""
        self.declared_features: tuple[str, ...] = ()
        """Its `status.declaredFeatures`: the newer features of Kubernetes that its kubelet has."""
        self.offered: frozenset[str] = frozenset()
        """The resources in `allocatable` that come from `session.offer_devices`, and not from the Node."""

    def free(self, resource: str) -> int:
        """How much of a resource is left once the leaving pods have gone and the claims are served."""
        table = self._table
        table.usage_reads += 1
        cells = table.free.cells.get(resource)
        return cells[self.row] if cells else 0

    def used(self, resource: str) -> int:
        """How much of a resource is taken: `allocatable` less `free`."""
        return self.allocatable.get(resource, 0) - self.free(resource)

    def spec(self) -> NodeSpec | None:
        """For the framework: what the Node object said when it was last read; None if there is none."""
        if not self.exists:
            return None
        return NodeSpec(
            self.own_allocatable,
            self.labels,
            self.annotations,
            self.taints,
            self.unschedulable,
            self.images,
            self.declared_features,
            self.offered,
        )

    @property
    def tasks(self) -> Mapping[Task, None]:
        """The tasks that hold or have claimed room here, as an ordered set."""
        self._table.usage_reads += 1
        return self.tasks_on_node

    def __repr__(self) -> str:
        return f"<Node {self.name}>"


class Columns:
    """One integer array per resource, with an element for each row of the node table.

    `cells` reach the same memory as `arrays`, and are several times faster for one element.
    """

    def __init__(self) -> None:
        self.size = 0
        self.arrays: dict[str, IntArray] = {}
        self.cells: dict[str, Any] = {}
        self.resize(0)

    def __getitem__(self, resource: str) -> IntArray:
        """A read-only array; zeros for a resource that was never seen."""
        return self.arrays.get(resource, self._zeros)

    def resize(self, size: int) -> None:
        self.size = size
        self._zeros = _read_only(np.zeros(size, np.int64))
        for resource in self.arrays:
            self._make(resource)

    def add(self, row: int, amounts: Resources, times: int, pods: int) -> None:
        """Add `amounts`, `times` over, to one row, and `pods` to that row's number of pods."""
        cells = self.cells
        for resource, amount in amounts.items():
            (cells.get(resource) or self._make(resource))[row] += amount * times
        (cells.get(PODS) or self._make(PODS))[row] += pods

    def _make(self, resource: str) -> Any:
        array = np.zeros(self.size, np.int64)
        old = self.arrays.get(resource, array[:0])
        array[: len(old)] = old
        self.arrays[resource], self.cells[resource] = _read_only(array), array.data
        return self.cells[resource]


def _read_only(array: IntArray) -> IntArray:
    view = array.view()
    view.flags.writeable = False
    return view


class NodeTable:
    """All nodes, with their room as arrays."""

    def __init__(self, caller: Caller | None = None) -> None:
        self.rows: list[Node] = []
        self.by_name: dict[str, Node] = {}
        self.allocatable, self.free = Columns(), Columns()
        self.leaving, self.claimed = Columns(), Columns()
        self.foreign = Columns()
        """What other schedulers' pods hold, which Pumice can never free."""
        self.foreign_clock = 0
        """Moves with every change of `foreign`."""
        self.nominees: dict[str, Task] = {}
        """The reserved tasks that stand for other schedulers' nominated pods, by the pod's key."""
        self.usable: BoolArray = np.zeros(0, np.bool_)
        self.usable_count = 0
        self.total: dict[str, int] = {}
        """The allocatable resources of all nodes together, and the size of each pool."""
        self.pools: Resources = EMPTY
        """The sizes of the counted pools; see `session/counted_pools.py`."""
        self.leaving_count = 0
        """How many tasks are leaving their nodes."""
        self.usage_reads = 0
        """Moves whenever a plugin looks at usage, which tells caches what its answer depends on."""
        self.clock = 0
        """Moves with every change of any row."""
        self.spec_clock = 0
        """`clock` at the last change of a node itself, as opposed to its pods."""
        self.plugin_cache = PluginCache(caller or Caller())
        self._changed_at: IntArray = np.zeros(0, np.int64)
        self._spec_changed_at: IntArray = np.zeros(0, np.int64)
        self._divisors: dict[str, tuple[int, FloatArray]] = {}
        self._last_row = -1
        self._only_last_row_since = 0
        """Since this `clock`, no other row than `_last_row` has changed."""
        self._holes: list[int] = []

    def __len__(self) -> int:
        return len(self.rows)

    def existing(self) -> Iterator[Node]:
        return (node for node in self.rows if node.exists)

    def node(self, name: str) -> Node:
        """The node of this name, or a placeholder for it: a pod may be seen before its node."""
        node = self.by_name.get(name)
        if node is None:
            if not self._holes:
                self._grow()
            row = self._holes.pop()
            node = self.by_name[name] = self.rows[row] = Node(self, row, name)
        return node

    def update(self, node: Node, spec: NodeSpec | None) -> None:
        """Give a node a new spec, or with None mark it as deleted."""
        exists, spec = spec is not None, spec or NodeSpec()
        node.labels, node.annotations, node.taints = spec.labels, spec.annotations, spec.taints
        node.unschedulable, node.images = spec.unschedulable, spec.images
        node.declared_features, node.offered = spec.declared_features, spec.offered
        allocatable = {
            resource: min(amount, _MOST_PODS if resource == PODS else _MOST)
            for resource, amount in spec.allocatable.items()
        }
        node.own_allocatable = offered = FrozenMap(allocatable)
        if self.pools and exists:
            offered = FrozenMap({**offered, **self.pools})
        for amounts, times in ((node.allocatable, -1), (offered, 1)):
            self.allocatable.add(node.row, amounts, times, 0)
            self.free.add(node.row, amounts, times, 0)
            for resource, amount in amounts.items():
                if resource not in self.pools:
                    self.total[resource] = self.total.get(resource, 0) + amount * times
        node.allocatable = offered
        self.usable_count += exists - node.exists
        self.usable[node.row] = node.exists = exists
        self.touch(node.row)
        self._spec_changed_at[node.row] = self.spec_clock = self.clock
        self.release(node)

    def set_pools(self, sizes: Resources) -> None:
        changed, self.pools = {*self.pools, *sizes}, dict(sizes)
        for node in list(self.existing()):
            self.update(node, node.spec())
        for name in changed:
            self.total[name] = sizes[name] if name in sizes else int(self.allocatable[name].sum())

    def release(self, node: Node) -> None:
        """Free the row of a node that is gone and that no task refers to."""
        if not node.exists and not node.tasks_on_node and self.by_name.get(node.name) is node:
            del self.by_name[node.name]
            self._holes.append(node.row)

    def count(self, task: Task, node: Node, sign: int) -> None:
        """Add a task in its present state to a node's totals, or with -1 take it out."""
        state, row, request = task.state, node.row, task.request
        if state.stays:
            self.free.add(row, request, -sign, -sign)
            if not state.present:
                self.claimed.add(row, request, sign, sign)
            elif task.job is None:
                self.foreign.add(row, request, sign, sign)
                self.foreign_clock += 1
        else:
            self.leaving.add(row, request, sign, sign)
            self.leaving_count += sign
        if sign > 0:
            node.tasks_on_node[task] = None
        else:
            del node.tasks_on_node[task]
        self.touch(row)

    def can_count(self, request: Resources, node: Node) -> bool:
        """Whether a node's totals stay within 64 bits with this on top. Pods that name their node need not fit it."""
        row = node.row
        return all(int(self.free[name][row]) - int(self.leaving[name][row]) - n > -_MOST for name, n in request.items())

    def withhold(self, row: int, amounts: Resources, sign: int) -> None:
        """Take resources off a node's free room that no task holds, or with -1 return them. For trials only."""
        self.free.add(row, amounts, -sign, 0)
        self.touch(row)

    def touch(self, row: int) -> None:
        """Record that a row has changed."""
        if row != self._last_row:
            self._last_row, self._only_last_row_since = row, self.clock
        self.clock += 1
        self._changed_at[row] = self.clock

    def changed_at(self, row: int) -> int:
        """The `clock` of the row's last change."""
        return int(self._changed_at[row])

    def note_usage_read(self) -> None:
        """A plugin has looked at something that trials change; see `usage_reads`."""
        self.usage_reads += 1

    def forget_plugin_values(self) -> None:
        """Empty the cache behind `Nodes.column` and `Nodes.derived`."""
        self.plugin_cache.clear()

    def changed_since(self, clock: int, *, spec_only: bool = False) -> IntArray:
        """The rows that changed after `clock`."""
        if not spec_only and self._only_last_row_since <= clock < self.clock:
            return np.array([self._last_row])
        return ((self._spec_changed_at if spec_only else self._changed_at) > clock).nonzero()[0]

    def has_arrived(self, request: Resources, node: Node) -> bool:
        """Whether the node is idle enough at this moment for a task that has claimed room on it."""
        row = node.row
        return all(
            self.free[resource][row] - self.leaving[resource][row] + self.claimed[resource][row] >= amount
            for resource, amount in (*request.items(), (PODS, 1))
        )

    def divisor(self, resource: str) -> FloatArray:
        """Each node's allocatable amount of a resource, but at least 1."""
        clock, sizes = self._divisors.get(resource) or (-1, None)
        if sizes is None or clock != self.spec_clock:
            sizes = np.maximum(self.allocatable[resource], 1.0)
            self._divisors[resource] = self.spec_clock, sizes
        return sizes

    def idle(self, resource: str) -> IntArray:
        """How much of a resource is unused on each node at this moment, while the leaving pods are still there."""
        return self.free[resource] - self.leaving[resource] + self.claimed[resource]

    def _grow(self) -> None:
        old, size = len(self.rows), len(self.rows) + max(8, len(self.rows) // 32)
        self.rows += [Node(self, row) for row in range(old, size)]
        self._holes += reversed(range(old, size))
        for columns in (self.allocatable, self.free, self.leaving, self.claimed, self.foreign):
            columns.resize(size)
        self.usable = np.concatenate([self.usable, np.zeros(size - old, np.bool_)])
        self.spec_clock = self.clock = self._only_last_row_since = self.clock + 2  # More than one row has changed.
        fresh = np.full(size - old, self.clock)
        self._changed_at = np.concatenate([self._changed_at, fresh])
        self._spec_changed_at = np.concatenate([self._spec_changed_at, fresh])
