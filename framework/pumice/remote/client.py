"""The `grpc` plugin.

A server may be down when the conf loads, or come back with other hooks. So this class has every hook of the protocol,
and each abstains unless the last handshake named it.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import msgspec

from pumice.api import (
    PERMIT,
    Bid,
    FloatArray,
    Job,
    Kind,
    Node,
    Nodes,
    Object,
    PluginError,
    Queue,
    Resources,
    RuledOut,
    Session,
    Task,
    Victim,
    hookimpl,
)
from pumice.hooks.conf import BuiltIn
from pumice.hooks.faults import Faults
from pumice.manifests.meta import key_of
from pumice.model.cluster import Cluster
from pumice.model.resources import FrozenMap
from pumice.placement.shapes import Shape
from pumice.remote import wire
from pumice.remote.link import Link, LinkArgs
from pumice.remote.node_answers import NodeAnswers, Verdicts
from pumice.remote.questions import Questions, Subject, victim_fields
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.session.clock import Clock

_VOTES = ("job_enqueueable", "job_pipelined")
_KEYS = (
    "queue_lineage",
    "queue_order",
    "job_order",
    "task_order",
    "victim_order",
    "victim_queue_order",
    "job_patience",
)


class GrpcPlugin(BuiltIn):
    """Ask a plugin in another process, written in any language, over gRPC."""

    instance_name = "grpc"
    Args = LinkArgs
    _session: Session

    def __init__(self, args: LinkArgs, cluster: Cluster, clock: Clock, faults: Faults, shape: Shape) -> None:
        self._table, self._clock, self._faults, self._shape = cluster.nodes, clock, faults, shape
        self._ignorable = args.ignorable
        self._link = link = Link(args, cluster)
        link.start()
        self.watches = link.watches
        self._known = link.handshakes, bool(link.breaker.failure)
        """The handshake, or outage, that remembered answers come from."""
        self._faulty = False

    @property
    def treats_alike(self) -> bool:
        return bool(self._link.offer and self._link.offer.treats_alike)

    def close(self) -> None:
        self._link.close()

    @cached_property
    def _nodes(self) -> NodeAnswers:
        return NodeAnswers(self._table, self._clock, self._shape, partial(self._call, "Judge"), self._ignorable)

    @cached_property
    def _questions(self) -> Questions:
        return Questions(self._session, partial(self._call, "Ask"), self._version)

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._session, link = session, self._link
        link.breaker.begin_cycle(session.now)
        self._nodes.begin_cycle()
        if link.outbox:
            link.outbox.begin_cycle()
        if self._faulty or session.now >= self._nodes.expires:
            self._faulty = False
            self._nodes.clear()
        self._notify("session_open", Subject())
        if self._known != (known := (link.handshakes, bool(link.breaker.failure))):
            self._known = known
            self._refresh()

    @hookimpl
    def session_close(self) -> None:
        self._notify("session_close", Subject())
        if self._link.breaker.failure:
            raise PluginError(self._link.breaker.failure)  # Even an ignorable outage is to be seen, and retried.

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, old: Object | None, new: Object | None) -> None:
        if self._link.outbox and kind in self.watches:
            self._link.outbox.object_changed(kind, key_of(new or old or {}))
            session.wake_at(session.now)  # The server hears of it when a cycle begins.

    @hookimpl
    def task_counted(self, task: Task) -> None:
        if self._link.outbox:
            self._link.outbox.task_changed(task)

    @hookimpl
    def job_enqueued(self, job: Job) -> None:
        self._notify("job_enqueued", Subject(job))

    @hookimpl
    def tasks_placed(self, job: Job, tasks: Sequence[Task]) -> None:
        self._notify("tasks_placed", Subject(job, tuple(tasks)))

    @hookimpl
    def tasks_evicted(self, job: Job, tasks: Sequence[Task]) -> None:
        self._notify("tasks_evicted", Subject(job, tuple(tasks)))

    @hookimpl
    def filter_nodes(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut] | None:
        verdicts = self._judge("filter", task, nodes)
        return verdicts.ruled_out if verdicts else None

    @hookimpl
    def score_nodes(self, session: Session, task: Task, nodes: Nodes) -> FloatArray | None:
        verdicts = self._judge("score", task, nodes)
        self._nodes.chosen_by(nodes.feasible_of)
        return verdicts.scores if verdicts else None

    @hookimpl
    def queue_lineage(self, queue: Queue) -> Any:
        return self._ask("queue_lineage", queue=queue)

    @hookimpl
    def queue_order(self, queue: Queue, depth: int) -> Any:
        return self._ask("queue_order", queue=queue, depth=depth)

    @hookimpl
    def job_order(self, job: Job) -> Any:
        return self._ask("job_order", job=job)

    @hookimpl
    def task_order(self, task: Task) -> Any:
        return self._ask("task_order", task=task)

    @hookimpl
    def job_enqueueable(self, job: Job) -> Any:
        return self._ask("job_enqueueable", job=job)

    @hookimpl
    def job_valid(self, job: Job) -> Any:
        return self._ask("job_valid", job=job)

    @hookimpl
    def job_ready(self, job: Job) -> Any:
        return self._ask("job_ready", job=job)

    @hookimpl
    def job_pipelined(self, job: Job) -> Any:
        return self._ask("job_pipelined", job=job)

    @hookimpl
    def queue_overused(self, queue: Queue) -> Any:
        return self._ask("queue_overused", queue=queue)

    @hookimpl
    def allocatable(self, job: Job, request: Resources) -> Any:
        return self._ask("allocatable", job=job, request=FrozenMap(request))

    @hookimpl
    def filter_task(self, task: Task) -> Any:
        if self._link.offer and "filter_task" in self._link.hooks:
            return self._ask("filter_task", task=_real(task, read="uid"))
        return None

    @hookimpl
    def before_bind(self, task: Task, node: Node) -> Any:
        return self._ask("before_bind", task=task, node=node.name)

    @hookimpl
    def job_patience(self, job: Job) -> Any:
        key = self._ask("job_patience", job=job)
        return key[0] if key else None

    @hookimpl
    def job_starving(self, job: Job) -> Any:
        return self._ask("job_starving", job=job)

    @hookimpl
    def may_reclaim(self, bid: Bid) -> Any:
        return self._ask("may_reclaim", bid)

    @hookimpl
    def may_grant(self, bid: Bid, queue: Queue, priority: int) -> Any:
        if "may_grant" not in self._link.hooks and "grant_victim" in self._link.hooks:
            return True
        return self._ask("may_grant", bid, queue=queue, priority=priority)

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> Any:
        return self._ask("grant_victim", bid, **victim_fields(victim))

    @hookimpl
    def protect_victim(self, bid: Bid, victim: Victim) -> Any:
        return self._ask("protect_victim", bid, **victim_fields(victim))

    @hookimpl
    def can_spare(self, bid: Bid, job: Job, tasks: Sequence[Task]) -> Any:
        return self._ask("can_spare", bid, job=job, tasks=tuple(tasks))

    @hookimpl
    def victim_order(self, victim: Victim) -> Any:
        return self._ask("victim_order", **victim_fields(victim))

    @hookimpl
    def victim_queue_order(self, bid: Bid, queue: Queue) -> Any:
        key = self._ask("victim_queue_order", bid, queue=queue)
        return key[0] if key else None

    def _ask(self, hook: str, bid: Bid | None = None, **about: Any) -> Any:
        if hook not in self._link.hooks:
            return None
        try:
            answer = self._questions.answer(hook, Subject(**about), bid)
            if answer.HasField("error"):
                raise PluginError(answer.error)
        except PluginError as error:
            self._failed(hook, error)
            return None
        match answer.WhichOneof("value"):
            case "yes" if hook in _VOTES:
                return PERMIT if answer.yes else wire.read_reason(pb.Reason(message="the plugin's server refuses it"))
            case "yes":
                return answer.yes
            case "reason":
                return wire.read_reason(answer.reason)
            case "key":
                return wire.read_key(answer.key)
        return None

    def _judge(self, hook: str, task: Task, nodes: Nodes) -> Verdicts | None:
        link = self._link
        if hook not in link.hooks:
            return None
        apart = bool(link.offer and link.offer.scores_need_feasible)
        try:
            if link.breaker.failure:
                raise PluginError(link.breaker.failure)
            wants = {"filter": hook == "filter" or not apart, "score": hook == "score" or not apart}
            return self._nodes.of(_real(task), nodes, **wants)
        except PluginError as error:
            self._failed(hook, error)
            return None

    def _notify(self, hook: str, about: Subject) -> None:
        if hook in self._link.hooks or hook == "session_open":
            self._questions.clear()
            try:
                self._call(
                    "Notify",
                    lambda state, outbox: pb.NotifyRequest(
                        state=state, hook=wire.HOOKS[hook], about=about.message(outbox)
                    ),
                )
            except PluginError:
                if not self._link.breaker.failure:
                    raise

    def _failed(self, hook: str, error: PluginError) -> None:
        """Raising fails the hook closed. An outage is reported once, when the cycle ends."""
        if not (self._ignorable or hook in _KEYS or hook == "score"):
            raise error
        if not self._link.breaker.failure:
            self._faults.report(self.instance_name, hook, error)

    def _version(self) -> object:
        outbox = self._link.outbox
        return outbox and (outbox.name, outbox.version())

    def _refresh(self) -> None:
        self._nodes.clear()
        self._session.refresh()

    def _call(self, method: str, request: Any) -> Any:
        session, link = self._session, self._link
        handshakes = link.handshakes
        response = link.call(session, method, request)
        if link.handshakes != handshakes and method != "Notify":
            self._nodes.clear()
            session.wake_at(session.now)
        if response.HasField("effects"):
            self._carry_out(response.effects)
        return response

    def _carry_out(self, effects: pb.Effects) -> None:
        session = self._session
        if effects.refresh:
            self._refresh()
        for topic in effects.wake:
            session.wake(topic)
        for time in filter(math.isfinite, effects.wake_at):
            session.wake_at(time)
        for fault in effects.faults:
            self._faulty = True
            self._faults.report(self.instance_name, fault.hook[:40], PluginError(fault.message))
        for warning in effects.warnings:
            session.warn(_read_object(warning.object_json), warning.reason, warning.message)


class _Metadata(msgspec.Struct, omit_defaults=True):
    name: str
    uid: str
    namespace: str = ""


class _Reference(msgspec.Struct, rename="camel"):
    api_version: str
    kind: str
    metadata: _Metadata


def _read_object(text: bytes) -> Object:
    try:
        return msgspec.to_builtins(msgspec.json.decode(text, type=_Reference))  # type: ignore[no-any-return]
    except msgspec.DecodeError as error:
        raise PluginError(f"the server warns about something that is no object: {error}") from None


def _real(task: Task, read: str = "") -> Task:
    """The task behind the stand-in that placement hooks get, which is told of `read`."""
    if read:
        getattr(task, read)
    return getattr(task, "_task", task)
