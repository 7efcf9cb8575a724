"""The `grpc` plugin.

A server may be down when the conf loads, or come back with other hooks. So `GrpcPlugin` has every hook of the protocol,
and each abstains unless the last handshake named it. The hooks that need nothing special are made from their
declarations, at the end of this file.
"""

import inspect
import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from pumice.api import (
    Bid,
    FloatArray,
    Kind,
    ManagedPods,
    Nodes,
    Object,
    PluginError,
    Queue,
    RuledOut,
    Session,
    Task,
    hookimpl,
)
from pumice.hooks.catalog import SPECS
from pumice.hooks.combining import TELL
from pumice.hooks.conf import BuiltIn
from pumice.hooks.declaration import HookSpec
from pumice.hooks.faults import Faults
from pumice.hooks.guard import SafeAnswer
from pumice.manifests.meta import key_of
from pumice.model.cluster import Cluster
from pumice.placement.shapes import Shape, real_task
from pumice.remote import answers, carried_hooks, wire
from pumice.remote.link import Link, LinkArgs, MakeRequest
from pumice.remote.node_answers import NodeAnswers, ShapeAnswers
from pumice.remote.questions import Questions, Subject
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.session.clock import Clock


class GrpcPlugin(BuiltIn):
    """Ask a plugin in another process, written in any language, over gRPC."""

    instance_name = "grpc"
    Args = LinkArgs
    _session: Session

    def __init__(self, args: LinkArgs, cluster: Cluster, clock: Clock, faults: Faults, shape: Shape) -> None:
        self._cluster, self._clock, self._faults, self._shape = cluster, clock, faults, shape
        self._ignorable = args.ignorable
        self._link = link = Link(args, cluster)
        link.start()
        self.watches = link.watches
        self._answers_from = link.handshake_count, bool(link.breaker.failure)
        """The handshake, or the outage, that remembered answers come from."""
        self._cache_key: object = None
        """As in process, answers about nodes end with any plugin's `session.refresh()`, or a queue's edit."""
        self._faulty = False
        """The server has reported a fault in this cycle, so its answers are not kept for the next."""

    @property
    def treats_alike(self) -> bool:
        return bool(self._link.handshake and self._link.handshake.treats_alike)

    @property
    def managed_pods(self) -> ManagedPods:
        return wire.read_managed_pods(self._link.handshake.managed_pods) if self._link.handshake else ManagedPods()

    def implements(self, hook: str) -> bool:
        link = self._link
        is_skipped = self._ignorable and bool(link.breaker.failure)
        return carried_hooks.JUDGED.get(hook, hook) in link.hooks and not is_skipped

    def close(self) -> None:
        self._link.close()

    @cached_property
    def _nodes(self) -> NodeAnswers:
        return NodeAnswers(self._cluster.nodes, self._clock, self._shape, partial(self._call, "Judge"), self._ignorable)

    @cached_property
    def _questions(self) -> Questions:
        return Questions(self._session, partial(self._call, "Ask"), self._version)

    @hookimpl
    def session_open(self, session: Session) -> None:
        self._session, link = session, self._link
        link.breaker.begin_cycle(session.now)
        self._nodes.begin_cycle()
        if link.feed:
            link.feed.begin_cycle()
        if self._faulty:
            self._faulty = False
            self._nodes.clear()
        self._notify("session_open", Subject())
        if self._answers_from != (source := (link.handshake_count, bool(link.breaker.failure))):
            self._answers_from = source
            session.refresh()
            if "pool_sizes" in link.hooks and not link.breaker.failure:
                session.wake_at(session.now)  # Pools are asked for before a cycle opens.

    @hookimpl
    def pool_sizes(self, session: Session) -> object:
        self._session = session
        self._link.breaker.begin_cycle(session.now)
        return self.forward(SPECS["pool_sizes"])

    @hookimpl
    def session_close(self) -> None:
        self._notify("session_close", Subject())
        if self._link.breaker.failure:
            raise PluginError(self._link.breaker.failure)  # Even an ignorable outage is to be seen, and retried.

    @hookimpl
    def object_changed(self, session: Session, kind: Kind, old: Object | None, new: Object | None) -> None:
        if self._link.feed and kind in self.watches:
            self._nodes.clear()
            self._link.feed.object_changed(kind, key_of(new or old or {}))
            session.wake_at(session.now)  # The server hears of it when a cycle begins.

    @hookimpl
    def task_counted(self, task: Task) -> None:
        if self._link.feed:
            self._link.feed.task_changed(task)

    @hookimpl
    def filter_nodes(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut] | None:
        judged = self._judge(SPECS["filter_nodes"], task, nodes)
        return judged.ruled_out if judged else None

    @hookimpl
    def score_nodes(self, session: Session, task: Task, nodes: Nodes) -> FloatArray | None:
        judged = self._judge(SPECS["score_nodes"], task, nodes)
        self._nodes.note_other_scores(nodes.feasible_of)
        return judged.scores if judged else None

    @hookimpl
    def filter_task(self, task: Task) -> object:
        handshake = self._link.handshake
        return self.forward(SPECS["filter_task"], task) if handshake and not handshake.filter_task_per_pod else None

    @hookimpl(specname="filter_task")
    def filter_task_per_pod(self, session: Session, task: Task) -> object:
        """It takes `session`, so that the scheduler asks before each pod."""
        handshake = self._link.handshake
        return self.forward(SPECS["filter_task"], task) if handshake and handshake.filter_task_per_pod else None

    @hookimpl
    def may_grant(self, bid: Bid, queue: Queue, priority: int) -> object:
        if "may_grant" not in self._link.hooks and "grant_victim" in self._link.hooks:
            return True  # None would say that the server's `grant_victim` abstains too.
        return self.forward(SPECS["may_grant"], bid, queue, priority)

    def forward(self, spec: HookSpec, *values: Any) -> object:
        """Pass a hook's arguments on to the server, if it has that hook, and return its answer."""
        if spec.name not in self._link.hooks:
            return None
        arguments = dict(zip(spec.arguments, values, strict=True))
        bid, subject = arguments.pop("bid", None), Subject.of(arguments)
        if spec.rule is TELL:
            self._notify(spec.name, subject)
            return None
        try:
            answer = self._questions.answer(spec.name, subject, bid)
            for read in wire.read_task_reads(answer) if spec.name in carried_hooks.SHAPING else ():
                self._shape.note(read)
            return answers.read(spec, answer, subject.tasks, self._cluster.nodes)
        except PluginError as error:
            self._failed(spec, spec.name, error)
            return None

    def _judge(self, spec: HookSpec, task: Task, nodes: Nodes) -> ShapeAnswers | None:
        link, hook = self._link, carried_hooks.JUDGED[spec.name]
        if hook not in link.hooks:
            return None
        if self._cache_key != (key := (self._cluster.nodes.plugin_cache.generation, self._cluster.queue_edits)):
            self._cache_key = key
            self._nodes.clear()
        apart = bool(link.handshake and link.handshake.scores_need_feasible)
        try:
            if link.breaker.failure:
                raise PluginError(link.breaker.failure)
            wants = {"filter": hook == "filter" or not apart, "score": hook == "score" or not apart}
            return self._nodes.of(real_task(task), nodes, **wants)
        except PluginError as error:
            self._failed(spec, hook, error)
            return None

    def _notify(self, hook: str, about: Subject) -> None:
        if hook in self._link.hooks or hook == "session_open":
            self._questions.clear()
            try:
                self._call(
                    "Notify",
                    lambda state, feed: pb.NotifyRequest(
                        state=state, hook=carried_hooks.NUMBERS[hook], about=about.message(feed)
                    ),
                )
            except PluginError:
                if not self._link.breaker.failure:
                    raise

    def _failed(self, spec: HookSpec, name: str, error: PluginError) -> None:
        """Raise if the hook has to fail closed, else report the error. `session_close` reports an outage, once."""
        if not (self._ignorable or spec.safe is SafeAnswer.NO_OPINION):
            raise error
        if not self._link.breaker.failure:
            self._faults.report(self.instance_name, name, error)

    def _version(self) -> object:
        feed = self._link.feed
        return feed and (feed.name, feed.version())

    def _call(self, method: str, request: MakeRequest) -> Any:
        session, link = self._session, self._link
        handshake_count = link.handshake_count
        response = link.call(session, method, request)
        if link.handshake_count != handshake_count and method != "Notify":
            self._nodes.clear()
            session.wake_at(session.now)
        if response.HasField("effects"):
            self._apply_effects(response.effects)
        return response

    def _apply_effects(self, effects: pb.Effects) -> None:
        session = self._session
        if effects.refresh:
            session.refresh()
        for topic in effects.wake:
            session.wake(topic)
        for time in filter(math.isfinite, effects.wake_at):
            session.wake_at(time)
        for fault in effects.faults:
            self._faulty = True
            self._faults.report(self.instance_name, fault.hook[:40], PluginError(fault.message))
        for warning in effects.warnings:
            session.warn(wire.read_warned_object(warning), warning.reason, warning.message)


def _forwarding_method(spec: HookSpec) -> Callable[..., object]:
    """A method of `GrpcPlugin` that has the hook's arguments, and only passes them on."""

    def method(self: GrpcPlugin, session: Session, *values: object) -> object:
        self._session = session  # Reports may ask for shares before the first cycle.
        return self.forward(spec, *values)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(name, kind) for name in ("self", "session", *spec.arguments)]
    vars(method)["__signature__"] = inspect.Signature(parameters)
    return hookimpl(method)


for _spec in carried_hooks.BY_NUMBER.values():
    if not hasattr(GrpcPlugin, _spec.name):
        setattr(GrpcPlugin, _spec.name, _forwarding_method(_spec))
