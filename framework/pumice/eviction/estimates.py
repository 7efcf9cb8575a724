"""Quick guesses at what it would cost to free one node, from requests alone and in plain integers.

A search estimates every node, and asks the plugins only about the best.
"""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pumice.eviction.candidates import Candidates
from pumice.eviction.victims import Cost, Rank, coverage
from pumice.model.job import Job
from pumice.model.node import NodeTable
from pumice.model.resources import PODS, Resources
from pumice.model.task import Task


class _Candidate(NamedTuple):
    """A task on the node. The fields up to `uid` are its sort key, and the cheapest sorts first."""

    rank: Rank
    uncovered: float
    """Minus its `coverage` of what the node is short of."""
    pods: int
    distance: float
    minus_start: float
    """Minus its start time, so that the youngest goes first."""
    minus_rank: int
    """Minus the number that its name ends in."""
    uid: str
    whole_gang: bool
    task: Task
    job: Job


class Estimate(NamedTuple):
    """A guess at how to make room for one more pod on one node."""

    cost: Cost
    needed: list[Task]
    """The cheapest tasks that free enough. Empty if the node has room, and so a filter must be in the way."""
    others: list[Task]
    """All of the node's candidates, the cheapest first."""


class Estimator:
    """Makes the estimates for one bid."""

    def __init__(self, table: NodeTable, candidates: Candidates, now: float) -> None:
        self.refused: set[Task] = set()
        """The tasks that have turned out to be protected."""
        self.met_a_filter = False
        """Some node had room, so something else must have kept the pod off it."""
        self._table = table
        self._candidates = candidates
        self._now = now
        self._surpluses: dict[Hashable, int] = {}

    def shortfall(self, row: int, request: Resources, pods: int = 1) -> dict[str, int]:
        """What the node lacks for so many pods of this request."""
        cells = self._table.free.cells
        short = {name: amount * pods - cells[name][row] for name, amount in (*request.items(), (PODS, 1))}
        return {name: amount for name, amount in short.items() if amount > 0}

    def slots(self, row: int, request: Resources, most: int, freed: Sequence[Task] = ()) -> int:
        """How many pods of this request the node would have room for without `freed`: from 1 to `most`."""
        cells = self._table.free.cells
        slots = min(most, cells[PODS][row] + len(freed))
        for name, amount in request.items():
            slots = min(slots, (cells[name][row] + sum([task.request.get(name, 0) for task in freed])) // amount)
        return max(slots, 1)

    def estimate(self, row: int, task: Task, wanted: int, beside: int = 0) -> Estimate | None:
        """The cheapest victims for one more pod on a node that has room for `beside` such pods; None if none would do.

        It stands for `Victims.cost`, and has to follow it. The cost is shared among the pods that the victims make
        room for, of which `wanted` are still to be placed.
        """
        short = self.shortfall(row, task.request, beside + 1)
        ranked = self._ranked(row, short)
        if not short:  # At best the cheapest victim is the one that a filter objects to.
            self.met_a_filter = True
            return Estimate(Cost(ranked[0].rank, 0.0, 0.0, 0.0), [], [each.task for each in ranked]) if ranked else None
        if (chosen := _fewest_that_cover(ranked, short)) is None:
            return None
        needed = [each.task for each in chosen]
        placed = max(1, self.slots(row, task.request, wanted + beside, needed) - beside)
        gangs = {each.job: each.task for each in chosen if each.whole_gang}
        alone = [other for other in needed if other.job not in gangs] if gangs else needed
        pods, seconds = len(alone), sum([self._now - other.started_at for other in alone])
        if gangs:
            pods += sum(job.seated for job in gangs)
            seconds += sum((self._now - other.started_at) * job.seated for job, other in gangs.items())
        cost = Cost(chosen[-1].rank, pods / placed, max([each.distance for each in chosen]), seconds / placed)
        return Estimate(cost, needed, [each.task for each in ranked])

    def _ranked(self, row: int, short: Resources) -> list[_Candidate]:
        """The node's candidates, cheapest first. Those beyond their job's surplus rank as the whole job."""
        candidates, refused, claimant = self._candidates, self.refused, self._candidates.bid.job
        by_job: dict[Job, list[Task]] = {}
        uncovered: dict[Resources, float] = {}
        for task in candidates.pool.by_row.get(row, ()):
            if task.state.stays and task not in refused and task.job and task.job is not claimant:
                if task.request not in uncovered:
                    uncovered[task.request] = -coverage(task.request, short)
                by_job.setdefault(task.job, []).append(task)
        ranked = []
        for job, tasks in by_job.items():
            if len(tasks) > 1:
                tasks.sort(
                    key=lambda task: (uncovered[task.request], task.priority, -task.started_at, -task.rank, task.uid)
                )
            distance, surplus = candidates.distance(job.queue), self._surplus(job, tasks)
            for index, task in enumerate(tasks):
                whole = index >= surplus
                rank, pods = candidates.rank(job, task, whole), job.seated if whole else 1
                ranked.append(
                    _Candidate(
                        rank,
                        uncovered[task.request],
                        pods,
                        distance,
                        -task.started_at,
                        -task.rank,
                        task.uid,
                        whole,
                        task,
                        job,
                    )
                )
        ranked.sort()
        return ranked

    def _surplus(self, job: Job, tasks: list[Task]) -> int:
        """How many of these the job can spare. For an estimate, pods of one role are alike."""
        key = job, job.seated, len(tasks), tasks[0].role
        if key not in self._surpluses:
            counts = range(1, len(tasks) + 1)
            can_spare = self._candidates.can_spare
            self._surpluses[key] = bisect_left(counts, True, key=lambda n: can_spare(job, tasks[:n]) is not True)
        return self._surpluses[key]


def _fewest_that_cover(ranked: list[_Candidate], short: Resources) -> list[_Candidate] | None:
    """The first candidates that free what is short, without those that the later ones made needless."""
    chosen, left = [], dict(short)
    for candidate in ranked:
        request = candidate.task.request
        if any(amount > 0 and (name in request or name == PODS) for name, amount in left.items()):
            chosen.append(candidate)
            for name in left:
                left[name] -= request.get(name, name == PODS)
            if max(left.values()) <= 0:
                break
    else:
        return None
    for candidate in chosen[-2::-1]:
        request = candidate.task.request
        if all(amount + request.get(name, name == PODS) <= 0 for name, amount in left.items()):
            chosen.remove(candidate)
            left = {name: amount + request.get(name, name == PODS) for name, amount in left.items()}
    return chosen
