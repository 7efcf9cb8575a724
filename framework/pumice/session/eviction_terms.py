"""What statements and the searches for victims tell each other: why victims go, for whom, or why none does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from pumice.model.job import Claim, Job
from pumice.model.node import BoolArray, Node
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.task import Task
from pumice.model.transaction import Transaction
from pumice.model.victim import Victim


class Cause(NamedTuple):
    """Why victims go, for their events and for the records."""

    action: str
    message: str
    plugin: str = ""
    jobs: tuple[str, ...] = ()
    """The keys of the jobs that the message names, besides a claimant."""
    choice: str = ""
    """Why these victims were chosen, and not others."""
    by_job: Mapping[Job, "Cause"] = {}
    """The cause for each job's victims, where it is not this one."""


class Winner(NamedTuple):
    """The job for which victims go."""

    job: Job
    tasks: list[Task]
    claim: Claim


class LostBid(NamedTuple):
    """A search that found no victims."""

    reason: Reason | None
    """None if there is nothing to add to why the job waits."""
    topics: list[str]
    """What could change the outcome, besides freed room."""
    others: Sequence[Reason] = ()
    """Why its other ways failed. The job is also tried again when one of these may be lifted."""

    @property
    def had_candidates(self) -> bool:
        return bool(self.reason and self.reason.numbers.get("candidates"))

    @classmethod
    def of_all(cls, losses: Sequence["LostBid"]) -> "LostBid":
        """Several searches for one job as one, with the first reason."""
        reasons = [reason for each in losses for reason in (each.reason, *each.others) if reason]
        reason = next((each.reason for each in losses if each.reason), None)
        others = [other for other in reasons if other is not reason]
        return cls(reason, [topic for each in losses for topic in each.topics], others)


class EvictionRules(Protocol):
    """What statements need of `eviction.evictor.Evictor`, which lies in a higher layer."""

    def search(
        self, goal: Callable[[], bool], tasks: Iterable[Task], transaction: Transaction, claimant: Job | None
    ) -> LostBid | None: ...

    def objection(
        self, transaction: Transaction, claimant: Job | None, placed: list[Task], search: object
    ) -> Reason | None: ...

    def evict(self, victims: list[Victim], cause: Cause, winner: Winner | None = None) -> None: ...


class MoveRules(Protocol):
    """What statements need of `eviction.moves.Mover`, which lies in a higher layer."""

    def move(self, transaction: Transaction, task: Task, to: BoolArray) -> dict[Task, Node] | Reason: ...

    def move_for(
        self, transaction: Transaction, job: Job, tasks: Iterable[Task], budget: Resources
    ) -> LostBid | None: ...

    def lost_work(self, victims: Iterable[Victim]) -> Resources: ...
