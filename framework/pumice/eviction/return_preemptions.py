"""What a victim would preempt in its own queue when its pods come back. That loss is part of the victim's price."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import islice
from operator import attrgetter

from pumice.eviction.candidates import Candidates
from pumice.eviction.evictor import Evictor
from pumice.eviction.grants import JobGroup
from pumice.eviction.pools import Pool, Pools
from pumice.hooks.answers import Bid
from pumice.manifests.meta import controller_of
from pumice.model.job import Job
from pumice.model.resources import add
from pumice.model.task import Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.placement.placer import Placer

_VICTIMS_KEPT = 256


class ReturnPreemptions:
    """Guesses the second round of evictions by sums, since a whole plan for each possible victim would cost too much.

    Suppose that `a` and `b` would lose about the same, but `b`'s queue also runs a job of lower priority on a node that
    `b` could use. Evicting `b` then costs both jobs, so `a` goes.
    """

    def __init__(
        self, evictor: Evictor, pools: Pools, placer: Placer, groups: Iterable[JobGroup], whole_gangs: bool
    ) -> None:
        """Make it before any victim is taken. `groups` may give victims, and `whole_gangs` is `preempt`'s argument."""
        self._placer = placer
        self._known: dict[Hashable, list[Task]] = {}
        self.lower: dict[JobGroup, tuple[Pool, list[Victim]]] = {}
        """For each group that outranks others in its queue: their pods, and the cheapest victims among them."""
        seated = evictor.cluster.seated_jobs
        for group in groups:
            if group in seated and any(
                (group.queue, low) in seated for low in group.queue.jobs if low < group.priority
            ):
                job, transaction = min(seated[group], key=attrgetter("key")), Transaction(evictor.cluster)
                bid = Bid("preempt", job, {}, transaction)
                candidates = Candidates(evictor, pools, transaction, bid, {"preempt": whole_gangs})
                if not candidates.refusal:
                    offers = candidates.offer(candidates.cheapest_first(candidates.pool.tasks))
                    self.lower[group] = candidates.pool, list(islice(offers, _VICTIMS_KEPT))

    def preempted_by(self, job: Job, tasks: Sequence[Task]) -> list[Task]:
        """Nothing if the pods do not come back, fit the idle room, or would not fit by preempting either."""
        group, first = JobGroup(job.queue, job.priority), tasks[0]
        if not (group in self.lower and job.may_preempt and first.may_preempt and controller_of(first.pod)):
            return []
        key = group, self._placer.shape_of(first), len(tasks)
        if key not in self._known:
            self._known[key] = self._cheapest_for(first, len(tasks), *self.lower[group])
        return self._known[key]

    def _cheapest_for(self, task: Task, count: int, pool: Pool, victims: list[Victim]) -> list[Task]:
        slots = self._placer.slots([task], None, pool.free)
        missing = count - int(self._placer.slots([task], None, pool.free_at_first).sum())
        if missing <= 0 or slots.sum() < count:
            return []
        resource = max(task.request, key=lambda name: self._placer.size({name: task.request[name]}), default="")
        preempted: dict[Task, None] = {}
        freed: dict[str, int] = {}
        for victim in victims:
            if freed.get(resource, 0) >= missing * task.request.get(resource, 0):
                break
            helps = resource in victim.request and any(each.node and slots[each.node.row] for each in victim.tasks)
            if helps and victim.tasks[0] not in preempted:
                preempted |= dict.fromkeys(victim.tasks)
                add(freed, victim.request)
        return list(preempted)
