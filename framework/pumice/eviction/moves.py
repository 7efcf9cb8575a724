"""Moves running pods: evicts them only if each has another place, and holds that place for its replacement."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pumice.eviction.candidates import Candidates
from pumice.eviction.evictor import NEVER_PREEMPTS, Evictor
from pumice.eviction.loss import RESTART_SECONDS
from pumice.eviction.plan import Outcome, Plan
from pumice.eviction.pools import Pool, Pools
from pumice.eviction.victims import Rank, Victims
from pumice.hooks.answers import Bid
from pumice.manifests.checkpoints import stint_of
from pumice.manifests.meta import controller_of
from pumice.manifests.restarts import is_replaced
from pumice.manifests.store import Store
from pumice.model.job import Job, by_job
from pumice.model.lost_work import in_hours
from pumice.model.move_holds import MoveHold
from pumice.model.node import BoolArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import Resources, add
from pumice.model.task import PENDING, Task, requested_by
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim, may_be_victim
from pumice.placement.placer import Placer
from pumice.session.eviction_terms import LostBid
from pumice.session.turns import Turns

_MOST_PLANS = 8
"""How often the search begins again without the jobs for which its last plan had no place."""

_OVER_BUDGET = "OverBudget"
_NOT_REPLACED = Reason("no controller is known to make its pods again", "NotReplaced")
_NOT_MOVABLE = Reason("it is not among the jobs that may move", "NotMovable")
_HAS_DEVICES = Reason("pods with resource claims, parts of GPUs or NUMA-aligned CPUs are not moved", "HasDevices")
_OTHERS_FALL = Reason("other pods would be stopped with it", "OthersFall")
_NO_OTHER_PLACE = Reason("it has no other place", "NoOtherPlace")
_TOO_LITTLE_IDLE = Reason("too little is idle on all nodes together, so no move would help", "TooLittleIdle")
_NOT_FOR_ROOM = Reason("it does not wait for room on the nodes", "NotForRoom")
_NO_MOVES = "moving what may be moved would not make enough room"


class Mover:
    """The searches behind `Statement.move` and `Statement.move_for`. `session/returns.py` gives the places out."""

    def __init__(
        self, store: Store, placer: Placer, evictor: Evictor, pools: Pools, turns: Turns, timeout: float
    ) -> None:
        """`timeout` is how long a place is held beyond the moved pod's grace period."""
        self._store = store
        self._placer = placer
        self._evictor = evictor
        self._pools = pools
        self._turns = turns
        self._timeout = timeout
        self._cluster = evictor.cluster

    def move(self, transaction: Transaction, task: Task, to: BoolArray) -> dict[Task, Node] | Reason:
        """Move the pod, and its gang if that cannot spare it, to some of these nodes."""
        victims, mark = self._evictor.victims_for(transaction, None), transaction.mark()
        victim = victims.cut(task)
        if objection := self.immobility(victims, victim) or victims.objection(victim):
            return objection
        others = to & (np.arange(len(to)) != task.node.row) if task.node else to
        transaction.take(victim)
        places = self._places_for(transaction, [victim], others)
        if isinstance(places, Job):
            transaction.rollback(mark)
            return _NO_OTHER_PLACE
        self._hold(transaction, places)
        return places

    def move_for(self, transaction: Transaction, job: Job, tasks: Iterable[Task], budget: Resources) -> LostBid | None:
        """Place the job's minimum, or else one more step, by moving those of `tasks` that lose the least."""
        placer, hooks = self._placer, self._evictor.hooks
        ordered = placer.in_order(list(job.pending))
        wanted = next(iter(job.steps(ordered) if job.is_whole() else placer.minimums(job, ordered)), [])
        if refusal := self._futility(job, wanted):
            return LostBid(refusal, [])
        movable = [
            task for task in tasks if task.job and task.job is not job and task.state.stays and task.state.present
        ]
        candidates = None
        for _ in range(_MOST_PLANS):
            pool = Pool(self._cluster.nodes, movable).as_of_now()
            earlier: list[Reason] = candidates.vetoes if candidates else []
            candidates = _Movable(self, self._evictor, self._pools, placer, transaction, job, wanted, pool, budget)
            candidates.vetoes += earlier
            if candidates.refusal or not placer.could_fit(wanted, None, candidates.most_room):
                break
            in_the_way: list[Job] = []
            is_valid = partial(self._is_valid, candidates, budget, in_the_way)
            with placer.without_diagnosis():
                outcome = Plan(self._cluster.nodes, hooks, placer, candidates, wanted, is_valid).make([])
            if outcome:
                return self._apply(transaction, outcome)
            if not in_the_way:
                break
            movable = [task for task in movable if task.job is not in_the_way[0]]
        assert candidates
        failure = candidates.failure(_NO_MOVES)
        over_budget = next((veto for veto in candidates.vetoes if veto.code == _OVER_BUDGET), None)
        return LostBid(
            replace(over_budget, retry_after=failure.retry_after) if over_budget else failure, candidates.topics
        )

    def lost_work(self, victims: Iterable[Victim]) -> Resources:
        """Amounts times seconds, with the time that a restart takes."""
        lost: dict[str, int] = {}
        for task in (task for victim in victims for task in victim.tasks if task not in self._cluster.fresh):
            add(lost, task.request, stint_of(task, self._evictor.clock.now).seconds + RESTART_SECONDS)
        return lost

    def immobility(self, victims: Victims, victim: Victim) -> Reason | None:
        """Why evicting these pods would not just move them, vetoes and room aside."""
        job = victim.job
        if job.workload or job.claim or job.is_broken or not may_be_victim(job):
            return _NOT_MOVABLE
        if victim.whole and job.members > job.seated:  # A restart would run its succeeded pods again, without a place.
            return _NOT_MOVABLE
        if any(task.device_needs or task.resource_claims for task in victim.tasks):
            return _HAS_DEVICES
        if victim.whole and any(place.job == job.key for place in self._cluster.move_holds):
            return _NOT_MOVABLE
        if self._not_replaced([victim]):
            return _NOT_REPLACED
        falling = victims.losses.falling_with(job, victim.tasks, victim.whole)
        return _OTHERS_FALL if len(falling) > len(victim.tasks) else None

    def _not_replaced(self, victims: Sequence[Victim]) -> Job | None:
        """A job that might not get its pods back, if all of these go besides the pods that are being moved already."""
        tasks = [task for victim in victims for task in victim.tasks]
        together = Counter(map(_owner, {*tasks, *(hold.moved for hold in self._cluster.move_holds)}))
        lost = (task for task in tasks if not is_replaced(task.pod, task.role, self._store, together[_owner(task)]))
        return next((task.job for task in lost), None)

    def _futility(self, job: Job, wanted: Sequence[Task]) -> Reason | None:
        """Why no move can start these tasks, if that shows without a search. Moves free neither room nor quota."""
        if not (job.may_preempt and all(task.may_preempt for task in wanted)):
            return NEVER_PREEMPTS
        if not (wanted and job.admitted):
            return _NOT_FOR_ROOM
        table = self._cluster.nodes
        for name, amount in requested_by(wanted).items():
            if table.free[name].clip(0).sum(dtype=float) < amount:
                return _TOO_LITTLE_IDLE
        return _NOT_FOR_ROOM if self._hindrance(job) or self._placer.refusal(job, wanted) else None

    def _hindrance(self, job: Job) -> Reason | None:
        overused = None if job.workload else self._evictor.hooks.ask.queue_overused(job.queue)
        return self._turns.invalidity(job) or overused

    def _is_valid(
        self, candidates: Candidates, budget: Resources, in_the_way: list[Job], placements: dict[Task, Node]
    ) -> bool:
        """Whether the plan in the transaction is within the budget, and each victim comes back and has a place."""
        victims = candidates.transaction.victims_in_order()
        if over := _over_budget(self.lost_work(victims), budget):
            candidates.vetoes.append(over)
            return False
        if job := self._not_replaced(victims):
            candidates.vetoes.append(_NOT_REPLACED)
            in_the_way.append(job)
            return False
        places = self._places_for(candidates.transaction, victims, None)
        if isinstance(places, Job):
            candidates.vetoes.append(_NO_OTHER_PLACE)
            in_the_way.append(places)
        return not isinstance(places, Job)

    def _apply(self, transaction: Transaction, outcome: Outcome) -> LostBid | None:
        if not outcome.victims:
            return LostBid(_NOT_FOR_ROOM, [])
        outcome.apply(transaction)
        places = self._places_for(transaction, outcome.victims, None)
        if isinstance(places, Job):
            transaction.rollback()
            return LostBid(outcome.candidates.failure(_NO_MOVES), [])
        self._hold(transaction, places)
        return None

    def _places_for(
        self, transaction: Transaction, victims: Sequence[Victim], within: BoolArray | None
    ) -> dict[Task, Node] | Job:
        """A node for each pod of these victims, which are taken; or else a job that has none. It changes nothing.

        If the plugins' scores leave a pod without a node, the pods are packed as tightly as they go.
        """
        placer, tasks = self._placer, [task for victim in victims for task in victim.tasks]
        jobs = by_job(sorted(tasks, key=lambda task: -placer.size(task.request)))
        with placer.without_diagnosis():
            places = self._try(transaction, jobs, within)
            if isinstance(places, Job) and len(tasks) > 1:
                with placer.preferring(placer.tightness):
                    return self._try(transaction, jobs, within)
        return places

    def _try(
        self, transaction: Transaction, jobs: dict[Job, list[Task]], within: BoolArray | None
    ) -> dict[Task, Node] | Job:
        mark, tasks = transaction.mark(), [task for own in jobs.values() for task in own]
        try:
            for task in tasks:
                transaction.move(task, PENDING, None)
            for job, own in jobs.items():
                if self._hindrance(job) or self._placer.place(transaction, job, own, within):
                    return job
                if not self._evictor.hooks.ready(job):
                    return job
            return {task: task.node for task in tasks if task.node}
        finally:
            transaction.rollback(mark)

    def _hold(self, transaction: Transaction, places: dict[Task, Node]) -> None:
        now = self._evictor.clock.now
        expires = now + max(task.grace_period for task in places) + self._timeout
        for job, tasks in by_job(places).items():
            for task in tasks:
                transaction.add_move_hold(MoveHold(job.key, task, places[task], job.queue.path, expires, now))


class _Movable(Candidates):
    """The pods of a pool that would come back, and that have room on another node as things are.

    No plugin grants them, since they lose no room. For the same reason their priorities do not order them.
    """

    def __init__(
        self,
        mover: Mover,
        evictor: Evictor,
        pools: Pools,
        placer: Placer,
        transaction: Transaction,
        job: Job,
        wanted: Sequence[Task],
        pool: Pool,
        budget: Resources,
    ) -> None:
        self._mover, self._placer, self._offered, self._budget = mover, placer, pool, budget
        self._tasks = set(pool.tasks)
        self._rows_with_room: dict[object, list[int]] = {}
        """For each shape of pod, up to two nodes that have room for it. One of those is not its own."""
        super().__init__(evictor, pools, transaction, Bid("preempt", job, requested_by(wanted), transaction), {})

    def objection(self, victim: Victim) -> Reason | None:
        if not self._tasks.issuperset(victim.tasks):
            return _NOT_MOVABLE
        if not any(map(self._has_other_room, victim.tasks)):
            return _NO_OTHER_PLACE
        objection = self._mover.immobility(self, victim) or Victims.objection(self, victim)
        return objection or _over_budget(self._mover.lost_work([victim]), self._budget)

    def _has_other_room(self, task: Task) -> bool:
        if (shape := self._placer.shape_of(task)) not in self._rows_with_room:
            slots = self._placer.slots([task], None, self._offered.free_at_first)
            self._rows_with_room[shape] = np.flatnonzero(slots)[:2].tolist()
        return any(task.node and row != task.node.row for row in self._rows_with_room[shape])

    def _priorities(self, job: Job, tasks: Sequence[Task]) -> Rank:
        return ()

    def _fill_pool(self, pools: Pools) -> bool:
        self.pool = self._offered
        return any(self.offer(self.pool.tasks))


def _owner(task: Task) -> tuple[str, object, object]:
    owner = controller_of(task.pod) or {}
    return task.namespace, owner.get("kind"), owner.get("name")


def _over_budget(lost: Resources, budget: Resources) -> Reason | None:
    for name, left in budget.items():
        if (amount := lost.get(name, 0)) > max(left, 0):
            needs, has = (in_hours({name: max(each, 0)})[name] for each in (amount, left))
            message = f"a move would lose {needs:.3g} hours of {name}, and {has:.3g} are left of the budget"
            return Reason(message, _OVER_BUDGET, numbers={"requested": amount, "limit": int(left)}, resources=(name,))
    return None
