"""Whom the pods of an admitted Workload may evict for nodes: pods of lower priority, as under kube-scheduler."""

from collections.abc import Sequence

from pumice.eviction.candidates import Candidates
from pumice.eviction.evictor import Evictor
from pumice.eviction.pools import Pools
from pumice.eviction.victims import Rank
from pumice.hooks.answers import Bid
from pumice.model.job import Job
from pumice.model.pod_index import pod_priority
from pumice.model.reasons import PLACEMENT
from pumice.model.task import Task, requested_by
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim


class LowerPods(Candidates):
    """Pumice's pods, in any queue of either API, whose priority is below that of all the claimant's pods.

    No plugin grants them, as the PriorityClass does that. Gangs stay whole, and every veto holds.
    """

    def __init__(self, evictor: Evictor, pools: Pools, transaction: Transaction, job: Job, tasks: list[Task]) -> None:
        self._priority = min(map(pod_priority, tasks))
        super().__init__(evictor, pools, transaction, Bid("preempt", job, requested_by(tasks), transaction), {})

    def _priorities(self, job: Job, tasks: Sequence[Task]) -> Rank:
        return (max(map(pod_priority, tasks)),)

    def _plugin_for(self, victim: Victim) -> str:
        return "priority" if all(pod_priority(task) < self._priority for task in victim.tasks) else ""

    def _fill_pool(self, pools: Pools) -> bool:
        if min(self._evictor.cluster.pod_index.priorities, default=self._priority) >= self._priority:
            return False
        self._topics.append(PLACEMENT)
        self.pool = pools.below(self._priority)
        return any(self.offer(self.pool.tasks))
