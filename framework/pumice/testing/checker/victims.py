"""What holds for every eviction, whichever action or plugin decides it: vetoes, priority, and whole gangs."""

from collections.abc import Collection, Sequence

from pumice.model.records import Evicted, Record
from pumice.testing.checker.amounts import is_true
from pumice.testing.checker.coverage import Check
from pumice.testing.checker.errors import BrokenPromise
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.moment import Moment
from pumice.testing.checker.pods import Placements, Pod, without


class VictimChecker:
    """Checks the victims of one cycle. Make it before the cycle's decisions are replayed."""

    def __init__(self, moment: Moment, records: Sequence[Record]) -> None:
        self._moment = moment
        evictions = [record for record in records if isinstance(record, Evicted)]
        self._clean_ups = {record.job for record in evictions if self._is_clean_up(record)}
        self._evicted_workloads = {record.job for record in evictions if record.workload}
        self._gone: list[Pod] = []
        """The pods of the Workloads that were evicted so far. They stay placed until their jobs' controllers act."""
        self._actions: dict[Job, str] = {}
        """The action that took pods from each job."""

    def check_pods(self, pods: Sequence[Pod], action: str, claimant: Job | None, placements: Placements) -> None:
        """Call it for each unit. `placements` includes the unit, and none of the victims before it."""
        moment = self._moment
        for job in moment.world.gangs_of(pods):
            if job.key in self._clean_ups:
                continue
            self._actions[job] = action
            unit = [pod for pod in pods if pod in job.pods]
            self._check_vetoes(job, unit, action, placements)
            outranks = claimant and job.queue == claimant.queue and job.priority > claimant.priority
            if claimant and outranks and moment.policy.has("priority"):
                raise BrokenPromise(3, "a job preempts one of higher priority", f"{unit} for {claimant.key}")

    def check_workload(self, record: Evicted) -> None:
        world = self._moment.world
        job = world.workloads.get(record.job) or world.workload(record.job)
        # After a timeout, a failed admission check or a stopped queue, the record only reports what the API shows.
        if job.admitted and job.key not in self._clean_ups:
            placements = without(world.placements, self._gone)
            unit = [pod for pod in job.among(placements) if pod.node]
            self._check_vetoes(job, unit, record.action, placements)
            self._gone += unit

    def check_gangs(self, claimed: Collection[str]) -> None:
        """Call it at the end of the cycle, with the UIDs of the pods that have only claimed their nodes."""
        moment = self._moment
        for job, action in self._actions.items():
            # No flag lets a gang be split. A Workload that loses its admission loses its other pods too.
            if moment.policy.has("gang") and job.key not in self._evicted_workloads:
                moment.coverage.count(Check.GANG_GOES_WHOLE)
                left = job.among(moment.world.placements)
                if any(pod.uid not in claimed for pod in left) and not job.is_whole(left):
                    raise BrokenPromise(1, "a gang loses part of its minimum", f"{left} remain after {action}")

    def _check_vetoes(self, job: Job, unit: Sequence[Pod], action: str, placements: Placements) -> None:
        self._moment.coverage.count(Check.VETOES)
        if veto := self._moment.vetoes.certain(job, unit, action, placements):
            raise BrokenPromise(2, "a veto is ignored", f"{action} evicts {list(unit)} of {job.key}, but {veto}")

    def _is_clean_up(self, record: Evicted) -> bool:
        """Whether the eviction only finishes what went wrong or was begun earlier, which no veto can stop.

        That is so for the rollback of a gang of which only part is bound, and for pods that an earlier process had
        marked, with the rest of their gang. The name of the action alone is not enough: any action can use it.
        """
        world = self._moment.world
        job = world.jobs.get(record.job) or world.workloads.get(record.job)
        if job and record.action == "rollback":
            return not job.is_whole(pod for pod in job.among(world.placements) if pod.node)
        marked = (is_true(pod.obj, "DisruptionTarget") for pod in (job.among(world.placements) if job else ()))
        return record.action == "resume" and any(marked)
