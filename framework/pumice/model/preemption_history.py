"""Who has preempted whom in one tree of ClusterQueues, since the tree's input last changed."""

from collections.abc import Hashable, Sequence

from pumice.model.timers import backoff
from pumice.model.workload import Workload


class PreemptionHistory:
    """What `WorkloadLoopGuard` remembers of one tree. Any change of the tree's input replaces it with an empty one.

    Workloads are known by `identity`, which the Workload of a pod that was evicted passes on to that of its
    replacement. Otherwise every preemption of a plain pod would look like new input.
    """

    def __init__(self) -> None:
        self._preemptors: dict[int, list[int]] = {}
        self._winners: set[int] = set()
        self._awaiting_replacement: dict[Hashable, list[int]] = {}
        """By equivalence key."""

    def record(self, victim: Workload, preemptor: Workload, now: float) -> None:
        if victim.identity in self._winners:
            victim.reversals += 1
            if victim.reversals > 1:
                victim.borrow_backoff_until = now + backoff(victim.reversals - 1, 600.0, 3600.0)
        self._winners.add(preemptor.identity)
        self._preemptors.setdefault(victim.identity, []).append(preemptor.identity)

    def retract(self, victim: Workload) -> None:
        """Forget the victim's last preemption, which never took place."""
        victim.replaceable = False
        del self._preemptors.get(victim.identity, [])[-1:]

    def preemptors_of(self, victim: Workload) -> Sequence[int]:
        """The identity of each Workload that has preempted this one."""
        return self._preemptors.get(victim.identity, ())

    def expect_replacement(self, evicted: Workload, key: Hashable) -> None:
        """Note that a plain pod is evicted, so that its Workload will go and an equivalent one will come."""
        evicted.replaceable = True
        self._awaiting_replacement.setdefault(key, []).append(evicted.identity)

    def adopt_replacement(self, new: Workload, key: Hashable) -> bool:
        """Give a new Workload the identity of the one that it replaces. Returns whether there was one."""
        if identities := self._awaiting_replacement.get(key):
            new.identity = identities.pop()
            return True
        return False
