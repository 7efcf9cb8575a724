"""Takes up the claims and evictions that an earlier process left in the API server."""

from pumice.errors import InputError
from pumice.eviction.candidates import Candidates
from pumice.eviction.pools import Pools
from pumice.hooks.answers import Bid, Victim
from pumice.manifests import claim_annotation
from pumice.manifests.claim_annotation import CLAIM
from pumice.manifests.kinds import POD, POD_GROUP, Object
from pumice.manifests.meta import annotations_of, condition_of
from pumice.model.job import Job
from pumice.model.resources import total_of
from pumice.model.task import RUNNING
from pumice.model.values import parse_time
from pumice.session.decisions import by_job
from pumice.session.session import Session


def resume(session: Session) -> None:
    found: list[tuple[Job | None, Object]] = [
        (session.jobs.get(key), group)
        for key, group in session.objects(POD_GROUP).items()
        if CLAIM in annotations_of(group)
    ]
    for pod in session.objects(POD).values():
        if CLAIM in annotations_of(pod) and (task := session.tasks.get(pod["metadata"]["uid"])):
            found.append((task.job, pod))
    stored = [(job, claim) for job, holder in found if job and (claim := claim_annotation.decode(holder))]
    _finish_marked(session)
    for job, claim in stored:
        if not (job.claim or job.problem):
            _restore(session, job, claim)


def _finish_marked(session: Session) -> None:
    """A mark is in the pod's status, which only the system writes, so it can be trusted. Its gang may be half gone."""
    marked = [
        task
        for task in session.tasks.values()
        if task.job and task.state is RUNNING and claim_annotation.is_marked(task.pod)
    ]
    for job, tasks in by_job(marked).items():
        whole = session._hooks.of["can_spare"] and not job.is_whole(without=tasks) and _cuts_gangs(session)
        lot = tuple(task for task in job.tasks.values() if task.state is RUNNING) if whole else tuple(tasks)
        with session.statement() as statement:
            statement.evict(Victim(job, lot, whole=bool(whole)))
            statement.commit_evictions(
                "resume", (condition_of(tasks[0].pod, "DisruptionTarget") or {}).get("message", "")
            )


def _cuts_gangs(session: Session) -> bool:
    return all(hooks["can_spare"] for hooks in session._hooks.about_victims.values())


def _restore(session: Session, job: Job, stored: claim_annotation.StoredClaim) -> None:
    try:
        expires = parse_time(stored.expires)
    except InputError:
        return
    pending, nodes = {task.name: task for task in job.pending}, session.nodes
    seats = {
        pending[name]: node
        for node_name, names in stored.nodes.items()
        for name in names
        if name in pending and (node := nodes.get(node_name))
    }
    if not seats or expires <= session.now or not (job.admitted or not job.workload):
        return
    request = total_of(task.request for task in seats)
    listed = [task for uid in stored.victims if (task := session.tasks.get(uid)) and task.state is RUNNING]
    with session.statement() as statement:
        plugin = ""
        if listed and not job.workload:
            kind = "reclaim" if "reclaim" in stored.action else "preempt"
            action = next((action for action in session._actions if getattr(action, "kind", None) == kind), None)
            bid = Bid(kind, job, request)  # type: ignore[arg-type]
            candidates = Candidates(session, statement, bid, Pools(session), getattr(action, "whole_gangs", False))
            allowed = set(candidates.pool.tasks) if action and not candidates.refusal else set()
            for victim in candidates.units(task for task in listed if task in allowed):
                candidates.take(victim)
            plugin = candidates.granted_by
        if session._placer.check(job, list(seats)) or not session._placer.seat_again(statement, seats):
            return
        job.admitted = True
        statement.commit(
            job, stored.action, f"evicted for {job.key} ({stored.action}) in queue {job.queue.name}", plugin
        )
    if job.claim:
        job.claim.expires = min(job.claim.expires, expires)
