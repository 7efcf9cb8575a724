"""Whether a job that its queue has no room for could start by evicting. If so, `enqueue` must not hold it back."""

from collections.abc import Mapping

from pumice.eviction.candidates import Candidates
from pumice.eviction.evictor import Evictor
from pumice.eviction.pools import Pools
from pumice.eviction.solver import take_any, take_until
from pumice.hooks.answers import EvictingAction
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.promises import promised_to
from pumice.model.reasons import Reason, admission_in
from pumice.model.resources import Resources, total_of
from pumice.model.transaction import Transaction
from pumice.session.turns import Turns


class LookAhead:
    """Runs the searches of the conf's `preempt` and `reclaim` on totals alone, since the job may have no pods yet."""

    def __init__(
        self,
        cluster: Cluster,
        evictor: Evictor,
        pools: Pools,
        turns: Turns,
        whole_gangs: Mapping[EvictingAction, bool],
    ) -> None:
        """`whole_gangs` has each of `preempt` and `reclaim` that the conf names, with its `allowWholeBundle`."""
        self._cluster = cluster
        self._evictor = evictor
        self._pools = pools
        self._turns = turns
        self._whole_gangs = whole_gangs

    def could_start_by_evicting(self, job: Job) -> bool:
        """If it could not, the job is also set to wait for what could change that."""
        if not (self._whole_gangs and job.may_preempt):
            return False
        cluster = self._cluster
        admitted = cluster.promises.jobs_in(job.queue)
        # Jobs that are admitted and not known to be stuck are about to take their share of the room.
        ahead = [other for other in admitted if not other.verdict.reason and other.priority >= job.priority]
        request = total_of([job.min_resources, *map(promised_to, ahead)])
        outranks_some = any(other.priority < job.priority for other in admitted)
        obstacles: list[Reason | None] = []
        topics = [admission_in(job.queue.name)]
        for action, whole_gangs in self._whole_gangs.items():
            with Transaction(self._cluster) as transaction:
                candidates = Candidates(
                    self._evictor, self._pools, transaction, action, job, request, whole_gangs=whole_gangs
                )
                entitled = outranks_some or candidates.is_owed
                if self._make_room(candidates, request) and (entitled or transaction.victims):
                    return True
                topics += candidates.topics
                # An obstacle of None has the job tried again whenever any room is freed.
                obstacles.append(None if entitled else candidates.refusal)
                if candidates.retry_after is not None:
                    obstacles.append(candidates.failure(""))
        for obstacle in obstacles:
            self._turns.end_turns(job, obstacle, topics)
        return False

    def _make_room(self, candidates: Candidates, request: Resources) -> bool:
        """Take victims, if any are needed, until the cluster's free room and the quota suffice."""
        table, allocated, transaction = self._cluster.nodes, self._cluster.root.allocated, candidates.transaction
        short = {
            name: amount - int(table.free[name][table.usable].clip(0).sum(dtype=float))
            for name, amount in request.items()
        }
        most = {name: allocated.get(name, 0) - amount for name, amount in short.items() if amount > 0}

        def fits() -> bool:
            return all(allocated.get(name, 0) <= amount for name, amount in most.items()) and not candidates.limit()

        if fits():
            return True
        if candidates.refusal or any(amount > candidates.pool.total.get(name, 0) for name, amount in short.items()):
            return False
        tasks = candidates.cheapest_first(candidates.pool.tasks, request)
        # The first victims may use up what their queue owes, where others would have freed more.
        return bool(take_until(candidates.offer(tasks), fits, transaction)) or take_any(
            tasks, candidates.offer, fits, transaction
        )
