"""Every hook that a plugin can implement. The docstrings are the reference.

An implementation takes only the arguments it needs, by name, and may add `session` to any hook. A plugin can
implement a hook several times with `@hookimpl(specname=...)`. Plugins are asked in the order of the conf, and None
always means "no opinion".
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pumice.hooks.answers import Bid, Domain, Permit, RuledOut, SortKey
from pumice.hooks.combining import (
    ALL_AGREE,
    EVERY_ANSWER,
    EVERY_FILTER,
    FIRST,
    FIRST_REFUSAL,
    FIRST_TIER_AGREES,
    GRANT,
    LEAST_OF_EACH,
    SORT_KEYS,
    SUM,
    SUM_OF_SCORES,
    TELL,
    VOTE,
)
from pumice.hooks.declaration import AMOUNTS, BALLOT, KEY, NUMBER, REFUSAL, TRUTH, hook
from pumice.hooks.guard import AnswerType, SafeAnswer
from pumice.manifests.kinds import Kind, Object
from pumice.model.arrays import Nodes
from pumice.model.devices import Device, DeviceNeeds
from pumice.model.job import Job
from pumice.model.node import BoolArray, FloatArray, IntArray, Node
from pumice.model.queue import Queue
from pumice.model.reasons import Reason
from pumice.model.resources import Resources
from pumice.model.task import Task
from pumice.model.victim import Victim

if TYPE_CHECKING:
    from pumice.session.session import Session

NODE_VERDICT = AnswerType((Reason, str, *TRUTH.types), "a Reason, a message, True, False or None")
SCORE = AnswerType((*NUMBER.types, np.bool_), "a finite number or None")
_LINEAGE = AnswerType((tuple, list), "a tuple or a list of names, or None", hashable=True)
_TRAITS = AnswerType((tuple,), "a tuple, or None", hashable=True)
_SHARE_LIMITS = AnswerType((Mapping,), "a mapping of queues to amounts, or None")
_NODE_VERDICTS = AnswerType((np.ndarray, RuledOut, list), "an array of booleans, a RuledOut, a list of those, or None")
_SCORES = AnswerType((np.ndarray,), "an array with a number for each node, or None")
NODE = AnswerType((Node,), "a Node or None")
GROUPS = AnswerType((list, tuple), "a list of lists of tasks, or None")
LEVELS = AnswerType((Reason, Iterable), "lists of Domains, a Reason or None")
_NEEDS = AnswerType((DeviceNeeds,), "a DeviceNeeds or None")
_DEVICES = AnswerType((Reason, list, tuple), "a list of Devices, a Reason or None")
ANNOTATIONS = AnswerType((Mapping, Reason), "a mapping of text to text, a Reason or None")


class Lifecycle(Protocol):
    """Notifications. Every plugin gets them, and they return nothing."""

    @hook(TELL)
    def session_open(self, session: "Session") -> None:
        """Called before the actions of every cycle. A plugin lives from one conf load to the next."""

    @hook(TELL)
    def session_close(self, session: "Session") -> None:
        """Called after the actions of every cycle."""

    @hook(TELL)
    def object_changed(self, session: "Session", kind: Kind, old: Object | None, new: Object | None) -> None:
        """Called before a cycle for each object that came, changed or went, of a kind in any plugin's `watches`.

        The jobs that a plugin refused are tried again when an object that it watches changes. Call
        `session.refresh()` if the change alters your scores, or what `Nodes.column` has remembered.
        """

    @hook(TELL)
    def task_counted(self, session: "Session", task: Task, node: Node, sign: int) -> None:
        """Called when a task begins to count on a node in `task.state` (+1), or ceases to (-1).

        Trials, their undoing and reserved room (`task.reserved`) count too, so totals kept here are always right. A
        change of state or labels is a -1 and then a +1. Tasks that were there before the plugin was made are not
        replayed.
        """

    @hook(TELL, flag="enableJobEnqueued")
    def job_enqueued(self, session: "Session", job: Job) -> None:
        """Called when `enqueue` has admitted a PodGroup."""

    @hook(TELL)
    def tasks_placed(self, session: "Session", job: Job, tasks: Sequence[Task]) -> None:
        """Called when a decision to bind these tasks is final."""

    @hook(TELL)
    def tasks_evicted(self, session: "Session", job: Job, tasks: Sequence[Task]) -> None:
        """Called when a decision to evict these tasks is final, also if they go with their Workload."""


class Ordering(Protocol):
    """Sort keys; lower goes first."""

    @hook(FIRST, _LINEAGE, flag="enableQueueOrder")
    def queue_lineage(self, session: "Session", queue: Queue) -> Sequence[Hashable] | None:
        """Called when queues line up: the groups above this queue, outermost first, within which queues take turns.

        Without an answer, all queues are compared with each other.
        """

    @hook(SORT_KEYS, KEY, flag="enableQueueOrder")
    def queue_order(self, session: "Session", queue: Queue, depth: int) -> SortKey:
        """Called before each turn, to compare queues whose lineages agree in their first `depth` groups.

        Of equals, the older queue goes first, then the name decides.
        """

    @hook(SORT_KEYS, KEY, flag="enableJobOrder", tells_jobs_apart=True)
    def job_order(self, session: "Session", job: Job) -> SortKey:
        """Called before each turn, to compare the jobs of one queue.

        Of equals, the older job goes first, then the name decides.
        """

    @hook(SORT_KEYS, KEY, flag="enableTaskOrder", tells_jobs_apart=True)
    def task_order(self, session: "Session", task: Task) -> SortKey:
        """Called before a job's pending tasks are placed.

        Among equals, the number that the name ends in decides, then the age, then the name.
        """

    @hook(EVERY_ANSWER, REFUSAL, flag="enableQueueOrder")
    def queue_order_reason(self, session: "Session", queue: Queue) -> Reason | None:
        """Called only by `pumice explain`: why your `queue_order` puts this queue behind others."""

    @hook(EVERY_ANSWER, REFUSAL, flag="enableJobOrder")
    def job_order_reason(self, session: "Session", job: Job) -> Reason | None:
        """Called only by `pumice explain`: why your `job_order` puts this waiting job behind others."""

    @hook(EVERY_ANSWER, _TRAITS)
    def job_traits(self, session: "Session", job: Job) -> tuple[Hashable, ...] | None:
        """Called when a waiting job changes, and after `session.refresh()`: what else your hooks tell jobs apart by.

        A plugin that reads a label, say, answers with its value, and can then promise `treats_alike`. Jobs share a turn
        only if their answers are equal.
        """


class Admission(Protocol):
    """Whether a job may start."""

    @hook(VOTE, BALLOT, safe=SafeAnswer.REFUSAL, flag="enableJobEnqueued", tells_jobs_apart=True)
    def job_enqueueable(self, session: "Session", job: Job) -> Permit | Reason | None:
        """Called by `enqueue` for a PodGroup that has `minResources`.

        If all abstain, the job is admitted. A Reason that names a `queue` is overruled if evictions could make the
        room.
        """

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, tells_jobs_apart=True)
    def job_valid(self, session: "Session", job: Job) -> Reason | None:
        """Called before an admitted job's turn to place or to evict, in any action."""

    @hook(ALL_AGREE, TRUTH, safe=SafeAnswer.NO, flag="enableJobReady", tells_jobs_apart=True)
    def job_ready(self, session: "Session", job: Job) -> bool | None:
        """Called with tasks placed on trial: may they start?"""

    @hook(VOTE, BALLOT, safe=SafeAnswer.REFUSAL, flag="enableJobPipelined", tells_jobs_apart=True)
    def job_pipelined(self, session: "Session", job: Job) -> Permit | Reason | None:
        """Called when a ready job fits only once terminating pods have gone: may it claim that room?"""

    @hook(FIRST, NUMBER, tells_jobs_apart=True)
    def job_patience(self, session: "Session", job: Job) -> float | None:
        """Called when a gang finds no room: how many seconds it waits before room is reserved for it.

        Without an answer, `allocate`'s `gatherAfter` holds.
        """

    @hook(LEAST_OF_EACH, _SHARE_LIMITS)
    def share_limits(self, session: "Session") -> Mapping[Queue, Resources] | None:
        """Called before every cycle: for some of Volcano's queues, the most that counts as their share for now.

        What a queue holds beyond that is borrowed, so others can reclaim it. Its guarantee stays.
        """

    @hook(LEAST_OF_EACH, AMOUNTS)
    def pool_sizes(self, session: "Session") -> Resources | None:
        """Called before every cycle: the size of each [counted pool](policies.md#counted-pools), such as licences.

        A pool is an extended resource that pods request and that no node has. After None or a failure, the plugin's
        last answer stands.
        """

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, flag="enabledOverused")
    def queue_overused(self, session: "Session", queue: Queue) -> Reason | None:
        """Called before `allocate` gives a turn to a job of this queue."""

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, flag="enabledAllocatable", tells_jobs_apart=True)
    def allocatable(self, session: "Session", job: Job, request: Resources) -> Reason | None:
        """Called before tasks are placed: may the job hold `request` on top of what it has?

        Name the `queue` and `resources` in the Reason, so that the eviction search knows which victims would help.
        For a Workload, `workload_allocatable` is asked in its place.
        """

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, flag="enabledAllocatable", tells_jobs_apart=True)
    def may_shield(self, session: "Session", job: Job, request: Resources) -> Reason | None:
        """Called before pods marked `volcano.sh/preemptable: "false"` are placed: may the job hold `request` in them?

        It is asked only where the conf has `reclaim` and the job's queue is reclaimable, since a loan to such pods
        would never come back.
        """


class Placement(Protocol):
    """Where a task goes. The core itself checks that its request fits.

    Answers are cached by what the hook reads of the task, and asked again for a node when that node changes. A
    hook that takes `session`, or reads `task.job`, is not cached: it is asked before every placement.
    """

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, flag="enablePredicate")
    def filter_task(self, session: "Session", task: Task) -> Reason | None:
        """Called before any node is looked at for a task.

        One that takes `session` is asked before each pod of a gang, with the earlier ones placed, so it can count them.
        """

    @hook(EVERY_FILTER, NODE_VERDICT, safe=SafeAnswer.REFUSAL, flag="enablePredicate")
    def filter_node(self, session: "Session", task: Task, node: Node) -> Reason | str | bool | None:
        """Called for one task and one node. A Reason, a message or False rules the node out."""

    @hook(EVERY_FILTER, _NODE_VERDICTS, safe=SafeAnswer.REFUSAL, flag="enablePredicate")
    def filter_nodes(
        self, session: "Session", task: Task, nodes: Nodes
    ) -> BoolArray | RuledOut | list[RuledOut] | None:
        """Called for one task and many nodes: an array that is True where it may go, or what is ruled out and why."""

    @hook(SUM_OF_SCORES, SCORE, flag="enableNodeOrder")
    def score_node(self, session: "Session", task: Task, node: Node) -> float | None:
        """Called for one task and one node; higher is better. Built-in scores span 0-100."""

    @hook(SUM_OF_SCORES, _SCORES, flag="enableNodeOrder")
    def score_nodes(self, session: "Session", task: Task, nodes: Nodes) -> FloatArray | None:
        """Called for one task and many nodes. Higher is better."""

    @hook(FIRST, NODE, flag="enableBestNode")
    def best_node(self, session: "Session", task: Task, nodes: Nodes, scores: FloatArray) -> Node | None:
        """Called with the summed scores, -inf where the task cannot go. A node that is not feasible is ignored."""

    @hook(FIRST, GROUPS, safe=SafeAnswer.REFUSAL, flag="enabledHyperNodeGradient", tells_jobs_apart=True)
    def task_groups(self, session: "Session", job: Job, tasks: Sequence[Task]) -> Sequence[Sequence[Task]] | None:
        """Called before tasks are placed, and again for each group: parts that each get a domain of their own.

        The groups must hold each task once; None or one group ends the splitting.
        """

    @hook(FIRST, LEVELS, safe=SafeAnswer.REFUSAL, flag="enabledHyperNodeGradient", tells_jobs_apart=True)
    def task_domains(
        self, session: "Session", job: Job, tasks: Sequence[Task], depth: int, slots: Callable[[], IntArray]
    ) -> Iterable[Sequence[Domain]] | Reason | None:
        """Called for tasks that start together (`depth` 0) and then for each of their groups: where they may go.

        `slots()` says how many of these tasks each node could take at most; when evicting, with all possible victims
        gone. Answer with levels, the tightest first, each with its domains, the best first. The first domain that
        holds the tasks is used. The last level must cover every allowed placement: evictions clear the cheapest of
        its domains.
        """

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, flag="enablePredicate")
    def before_bind(self, session: "Session", task: Task, node: Node) -> Reason | None:
        """Called when a job could start, and on each later try: is everything prepared for this pod?

        Any Reason makes the job claim its nodes and wait. A `permanent` one has its nodes checked and chosen
        again. This is the place for `session.write`. While such writes are on their way, give the code "Writing": a
        claim that waits for nothing else is not written to the API server.
        """

    @hook(EVERY_ANSWER, ANNOTATIONS, safe=SafeAnswer.REFUSAL, flag="enablePredicate")
    def bind_annotations(self, session: "Session", task: Task, node: Node) -> Mapping[str, str] | Reason | None:
        """Called as a pod's Binding is sent: annotations that the API server puts on the pod in the same write.

        So no kubelet sees the pod without them. Of two values for one key, the earlier plugin's wins. A Reason with
        `retry_after` puts off this one Binding: the pod keeps its room, and the hook is asked again whenever something
        has happened, and after that time. Any other Reason has the pod placed again.

        A plugin with `device_resources` is asked only about the pods that request one of those.
        """


class Devices(Protocol):
    """Which devices a task gets; see [devices.md](devices.md#a-plugin-for-devices).

    These hooks are asked only about pods that have resource claims, or that request a resource in any plugin's
    `device_resources` or given to `session.add_device_resources`. The plugin's own filter has to rule out the nodes
    that lack the devices.
    """

    @hook(EVERY_ANSWER, _NEEDS, safe=SafeAnswer.REFUSAL, flag="enablePredicate")
    def read_devices(self, session: "Session", task: Task) -> DeviceNeeds | None:
        """Called before a cycle for each such pod that is new or has changed, of any scheduler.

        None says that it asks for none of this plugin's devices. Where admission checks the nodes, it is also called
        for the pods that a Workload will have. Their `task.pod` is made from the template, and has no
        `resourceVersion`.
        """

    @hook(EVERY_ANSWER, _DEVICES, safe=SafeAnswer.REFUSAL, flag="enablePredicate")
    def assign_devices(
        self, session: "Session", task: Task, node: Node, preferred: Sequence[Device]
    ) -> Sequence[Device] | Reason | None:
        """Called as a task with `device_needs` is put on a node, on trial too: which devices does it get there?

        The answer becomes `task.devices`, and is undone with the placement, so keep no record of it here. Devices of
        tasks whose state does not `stay` count as free: the bind waits until those pods have gone. `preferred` are
        those that the task has claimed on this node. Check them, as they may come from an annotation. After a Reason,
        the task does not start there.
        """


class Eviction(Protocol):
    """Who may be evicted. Each hook sees the cluster with `bid.victims` already gone."""

    @hook(FIRST_TIER_AGREES, TRUTH, safe=SafeAnswer.NO, flag="enableJobStarving", tells_jobs_apart=True)
    def job_starving(self, session: "Session", job: Job) -> bool | None:
        """Called by `preempt`: may this job evict for its pending tasks?

        Without an answer, the job does not preempt.
        """

    @hook(FIRST, AMOUNTS)
    def queue_share(self, session: "Session", queue: Queue) -> Resources | None:
        """Called for reports and metrics: what a Volcano queue is entitled to at present."""

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, flag="enablePreemptive", tells_jobs_apart=True)
    def may_reclaim(self, session: "Session", bid: Bid) -> Reason | None:
        """Called by `reclaim` before the search and again with its victims: is the claimant owed this room?"""

    @hook(GRANT, TRUTH, safe=SafeAnswer.NO, per_action=True, tells_jobs_apart=True)
    def may_grant(self, session: "Session", bid: Bid, queue: Queue, priority: int) -> bool | None:
        """Called before `grant_victim`, as a shortcut: your answer for all jobs of this queue and priority.

        False spares them the question, and None says that you abstain from this bid.
        """

    @hook(GRANT, TRUTH, safe=SafeAnswer.NO, per_action=True, tells_jobs_apart=True)
    def grant_victim(self, session: "Session", bid: Bid, victim: Victim) -> bool | None:
        """Called before each victim is taken: is there a reason why it should go?

        `preempt` and `reclaim` evict nobody without a grant. Other evictions need none.
        """

    @hook(FIRST_REFUSAL, REFUSAL, safe=SafeAnswer.REFUSAL, per_action=True, tells_jobs_apart=True)
    def protect_victim(self, session: "Session", bid: Bid, victim: Victim) -> Reason | None:
        """Called before each victim is taken, or else when the statement that took it is committed. A Reason is a veto.

        It holds for every action, for Workload preemption and for convergence.
        """

    @hook(ALL_AGREE, TRUTH, safe=SafeAnswer.REFUSAL, per_action=True, tells_jobs_apart=True)
    def can_spare(self, session: "Session", bid: Bid, job: Job, tasks: Sequence[Task]) -> bool | None:
        """Called before pods are taken singly: can the job go on without them?

        If not, the job loses all of its pods or none, whichever action asks.
        """

    @hook(SORT_KEYS, KEY)
    def victim_order(self, session: "Session", bid: Bid, victim: Victim) -> SortKey:
        """Called to rank victims of equal priority, once for each in a search; lower goes first, and None last.

        The work that victims lose comes after it: the [whole order](guarantees.md#the-order-of-victims). Convergence
        and other actions ask it too. Workloads go in Kueue's order.
        """

    @hook(SUM, NUMBER)
    def victim_queue_order(self, session: "Session", bid: Bid, queue: Queue) -> float:
        """Called by `reclaim` to choose between plans that lose the same work; lower goes first."""

    @hook(TELL, flag="enabledVictim")
    def shuffle(self, session: "Session") -> None:
        """Called by the action `shuffle`: evict or move pods for no waiting job, with `session.statement()`."""
