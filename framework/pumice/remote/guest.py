"""An ordinary plugin, made for one scheduler's session and answering over its mirror."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

import msgspec

from pumice.api import (
    PERMIT,
    Bid,
    Job,
    Kind,
    Object,
    PluginError,
    Queue,
    Reason,
    Resources,
    Session,
    Task,
    Victim,
)
from pumice.engine.parts import Parts
from pumice.eviction.loop_guards import PodLoopGuard
from pumice.hooks.catalog import SPECS
from pumice.hooks.conf import Conf, Entry
from pumice.manifests.store import Store
from pumice.model import replica
from pumice.model.cluster import EVERYTHING
from pumice.model.records import PluginFailed
from pumice.remote import wire
from pumice.remote.guest_nodes import NodeJudge
from pumice.remote.mirror import Mirror
from pumice.remote.v1 import plugin_pb2 as pb
from pumice.session.outbox import Outbox

NODE_HOOKS = {"filter_node": "filter", "filter_nodes": "filter", "score_node": "score", "score_nodes": "score"}
SERVED_HOOKS = frozenset({*wire.HOOKS, *NODE_HOOKS, "task_counted", "object_changed"})
_NAMES = {number: name for name, number in wire.HOOKS.items()}
_FIRST_WINS = ("queue_lineage", "job_patience")
_ALL_AGREE = ("job_ready", "job_starving", "may_grant", "grant_victim", "can_spare")


class _MirrorSession(Session):
    """What a plugin asks of it goes back to the scheduler."""

    def __init__(self, mirror: Mirror, *parts: Any) -> None:
        super().__init__(*parts)
        self._fresh = mirror.fresh
        self.effects = pb.Effects()
        self.watched: dict[Kind, dict[str, Object]] = {}

    def objects(self, kind: Kind) -> Mapping[str, Object]:
        if kind not in self.watched:
            raise PluginError(f"to read {kind} over gRPC, name the kind in the plugin's `watches`")
        return self.watched[kind]

    @property
    def tasks(self) -> Mapping[str, Task]:
        self._cluster.nodes.note_usage_read()
        return self._cluster.tasks

    def promised(self, queue: Queue) -> Resources:
        self._cluster.nodes.note_usage_read()
        return super().promised(queue)

    def elastic(self, queue: Queue) -> Resources:
        self._cluster.nodes.note_usage_read()
        return super().elastic(queue)

    def is_fresh(self, task: Task) -> bool:
        return task.uid in self._fresh

    def wake(self, topic: str = EVERYTHING) -> None:
        if topic not in self.effects.wake:
            self.effects.wake.append(topic)

    def wake_at(self, time: float) -> None:
        self.effects.wake_at.append(time)

    def refresh(self) -> None:
        self.effects.refresh = True

    def warn(self, about: Object, reason: str, message: str) -> None:
        self.effects.warnings.add(object_json=msgspec.json.encode(about), reason=reason, message=message)

    def write(self, write: object) -> NoReturn:
        raise PluginError("over gRPC, a plugin cannot write with the scheduler's credentials")


class _MirrorBid(Bid):
    """Counts reads of what changes from victim to victim."""

    reads = 0

    def __getattribute__(self, name: str) -> Any:
        if name in ("victims", "victim_queues", "request"):
            self.reads += 1
        return super().__getattribute__(name)


class Guest:
    def __init__(self, entry: Entry) -> None:
        self._mirror = mirror = Mirror()
        outbox, make_session = Outbox(), partial(_MirrorSession, mirror)
        lasting = mirror.cluster, Store(), outbox, PodLoopGuard(outbox.records), time.perf_counter
        parts = Parts(Conf((), (entry,)), *lasting, session_class=make_session)
        mirror.cluster.keep_feeds()
        assert isinstance(parts.session, _MirrorSession)
        self._session = session = parts.session
        self._hooks, self._clock, self._records = parts.hooks, parts.clock, outbox.records
        self._plugin = self._hooks.plugins[entry.name]
        self._watches: tuple[Kind, ...] = tuple(getattr(self._plugin, "watches", ()))
        session.watched = {kind: {} for kind in self._watches}
        self._nodes = NodeJudge(self._hooks, mirror)
        self._bid: tuple[int, _MirrorBid] | None = None
        if self._hooks.of["task_counted"]:
            replica.listen_to_counts(mirror.cluster, self._hooks.ask.task_counted)

    def offer(self) -> pb.HandshakeResponse:
        names = {NODE_HOOKS.get(hook, hook) for hook, impls in self._hooks.of.items() if impls}
        return pb.HandshakeResponse(
            hooks=[number for name, number in wire.HOOKS.items() if name in names],
            whole_cluster=True,
            watches=[wire.kind(kind) for kind in self._watches],
            scores_need_feasible=any(impl.wants_session for impl in self._hooks.of["score_nodes"]),
            treats_alike=self._hooks.treat_alike(),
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
        hook, response = _NAMES[request.hook], pb.AskResponse()
        bid = self._read_bid(request.bid) if request.HasField("bid") else None
        self._add_effects(response)
        response.answers.extend(self._answer(hook, question, bid) for question in request.questions)
        self._records.clear()  # Those faults are in the answers, and count only if the answers are used.
        self._add_effects(response)
        return response

    def notify(self, request: pb.NotifyRequest) -> pb.NotifyResponse:
        if request.hook == pb.HOOK_SESSION_OPEN:
            self._mirror.fresh.clear()
        self._apply(request.state)
        response, cluster = pb.NotifyResponse(), self._mirror.cluster
        if hook := _NAMES.get(request.hook):
            getattr(self._hooks.ask, hook)(*self._arguments(hook, request.about, None))
            if hook == "session_open":
                cluster.forget_demand_changes()
                cluster.promises.update()
            self._add_effects(response)
        return response

    def _apply(self, state: pb.State) -> None:
        session = self._session
        self._clock.now = state.now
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
        if self._bid is None or self._bid[0] != message.id:
            self._bid = message.id, _MirrorBid.__new__(_MirrorBid)
        bid = self._bid[1]
        action: Any = message.action
        Bid.__init__(bid, action, self._mirror.job(message.job), dict(sorted(message.request.items())))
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

    def _arguments(self, hook: str, question: pb.Question, bid: Bid | None) -> list[object]:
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
        }
        return [readers[name]() for name in SPECS[hook].arguments]

    def _answer(self, hook: str, question: pb.Question, bid: _MirrorBid | None) -> pb.Answer:
        hooks, table = self._hooks, self._mirror.cluster.nodes
        arguments = self._arguments(hook, question, bid)
        faults, reads = hooks.faults.count, (table.usage_reads, bid and bid.reads)
        answers = [answer for impl in hooks.of[hook] if (answer := impl.call(*arguments)) is not None]
        if hooks.faults.count != faults:
            return pb.Answer(error=hooks.faults.last_error)
        steady = reads == (table.usage_reads, bid and bid.reads) and not hooks.of["task_counted"]
        if reason := next((answer for answer in answers if isinstance(answer, Reason)), None):
            return pb.Answer(reason=wire.reason(reason), steady=steady)
        if not answers:
            return pb.Answer(steady=steady)
        if hook in _ALL_AGREE or answers[0] is PERMIT:
            return pb.Answer(yes=all(answers), steady=steady)
        key = sum(answers) if hook == "victim_queue_order" else answers[0] if hook in _FIRST_WINS else answers
        return pb.Answer(key=pb.Key(parts=wire.key_parts(key)), steady=steady)
