"""Which resources are short for a claimant that reclaims. Shares are judged only in those.

A resource is short if, unless victims go, the claimant lacks it on a node where the plan puts it or under one of its
queues' limits. So it depends on the plan, while the plan depends on the grants, and they on what is short. The search
breaks that circle by assuming a set of short resources. It lets victims free only those, and judges each finished plan
again by what really is short for it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from pumice.eviction.pools import Pool
from pumice.hooks.answers import Bid
from pumice.hooks.dispatch import Hooks
from pumice.model.arrays import FreeRoom
from pumice.model.job import Job
from pumice.model.node import Node
from pumice.model.reasons import Reason
from pumice.model.resources import PODS, Resources, add, total_of
from pumice.model.task import Task
from pumice.placement.placer import Placer

Short = frozenset[str]

ANY_SHORT: Short = frozenset({PODS})
"""No share or guarantee names it, so no set of short resources exposes more victims."""
_MOST_SETS = 16


class Entitlement(NamedTuple):
    """What `may_reclaim` says of a request before anything is known of the plan."""

    resources: Short | None
    """Those that may be short, as its queue would stay within its share of them. None if it may not reclaim at all."""
    refusals: list[Reason]
    """Why the others may not be."""


def entitlement(hooks: Hooks, job: Job, request: Resources) -> Entitlement:
    left, short, refusals = frozenset(request), Short(), list[Reason]()
    while reason := hooks.ask.may_reclaim(Bid("reclaim", job, request, short=short)):
        if left.isdisjoint(reason.resources):
            return Entitlement(None, refusals or [reason])
        refusals.append(reason)
        left = short = left.difference(reason.resources)
    return Entitlement(left, refusals)


def short_under_limits(hooks: Hooks, job: Job, request: Resources) -> Short:
    if not hooks.ask.allocatable(job, request):
        return Short()
    return frozenset(name for name, amount in request.items() if hooks.ask.allocatable(job, {name: amount}))


def short_on_nodes(placements: Mapping[Task, Node], free: FreeRoom) -> Short:
    """What the tasks lack on their nodes. `free` is the room before any victim goes."""
    wanted: dict[int, dict[str, int]] = {}
    for task, node in placements.items():
        add(wanted.setdefault(node.row, {}), {**task.request, PODS: 1})
    return frozenset(name for row, amounts in wanted.items() for name, n in amounts.items() if n > free(name)[row])


def ever_short(placer: Placer, pool: Pool, tasks: Sequence[Task]) -> Short:
    """The resources that some of the tasks could lack on some node that the pool's victims could free for them."""
    shapes = [(alike, placer.slots(alike[:1], None, pool.free)) for alike in placer.by_shape(tasks).values()]
    short = set()
    for name in total_of(alike[0].request for alike, _ in shapes):
        most = sum(slots.clip(max=len(alike)) * alike[0].request.get(name, 0) for alike, slots in shapes)
        if (most > pool.free_at_first(name).clip(0)).any():
            short.add(name)
    return frozenset(short)


def sets_between(least: Short, most: Collection[str]) -> Iterator[Short]:
    """The sets that have all of `least` and any of `most`, the largest first."""
    optional = sorted(set(most) - least)
    sets = (least.union(some) for size in range(len(optional), -1, -1) for some in combinations(optional, size))
    return islice(sets, _MOST_SETS)
