"""The nodes as they will be once admitted pods have arrived and evicted ones have gone, on paper.

Pods that do not exist yet have stand-ins made from their templates. These stay seated from one question to the next,
so that a burst of admissions does not place every earlier Workload again for each new one.
"""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pumice.manifests.kueue.names import POD_SET, WORKLOAD_NAME
from pumice.manifests.kueue.pods import flavored, stand_in
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.task import BINDING, LEAVING, RUNNING, Task
from pumice.model.workload import Reservation, Workload
from pumice.session.statement import Statement

if TYPE_CHECKING:
    from pumice.session.session import Session


class Seating:
    """Leaving its `with` block restores the model."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._cluster = session._cluster
        self._undo = ExitStack()
        self._statement: Statement | None = None
        self._gone: list[Job] = []
        self._seated: list[tuple[Job, Workload, Reservation]] = []
        self._foreign: dict[str, list[Task]] | None = None
        """The pods of other schedulers, by the key of the Workload that they name."""

    def __enter__(self) -> None:
        self._foreign = None

    def __exit__(self, *_: object) -> None:
        self.clear()

    def objection(self, job: Job, workload: Workload, wanted: Reservation, without: Collection[Job]) -> Reason | None:
        """Why this Workload's pods would not fit too, even once `without` have gone."""
        statement = self._arrange(list(dict.fromkeys((*without, *self._cluster.ledger.leaving))), job)
        mark = statement.mark()
        try:
            return self._seat(statement, job, workload, wanted)
        finally:
            statement.rollback(mark)
            if without:
                self.clear()  # The search that asked is about to give their pods back.

    def clear(self) -> None:
        if self._statement:
            self._undo.close()
            self._statement, self._seated = None, []

    def _arrange(self, gone: list[Job], asker: Job) -> Statement:
        unseated = self._cluster.ledger.unplaced
        coming = [
            (job, job.workload, held)
            for job in unseated
            if job.workload and (held := job.workload.reservation or job.workload.claim)
            if job is not asker and job not in gone
        ]
        if gone != self._gone or coming[: len(self._seated)] != self._seated:
            self.clear()
        if self._statement is None:
            self._statement, self._gone = self._undo.enter_context(self._session.statement()), gone
            for task in (task for job in gone for task in self._pods_of(job) if task.state in (BINDING, RUNNING)):
                self._statement._move(task, LEAVING, task.node)
        for job, workload, held in coming[len(self._seated) :]:
            self._seat(self._statement, job, workload, held)
            if job in unseated:
                self._seated.append((job, workload, held))
        return self._statement

    def _seat(self, statement: Statement, job: Job, workload: Workload, held: Reservation) -> Reason | None:
        cluster = self._cluster
        tasks = list(self._missing(job, workload, held))
        if not tasks:
            cluster.ledger.unplaced.pop(job, None)
            return None
        double = Job(job.namespace, job.name, QuotaQueue(held.queue.name, "ClusterQueue"))
        double.priority, double.labels, double.annotations = job.priority, job.labels, job.annotations
        vars(double).update(admitted=True, min_member=len(tasks))
        double.workload = Workload(workload.serial)
        double.workload.pod_sets, double.workload.reservation = workload.pod_sets, held
        double.workload.requests = workload.requests
        for task in tasks:
            task.job = double
            cluster.add_task(task)
            statement.on_rollback(lambda task=task: cluster.remove_task(task))  # type: ignore[misc]
        return statement.place_job(double, tasks)

    def _missing(self, job: Job, workload: Workload, held: Reservation) -> Iterator[Task]:
        seated = [task for task in self._pods_of(job) if task.state.stays] if held is workload.reservation else []
        for allotment in held.allotments:
            if (name := allotment.name) not in workload.templates:
                continue  # It was admitted before its spec became unreadable.
            there = sum((task.role if task.job else task.labels.get(POD_SET, name)) == name for task in seated)
            # More pods than the nodes have places for cannot fit, however many more there are.
            most = self._cluster.nodes.total.get("pods", 0) + 1
            for index in range(there, min(allotment.count, most)):
                task = stand_in(job, name, workload.templates[name], index)
                task.node_rules = flavored(task.node_rules, held, name)
                yield task

    def _pods_of(self, job: Job) -> list[Task]:
        if self._foreign is None:
            self._foreign = {}
            for task in self._cluster.tasks.values():
                if task.job is None and (name := task.annotations.get(WORKLOAD_NAME)):
                    self._foreign.setdefault(f"{task.namespace}/{name}", []).append(task)
        return [*job.tasks.values(), *self._foreign.get(job.key, ())]
