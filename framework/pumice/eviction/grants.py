"""Which victims the plugins grant to `preempt` or to `reclaim`. Unlike other evictions, theirs need a reason."""

from typing import NamedTuple

from pumice.hooks.answers import Bid
from pumice.hooks.combining import all_agree
from pumice.hooks.dispatch import GrantTier
from pumice.model.cluster import Cluster
from pumice.model.queue import Queue
from pumice.model.victim import Victim


class JobGroup(NamedTuple):
    """The jobs of one priority in one queue, which is what `may_grant` is asked about."""

    queue: Queue
    priority: int


class Grants(NamedTuple):
    """The tiers that decide one action's grants. A victim needs the grant of one of them."""

    bid: Bid
    tiers: list[GrantTier]

    def plugin_for(self, victim: Victim) -> str:
        """The name of a plugin that grants the victim; empty if it is not granted."""
        for grants, _, adder in self.tiers:
            plugin = ""
            for impl in grants:
                answer = impl.call(self.bid, victim)
                if answer is not None or impl.plugin == adder:
                    plugin = impl.plugin if answer else ""
                    if not answer:
                        break
            if plugin:
                return adder or plugin
        return ""

    def may_grant(self, group: JobGroup) -> bool:
        """False if no victim of these jobs would be granted."""
        for grants, shortcuts, adder in self.tiers:
            if shortcuts and shortcuts[0].plugin == adder and not shortcuts[0].call(self.bid, *group):
                continue
            agreed = all_agree(shortcuts, self.bid, *group)
            if len(shortcuts) < len(grants) if agreed is None else agreed is True:
                return True
        return False


def groups_open_to(cluster: Cluster, bid: Bid) -> list[JobGroup]:
    """The jobs of the claimant's own queue for `preempt`, and of all other queues for `reclaim`."""
    own = bid.job.queue
    queues = [queue for queue in cluster.queues.values() if queue is not own] if bid.action == "reclaim" else [own]
    return [
        JobGroup(queue, priority)
        for queue in queues
        if queue.exists and not queue.problem
        for priority in sorted(queue.jobs)
    ]
