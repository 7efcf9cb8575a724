"""Claims on nodes: room that a job holds until the pods in its way have gone.

Claimed tasks count on their nodes and in their queues like running ones, so nothing of Pumice's can take the room.
Each cycle starts the claims that it can, and drops those that can no longer be served.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from pumice.hooks.dispatch import Hooks
from pumice.model import pod_evictions
from pumice.model.changes import EVERYTHING, FREED
from pumice.model.cluster import Cluster
from pumice.model.device_users import waits_for_leaver
from pumice.model.job import Claim, Job
from pumice.model.node import IntArray, Node
from pumice.model.reasons import DEPARTURE, FOREIGN_POD, PLACEMENT, Reason
from pumice.model.records import ClaimDropped, Claimed
from pumice.model.resources import PODS
from pumice.model.task import BINDING, CLAIMED, LEAVING, PENDING, Task
from pumice.model.timers import earliest
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim
from pumice.placement.placer import Placer
from pumice.session.clock import Alarm, Clock
from pumice.session.nominations import Nominations
from pumice.session.outbox import Outbox
from pumice.session.starts import Starts, node_names

DEFAULT_TIMEOUT = 600.0

_UNCONFIRMED = Reason("waiting for evictions to be confirmed", "WaitingForVictims")
_TERMINATING = Reason("its room is held while terminating pods leave", "WaitingForVictims")


class PodClaims:
    """Makes, checks, starts and drops the claims of all jobs."""

    def __init__(
        self,
        cluster: Cluster,
        hooks: Hooks,
        placer: Placer,
        nominations: Nominations,
        starts: Starts,
        clock: Clock,
        outbox: Outbox,
        timeout: float,
    ) -> None:
        self._cluster = cluster
        self._hooks = hooks
        self._placer = placer
        self._nominations = nominations
        self._starts = starts
        self._clock = clock
        self._outbox = outbox
        self._timeout = timeout
        self._claimants: dict[Job, object] = {}
        """The jobs that have a claim, each with what its placements were last checked against."""

    def next_expiry(self) -> float | None:
        return earliest(*(job.claim.expires for job in self._claimants if job.claim))

    def extend(self, job: Job, action: str, victims: list[Victim]) -> Claim:
        """Make the job's claim, or add to the one that it has. Its tasks are CLAIMED already."""
        expires = self._clock.now + self._timeout
        claim = pod_evictions.open_claim(job, action, expires)
        if leaving := {task: victim.job for victim in victims for task in victim.tasks if task.state is LEAVING}:
            grace = max(task.grace_period for task in leaving)
            claim.extend(action, expires + grace, {task.uid: owner.key for task, owner in leaving.items()})
        self._claimants[job] = None
        return claim

    def record(self, job: Job, tasks: list[Task], action: str) -> None:
        self._outbox.records.append(Claimed(job.key, job.queue.name, action, node_names(tasks)))

    def hindrance(self, job: Job, tasks: list[Task]) -> Reason | None:
        """What keeps tasks from binding although their nodes have room."""
        if self._cluster.evictions:
            # An eviction can be refused, so the quota that it frees is not spent until it is confirmed.
            branch = (job.queue.path[:-1] or job.queue.path)[-1]
            for eviction in self._cluster.evictions.values():
                victim = eviction.task.job
                if eviction.claimant is job or (victim and branch in victim.queue.path):
                    return _UNCONFIRMED
        if self._cluster.devices.own_requests:
            if refusal := self._cluster.devices.refusal(tasks):
                return replace(refusal, permanent=True)
            if self._cluster.nodes.leaving_count and any(task.devices and waits_for_leaver(task) for task in tasks):
                return _TERMINATING
        if self._hooks.of["before_bind"]:
            answers = [self._hooks.ask.before_bind(task, task.node) for task in tasks]
            return min(filter(None, answers), key=lambda answer: not answer.permanent, default=None)
        return None

    def review(self, topics: set[str], changed: list[Job]) -> None:
        """At the start of a cycle, look at the claims that these events or these jobs' changes could affect."""
        for job in changed:
            if job.claim:
                self._claimants.setdefault(job)
        if not self._claimants:
            return
        concerns = EVERYTHING, FREED, FOREIGN_POD, DEPARTURE, *self._hooks.watching(("before_bind",))
        concerns_all, touched = not topics.isdisjoint(concerns), set(changed)
        for job in list(self._claimants):
            if job.claim is None:
                del self._claimants[job]
            elif self._clock.now >= job.claim.expires:
                self._drop(job, "its claim expired")
            elif job.problem or not self._cluster.is_attached(job) or not job.admitted:
                self._drop(job, None)
            elif concerns_all or job in touched:
                try:
                    with self._nominations.passed_by(job):
                        if self._is_in_doubt(job) or not self.try_to_start(job):
                            self._verify(job)
                except Exception as error:
                    self._cluster.failures.report("claims", job.key, error, job)
                    if job.claim:
                        self._drop(job, "Pumice failed on its claim")

    def try_to_start(self, job: Job) -> bool:
        """Bind the claimed tasks whose room is free by now, if they are enough for the gang.

        Returns False if all of the room is there and the job still could not start.
        """
        table, placements = self._cluster.nodes, _placements(job)
        reason = self.hindrance(job, list(placements))
        free = [] if reason else [task for task, node in placements.items() if table.has_arrived(task.request, node)]
        if free and (job.is_whole(without=list(placements.keys() - free)) or not job.is_whole()):
            self._start(job, placements, free)
        if job.claim:
            self._explain(job, job.claim, reason or _TERMINATING)
        return not job.claim or (len(free) < len(placements) and not (reason and reason.permanent))

    def _start(self, job: Job, placements: dict[Task, Node], free: list[Task]) -> None:
        devices = {task: task.devices for task in placements} if self._cluster.devices.own_requests else {}
        with Transaction(self._cluster) as transaction:
            for task in placements:
                transaction.move(task, PENDING, None)
            self._placer.place_again(transaction, {task: placements[task] for task in free}, only_now=True)
            for task in job.stragglers(task for task in free if task.state is BINDING):
                transaction.move(task, PENDING, None)
            started = [task for task in free if task.state is BINDING]
            if not (started and self._hooks.ready(job)):
                return
            for task, node in placements.items():
                if task.state is PENDING:
                    transaction.move(task, CLAIMED, node, devices.get(task))
                elif devices and task.devices != devices[task]:
                    return  # It has lost the devices that `before_bind` has seen.
            transaction.keep()
        if len(started) == len(placements):
            pod_evictions.end_claim(job)
            del self._claimants[job]
        self._starts.start(job, started)

    def _explain(self, job: Job, claim: Claim, reason: Reason) -> None:
        if claim.reason != reason:
            was_brief = claim.is_brief
            claim.set_reason(reason)
            (self._cluster.touch if was_brief and not claim.is_brief else self._cluster.announce)(job)
        if reason.retry_after is not None:
            self._clock.wake_at(Alarm.CLAIMS, self._clock.later(reason.retry_after))

    def _is_in_doubt(self, job: Job) -> bool:
        """Whether the claimed room may be lost, or other room be free sooner. Sums are far quicker than a trial."""
        table, placements = self._cluster.nodes, _placements(job)
        state = len(placements), job.members, job.min_member, table.spec_clock, self._cluster.queue_edits
        checked_against, self._claimants[job] = self._claimants[job], state
        if checked_against not in (None, state) or not placements:
            return True
        rows = [node.row for node in placements.values()]
        if any((table.free[name][rows] < 0).any() for name in {PODS}.union(*(task.request for task in placements))):
            return True
        arrived = all(table.has_arrived(task.request, node) for task, node in placements.items())
        return not arrived and self._placer.could_fit(list(placements), None, partial(self._free_now, placements))

    def _free_now(self, placements: dict[Task, Node], resource: str) -> IntArray:
        """The room that a claimant could bind to at this moment, if it gave up what it has claimed."""
        table = self._cluster.nodes
        free = table.free[resource].copy()
        for task, node in placements.items():
            free[node.row] += 1 if resource == PODS else task.request.get(resource, 0)
        return np.minimum(free, table.idle(resource))

    def _verify(self, job: Job) -> None:
        """Keep the claim if its nodes still pass, move it if others do, and start it if it can start."""
        placements = _placements(job)
        if not placements:
            self._drop(job, None)
        elif not self._keep_or_move(job, placements):
            self._drop(job, "the room that it had claimed was lost")
        elif not self._hooks.ready(job):
            self._drop(job, None)
        else:
            self.try_to_start(job)

    def _keep_or_move(self, job: Job, placements: dict[Task, Node]) -> bool:
        """Returns whether the claimant still has room, on the same nodes or on others."""
        placer, tasks = self._placer, list(placements)
        devices = [task.devices for task in tasks]
        with Transaction(self._cluster) as transaction:
            for task in tasks:
                transaction.move(task, PENDING, None)
            if not job.queue.open or placer.task_refusal(tasks):
                return False
            mark = transaction.mark()
            still_fits = placer.place_again(transaction, placements)
            has_other_devices = still_fits and devices != [task.devices for task in tasks]
            if not has_other_devices:
                if still_fits and all(task.state is BINDING for task in tasks):
                    return True
                transaction.rollback(mark)
                found = placer.find_nodes(transaction, job, tasks) is None
                # Other nodes are better only if they are free already; evictions were made for these.
                if not found or (still_fits and any(task.state is CLAIMED for task in tasks)):
                    return still_fits
            for task in tasks:
                transaction.move(task, CLAIMED, task.node)
            transaction.keep()
        if job.claim and (has_other_devices or placements != _placements(job)):
            job.claim.set_recorded(False)
            self.record(job, tasks, job.claim.action)
            self._cluster.touch(job)
            for node in placements.values():
                self._cluster.note_freed(node)
            self._cluster.wake(PLACEMENT)
        return True

    def _drop(self, job: Job, setback: str | None) -> None:
        """Give the room up. After a `setback`, the job pauses before it plans again."""
        pod_evictions.drop_claim(self._cluster, job)
        del self._claimants[job]
        self._outbox.records.append(ClaimDropped(job.key, setback or "it no longer wants the room"))
        if setback:
            job.set_back(setback, self._clock.now)


def _placements(job: Job) -> dict[Task, Node]:
    return {task: task.node for task in job.tasks.values() if task.state is CLAIMED and task.node}
