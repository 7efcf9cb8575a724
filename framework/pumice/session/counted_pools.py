"""Counted pools, such as licences: resources that pods request and that no node has.

Every node is taken to offer the whole of each pool, so that nodes never stand in the way. The pool itself is a limit of
the root queue, which is what gangs, evictions and reservations already respect.
"""

from numbers import Integral

from pumice.hooks.conf import BuiltIn, Entry
from pumice.hooks.declaration import hookimpl
from pumice.hooks.dispatch import Hooks
from pumice.hooks.guard import wrong_answer
from pumice.hooks.validation import implementations
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import ROOT
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.task import Task

_LARGEST = 2**40


class PoolLimits(BuiltIn):
    """Keeps the pods of both APIs, and of other schedulers, within the pools."""

    treats_alike = True

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    @hookimpl
    def allocatable(self, job: Job, request: Resources) -> Reason | None:
        for name, size in self._cluster.nodes.pools.items():
            wanted, used = request.get(name, 0), self._in_use(name) + self._cluster.root.held.get(name, 0)
            if name in request and used + wanted > size:
                return Reason(
                    f"it needs {wanted} {name}, and the pool has {used} of {size} in use or reserved",
                    "PoolFull",
                    numbers={"requested": wanted, "used": used, "limit": size},
                    queue=ROOT,
                    resources=(name,),
                    permanent=job.allocated.get(name, 0) + wanted > size,
                )
        return None

    @hookimpl
    def workload_allocatable(self, job: Job, request: Resources) -> Reason | None:
        return self.allocatable(job, request)

    @hookimpl
    def before_bind(self, task: Task) -> Reason | None:
        """A terminating pod still has its licence, on whichever node it is."""
        table = self._cluster.nodes
        for name, size in table.pools.items() if table.leaving_count else ():
            if name in task.request and (leaving := int(table.leaving[name].sum())) > max(size - self._in_use(name), 0):
                message = f"it waits for terminating pods to give back {name}"
                return Reason(message, "WaitingForVictims", numbers={"leaving": leaving}, resources=(name,))
        return None

    def _in_use(self, name: str) -> int:
        return self._cluster.root.allocated.get(name, 0) + self._cluster.outside_queues.get(name, 0)


def with_pool_limits(plugins: tuple[Entry, ...]) -> tuple[Entry, ...]:
    """The conf's plugins, after `PoolLimits` if any of them has pools."""
    has_pools = any(found.hook == "pool_sizes" for entry in plugins for found in implementations(entry.cls))
    return (Entry("counted pools", PoolLimits), *plugins) if has_pools else plugins


class PoolSizes:
    """Asks the plugins for their pools. One that fails, or has no answer, keeps those that it last gave."""

    def __init__(self, cluster: Cluster, hooks: Hooks) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._answers: dict[int, Resources] = {}

    def update(self) -> None:
        self._cluster.set_pools(self.ask() or {})

    def ask(self) -> dict[str, int] | None:
        """The size of each pool; None if no plugin has answered yet."""
        for number, impl in enumerate(self._hooks.of["pool_sizes"]):
            if (answer := impl.call()) is None:
                continue
            if all(map(_is_pool, answer.items())):
                self._answers[number] = {name: int(size) for name, size in answer.items()}
            else:
                impl.fail(wrong_answer(answer, 'whole numbers by extended resource, such as {"example.com/matlab": 4}'))
        sizes: dict[str, int] = {}
        for answer in self._answers.values():
            sizes |= {name: min(size, sizes.get(name, size)) for name, size in answer.items()}
        return sizes if self._answers else None


def _is_pool(item: tuple[object, object]) -> bool:
    name, size = item
    return isinstance(name, str) and "/" in name and isinstance(size, Integral) and 0 <= int(size) <= _LARGEST
