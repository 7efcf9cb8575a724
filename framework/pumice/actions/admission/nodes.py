"""Whether a Workload's pods would fit on the nodes, tried on paper with stand-ins made from its templates."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from pumice.actions.admission.desk import Desk
from pumice.manifests.kueue.names import POD_SET, WORKLOAD_NAME
from pumice.manifests.kueue.pods import flavored, stand_in
from pumice.model.job import Job
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.task import BINDING, LEAVING, RUNNING, Task
from pumice.model.workload import Reservation, Workload
from pumice.session.statement import Statement
from pumice.session.workload_hooks import Proposal


class NodeFit:
    def __init__(self, desk: Desk, proposal: Proposal) -> None:
        self._desk = desk
        self._proposal = proposal
        self._wanted = Reservation(proposal.queue, proposal.allotments, 0, 0)
        self._foreign: dict[str, list[Task]] | None = None

    @classmethod
    def needed_for(cls, desk: Desk, proposal: Proposal) -> "NodeFit | None":
        """Where a ClusterQueue opts in; and, as in Kueue, for flavors that have a topology."""
        queue = proposal.queue
        if not queue.checks_nodes:
            return None
        flavors = (queue.flavors[name] for allotment in proposal.allotments for name in allotment.flavors.values())
        has_nodes = bool(desk.cluster.nodes.by_name)
        needed = queue.policy.fits_nodes or (has_nodes and any(flavor.topology for flavor in flavors))
        return cls(desk, proposal) if needed else None

    def objection(self, without: Iterable[Job]) -> Reason | None:
        """Why it would not fit once these have gone, and those that were admitted before it have arrived."""
        desk, proposal, gone = self._desk, self._proposal, dict.fromkeys((*without, *self._desk.ledger.leavers))
        with ExitStack() as undo:
            statement = undo.enter_context(desk.session.statement())
            for job in gone:
                for task in self._pods_of(job):
                    if task.state in (BINDING, RUNNING):
                        statement._move(task, LEAVING, task.node)
            for job in list(desk.ledger.unseated):
                held = job.workload and (job.workload.reservation or job.workload.claim)
                if job.workload and held and job not in gone and job is not proposal.job:
                    self._seat(statement, job, job.workload, held)
            reason = self._seat(statement, proposal.job, proposal.workload, self._wanted)
        if reason is None:
            return None
        desk.watch(proposal.queue, reason)
        code = "WaitingForNodes" if proposal.queue.policy.fits_nodes else "TopologyPlacementFailed"
        return replace(reason, message=f"its pods would not fit on the nodes: {reason}", code=code, permanent=False)

    def _seat(self, statement: Statement, job: Job, workload: Workload, held: Reservation) -> Reason | None:
        cluster = self._desk.cluster
        tasks = list(self._missing(job, workload, held))
        if not tasks:
            cluster.ledger.unseated.pop(job, None)
            return None
        double = Job(job.namespace, job.name, QuotaQueue(held.queue.name, "ClusterQueue"))
        double.priority, double.labels, double.annotations = job.priority, job.labels, job.annotations
        double.admitted, double.min_member = True, len(tasks)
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
            most = self._desk.cluster.nodes.total.get("pods", 0) + 1
            for index in range(there, min(allotment.count, most)):
                task = stand_in(job, name, workload.templates[name], index)
                task.node_rules = flavored(task.node_rules, held, name)
                yield task

    def _pods_of(self, job: Job) -> list[Task]:
        if self._foreign is None:
            self._foreign = {}
            for task in self._desk.cluster.tasks.values():
                if task.job is None and (name := task.annotations.get(WORKLOAD_NAME)):
                    self._foreign.setdefault(f"{task.namespace}/{name}", []).append(task)
        return [*job.tasks.values(), *self._foreign.get(job.key, ())]
