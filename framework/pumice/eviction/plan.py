"""One claimant's eviction plan: remove units on paper, place the whole claimant, give back what was not needed.

Seat by seat finds nearly every plan. Where filters look across nodes, or a budget was spent on the wrong victims, a
sweep over all candidates and then a bounded exhaustive search take over. All three end in the same sparing.
"""

from collections.abc import Hashable, Iterator, Sequence

from pumice.eviction.candidates import Candidates
from pumice.eviction.node_preemption import Clearing
from pumice.eviction.solver import spare, take_until
from pumice.hooks.answers import Bid, Victim
from pumice.model.node import Node
from pumice.model.resources import PODS, total_of
from pumice.model.task import PENDING, Task
from pumice.session.session import Session
from pumice.session.statement import Statement

_TRIAL_SEATS = 8000  # Bounds the trial placements of each stage.


class Plan:
    def __init__(self, session: Session, statement: Statement, candidates: Candidates, tasks: Sequence[Task]) -> None:
        self.tasks = list(tasks)
        self._session = session
        self._statement = statement
        self._candidates = candidates
        self._bid = candidates.bid
        self._placer = session._placer
        self._clearing = Clearing(session, statement, candidates)
        self._seats: dict[Task, Node] = {}
        self._effort = 0
        self._relief: dict[Hashable, Iterator[Victim]] = {}

    def make(self, surplus: list[list[Task]]) -> bool:
        """Seat the tasks, and as many steps of `surplus` as the job may evict for. The statement holds the result."""
        statement, candidates = self._statement, self._candidates
        limit = candidates.limit()
        if (limit and limit.permanent) or not self._placer.adds_up(self.tasks, None, candidates.pool):
            return False
        mark = statement.mark()
        seated = self._placer.seat(statement, self._bid.job, self.tasks, None) is None or self._clearing.seat(
            self.tasks
        )
        if not (seated and self._relieve() and self._session._hooks.ready(self._bid.job)):
            hindered = self._clearing.was_hindered or bool(self._bid.victims)
            statement.rollback(mark)
            self._clearing.forget()
            self._relief.clear()
            if not (hindered and self._look_further() and self._seat()):
                statement.rollback(mark)
                return False
        if self._bid.victims:
            self._extend(surplus)
            self._effort = 0
            self._spare()
            self._keep_minimums()
        return True

    def _relieve(self) -> bool:
        """Evict for quota, once the nodes have room."""
        candidates = self._candidates
        while reason := candidates.limit():
            key = reason.queue, reason.resources
            if key not in self._relief:
                wanted = total_of(task.request for task in self.tasks)
                wanted = {name: wanted.get(name, 1) for name in reason.resources}
                helpful = [
                    task
                    for task in candidates.pool.tasks
                    if task.job
                    and not wanted.keys().isdisjoint(task.request)
                    and any(queue.name == reason.queue for queue in task.job.queue.path)
                ]
                self._relief[key] = candidates.units(candidates.cheapest_first(helpful, wanted))
            victim = None if reason.permanent else next(self._relief[key], None)
            if victim is None:
                candidates.objections[reason.plugin, reason.message] += 1
                return False
            candidates.take(victim)
        return True

    def _extend(self, surplus: list[list[Task]]) -> None:
        """One plan for all of a job's pods, so that a large victim for a later pod can spare an earlier victim."""
        bid, hooks, failed = self._bid, self._session._hooks, set()
        for step in surplus:
            shape = self._placer.look_of(step)
            if bid.action == "preempt" and not hooks.starving(bid.job):
                return
            if shape in failed or not all(task.may_preempt for task in step):
                continue
            request, mark = total_of(task.request for task in step), self._statement.mark()
            owed = bid.action == "preempt" or not hooks.first("may_reclaim", Bid("reclaim", bid.job, request))
            bid._extend(request)
            if owed and not self._placer.barred(step) and self._clearing.seat(step) and self._relieve():
                self.tasks += step
                continue
            bid._extend(request, -1)
            self._statement.rollback(mark)
            self._clearing.forget()
            self._relief.clear()
            failed.add(shape)

    def _spare(self) -> None:
        statement, candidates = self._statement, self._candidates
        order, mark = candidates.in_order(), statement.mark()
        self._unseat()
        doubtful = self._doubtful(order)
        spared = set(doubtful) - set(spare(doubtful, candidates.take, candidates.give_back, self._fits))
        if not (spared and self._seat()):
            statement.rollback(mark)
            spared.clear()
        self._bid.victims[:] = [victim for victim in order if victim not in spared]
        statement._units = dict.fromkeys(self._bid.victims)

    def _keep_minimums(self) -> None:
        """A gang that was taken whole may have other pods that it can spare and that would do."""
        statement, candidates, victims = self._statement, self._candidates, self._bid.victims
        for job in [victim.job for victim in victims if victim.whole]:
            units = [victim for victim in victims if victim.job is job]
            tasks = [task for victim in units for task in victim.tasks]
            if len(tasks) <= max(job.min_member, 1) or self._effort > _TRIAL_SEATS:
                continue
            mark = statement.mark()
            self._unseat()
            self._effort += len(self.tasks)
            for victim in reversed(units):
                candidates.give_back(victim)
            if candidates.take_any(tasks, self._fits, only_surplus=True):
                spare(candidates.in_order(), candidates.take, candidates.give_back, self._fits)
            if not (self._fits() and self._seat()):
                statement.rollback(mark)
            victims[:] = candidates.in_order()
            statement._units = dict.fromkeys(victims)

    def _unseat(self) -> None:
        self._seats = {task: task.node for task in self.tasks if task.node}
        for task in self.tasks:
            self._statement._move(task, PENDING, None)

    def _doubtful(self, victims: list[Victim]) -> list[Victim]:
        """Those that are not plainly needed, going by how many seats would be left with each of them back."""
        cells, needed = self._session._cluster.nodes.free.cells, set()
        for alike in self._placer.by_shape(self.tasks).values():
            array = self._placer.slots(alike[:1], None)
            slots, margin = array.tolist(), int(array.sum()) - len(alike)
            request = (*alike[0].request.items(), (PODS, 1))
            for victim in victims:
                by_row: dict[int, list[Task]] = {}
                for task in victim.tasks:
                    by_row.setdefault(self._candidates.row_of(task), []).append(task)
                lost = 0
                for row, back in by_row.items():
                    left = slots[row]
                    for name, amount in request:
                        held = len(back) if name == PODS else sum([task.request.get(name, 0) for task in back])
                        left = min(left, (cells[name][row] - held) // amount)
                    lost += slots[row] - max(left, 0)
                if lost > margin:
                    needed.add(victim)
        return [victim for victim in victims if victim not in needed]

    def _fits(self) -> bool:
        """Whether the whole claimant could start now. It stays unseated."""
        candidates = self._candidates
        if candidates.gave_back_too_much() or candidates.limit() or self._effort > _TRIAL_SEATS:
            return False
        self._effort += 1
        if not self._placer.adds_up(self.tasks, None):
            return False
        self._effort += len(self.tasks)
        mark = self._statement.mark()
        fits = self._seat()
        self._statement.rollback(mark)
        return fits

    def _seat(self) -> bool:
        statement, job = self._statement, self._bid.job
        mark = statement.mark()
        if not (self._seats and self._placer.seat_again(statement, self._seats)):
            statement.rollback(mark)
            if self._placer.seat(statement, job, self.tasks, None):
                return False
        self._seats = {task: task.node for task in self.tasks if task.node}
        return self._session._hooks.ready(job)

    def _look_further(self) -> bool:
        candidates = self._candidates
        wanted = {**total_of(task.request for task in self.tasks), PODS: len(self.tasks)}
        tasks = candidates.cheapest_first(candidates.pool.tasks, wanted)
        if take_until(candidates.units(tasks), candidates.take, candidates.give_back, self._fits):
            return True
        self._effort = 0
        return candidates.take_any(tasks, self._fits)
