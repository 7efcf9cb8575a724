"""Claims on quota: quota that is held for a Workload until those that are leaving have given it up."""

from typing import NamedTuple

from pumice.admission.context import AdmissionContext
from pumice.admission.proposals import is_viable, propose
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.records import ClaimDropped
from pumice.model.transaction import Transaction
from pumice.model.workload import Reservation, Workload


class Claimant(NamedTuple):
    """A Workload with its claim."""

    job: Job
    workload: Workload
    claim: Reservation


class QuotaClaims:
    """The claims in one tree."""

    def __init__(self, context: AdmissionContext, queues: list[QuotaQueue]) -> None:
        self._context = context
        self._queues = queues

    def drop_void(self) -> None:
        """After an edit, a restart or an overdue eviction, a claim may no longer fit. The latest gives way first."""
        for job, workload, claim in reversed(self._oldest_first()):
            if not self._still_fits(claim):
                self._drop(job, workload, "the quota that it had claimed is no longer there")

    def _drop(self, job: Job, workload: Workload, why: str) -> None:
        context = self._context
        context.drop_claim(job, workload)
        context.ledger.set_first_in_line(job, workload, True)
        context.outbox.records.append(ClaimDropped(job.key, why))

    def ready(self) -> list[Claimant]:
        """The claimants whose quota is free now, all at once."""
        if not (claimants := self._oldest_first()):
            return []
        context, ready, behind = self._context, [], False
        with Transaction(context.cluster) as transaction:
            for claimant in claimants:
                job, workload, claim = claimant
                if job.verdict.reason is None:
                    context.explain_claim(job, claim.queue, list(workload.victims))
                # While its own victims remain, any free quota may have been freed for an earlier claim.
                # And victims that go for their nodes would be spared if it were admitted before its claim is stored.
                is_early = behind or (claim.queue.checks_nodes and not claim.recorded)
                if (is_early and workload.victims) or not context.fits(claim.queue, claim.usage, "present"):
                    behind = True
                else:
                    ready.append(claimant)
                    transaction.use_quota(claim.queue, claim.usage, "present")
        return ready

    def admit(self, claimant: Claimant) -> None:
        """Turn a claim into a reservation. Its victims may have freed a better flavor, or room for more of its pods."""
        job, workload, claim = claimant
        context, queue, allotments = self._context, claim.queue, claim.allotments
        if not workload.victims and _could_be_bettered(workload, claim):
            with Transaction(context.cluster) as transaction:
                transaction.free_quota(queue, claim.usage)
                fresh = propose(context, job, workload, queue, evicting=False)
            if is_viable(fresh) and context.fits(queue, fresh.usage, "present"):
                allotments = fresh.allotments
        if not claim.recorded or allotments != claim.allotments:
            context.drop_claim(job, workload)
        if not context.reserve(job, workload, queue, allotments, claim=claim):
            self._drop(job, workload, "the nodes that it had claimed have no room for it any more")

    def _oldest_first(self) -> list[Claimant]:
        found = [
            Claimant(job, its, its.claim) for queue in self._queues for job, its in queue.claimants.items() if its.claim
        ]
        return sorted(found, key=lambda claimant: claimant.claim.serial)

    def _still_fits(self, claim: Reservation) -> bool:
        if claim.queue.inactive or not claim.usage.keys() <= claim.queue.deserved.keys():
            return False
        with Transaction(self._context.cluster) as transaction:
            transaction.free_quota(claim.queue, claim.usage)
            return self._context.fits(claim.queue, claim.usage)


def _could_be_bettered(workload: Workload, claim: Reservation) -> bool:
    """Whether there are other flavors to choose from, or the claim is for other counts of pods than are asked."""
    has_choice = any(len(group.flavors) > 1 for group in claim.queue.policy.groups)
    return has_choice or [each.count for each in claim.allotments] != [each.count for each in workload.pod_sets]
