"""Workloads as units of the one eviction search. The policy names candidates; vetoes and the loop guard are here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from pumice.admission.context import Desk
from pumice.eviction.solver import take_until
from pumice.hooks.answers import Bid, Victim
from pumice.hooks.workload_specs import Candidate, Demand
from pumice.model.job import Job
from pumice.model.queue import Queue, unpair
from pumice.model.quota import QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import EMPTY, Resources
from pumice.model.task import BINDING, LEAVING, RUNNING, TaskState

_TENURE = Reason("it has already been preempted, and nothing has changed since", "Tenure")


class _WholeWorkload(Victim):
    """Its pods may not exist, or may belong to another scheduler."""

    __slots__ = ("states",)

    def __init__(self, found: Candidate) -> None:
        self.job, self.whole, self.quota = found.job, True, None
        self.tasks = tuple(task for task in found.job.tasks.values() if task.state in (BINDING, RUNNING))
        self.states: list[TaskState] = [task.state for task in self.tasks]
        self.request = by_resource(found.usage)
        held = found.workload.reservation
        self.started_at = max((task.started_at for task in self.tasks), default=held.since if held else 0.0)


def by_resource(usage: Resources) -> Resources:
    amounts: dict[str, int] = {}
    for key, amount in usage.items():
        resource = unpair(key)[1]
        amounts[resource] = amounts.get(resource, 0) + amount
    return amounts


class Trial:
    """Workloads taken out of the plan, and their pods off their nodes, on paper. Leaving the block restores them."""

    def __init__(self, desk: Desk, queue: QuotaQueue, demand: Demand | None = None) -> None:
        self._desk = desk
        self._queue = queue
        self._demand = demand
        self._units: dict[Job, _WholeWorkload] = {}
        self._bids: dict[str, Bid] = {}
        self._gone: list[Victim] = []
        self.taken: dict[Job, Candidate] = {}
        self.veto: Reason | None = None
        """The first one that was met."""

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *_: object) -> None:
        for found in reversed(list(self.taken.values())):
            self.give_back(found)

    def search(self, candidates: Iterable[Candidate], fits: Callable[[], bool]) -> list[Candidate] | None:
        return take_until(self.unprotected(candidates), self.take, self.give_back, fits)

    def unprotected(self, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
        for found in candidates:
            if (veto := self._objection(found)) is None:
                yield found
                continue
            if veto is not _TENURE:
                self._desk.watch(self._queue, veto)
            message = f"{found.job.key} is protected: {veto.message}"
            self.veto = self.veto or Reason(message, veto.code, veto.plugin, veto.numbers)

    def take(self, found: Candidate) -> None:
        self.taken[found.job] = found
        found.queue.charge(found.usage, -1)
        self._gone.append(unit := self._unit(found))
        for task in unit.tasks:
            self._desk.cluster.move(task, LEAVING, task.node)

    def give_back(self, found: Candidate) -> None:
        del self.taken[found.job]
        found.queue.charge(found.usage, 1)
        unit = self._units[found.job]
        self._gone.pop() if self._gone[-1] is unit else self._gone.remove(unit)
        for task, state in zip(unit.tasks, unit.states, strict=True):
            self._desk.cluster.move(task, state, task.node)

    def _unit(self, found: Candidate) -> _WholeWorkload:
        return self._units.get(found.job) or self._units.setdefault(found.job, _WholeWorkload(found))

    def _objection(self, found: Candidate) -> Reason | None:
        demand, unit = self._demand, self._unit(found)
        if demand and (
            demand.workload.identity in (was := self._queue.root.history.preemptors_of(found.workload)) or len(was) >= 2
        ):
            return _TENURE
        if not (found.job.preemptable and all(task.preemptable for task in unit.tasks)):
            return Reason("it is marked volcano.sh/preemptable: false", "NotPreemptable")
        action: Literal["preempt", "reclaim"] = "preempt" if demand and found.queue is demand.queue else "reclaim"
        if action not in self._bids:
            job, usage = (demand.job, demand.usage) if demand else (nobody(self._queue), EMPTY)
            self._bids[action] = Bid(action, job, by_resource(usage))
            self._bids[action].victims = self._gone
        return self._desk.hooks.veto(self._bids[action], unit)


def nobody(queue: Queue) -> Job:
    """Stands for the claimant where there is none."""
    return Job("", "", queue)


def search(
    desk: Desk, demand: Demand, measure: Callable[[], int], also: Callable[[Trial], bool] | None = None
) -> tuple[Sequence[Candidate], int, Reason | None]:
    """The victims that a Workload needs, if any would do; `measure` with them gone; and a veto that was in the way."""
    runs = desk.hooks.first("victim_runs", demand, desk.rules)
    if not runs:
        return (), measure(), None
    with Trial(desk, demand.queue, demand) as trial:
        for candidates, fits in runs:
            enough = fits if also is None else lambda: fits() and also(trial)  # noqa: B023
            if victims := trial.search(candidates, enough):
                return victims, measure(), None
        return (), measure(), trial.veto
