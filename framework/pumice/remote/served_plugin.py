"""An ordinary Python plugin, answering the protocol's requests."""

import math
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from pumice.api import (
    PERMIT,
    Bid,
    Job,
    Kind,
    ManagedPods,
    Nodes,
    Reason,
    Task,
    Victim,
)
from pumice.engine.parts import Parts
from pumice.errors import InputError
from pumice.eviction.loop_guards import PodLoopGuard
from pumice.hooks.combining import EVERY_ANSWER, VOTE
from pumice.hooks.conf import Conf, Entry
from pumice.hooks.declaration import HookSpec
from pumice.manifests.store import Store
from pumice.model import replica
from pumice.model.records import PluginFailed
from pumice.placement.shapes import Shape
from pumice.remote import answers, carried_hooks, wire
from pumice.remote.mirror import Mirror
from pumice.remote.served_nodes import NodeJudge
from pumice.remote.served_session import ServedSession
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.session.outbox import Outbox


class _MirrorBid(Bid):
    """Counts reads of the fields that change from victim to victim. An answer that read one is not steady."""

    reads = 0

    def __getattribute__(self, name: str) -> Any:
        if name in ("victims", "victim_queues", "request", "for_minimum"):
            self.reads += 1
        return super().__getattribute__(name)


class ServedPlugin:
    """One instance of the plugin, for one session of a scheduler, with its own mirror of that scheduler's cluster."""

    def __init__(self, entry: Entry) -> None:
        self._mirror = mirror = Mirror()
        outbox, make_session = Outbox(), partial(ServedSession, mirror)
        lasting = mirror.cluster, Store(), outbox, PodLoopGuard(outbox.records), time.perf_counter
        parts = Parts(Conf((), (entry,)), *lasting, session_class=make_session)
        if parts.feeds or parts.states:
            raise InputError(f"plugin {entry.name!r} has a Feed or a State, which work only in the scheduler's process")
        mirror.cluster.keep_feeds()
        assert isinstance(parts.session, ServedSession)
        self._session = session = parts.session
        self._hooks, self._clock, self._records = parts.hooks, parts.clock, outbox.records
        self._name, self._pool_sizes, self._devices = entry.name, parts.pool_sizes, parts.devices
        self._plugin = self._hooks.plugins[entry.name]
        self._watches: tuple[Kind, ...] = tuple(getattr(self._plugin, "watches", ()))
        session.watched = {kind: {} for kind in self._watches}
        self._nodes = NodeJudge(self._hooks, mirror)
        self._shape = Shape()
        """What the hooks in `carried_hooks.SHAPING` read."""
        self._bid_id: int | None = None
        self._bid = _MirrorBid.__new__(_MirrorBid)
        if self._hooks.of["task_counted"]:
            replica.listen_to_counts(mirror.cluster, self._hooks.ask.task_counted)

    def handshake(self) -> pb.HandshakeResponse:
        own = (impl.hook for impls in self._hooks.of.values() for impl in impls if impl.plugin == self._name)
        names = {carried_hooks.JUDGED.get(hook, hook) for hook in own}
        return pb.HandshakeResponse(
            hooks=[number for name, number in carried_hooks.NUMBERS.items() if name in names],
            whole_cluster=True,
            reserved_tasks=True,
            watches=[wire.kind(kind) for kind in self._watches],
            scores_need_feasible=any(impl.wants_session for impl in self._hooks.of["score_nodes"]),
            filter_task_per_pod=any(impl.wants_session for impl in self._hooks.of["filter_task"]),
            treats_alike=self._hooks.treat_alike(),
            managed_pods=wire.managed_pods(getattr(self._plugin, "managed_pods", ManagedPods())),
        )

    def close(self) -> None:
        getattr(self._plugin, "close", lambda: None)()

    def judge(self, request: pb.JudgeRequest) -> pb.JudgeResponse:
        self._apply(request.state)
        response = self._nodes.judge(request)
        self._add_effects(response)
        return response

    def ask(self, request: pb.AskRequest) -> pb.AskResponse:
        self._apply(request.state)
        self._mirror.watch_totals()
        spec, response = carried_hooks.BY_NUMBER[request.hook], pb.AskResponse()
        bid = self._read_bid(request.bid) if request.HasField("bid") else None
        self._add_effects(response)
        response.answers.extend(self._answer(spec, question, bid) for question in request.questions)
        self._records.clear()  # Those faults are in the answers, and count only if the answers are used.
        self._add_effects(response)
        return response

    def notify(self, request: pb.NotifyRequest) -> pb.NotifyResponse:
        if request.hook == pb.HOOK_SESSION_OPEN:
            self._mirror.fresh.clear()
        self._apply(request.state)
        response, cluster = pb.NotifyResponse(), self._mirror.cluster
        if spec := carried_hooks.BY_NUMBER.get(request.hook):
            self._combined(spec, self._arguments(spec, request.about, None))
            if spec.name == "session_open":
                cluster.forget_demand_changes()
                cluster.promises.update()
            self._add_effects(response)
        return response

    def _apply(self, state: pb.State) -> None:
        session = self._session
        self._clock.now = state.now
        if state.refreshed:
            self._mirror.cluster.nodes.plugin_cache.clear()
        self._mirror.apply(state)
        for change in state.objects:
            kind = self._watches[change.kind]
            old, new = session.watched[kind].get(change.key), change.json and msgspec.json.decode(change.json)
            if new:
                session.watched[kind][change.key] = new
            else:
                session.watched[kind].pop(change.key, None)
            if old or new:
                self._hooks.ask.object_changed(kind, old, new or None)

    def _add_effects(self, response: Any) -> None:
        """Move the plugin's faults, and what it asked of its session, into the response."""
        session = self._session
        for record in self._records:
            if isinstance(record, PluginFailed):
                session.effects.faults.add(hook=record.hook, message=record.message)
        self._records.clear()
        self._hooks.end_cycle()
        if session.effects.ByteSize():
            response.effects.MergeFrom(session.effects)
            session.effects.Clear()

    def _read_bid(self, message: pb.Bid) -> _MirrorBid:
        """All requests about one bid get the same object, as a plugin may use it as a key."""
        if self._bid_id != message.id:
            self._bid_id, self._bid = message.id, _MirrorBid.__new__(_MirrorBid)
        bid = self._bid
        action: Any = message.action
        job, request = self._mirror.job(message.job), dict(sorted(message.request.items()))
        Bid.__init__(bid, action, job, request, None, frozenset(message.short), message.for_minimum)
        bid.victims = victims = [
            self._read_victim(self._mirror.job(pb.Job(id=gone.job)), gone) for gone in message.victims
        ]
        bid.victim_queues = dict(Counter(victim.job.queue for victim in victims))
        return bid

    def _read_victim(self, job: Job, message: pb.Victim | pb.Question) -> Victim:
        victim = Victim(job, tuple(map(self._mirror.task, message.tasks)), whole=message.whole)
        if job.workload:
            replica.describe_victim(victim, dict(sorted(message.request.items())), message.started_at)
        return victim

    def _arguments(self, spec: HookSpec, question: pb.Question, bid: Bid | None) -> list[Any]:
        mirror = self._mirror

        def job() -> Job:
            return mirror.job(question.job)

        def tasks() -> tuple[Task, ...]:
            return tuple(mirror.task(task) for task in question.tasks)

        readers: dict[str, Callable[[], object]] = {
            "bid": lambda: bid,
            "job": job,
            "tasks": tasks,
            "victim": lambda: self._read_victim(job(), question),
            "task": lambda: mirror.task(question.task),
            "queue": lambda: mirror.queue(question.queue),
            "node": lambda: mirror.node(question.node),
            "request": lambda: dict(sorted(question.request.items())),
            "depth": lambda: question.depth,
            "priority": lambda: question.priority,
            "nodes": lambda: Nodes(mirror.cluster.nodes),
            "scores": lambda: mirror.by_row(question.scores[:], -math.inf),
            "slots": lambda: partial(mirror.by_row, question.slots[:], 0),
        }
        return [readers[name]() for name in spec.arguments]

    def _answer(self, spec: HookSpec, question: pb.Question, bid: _MirrorBid | None) -> pb.Answer:
        hooks, table = self._hooks, self._mirror.cluster.nodes
        arguments = self._arguments(spec, question, bid)
        faults, reads = hooks.faults.count, (table.usage_reads, bid and bid.reads)
        value = self._combined(spec, arguments)
        try:
            tasks = dict(zip(spec.arguments, arguments, strict=True)).get("tasks", ())
            answer = answers.write(spec, value, tasks, self._mirror.ids_of)
        except (Exception, SystemExit) as error:  # A lazy answer runs the plugin's code only now.
            hooks.faults.report(self._name, spec.name, error)
        if failed := hooks.faults.count != faults:
            answer = pb.Answer(error=hooks.faults.last_error)
        answer.steady = not (failed or hooks.of["task_counted"]) and reads == (table.usage_reads, bid and bid.reads)
        if spec.name in carried_hooks.SHAPING:
            answer.reads.CopyFrom(pb.Reads(task=self._shape.reads))
        return answer

    def _combined(self, spec: HookSpec, arguments: list[Any]) -> object:
        """The plugin's one answer to a hook that it may implement in several methods."""
        if spec.name in carried_hooks.SHAPING:
            arguments = [self._shape.probe(arguments[0]), *arguments[1:]]
        if spec.name == "pool_sizes":
            return self._pool_sizes.ask()
        if spec.name == "bind_annotations":
            return self._devices.annotations(*arguments)
        if spec.rule not in (VOTE, EVERY_ANSWER):
            return getattr(self._hooks.ask, spec.name)(*arguments)
        # `ask` does not put EVERY_ANSWER together, and hides a vote's PERMIT, which the scheduler's later tiers need.
        given = [impl.call(*arguments) for impl in self._hooks.of[spec.name]]
        if spec.name == "job_traits":
            return repr(given)  # As the parts of a key, ((1, 2), ()) and ((1,), (2,)) would be equal.
        return next((each for each in given if isinstance(each, Reason)), PERMIT if PERMIT in given else None)
