"""Whether a job that its queue has no room for could start by evicting. If so, `enqueue` must not hold it back."""

from collections.abc import Iterator

from pumice.eviction.candidates import Actions, Candidates
from pumice.eviction.least_loss import Conditions, Lack, least_loss
from pumice.eviction.planner import EvictionPlanner
from pumice.eviction.short_resources import Short, sets_between, short_under_limits
from pumice.eviction.solver import take_until
from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.promises import promised_to
from pumice.model.reasons import SHARES, Reason, admission_in
from pumice.model.resources import Resources, total_of
from pumice.model.transaction import Transaction
from pumice.session.needs import while_short_of
from pumice.session.turns import Turns


class LookAhead:
    """Runs the searches of the conf's `preempt` and `reclaim` on totals alone, since the job may have no pods yet."""

    def __init__(self, cluster: Cluster, hooks: Hooks, planner: EvictionPlanner, turns: Turns) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._planner = planner
        self._turns = turns

    def could_start_by_evicting(self, job: Job) -> bool:
        """If it could not, the job is also set to wait for what could change that."""
        configured, cluster = self._planner.configured, self._cluster
        if not (configured and job.may_preempt):
            return False
        admitted = [other for other in cluster.promises.jobs_in(job.queue) if other is not job]
        # Jobs that are admitted and not known to be stuck are about to take their share of the room.
        ahead = [other for other in admitted if not other.verdict.reason and other.priority >= job.priority]
        request = total_of([job.min_resources, *map(promised_to, ahead)])
        outranks_some = any(other.priority < job.priority for other in admitted)
        obstacles: list[Reason | None] = []
        topics = [admission_in(job.queue.name), SHARES]
        may_preempt = False
        for actions in (*({action: whole} for action, whole in configured.items()), configured):
            if actions is configured and not (len(configured) > 1 and may_preempt):
                break
            is_owed = "reclaim" in actions and bool(self._hooks.real(self._hooks.of["may_reclaim"]))
            for short in self._sets_of_short(job, request, actions, obstacles):
                with Transaction(cluster) as transaction:
                    candidates = self._planner.candidates(transaction, job, request, actions, short)
                    entitled = outranks_some or is_owed
                    if self._make_room(candidates, request) and (entitled or transaction.victims):
                        return True
                may_preempt |= "preempt" in actions and not candidates.refusal
                topics += candidates.topics
                # An obstacle of None has the job tried again whenever any room is freed.
                obstacles.append(None if entitled else candidates.refusal)
                if candidates.retry_after is not None:
                    obstacles.append(candidates.failure(""))
        for obstacle in [*obstacles, *([None] if outranks_some else [])]:
            self._turns.end_turns(job, obstacle, topics)
        return False

    def _sets_of_short(
        self, job: Job, request: Resources, actions: Actions, obstacles: list[Reason | None]
    ) -> Iterator[Short]:
        """What could be short for the job. Totals show some of it, and only its pods could show the rest."""
        if "reclaim" not in actions:
            yield Short()
            return
        owed = self._planner.entitlement(job, request, actions)
        obstacles += owed.refusals
        if owed.resources is not None:
            obstacles += [while_short_of(name) for refusal in owed.refusals for name in refusal.resources]
            known = short_under_limits(self._hooks, job, request).union(self._lacks(request))
            yield from sets_between(known, owed.resources) if known <= owed.resources else ()

    def _lacks(self, request: Resources) -> dict[str, int]:
        """What all nodes together have too little of."""
        table = self._cluster.nodes
        lacks = {
            name: amount - int(table.free[name][table.usable].clip(0).sum(dtype=float))
            for name, amount in request.items()
        }
        return {name: amount for name, amount in lacks.items() if amount > 0}

    def _make_room(self, candidates: Candidates, request: Resources) -> bool:
        """Take victims, if any are needed, until the cluster's free room and the quota suffice."""
        allocated, transaction, lacks = self._cluster.root.allocated, candidates.transaction, self._lacks(request)
        most = {name: allocated.get(name, 0) - amount for name, amount in lacks.items()}

        def fits() -> bool:
            return all(allocated.get(name, 0) <= amount for name, amount in most.items()) and not candidates.limit()

        if fits():
            return True
        if candidates.refusal or any(amount > candidates.pool.total.get(name, 0) for name, amount in lacks.items()):
            return False
        tasks = candidates.cheapest_first(candidates.pool.tasks, request)
        if take_until(candidates.offer(tasks), fits, transaction):
            return True
        # The first victims may use up what their queue owes, where others would have freed more.
        sums = Conditions([Lack.of(name, amount) for name, amount in lacks.items()])
        for victim in (found := least_loss(candidates, tasks, fits, None, sums).victims or []):
            transaction.take(victim)
        return bool(found)
