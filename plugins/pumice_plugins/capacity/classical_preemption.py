"""Whom a Workload may preempt when fair sharing is off: Kueue's classical preemption."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from pumice.api.kueue import Candidate, Demand, QuotaQueue, Rules, Run
from pumice_plugins.capacity.candidates import OWN, RECLAIMED, WHILE_BORROWING, borrowers, candidate, eligible, merged
from pumice_plugins.capacity.pooling import available, fits, has_unused, passed_up, within_quota


class ClassicalPreemption:
    """Finds the queues that one claimant may take from, and offers their Workloads to the search for victims."""

    def __init__(self, demand: Demand, rules: Rules) -> None:
        self.demand = demand
        self.rules = rules
        self.debtors: list[QuotaQueue] = []
        """Other queues with candidates, which borrow from a subtree whose own quota would hold the claimant."""
        self.fellow_borrowers: list[QuotaQueue] = []
        """Other queues with candidates, which borrow where the claimant would borrow too."""
        own, is_entitled, request = demand.queue, False, demand.usage
        self.takes_from_fellows = own.policy.preempts_to_borrow or has_unused(own, demand.contested)
        """The claimant may preempt in order to borrow, or could come within its quota by preempting in its queue."""
        for below, above in pairwise(own.path) if own.policy.within_cohort != "Never" else ():
            is_entitled = is_entitled or within_quota(below, request)
            request = passed_up(below, request)
            for queue in borrowers(above, demand.contested, below) if is_entitled or self.takes_from_fellows else ():
                if next(eligible(queue, demand, rules), None):
                    (self.debtors if is_entitled else self.fellow_borrowers).append(queue)

    def runs(self) -> list[Run]:
        """The searches to try in turn: at most one in which the claimant may end up borrowing, and one in which it may
        not.
        """
        queue, usage, runs = self.demand.queue, self.demand.usage, []
        has_others = bool(self.debtors or self.fellow_borrowers)
        if not has_others and next(eligible(queue, self.demand, self.rules), None) is None:
            return []
        borrows_freely = queue.policy.preempts_to_borrow
        order: tuple[bool, ...] = (True, False)
        if not has_others or not self.takes_from_fellows:
            order = (True,)
        elif not borrows_freely and not self.debtors:
            order = (False, True)
        for borrowing in order:
            if borrowing:
                own_queue_only = not (self.debtors or (self.fellow_borrowers and borrows_freely))
                if not own_queue_only or self._own_queue_can_free(
                    {key: usage[key] - available(queue, key) for key in self.demand.contested}
                ):
                    runs.append(Run(self._candidates(borrowing), lambda: fits(queue, usage)))
            elif self._own_queue_can_free(
                {key: queue.planned.get(key, 0) + n - queue.deserved[key] for key, n in usage.items()}
            ):
                runs.append(Run(self._candidates(borrowing), self._fits_without_borrowing()))
        return runs

    def _fits_without_borrowing(self) -> Callable[[], bool]:
        """The goal that the claimant fits, and borrows nothing for as long as another queue loses a Workload to it."""
        queue, usage = self.demand.queue, self.demand.usage
        before = [(other, dict(other.planned)) for other in (*self.debtors, *self.fellow_borrowers)]
        return lambda: (
            fits(queue, usage)
            and (within_quota(queue, usage) or all(other.planned == planned for other, planned in before))
        )

    def _own_queue_can_free(self, amounts: dict[str, int]) -> bool:
        """Whether the candidates in the claimant's queue hold this much. If not, a search among them is skipped."""
        missing = {key: amount for key, amount in amounts.items() if amount > 0}
        for holder in eligible(self.demand.queue, self.demand, self.rules) if missing else ():
            held = candidate(holder, OWN).usage
            if not (missing := {key: n - held.get(key, 0) for key, n in missing.items() if n > held.get(key, 0)}):
                break
        return not missing

    def _candidates(self, borrowing: bool) -> Iterator[Candidate]:
        demand, policy = self.demand, self.demand.queue.policy
        if self.debtors:
            yield from self._from_other_queues(self.debtors)
        threshold = demand.job.priority - 1
        if policy.max_victim_priority is not None:
            threshold = min(threshold, policy.max_victim_priority)
        for found in (
            self._from_other_queues(self.fellow_borrowers) if policy.preempts_to_borrow or not borrowing else ()
        ):
            if policy.preempts_to_borrow and found.job.priority <= threshold:
                yield found._replace(reason=WHILE_BORROWING)
            elif not borrowing:
                yield found
        for holder in eligible(demand.queue, demand, self.rules):
            yield candidate(holder, OWN)

    def _from_other_queues(self, queues: Sequence[QuotaQueue]) -> Iterator[Candidate]:
        demand = self.demand
        branches = {queue: queue.path[: len(queue.path_below(demand.queue))] for queue in queues}
        holders = {queue: eligible(queue, demand, self.rules) for queue in queues}
        return merged(holders, branches, demand.contested, RECLAIMED)
