"""`enqueue`: admit PodGroups to their queues, and Workloads to quota."""

from pumice.actions.allocate import closed
from pumice.actions.evict import Evicting
from pumice.admission import Admission, AdmissionArgs
from pumice.eviction.candidates import Candidates
from pumice.eviction.pools import Pools
from pumice.hooks.answers import Bid
from pumice.model.job import Job
from pumice.model.reasons import Reason, admission_in
from pumice.model.records import Admitted
from pumice.model.resources import Resources, add, total_of
from pumice.session.session import Session
from pumice.session.statement import Statement


class Enqueue:
    """Admit each job whose `minResources` its queue can take, or could take by evicting."""

    Args = AdmissionArgs

    def __init__(self, args: AdmissionArgs) -> None:
        self._workloads = Admission(args)

    def run(self, session: Session) -> None:
        self._workloads.run(session)
        # No plugin is asked about a job without `minResources`, so a new one need not stand in line.
        for job in list(session._lineup.changed):
            exempt = not (job.admitted or job.min_resources or job.workload or job.problem or closed(job))
            if exempt and session._cluster.is_attached(job):
                admit(session, job)
        pools = Pools(session)
        for job in session.waiting(lambda job: not job.admitted):
            reason = closed(job)
            if not reason and job.min_resources:
                reason = session._hooks.vote("job_enqueueable", job)
            if reason and reason.queue and not reason.permanent and _could_start_by_evicting(session, job, pools):
                reason = None
            if reason:
                session._refuse_room(job, reason)
            else:
                admit(session, job)


class AdmitAll:
    """What runs first in a conf without `enqueue`: as in Volcano, nothing is checked."""

    def run(self, session: Session) -> None:
        for job in session.waiting(lambda job: not job.admitted):
            admit(session, job)


def admit(session: Session, job: Job) -> None:
    job.admitted = True
    session._cluster.touch(job)
    session._records.append(Admitted(job.key, job.queue.name, job.age(session.now)))
    session._hooks.tell("job_enqueued", job)


def _could_start_by_evicting(session: Session, job: Job, pools: Pools) -> bool:
    """Judge by totals alone, since the job may have no pods yet. If not, it waits for what could change that."""
    actions = [action for action in session._actions if isinstance(action, Evicting)]
    if not (actions and job.may_preempt):
        return False
    cluster = session._cluster
    holders = cluster.pledged(job.queue)
    # Jobs that are admitted and not known to be stuck are about to take their share of the room.
    ahead = [other for other in holders if not other.verdict.reason and other.priority >= job.priority]
    request = total_of([job.min_resources, *map(cluster.unmet, ahead)])
    outranks_holders = any(other.priority < job.priority for other in holders)
    obstacles: list[Reason | None] = []
    topics = [admission_in(job.queue.name)]
    for action in actions:
        with session.statement() as statement:
            candidates = Candidates(session, statement, Bid(action.kind, job, request), pools, action.whole_gangs)
            victims = _victims_for(session, statement, candidates, request)
            entitled = outranks_holders or candidates.is_owed
            if victims or (victims == 0 and entitled):
                return True
            topics += candidates.topics
            # With None, any freed room is worth another look.
            obstacles.append(None if entitled else candidates.refusal)
            if candidates.retry_after is not None:
                obstacles.append(candidates.failure(""))
    for obstacle in obstacles:
        session._end_turns(job, obstacle, tuple(topics))
    return False


def _victims_for(session: Session, statement: Statement, candidates: Candidates, request: Resources) -> int | None:
    """How many victims it takes until the free room and the quota suffice; None if they never do."""
    nodes = session.nodes
    short = {name: amount - int(nodes.free(name)[nodes.usable].clip(0).sum()) for name, amount in request.items()}
    if candidates.refusal or any(amount > candidates.pool.total.get(name, 0) for name, amount in short.items()):
        return 0 if max(short.values()) <= 0 and not candidates.limit() else None
    victims = candidates.bid.victims

    def fits() -> bool:
        enough = all(sum(victim.request.get(name, 0) for victim in victims) >= n for name, n in short.items() if n > 0)
        return enough and not candidates.limit()

    if fits():
        return 0
    tasks = candidates.cheapest_first(candidates.pool.tasks, request)
    left = dict(short)
    for victim in candidates.units(tasks):
        candidates.take(victim)
        add(left, {name: amount for name, amount in victim.request.items() if name in left}, -1)
        if max(left.values()) <= 0 and fits():
            return len(victims)
    # The first victims may have used up what their queue owes, where others would have freed more.
    statement.rollback()
    return len(victims) if candidates.take_any(tasks, fits) else None
