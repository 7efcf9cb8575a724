"""What Volcano Queues may hold and are owed, and promises 4 and 5 as predicates."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from pumice.testing.checker.amounts import Amounts, summed
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.pods import Placements, Pod
from pumice.testing.checker.policy import Policy
from pumice.testing.checker.room import mismatch
from pumice.testing.checker.world import World

Limits = Mapping[str, float]
_NOISE = 1e-3


class Sides(NamedTuple):
    """The queues from a claimant's and from a victim's upwards, without their common ancestors."""

    claimant: list[str]
    victim: list[str]


class Objection(NamedTuple):
    """The promise, and the rule of it, that forbids a reclaim."""

    promise: int
    rule: str


class Shares:
    """The shares and limits of Volcano Queues under `capacity` or `proportion`.

    A share by weight is rarely a whole number, and the scheduler may round it either way.

    So each question takes `surely`: True asks whether it holds however that goes, and False whether it might.
    """

    def __init__(self, world: World, policy: Policy) -> None:
        self._world = world
        self._policy = policy
        self._nested = policy.is_hierarchical("capacity")
        # The queues stay as they are for as long as this lives.
        self.lineage, self.share, self.ceiling = cache(self._lineage), cache(self._share), cache(self._ceiling)
        self._demand = {
            name: summed(
                pod.request
                for job in world.gangs()
                if job.counts_in == name
                for pod in (*job.among(world.placements), *_waiting_in_hope(world, job))
            )
            for name in (dict.fromkeys(job.queue for job in world.jobs.values()) if policy.has("proportion") else ())
            if name in world.queues
        }

    def _lineage(self, queue: str) -> list[str]:
        """The queue and those above it whose limits bind it."""
        return self._world.ancestry(queue)[: None if self._nested else 1]

    def sides(self, claimant: str, victim: str) -> Sides:
        ours, theirs = self.lineage(claimant), self.lineage(victim)
        return Sides([name for name in ours if name not in theirs], [name for name in theirs if name not in ours])

    def usage(self, queue: str, placements: Placements) -> Amounts:
        jobs = [job for job in self._world.gangs() if queue in self.lineage(job.counts_in)]
        return summed([pod.request for job in jobs for pod in job.pods if pod in placements])

    def _share(self, name: str) -> Limits:
        """What the queue is entitled to, with a key for each resource that its share names."""
        if self._policy.has("proportion"):
            return self._by_weight.get(name, {})
        queue = self._world.queues[name]
        ceiling = {} if self._nested else self.ceiling(name)
        return {
            resource: max(
                min(queue.deserved.get(resource, 0), ceiling.get(resource, math.inf)), queue.guarantee.get(resource, 0)
            )
            for resource in {**queue.deserved, **queue.guarantee}
        }

    def _ceiling(self, name: str) -> Limits:
        """The queue's capability, less what is guaranteed to others."""
        world = self._world
        queue = world.queues[name]
        above: Limits = world.total
        if self._nested:
            if not queue.parent:
                return queue.capability
            above = self.ceiling(queue.parent)
            if not world.queues[queue.parent].parent:  # What is guaranteed comes out of the nodes.
                guaranteed = summed(map(self._floor, self._below(queue.parent)))
                nodes = {r: min(world.total.get(r, 0), above.get(r, math.inf)) for r, n in guaranteed.items() if n}
                above = {**above, **nodes}
        promised, own = summed(map(self._floor, self._below(queue.parent if self._nested else ""))), self._floor(name)
        room = {r: max(n - promised.get(r, 0), 0) + own.get(r, 0) for r, n in above.items()}
        return {r: min(room.get(r, math.inf), queue.capability.get(r, math.inf)) for r in {**room, **queue.capability}}

    def over_capability(self, queue: str, request: Amounts, placements: Placements) -> str | None:
        """Which capability is exceeded. Here and below, `placements` includes the pods that ask for `request`."""
        for name in self.lineage(queue):
            usage, capability = self.usage(name, placements), self._world.queues[name].capability
            if any(usage.get(resource, 0) > capability.get(resource, math.inf) for resource in request):
                return f"queue {name} holds {usage} with a capability of {capability}"
        return None

    def surely_allows(self, queue: str, request: Amounts, placements: Placements) -> bool:
        """`queue` is empty for the pods of a Workload that count in none."""
        if not (self._policy.has("capacity") or self._policy.has("proportion")):
            return True
        return not self.taken_guarantee(queue, request, placements) and all(
            self.usage(name, placements).get(resource, 0) <= self.ceiling(name).get(resource, math.inf)
            for name in self.lineage(queue)
            for resource in request
        )

    def taken_guarantee(self, queue: str, request: Amounts, placements: Placements) -> str | None:
        """A resource of which the request leaves too little for the guarantees, in the cluster or below a parent."""
        world = self._world
        for resource in request if any(each.guarantee for each in world.queues.values()) else ():
            own: dict[str, int] = {}
            on_nodes: dict[str, int] = {}
            for pod, node in placements.items():
                on_nodes[node] = on_nodes.get(node, 0) + pod.request.get(resource, 0)
                job = world.jobs.get(pod.job) or world.workloads.get(pod.workload)
                # A pod that does not exist yet is one of those that ask.
                name = job.counts_in if job else "" if pod.node else queue
                own[name] = own.get(name, 0) + pod.request.get(resource, 0)
            sizes = {name: node.allocatable.get(resource, 0) for name, node in world.nodes.items()}
            provided = sum(min(n, sizes.get(node, 0)) if node else n for node, n in on_nodes.items())
            before = own | {queue: own.get(queue, 0) - request[resource]}
            for top in (*self.lineage(queue)[1:], ""):
                limit = min(
                    world.total.get(resource, 0), self.ceiling(top).get(resource, math.inf) if top else math.inf
                )
                used = sum(n for name, n in own.items() if not top or top in self.lineage(name))
                limit += max(used - provided, 0)  # What pods hold beyond their nodes takes nothing from anyone.
                if self._spoken_for(top, resource, own) > max(limit, used, self._spoken_for(top, resource, before)):
                    return resource
        return None

    def _spoken_for(self, top: str, resource: str, own: Mapping[str, int]) -> int:
        """What is used in a queue, or with "" in the cluster, and what is used by or guaranteed to those below it."""
        return own.get(top, 0) + sum(
            max(self._world.queues[name].guarantee.get(resource, 0), self._spoken_for(name, resource, own))
            for name in self._below(top)
        )

    def _below(self, top: str) -> list[str]:
        return [name for name, queue in self._world.queues.items() if (queue.parent if self._nested else "") == top]

    def _floor(self, name: str) -> Amounts:
        """The queue's guarantee, or its children's together if that is more."""
        own, below = self._world.queues[name].guarantee, summed(map(self._floor, self._below(name)))
        return {r: max(own.get(r, 0), below.get(r, 0)) for r in {**own, **below}}

    def names_any(self, queue: str, request: Amounts) -> bool:
        return not self.share(queue).keys().isdisjoint(request)

    def holder(self, queue: str) -> str:
        """The queue on whose share this one reclaims: itself, or its nearest ancestor if its own names nothing."""
        return next((name for name in self.lineage(queue) if name != "root" and self.share(name)), queue)

    def is_within(
        self, queue: str, request: Amounts, placements: Placements, short: Collection[str] = (), *, surely: bool
    ) -> bool:
        usage, share = self.usage(queue, placements), self.share(queue)
        return all(usage.get(r, 0) <= _rounded(share[r], up=not surely) for r in _judged(share, request, short))

    def is_above(
        self, queue: str, held: Amounts, placements: Placements, short: Collection[str] = (), *, surely: bool
    ) -> bool:
        usage, share = self.usage(queue, placements), self.share(queue)
        judged = _judged(share, held, short)
        return not judged or any(usage.get(name, 0) > _rounded(share[name], up=surely) for name in judged)

    def breaks_guarantee(
        self, queue: str, unit: Sequence[Pod], placements: Placements, short: Collection[str] = ()
    ) -> bool:
        """Whether the queue would end below its guarantee of a short resource; of any, if none is short."""
        usage, guarantee = self.usage(queue, placements), self._world.queues[queue].guarantee
        held = {name: n for name, n in summed(pod.request for pod in unit).items() if name in short or not short}
        return any(usage[name] - amount < guarantee.get(name, 0) for name, amount in held.items())

    def reclaim_objection(
        self,
        claimant: str,
        victim: str,
        unit: Sequence[Pod],
        placements: Placements,
        short: Collection[str],
        *,
        surely: bool,
    ) -> Objection | None:
        """Why the queue `claimant` may not reclaim these placed pods of the queue `victim`."""
        if self.holder(claimant) in self.lineage(victim):
            return Objection(5, "a queue without a share reclaims inside the ancestor whose share it uses")
        held = summed(pod.request for pod in unit)
        for name in self.sides(claimant, victim).victim:
            if not self.is_above(name, held, placements, short, surely=surely):
                promise = 4 if name == victim else 5
                which = "queue" if name == victim else "ancestor"
                return Objection(promise, f"the victim's {which} is not above its share")
            if self.breaks_guarantee(name, unit, placements, short):
                return Objection(4, "the victim's queue ends below its guarantee")
        return None

    def lends_to_shielded(self, job: Job, pods: Iterable[Pod], placements: Placements, *, surely: bool) -> bool:
        """Whether some of these pods cannot be evicted, and take their queue's such pods past its share.

        `placements` includes the pods.
        """
        policy, world = self._policy, self._world
        request = summed(pod.request for pod in pods if pod.protected or job.protected)
        if not (request and job.queue and policy.limits_queues and policy.runs("reclaim")):
            return False
        shielded = {
            pod: "" for each in world.jobs.values() for pod in each.among(placements) if pod.protected or each.protected
        }
        is_within = self.is_within(self.holder(job.queue), request, shielded, surely=not surely)
        return world.queues[job.queue].reclaimable and not is_within

    @cached_property
    def _by_weight(self) -> dict[str, dict[str, float]]:
        """`proportion`'s shares: divide what is left among the queues that want more, by weight, until none grows."""
        world = self._world
        shares = {name: dict.fromkeys(world.total, 0.0) for name in self._demand}
        most = {name: self.ceiling(name) for name in shares}
        unsatisfied = list(shares)
        while unsatisfied:
            given: list[Limits] = [queue.guarantee for name, queue in world.queues.items() if name not in shares]
            given += shares.values()
            left = {r: max(n - sum(each.get(r, 0) for each in given), 0) for r, n in world.total.items()}
            weights = sum(world.queues[name].weight for name in unsatisfied)
            for name in list(unsatisfied):
                queue, old, demand = world.queues[name], shares[name], self._demand[name]
                shares[name] = new = {
                    r: max(
                        min(old[r] + n * queue.weight / weights, most[name][r], demand.get(r, 0)),
                        queue.guarantee.get(r, 0),
                    )
                    for r, n in left.items()
                }
                if all(new.get(r, 0) >= n for r, n in demand.items()) or all(new[r] - old[r] < 1e-6 for r in new):
                    unsatisfied.remove(name)
        return shares


def _waiting_in_hope(world: World, job: Job) -> list[Pod]:
    """The job's waiting pods that count as demand: those that fit an empty node, if enough do for its minimum."""
    waiting = world.waiting(job)

    def room(pod: Pod) -> int:
        nodes = (node for node in world.nodes.values() if not mismatch(pod, node))
        wanted = {**pod.request, "pods": 1}
        return sum(min(node.allocatable.get(name, 0) // n for name, n in wanted.items()) for node in nodes)

    fitting: list[Pod] = []
    for pod in waiting:
        if room(pod) > sum((other.request, other.node_rules) == (pod.request, pod.node_rules) for other in fitting):
            fitting.append(pod)
    members = len(job.among(world.placements)) + sum(pod.phase == "Succeeded" for pod in job.pods)
    if len(fitting) < len(waiting) and members + len(fitting) < job.minimum:
        return []
    return [pod for pod in waiting if room(pod)]


def _judged(share: Limits, requested: Amounts, short: Collection[str]) -> set[str]:
    named = share.keys() & requested.keys()
    return named.intersection(short) or named


def _rounded(share: float, *, up: bool) -> int:
    return math.ceil(share - _NOISE) if up else math.floor(share + _NOISE)
