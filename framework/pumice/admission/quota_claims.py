"""The claims in one tree: quota that is held for a Workload until those that are leaving have given it up."""

from pumice.admission.context import Desk
from pumice.admission.proposals import is_viable, propose
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.records import ClaimDropped
from pumice.model.workload import Reservation, Workload

Claimant = tuple[Job, Workload, Reservation]


class Claims:
    def __init__(self, desk: Desk, queues: list[QuotaQueue]) -> None:
        self._desk = desk
        self._queues = queues

    def _all(self) -> list[Claimant]:
        found = [
            (job, each, each.claim) for queue in self._queues for job, each in queue.claimants.items() if each.claim
        ]
        return sorted(found, key=lambda claimant: claimant[2].serial)

    def drop_void(self) -> None:
        """After an edit, a restart or an overdue eviction, a claim may no longer fit. The latest gives way first."""
        for job, workload, claim in reversed(self._all()):
            if not self._stands(claim):
                self._desk.drop_claim(job, workload)
                with self._desk.ledger.editing(job, workload):
                    workload.first_in_line = True
                self._desk.session._records.append(ClaimDropped(job.key, "taken"))

    def _stands(self, claim: Reservation) -> bool:
        if claim.queue.inactive or not claim.usage.keys() <= claim.queue.deserved.keys():
            return False
        claim.queue.charge(claim.usage, -1)
        fits = self._desk.fits(claim.queue, claim.usage)
        claim.queue.charge(claim.usage, 1)
        return fits

    def ripe(self) -> list[Claimant]:
        """Those whose quota is free now, all at once."""
        desk, ripe, behind = self._desk, [], False
        for job, workload, claim in self._all():
            victims = workload.victims
            if job.verdict.reason is None:
                desk.explain_claim(job, claim.queue, list(victims))
            # While its own victims remain, any free quota may have been freed for an earlier claim.
            if (behind and victims) or not desk.fits(claim.queue, claim.usage, "present"):
                behind = True
            else:
                ripe.append((job, workload, claim))
                claim.queue.charge(claim.usage, 1, "present")
        for _, _, claim in ripe:
            claim.queue.charge(claim.usage, -1, "present")
        return ripe

    def redeem(self, job: Job, workload: Workload, claim: Reservation) -> None:
        """Its victims may have freed a flavor that it prefers, or room for more of its pods."""
        desk, queue, allotments = self._desk, claim.queue, claim.allotments
        if not workload.victims:
            queue.charge(claim.usage, -1)
            fresh = propose(desk, job, workload, queue, evicting=False)
            queue.charge(claim.usage, 1)
            if is_viable(fresh) and desk.fits(queue, fresh.usage, "present"):
                allotments = fresh.allotments
        if not claim.recorded or allotments != claim.allotments:
            desk.drop_claim(job, workload)
        desk.reserve(job, workload, queue, allotments)
