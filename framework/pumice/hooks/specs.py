"""Every hook that a plugin can implement. The docstrings are the reference.

An implementation takes only the arguments it needs, by name, and may add `session` to any hook. A plugin can
implement a hook several times with `@hookimpl(specname=...)`. Plugins are asked in the order of the conf, and None
always means "no opinion".
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

import pluggy

from pumice.hooks.answers import Bid, Domain, Permit, RuledOut, SortKey, Victim
from pumice.manifests.kinds import Kind, Object
from pumice.model.arrays import Nodes
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.task import Task

if TYPE_CHECKING:
    from pumice.session.session import Session

hookspec = pluggy.HookspecMarker("pumice")
hookimpl = pluggy.HookimplMarker("pumice")


class Lifecycle(Protocol):
    """Notifications. Every plugin gets them, and they return nothing."""

    @hookspec
    def session_open(self, session: "Session") -> None:
        """Called before the actions of every cycle. A plugin lives from one conf load to the next."""

    @hookspec
    def session_close(self, session: "Session") -> None:
        """Called after the actions of every cycle. Every plugin is told."""

    @hookspec
    def object_changed(self, session: "Session", kind: Kind, old: Object | None, new: Object | None) -> None:
        """Called before a cycle for each object that came, changed or went, of a kind in any plugin's `watches`.

        Every plugin is told. Call `session.wake()` or `session.refresh()` if it could change one of your answers.
        """

    @hookspec
    def task_counted(self, session: "Session", task: Task, node: Node, sign: int) -> None:
        """Called when a task enters a node's books in `task.state` (+1) or leaves them (-1).

        Trials and their undoing count too, so totals kept here are always right. A change of state or labels is
        a -1 and then a +1. Tasks that were there before the plugin was made are not replayed. Every plugin is told.
        """

    @hookspec
    def job_enqueued(self, session: "Session", job: Job) -> None:
        """Called when `enqueue` has admitted a PodGroup. Every plugin is told."""

    @hookspec
    def tasks_placed(self, session: "Session", job: Job, tasks: Sequence[Task]) -> None:
        """Called when a decision to bind these tasks is final. Every plugin is told."""

    @hookspec
    def tasks_evicted(self, session: "Session", job: Job, tasks: Sequence[Task]) -> None:
        """Called when a decision to evict these tasks is final. Every plugin is told."""


class Ordering(Protocol):
    """Sort keys; lower goes first."""

    @hookspec
    def queue_lineage(self, session: "Session", queue: Queue) -> Sequence[Hashable] | None:
        """Called when queues line up: the groups above this queue, outermost first, within which queues take turns.

        The first answer wins. Without one, all queues are compared with each other.
        """

    @hookspec
    def queue_order(self, session: "Session", queue: Queue, depth: int) -> SortKey:
        """Called before each turn, to compare queues whose lineages agree in their first `depth` groups.

        The first plugin whose keys differ decides; then the older queue, then the name.
        """

    @hookspec
    def job_order(self, session: "Session", job: Job) -> SortKey:
        """Called before each turn, to compare the jobs of one queue.

        The first plugin whose keys differ decides; then the older job, then the name.
        """

    @hookspec
    def task_order(self, session: "Session", task: Task) -> SortKey:
        """Called before a job's pending tasks are placed.

        The first plugin whose keys differ decides; then the number that the name ends in, the age, the name.
        """


class Admission(Protocol):
    """Whether a job may start."""

    @hookspec
    def job_enqueueable(self, session: "Session", job: Job) -> Permit | Reason | None:
        """Called by `enqueue` for a PodGroup that has `minResources`.

        Tier by tier: any Reason refuses; otherwise a PERMIT admits, and later tiers are not asked. If all abstain
        it is admitted. A Reason that names a `queue` is overruled if evictions could make the room.
        """

    @hookspec
    def job_valid(self, session: "Session", job: Job) -> Reason | None:
        """Called before a job's turn to place or to evict. The first Reason, from any tier, refuses."""

    @hookspec
    def job_ready(self, session: "Session", job: Job) -> bool | None:
        """Called with tasks placed on trial: may they start? Any False, from any tier, means no."""

    @hookspec
    def job_pipelined(self, session: "Session", job: Job) -> Permit | Reason | None:
        """Called when a ready job fits only once terminating pods have gone: may it claim that room?

        Votes combine as for `job_enqueueable`.
        """

    @hookspec
    def job_patience(self, session: "Session", job: Job) -> float | None:
        """Called when a gang finds no room: how many seconds it waits before it gathers room.

        The first answer wins. Without one, `allocate`'s `gatherAfter` holds.
        """

    @hookspec
    def queue_overused(self, session: "Session", queue: Queue) -> Reason | None:
        """Called before `allocate` gives a turn to a job of this queue. The first Reason, from any tier, refuses."""

    @hookspec
    def allocatable(self, session: "Session", job: Job, request: Resources) -> Reason | None:
        """Called before tasks are placed: may the job hold `request` on top of what it has?

        The first Reason, from any tier, refuses. Name the `queue` and `resources` in it, so that the eviction
        search knows which victims would help.
        """


class Placement(Protocol):
    """Where a task goes. The core itself checks that its request fits.

    Answers are cached by what the hook reads of the task, and asked again for a node when that node changes. A
    hook that takes `session`, or reads `task.job`, is not cached: it is asked before every placement.
    """

    @hookspec
    def filter_task(self, session: "Session", task: Task) -> Reason | None:
        """Called before any node is looked at for a task. The first Reason, from any tier, refuses."""

    @hookspec
    def filter_node(self, session: "Session", task: Task, node: Node) -> Reason | str | bool | None:
        """Called for one task and one node. A Reason, a message or False, from any tier, rules the node out."""

    @hookspec
    def filter_nodes(
        self, session: "Session", task: Task, nodes: Nodes
    ) -> BoolArray | RuledOut | list[RuledOut] | None:
        """Called for one task and many nodes: an array that is True where it may go, or what is ruled out and why.

        A node must pass every filter of every tier.
        """

    @hookspec
    def score_node(self, session: "Session", task: Task, node: Node) -> float | None:
        """Called for one task and one node; higher is better. All scores are summed, and built-in ones span 0-100."""

    @hookspec
    def score_nodes(self, session: "Session", task: Task, nodes: Nodes) -> FloatArray | None:
        """Called for one task and many nodes. All scores are summed; of equal nodes, the first row wins."""

    @hookspec
    def best_node(self, session: "Session", task: Task, nodes: Nodes, scores: FloatArray) -> Node | None:
        """Called with the summed scores, -inf where the task cannot go. The first answer wins, if it is feasible."""

    @hookspec
    def task_groups(self, session: "Session", job: Job, tasks: Sequence[Task]) -> Sequence[Sequence[Task]] | None:
        """Called before tasks are placed, and again for each group: parts that each get a domain of their own.

        The first answer wins. The groups must hold each task once; None or one group ends the splitting.
        """

    @hookspec
    def task_domains(
        self, session: "Session", job: Job, tasks: Sequence[Task], depth: int, slots: Callable[[], IntArray]
    ) -> Iterable[Sequence[Domain]] | Reason | None:
        """Called for tasks that start together (`depth` 0) and then for each of their groups: where they may go.

        `slots()` says how many of these tasks each node could take at most; when evicting, with all possible victims
        gone. Answer with levels, the tightest first, each with its domains, the best first. The first domain that
        holds the tasks is used. The last level must cover every allowed placement: evictions clear the cheapest of
        its domains. The first answer wins.
        """

    @hookspec
    def before_bind(self, session: "Session", task: Task, node: Node) -> Reason | None:
        """Called when a job could start, and on each later try: is everything prepared for this pod?

        Any Reason makes the job claim its nodes and wait. A `permanent` one has its nodes checked and chosen
        again. This is the place for `session.write`.
        """


class Eviction(Protocol):
    """Who may be evicted. Each hook sees the cluster with `bid.victims` already gone."""

    @hookspec
    def job_starving(self, session: "Session", job: Job) -> bool | None:
        """Called by `preempt`: may this job evict for its pending tasks?

        All answers of the first tier that has one must be True. Without any, the job does not preempt.
        """

    @hookspec
    def queue_share(self, session: "Session", queue: Queue) -> Resources | None:
        """Called for reports and metrics: what a Volcano queue is entitled to at present. The first answer wins."""

    @hookspec
    def may_reclaim(self, session: "Session", bid: Bid) -> Reason | None:
        """Called by `reclaim` before the search and again with its victims: is the claimant owed this room?

        The first Reason, from any tier, refuses.
        """

    @hookspec
    def may_grant(self, session: "Session", bid: Bid, queue: Queue, priority: int) -> bool | None:
        """Called before `grant_victim`, as a shortcut: your answer for all jobs of this queue and priority.

        False spares them the question, and None says that you abstain from this bid. It combines as grants do.
        """

    @hookspec
    def grant_victim(self, session: "Session", bid: Bid, victim: Victim) -> bool | None:
        """Called before each victim is taken: is there a reason why it should go?

        Within a tier, all who answer must say True. The first tier that grants any victim decides for all of them.
        No grant, no eviction.
        """

    @hookspec
    def protect_victim(self, session: "Session", bid: Bid, victim: Victim) -> Reason | None:
        """Called before each victim is taken. Any Reason, from any tier, is a veto."""

    @hookspec
    def can_spare(self, session: "Session", bid: Bid, job: Job, tasks: Sequence[Task]) -> bool | None:
        """Called before pods are taken singly: can the job go on without them?

        On any False, the job loses all of its pods or none.
        """

    @hookspec
    def victim_order(self, session: "Session", victim: Victim) -> SortKey:
        """Called to rank victims of equal priority; lower goes first.

        The first plugin whose keys differ decides; then the fewest pods, then the least running time lost.
        """

    @hookspec
    def victim_queue_order(self, session: "Session", bid: Bid, queue: Queue) -> float:
        """Called by `reclaim` to choose between plans of equally many pods; lower goes first. Keys are summed."""


SPECS: tuple[type, ...] = (Lifecycle, Ordering, Admission, Placement, Eviction)

FLAGS: dict[str, tuple[str, ...]] = {
    "enableJobOrder": ("job_order",),
    "enableJobReady": ("job_ready",),
    "enableJobPipelined": ("job_pipelined",),
    "enableJobEnqueued": ("job_enqueueable", "job_enqueued"),
    "enableJobStarving": ("job_starving",),
    "enableTaskOrder": ("task_order",),
    "enableQueueOrder": ("queue_order", "queue_lineage"),
    "enablePreemptive": ("may_reclaim",),
    "enablePredicate": ("filter_task", "filter_node", "filter_nodes", "before_bind"),
    "enableNodeOrder": ("score_node", "score_nodes"),
    "enableBestNode": ("best_node",),
    "enabledOverused": ("queue_overused",),
    "enabledAllocatable": ("allocatable",),
    "enabledHyperNodeGradient": ("task_domains", "task_groups"),
}
"""The hooks that each flag of a plugin's entry turns off."""

VICTIM_FLAGS = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}
VICTIM_HOOKS = ("may_grant", "grant_victim", "protect_victim", "can_spare")
"""These are turned off for one action at a time, by its flag."""
