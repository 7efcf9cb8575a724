"""Takes up the claims and evictions that an earlier process left in the API server."""

from pumice.errors import InputError
from pumice.eviction.bill import CHOICES
from pumice.eviction.candidates import Candidates
from pumice.eviction.evictor import Evictor
from pumice.eviction.planner import EvictionPlanner
from pumice.manifests import claim_annotation
from pumice.manifests.claim_annotation import CLAIM, StoredClaim, StoredDeviceClaim
from pumice.manifests.kinds import POD, POD_GROUP, Object
from pumice.manifests.meta import annotations_of, condition_of
from pumice.manifests.store import Store
from pumice.model.cluster import Cluster
from pumice.model.job import Job, by_job
from pumice.model.lost_work import Account
from pumice.model.node import Node
from pumice.model.task import RUNNING, Task
from pumice.model.transaction import Transaction
from pumice.model.values import parse_time
from pumice.model.victim import Victim, running_tasks
from pumice.placement.placer import Placer
from pumice.session.eviction_terms import Cause
from pumice.session.nominations import Nominations
from pumice.session.statement import Statements


class Resume:
    """Runs once, before the first cycle of a process."""

    def __init__(
        self,
        cluster: Cluster,
        store: Store,
        placer: Placer,
        nominations: Nominations,
        evictor: Evictor,
        planner: EvictionPlanner,
        statements: Statements,
    ) -> None:
        self._cluster = cluster
        self._store = store
        self._placer = placer
        self._nominations = nominations
        self._evictor = evictor
        self._planner = planner
        self._statements = statements

    def run(self, now: float) -> None:
        cluster = self._cluster
        holders: list[tuple[Job | None, Object]] = [
            (cluster.jobs.get(key), group)
            for key, group in self._store.all(POD_GROUP).items()
            if CLAIM in annotations_of(group)
        ]
        for pod in self._store.all(POD).values():
            if CLAIM in annotations_of(pod) and (task := cluster.tasks.get(pod["metadata"]["uid"])):
                holders.append((task.job, pod))
        stored = [(job, claim) for job, holder in holders if job and (claim := claim_annotation.decode(holder))]
        self._finish_marked()
        for job, claim in stored:
            if not (job.claim or job.problem):
                try:
                    with self._nominations.passed_by(job):
                        self._restore(job, claim, now)
                except Exception as error:  # Without its claim, the job plans again.
                    cluster.failures.report("resume", job.key, error, job)

    def _finish_marked(self) -> None:
        """Evict the pods that are marked as victims, and the rest of any gang that cannot spare them.

        The mark is in a pod's status, which only the system writes, so it shows that the vetoes were asked.
        """
        tasks = self._cluster.tasks.values()
        marked = [task for task in tasks if task.job and task.state is RUNNING and claim_annotation.is_marked(task.pod)]
        for job, own in by_job(marked).items():
            whole = self._evictor.victims_for(Transaction(self._cluster), None).plugins_can_spare(job, own) is False
            told = Account.read((condition_of(own[0].pod, "DisruptionTarget") or {}).get("message", ""))
            cause = Cause("resume", told.why, choice=told.choice)
            self._evictor.complete(Victim(job, running_tasks(job) if whole else own, whole=whole), cause)

    def _restore(self, job: Job, stored: StoredDeviceClaim, now: float) -> None:
        try:
            expires = parse_time(stored.expires)
        except InputError:
            return
        placements = self._placements(job, stored)
        if not placements or expires <= now or (job.workload and not job.admitted):
            return
        for task, node in placements.items():
            self._cluster.devices.prefer(task, node, stored.devices.get(task.name, ()))
        with self._statements.open() as statement:
            search = self._take_victims(statement.transaction, job, placements, stored)
            if self._placer.refusal(job, list(placements)) or not self._placer.place_again(
                statement.transaction, placements
            ):
                return
            self._cluster.admit(job)
            message = f"evicted for {job.key} ({stored.action}) in queue {job.queue.name}"
            cause = Cause(stored.action, message, choice=CHOICES["resume"])
            causes = {
                other: cause._replace(
                    action=search.bid_against(other).action if search.actions else stored.action, plugin=plugin
                )
                for other, plugin in (search.granted_by.items() if search else ())
                if search
            }
            self._statements.commit(statement, job, cause._replace(by_job=causes), search)
        if job.claim:
            job.claim.expire_by(expires)

    def _placements(self, job: Job, stored: StoredClaim) -> dict[Task, Node]:
        pending, nodes = {task.name: task for task in job.pending}, self._cluster.nodes.by_name
        return {
            pending[name]: node
            for node_name, names in stored.nodes.items()
            for name in names
            if name in pending and (node := nodes.get(node_name)) and node.exists
        }

    def _take_victims(
        self, transaction: Transaction, job: Job, placements: dict[Task, Node], stored: StoredClaim
    ) -> Candidates | None:
        """Take the listed victims that are still granted, as anyone can write a claim. Returns the search."""
        listed = [task for uid in stored.victims if (task := self._cluster.tasks.get(uid)) and task.state is RUNNING]
        candidates = self._planner.candidates_among(transaction, job, placements, listed) if listed else None
        if candidates is None:
            return None
        granted = set() if candidates.refusal else set(candidates.pool.tasks)
        for victim in candidates.offer(task for task in listed if task in granted):
            transaction.take(victim)
        if candidates.limit():
            transaction.rollback()
        return candidates
