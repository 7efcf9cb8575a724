"""The flavors on which a Workload fits the free quota, without preempting."""

from collections.abc import Iterator

from msgspec import structs

from pumice.hooks.dispatch import Hooks
from pumice.hooks.workload_answers import Attempt, Cursor, Proposal, Rules
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.workload import Workload


class FreeQuota:
    """Makes proposals for the fewest pods that a Workload would accept. They are for trials, and are never served."""

    def __init__(self, hooks: Hooks, rules: Rules, *, admits_partly: bool) -> None:
        self._hooks = hooks
        self._rules = rules
        self._admits_partly = admits_partly

    def proposals(self, job: Job, workload: Workload, queue: QuotaQueue) -> Iterator[Proposal]:
        """Those that fit, flavor after flavor."""
        ask, pod_sets = self._hooks.ask, workload.pod_sets
        if self._admits_partly:
            pod_sets = tuple(structs.replace(each, count=each.min_count) for each in pod_sets)
        cursor: Cursor = ()
        tried: set[Cursor] = set()
        while cursor not in tried:
            tried.add(cursor)
            attempt = Attempt(job, workload, queue, pod_sets, cursor, lambda demand, measure: ((), measure()))
            if (proposal := ask.assign_flavors(attempt, self._rules)) is None:
                return
            if proposal.reason is None and ask.quota_fits(queue, proposal.usage, "planned") is not False:
                yield proposal
            cursor = proposal.cursor
