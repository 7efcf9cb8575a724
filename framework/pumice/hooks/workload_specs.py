"""The hooks that admit Kueue Workloads."""

from collections.abc import Iterable, Iterator, Sequence
from types import GeneratorType
from typing import TYPE_CHECKING, Protocol

from pumice.hooks.combining import FIRST, FIRST_REFUSAL
from pumice.hooks.declaration import AMOUNTS, NUMBER, REFUSAL, TRUTH, hook
from pumice.hooks.guard import AnswerType, SafeAnswer
from pumice.hooks.workload_answers import Attempt, Candidate, Demand, Proposal, Rules, Run
from pumice.model.job import Job
from pumice.model.quota import Book, QuotaQueue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources

if TYPE_CHECKING:
    from pumice.session.session import Session


_LAZY = (list, GeneratorType, Iterable)  # The first two are the usual ones, and much quicker to test for.
_PROPOSAL = AnswerType((Proposal,), "a Proposal or None")
_PROPOSALS = AnswerType(_LAZY, "an iterator of the proposals, or None")
_RUNS = AnswerType(_LAZY, "an iterable of Runs, or None")
_CANDIDATES = AnswerType(_LAZY, "an iterable of Candidates, or None")


class Workloads(Protocol):
    """How Kueue Workloads get quota. `capacity` implements all of these."""

    @hook(FIRST, _PROPOSAL, tells_jobs_apart=True)
    def assign_flavors(self, session: "Session", attempt: Attempt, rules: Rules) -> Proposal | None:
        """Called for the first Workload in a ClusterQueue's line: which flavors does it get?"""

    @hook(FIRST, _PROPOSALS, tells_jobs_apart=True)
    def order_proposals(
        self, session: "Session", proposals: Sequence[Proposal], rules: Rules
    ) -> Iterator[Proposal] | None:
        """Called with a proposal for each ClusterQueue of one tree: in which order are they served?

        The iterator is read lazily, with the earlier ones charged.
        """

    @hook(FIRST, TRUTH, safe=SafeAnswer.NO, tells_jobs_apart=True)
    def quota_fits(self, session: "Session", queue: QuotaQueue, usage: Resources, book: Book) -> bool | None:
        """Called before quota is reserved or claimed: is this much available?"""

    @hook(FIRST, AMOUNTS, tells_jobs_apart=True)
    def quota_to_hold(self, session: "Session", proposal: Proposal) -> Resources | None:
        """Called for a proposal that found no victims: what to keep from those after it."""

    @hook(FIRST, _RUNS, tells_jobs_apart=True)
    def victim_runs(self, session: "Session", demand: Demand, rules: Rules) -> Iterable[Run] | None:
        """Called when a Workload needs evictions: whom it may take, in order. The first run that fits is used.

        This is a Workload's only grant; vetoes still hold.
        """

    @hook(FIRST, AMOUNTS, tells_jobs_apart=True)
    def quota_within_reach(self, session: "Session", demand: Demand, rules: Rules) -> Resources | None:
        """Called for a refused Workload in a long line: by resource, the most that a pod set behind it could get.

        Those that ask for more are not tried. It is asked only of a plugin that alone decides flavors, fit and victims.
        """

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, flag="enabledAllocatable", tells_jobs_apart=True)
    def workload_allocatable(self, session: "Session", job: Job, request: Resources) -> Reason | None:
        """Called in place of `allocatable` for the pods of a Workload, which has its ClusterQueue's quota already.

        Volcano's guarantees, and the limits of `job.volcano_queue`, are kept here.
        """

    @hook(FIRST, NUMBER, tells_jobs_apart=True)
    def fair_share(self, session: "Session", queue: QuotaQueue) -> float | None:
        """Called after a tree changed, for the status of each node in it."""

    @hook(FIRST, AMOUNTS, tells_jobs_apart=True)
    def uncovered_usage(self, session: "Session", queue: QuotaQueue) -> Resources | None:
        """Called after a tree was edited: what this node uses beyond all that it may."""

    @hook(FIRST, _CANDIDATES, tells_jobs_apart=True)
    def surplus_workloads(
        self, session: "Session", queue: QuotaQueue, pairs: Sequence[str]
    ) -> Iterable[Candidate] | None:
        """Called when these pairs have been uncovered here for the grace period: who may go, in order.

        It is read lazily, as a Run is.
        """
