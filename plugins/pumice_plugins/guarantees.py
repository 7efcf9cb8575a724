"""Keeps the unused part of each Volcano queue's `guarantee` from all other work that Pumice places.

Each queue's limit leaves out the others' guarantees. But two queues together could still take them, and so could a
Workload, which has no such limit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from pumice.api import SHARES, Job, Queue, Reason, Resources, Session, quantity, total_of

Total = Literal["allocated", "held"]


def floors_in_tree(root: Queue) -> dict[Queue, Resources]:
    """What is kept for each queue of a hierarchy: its guarantee, or its children's together if that is more."""
    floors: dict[Queue, Resources] = {}
    for queue in reversed(list(root.walk())):
        below = total_of([floors[child] for child in queue.children])
        floors[queue] = {**below, **{name: max(n, below.get(name, 0)) for name, n in queue.guarantee.items()}}
    return floors


class Guarantees:
    """The guarantees of one arrangement of queues. None stands for the whole cluster, above all queues."""

    def __init__(
        self,
        floors: Mapping[Queue, Resources],
        chain: Callable[[Queue], Sequence[Queue]],
        total: Callable[[Queue, Total], Resources],
        counted: Sequence[Total],
    ) -> None:
        """`chain` and `total` are those of `SharePolicy`. A queue's usage is the sum of the totals in `counted`."""
        self._floors = floors
        self._chain = chain
        self._total = total
        self._counted = counted
        self._below: dict[Queue | None, list[Queue]] = {}
        """The queues directly below each one that have a guarantee, or a descendant with one."""
        for queue in (queue for queue, floor in floors.items() if floor):
            self._below.setdefault(next(iter(chain(queue)[1:]), None), []).append(queue)
        self._guaranteed: Resources = total_of([floors[queue] for queue in self._below.get(None, ())])

    def refusal(
        self, session: Session, job: Job, request: Resources, limits: Mapping[Queue, Resources]
    ) -> Reason | None:
        """Why the job may not have `request`: the cluster, or a parent's limit, would have too little left."""
        queue = job.volcano_queue
        ancestry = self._chain(queue) if queue else ()
        for name, wanted in request.items():
            total, guaranteed = session.total.get(name, 0), self._guaranteed.get(name, 0)
            if not guaranteed:
                continue
            most = self._in_cluster(session, name) + guaranteed + wanted
            if most <= total and all(most <= limits[each].get(name, total) for each in ancestry[1:]):
                continue
            beyond = wanted  # The part that the guarantees of the job's own queues do not cover.
            for above in (*ancestry, None):
                limit = min(limits[above].get(name, total), total) if above else total
                used = self._used(above, name) if above else self._in_cluster(session, name)
                unused = self._unused_below(above, name)
                kept, lacking = unused + beyond - wanted, used + unused + beyond - limit
                if kept > 0 and lacking > 0 and lacking > self._beyond_nodes(session, above, name):
                    others = self._others(ancestry, above)
                    never = job.allocated.get(name, 0) + wanted + self._sum_of_floors(others, name) > limit
                    owners = [owner for other in others for owner in self._owners(other, name)]
                    limited = above if above and limit < total else None
                    return _refusal(limited, name, (wanted, used, kept, limit), owners, never=never)
                if not above or (excess := used + unused + beyond - above.guarantee.get(name, 0)) <= 0:
                    break
                beyond = min(beyond, excess)
        return None

    def _used(self, queue: Queue, name: str) -> int:
        return sum([self._total(queue, total).get(name, 0) for total in self._counted])

    def _in_cluster(self, session: Session, name: str) -> int:
        totals = session.outside_queues, *(getattr(session.root, total) for total in self._counted)
        return sum([each.get(name, 0) for each in totals])

    def _beyond_nodes(self, session: Session, queue: Queue | None, name: str) -> int:
        """The part of the usage that no node provides. A pod that names its node can ask for any amount."""
        free = session.nodes.free(name)
        if free.min(initial=0) >= 0:
            return 0
        provided = session.total.get(name, 0) - int(free.clip(0).sum(dtype=float))
        totals = (self._total(queue, "allocated"),) if queue else (session.outside_queues, session.root.allocated)
        return max(sum(each.get(name, 0) for each in totals) - provided, 0)

    def _unused(self, queue: Queue, name: str) -> int:
        return max(queue.guarantee.get(name, 0) - self._used(queue, name), self._unused_below(queue, name))

    def _unused_below(self, queue: Queue | None, name: str) -> int:
        return sum([self._unused(child, name) for child in self._below.get(queue, ())])

    def _owners(self, queue: Queue, name: str) -> list[Queue]:
        """The lowest queues in and below this one that leave some of their guarantee unused."""
        below = [owner for child in self._below.get(queue, ()) for owner in self._owners(child, name)]
        return below or ([queue] if self._unused(queue, name) else [])

    def _others(self, ancestry: Sequence[Queue], top: Queue | None) -> list[Queue]:
        """The queues with guarantees that branch off from the job's ancestry, up to `top`."""
        parents = [*ancestry, None]
        below = (self._below.get(parent, ()) for parent in parents[: parents.index(top) + 1])
        return [child for children in below for child in children if child not in ancestry]

    def _sum_of_floors(self, queues: Iterable[Queue], name: str) -> int:
        return sum(self._floors[queue].get(name, 0) for queue in queues)


def _refusal(
    parent: Queue | None, name: str, amounts: tuple[int, ...], owners: Sequence[Queue], *, never: bool
) -> Reason:
    needs, used, kept, limit = (quantity(name, amount) for amount in amounts)
    whose = f"queue {parent.name}'s limit of {limit}" if parent else f"the cluster's {limit}"
    names = ", ".join(owner.name for owner in owners[:3]) + (", …" if len(owners) > 3 else "")
    asks = f"it needs {needs} {name}, and " if amounts[0] else ""
    return Reason(
        f"{asks}of {whose} {name}, {used} are in use and {kept} are guaranteed to other queues ({names})",
        "Guaranteed",
        numbers=dict(zip(("requested", "allocated", "guaranteed", "limit"), amounts, strict=True)),
        queue=parent.name if parent else "root",
        resources=(name,),
        permanent=never,
        until=SHARES,
    )
