"""Volcano's `extender` plugin."""

import math
from collections.abc import Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import numpy as np
from msgspec import Struct

from pumice.api import (
    PERMIT,
    Arguments,
    Bid,
    Duration,
    FloatArray,
    Job,
    Node,
    Nodes,
    Object,
    Permit,
    PluginError,
    Queue,
    Reason,
    RuledOut,
    Session,
    Task,
    Victim,
    hookimpl,
)
from pumice.remote import extender_wire as wire
from pumice.remote.breaker import Breaker
from pumice.remote.extender_http import Poster

_T = TypeVar("_T")
_UNRESOLVABLE = 3
_ASK_AGAIN = 10.0
"""Seconds after which refused jobs are tried again, since an extender cannot say when it has changed its mind."""


class _PredicateAnswer(Struct):
    """The answer to `predicateVerb`. A `status` that is not empty is the reason for ruling the node out."""

    status: str = ""
    code: int = 0


class _PrioritizeAnswer(Struct):
    """The answer to `prioritizeVerb`: scores by node name."""

    nodescore: dict[str, float] = {}
    errormessage: str = ""


class _Evictee(Struct):
    """A pod that the extender lets go."""

    uid: str = ""


class _VoteAnswer(Struct):
    """The answer to `jobEnqueueableVerb` and the verbs about victims. `status` is 1 (yes), 0 (abstain) or -1 (no)."""

    status: int = 0
    victims: list[_Evictee] = []


class _FlagAnswer(Struct):
    """The answer to the remaining verbs, each of which uses one of these fields."""

    status: bool = False
    overused: bool = False
    errormessage: str = ""


def _conf_key(field: str) -> str:
    first, *rest = field.split("_")
    return f"extender.{first}{''.join(word.title() for word in rest)}"


class Extender:
    """Ask an HTTP server that was written for Volcano's extender protocol."""

    instance_name = "extender"

    class Args(Arguments, rename=_conf_key):
        url_prefix: str
        http_timeout: Duration = Duration(1)
        ignorable: bool = False
        managed_resources: tuple[str, ...] = ()
        on_session_open_verb: str = ""
        on_session_close_verb: str = ""
        predicate_verb: str = ""
        prioritize_verb: str = ""
        preemptable_verb: str = ""
        reclaimable_verb: str = ""
        queue_overused_verb: str = ""
        job_enqueueable_verb: str = ""
        job_enqueued_verb: str = ""
        job_ready_verb: str = ""
        allocate_func_verb: str = ""
        deallocate_func_verb: str = ""

        def __post_init__(self) -> None:
            url = urlsplit(self.url_prefix)
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("extender.urlPrefix must be a URL such as http://127.0.0.1:8713")
            if self.http_timeout <= 0:
                raise ValueError("extender.httpTimeout must be above 0")

    def __init__(self, args: Args) -> None:
        self._args = args
        self._poster = Poster(args.url_prefix, args.http_timeout)
        self._breaker = Breaker(args.http_timeout)
        self._in_cycle = False
        self._unallocated: dict[Task, str] = {}
        """Tasks on trial that `allocateFunc` refused, and why."""
        self._judged: dict[Job | None, None] = {}
        """The jobs that the extender has had a say in during this cycle."""
        self._ask_again_at = math.inf
        self._bid: Bid | None = None
        self._evictees: dict[Node | None, set[str] | None] = {}
        """For `_bid`, the UIDs that may go from each node; None where the extender abstains."""
        needs = {
            "filter_nodes": args.predicate_verb,
            "score_nodes": args.prioritize_verb,
            "grant_victim": args.preemptable_verb or args.reclaimable_verb,
            "queue_overused": args.queue_overused_verb,
            "job_enqueueable": args.job_enqueueable_verb,
            "job_enqueued": args.job_enqueued_verb,
            "job_ready": args.job_ready_verb or args.allocate_func_verb,
            "task_counted": args.allocate_func_verb or args.deallocate_func_verb,
        }
        # A hook that is None is not called.
        vars(self).update({hook: None for hook, verb in needs.items() if not verb})

    def close(self) -> None:
        self._poster.close()

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._breaker.begin_cycle(session.now)
        self._in_cycle = True
        if session.now >= self._ask_again_at:
            self._ask_again_at = math.inf
            session.wake()
        if self._args.on_session_open_verb:
            self._tell(self._args.on_session_open_verb, wire.session_info(session))

    @hookimpl
    def session_close(self, session: Session) -> None:
        if any(job and job.pending for job in self._judged):
            self._ask_again_at = min(self._ask_again_at, session.now + _ASK_AGAIN)
            session.wake_at(self._ask_again_at)
        self._judged.clear()
        self._in_cycle, self._bid = False, None
        self._unallocated.clear()
        if self._args.on_session_close_verb:
            self._tell(self._args.on_session_close_verb, {})
        if self._breaker.failure:
            raise PluginError(self._breaker.failure)  # Even an ignorable outage is to be seen, and retried.

    @hookimpl
    def job_enqueued(self, session: Session, job: Job) -> None:
        self._tell(self._args.job_enqueued_verb, {"job": wire.job_info(session, job)})

    @hookimpl
    def task_counted(self, task: Task, sign: int) -> None:
        self._unallocated.pop(task, None)
        verb = self._args.allocate_func_verb if sign > 0 else self._args.deallocate_func_verb
        if verb and self._in_cycle and task.state.stays and not task.reserved and self._manages(task):
            try:
                answers = self._ask(verb, [{"task": wire.task_info(task)}], _FlagAnswer)
                problem = answers[0].errormessage if answers else ""
            except PluginError as error:
                problem = str(error)
            if problem and sign > 0:
                self._unallocated[task] = problem

    @hookimpl
    def filter_nodes(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut] | None:
        if not self._manages(task):
            return None
        roomy = nodes.usable & (nodes.slots(task.request) > 0)
        asked = [node for node in nodes if roomy[node.row]]
        info = wire.task_info(task)
        bodies = ({"task": info, "node": wire.node_info(session, node)} for node in asked)
        refusals: dict[tuple[str, bool], list[int]] = {}
        for node, answer in zip(asked, self._ask(self._args.predicate_verb, bodies, _PredicateAnswer), strict=False):
            if answer.status:
                self._judged[task.job] = None
                refusals.setdefault((answer.status, answer.code == _UNRESOLVABLE), []).append(node.row)
        return [RuledOut(np.isin(np.arange(len(nodes)), rows), *why) for why, rows in refusals.items()]

    @hookimpl
    def score_nodes(self, session: Session, task: Task, nodes: Nodes) -> FloatArray | None:
        if not self._manages(task):
            return None
        feasible = nodes.feasible
        infos = [wire.node_info(session, node) for node in nodes if feasible[node.row]]
        for answer in self._ask(
            self._args.prioritize_verb, [{"task": wire.task_info(task), "nodes": infos}], _PrioritizeAnswer
        ):
            if answer.errormessage:
                raise PluginError(answer.errormessage)
            return np.array([answer.nodescore.get(node.name, 0.0) for node in nodes])
        return None

    @hookimpl
    def job_enqueueable(self, session: Session, job: Job) -> Permit | Reason | None:
        answers = self._ask(self._args.job_enqueueable_verb, [{"job": wire.job_info(session, job)}], _VoteAnswer)
        if answers and answers[0].status < 0:
            return Reason("the extender does not admit it", retry_after=_ASK_AGAIN)
        return PERMIT if not answers or answers[0].status > 0 else None

    @hookimpl
    def job_ready(self, session: Session, job: Job) -> bool | None:
        for task, problem in self._unallocated.items():
            if task.job is job:
                raise PluginError(f"allocating {task.key}: {problem}")
        if not self._args.job_ready_verb:
            return None
        self._judged[job] = None
        answers = self._ask(self._args.job_ready_verb, [{"job": wire.job_info(session, job)}], _FlagAnswer)
        return all(answer.status for answer in answers)

    @hookimpl
    def queue_overused(self, session: Session, queue: Queue) -> Reason | None:
        answers = self._ask(self._args.queue_overused_verb, [{"queue": wire.queue_info(session, queue)}], _FlagAnswer)
        if any(answer.overused for answer in answers):
            return Reason(f"the extender finds queue {queue.name} overused", "Overused", retry_after=_ASK_AGAIN)
        return None

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> bool | None:
        verb = self._args.preemptable_verb if bid.action == "preempt" else self._args.reclaimable_verb
        evictor = next(iter(bid.job.pending or bid.job.tasks.values()), None)
        if not verb or evictor is None or not self._manages(evictor):
            return None
        self._judged[bid.job] = None
        if bid is not self._bid:
            self._bid, self._evictees = bid, {}
        nodes = [node for node in dict.fromkeys(task.node for task in victim.tasks) if node not in self._evictees]
        bodies = [{"evictor": wire.task_info(evictor), "evictees": _evictees(bid, node)} for node in nodes]
        answers = self._ask(verb, bodies, _VoteAnswer) or [_VoteAnswer(status=1)] * len(nodes)
        for node, answer in zip(nodes, answers, strict=True):
            self._evictees[node] = {evictee.uid for evictee in answer.victims} if answer.status else None
        votes = [task.uid in uids for task in victim.tasks if (uids := self._evictees[task.node]) is not None]
        return all(votes) if votes else None

    def _manages(self, task: Task) -> bool:
        managed = self._args.managed_resources
        return not managed or any(resource in task.request for resource in managed)

    def _ask(self, verb: str, bodies: Iterable[Object], answer: type[_T] | None) -> list[_T]:
        """The answer to each body, in order; none at all if an ignorable extender fails."""
        try:
            return self._breaker.call(lambda: self._poster.post(verb, bodies, answer))
        except PluginError:
            if not self._args.ignorable:
                raise
            return []

    def _tell(self, verb: str, body: Object) -> None:
        self._ask(verb, [body], None)


def _evictees(bid: Bid, node: Node | None) -> list[Any]:
    """The pods of a node that Volcano would offer."""
    return [
        wire.task_info(task)
        for task in (node.tasks if node else ())
        if task.job
        and task.job is not bid.job
        and task.state.stays
        and task.state.present
        and (task.job.queue is bid.job.queue) == (bid.action == "preempt")
    ]
