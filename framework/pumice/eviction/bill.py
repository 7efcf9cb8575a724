"""What one decision's victims lose, with each pod counted once, and why they were chosen."""

from collections.abc import Sequence

from pumice.eviction.loss import Losses
from pumice.model.job import Job
from pumice.model.lost_work import NO_WORK, LostWork
from pumice.model.records import LET_GO, OVERRUN
from pumice.model.task import LEAVING, Task
from pumice.model.victim import Victim, running_tasks

CHOICES = {
    "converge": "at the lowest priority that suffices, these victims lose the least work that the search found",
    OVERRUN: "of the pods that have overrun, these lose the least work that the search found",
    LET_GO: "all pods of a broken gang go together",
    "rollback": "all pods of a half-bound gang go together",
    "resume": "it was chosen before the scheduler restarted",
}
"""Why these victims, for the built-in actions that have the same answer every time."""


class Bill:
    """Prices victims that have just been taken. What falls with a job's victims is added to the first of them."""

    def __init__(self, victims: Sequence[Victim], losses: Losses) -> None:
        self.of_victim: dict[Victim, LostWork] = {}
        self.of_job: dict[Job, LostWork] = {}
        self._losses = losses
        # The pods whose binds were never sent are pending again.
        leaving = {victim: [task for task in victim.tasks if task.state is LEAVING] for victim in victims}
        self._counted = {task for tasks in leaving.values() for task in tasks}
        by_job: dict[Job, list[Victim]] = {}
        for victim, tasks in leaving.items():
            if tasks:
                by_job.setdefault(victim.job, []).append(victim)
                self.of_victim[victim] = losses.work_of(tasks)
        for job, own in by_job.items():
            tasks = [task for victim in own for task in leaving[victim]]
            if job.workload and job.workload.eviction:  # Its pods were counted when it lost its admission.
                self.of_job[job] = losses.work_of(tasks)
                self.of_victim |= dict.fromkeys(own, NO_WORK)
                continue
            self.of_victim[own[0]] += self._falling_with(job, tasks, any(victim.whole for victim in own))
            self.of_job[job] = sum((self.of_victim[victim] for victim in own), NO_WORK)

    def _falling_with(self, job: Job, tasks: list[Task], whole: bool) -> LostWork:
        """A Workload that loses any pod loses its admission, and so all of them."""
        if job.workload:
            tasks, whole = [*tasks, *running_tasks(job)], True
        more = [task for task in self._losses.falling_with(job, tasks, whole) if task not in self._counted]
        self._counted.update(more)
        return self._losses.work_of(more, quota_of=job)
