"""Questions about jobs, queues, tasks and victims, asked in batches.

The engine asks one thing at a time. Each time that a question has no answer at hand, it goes out with a growing
number of those likely to follow. Answers are kept while nothing changes; steady ones, until the next notification.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from pumice.api import Bid, Job, PluginError, Queue, Session, Task, Victim
from pumice.model.resources import EMPTY, FrozenMap
from pumice.placement.shapes import real_task
from pumice.remote import carried_hooks, wire
from pumice.remote.link import MakeRequest
from pumice.remote.state_feed import StateFeed
from pumice.remote.v1 import plugin_pb2 as pb

_LARGEST_BATCH = 1000
_OUTSIDE_CYCLES = ("pool_sizes", "bind_annotations", "queue_order_reason", "job_order_reason")
"""These are asked again with no notification in between, so their answers are never kept."""
_HASHABLE: dict[str, Callable[[Any], Any]] = {
    "task": real_task,
    "tasks": tuple,
    "request": FrozenMap,
    "node": attrgetter("name"),
    "scores": lambda scores: scores.astype(float).tobytes(),
    "slots": lambda slots: slots().astype(np.int64).tobytes(),
}
"""Turns a hook's argument into the field of `Subject`, for those that differ."""


class Subject(NamedTuple):
    """What a question or a notification is about: the protocol's `Question`, in a form that can be a dict's key."""

    job: Job | None = None
    tasks: tuple[Task, ...] = ()
    queue: Queue | None = None
    task: Task | None = None
    request: FrozenMap[int] = EMPTY
    depth: int = 0
    priority: int = 0
    node: str = ""
    whole: bool = False
    started_at: float = 0.0
    scores: bytes = b""
    slots: bytes = b""

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> "Subject":
        """From a hook's arguments by name, without `session` and `bid`. The server has `nodes` already."""
        if "victim" in arguments:
            return cls(**_victim_fields(arguments["victim"]))
        arguments.pop("nodes", None)
        return cls(
            **{name: _HASHABLE[name](value) if name in _HASHABLE else value for name, value in arguments.items()}
        )

    def message(self, feed: StateFeed) -> pb.Question:
        return pb.Question(
            job=feed.job(self.job) if self.job else None,
            tasks=[feed.task(task) for task in self.tasks],
            queue=wire.queue(self.queue) if self.queue else None,
            task=feed.task(self.task) if self.task else None,
            request=self.request,
            depth=self.depth,
            priority=self.priority,
            node=self.node,
            whole=self.whole,
            started_at=self.started_at,
            scores=np.frombuffer(self.scores).tolist() if self.scores else None,
            slots=np.frombuffer(self.slots, np.int64).tolist() if self.slots else None,
        )


def _victim_fields(victim: Victim) -> dict[str, Any]:
    fields = {"job": victim.job, "tasks": victim.tasks, "whole": victim.whole}
    if victim.job.workload:
        fields |= {"request": FrozenMap(victim.request), "started_at": victim.started_at}
    return fields


@dataclass
class _KnownAnswers:
    """The answers that the server has given to one hook, during one bid if the hook is about victims."""

    bid: Bid | None
    version: object
    """The state of the cluster and the bid for which `current` holds."""
    misses: int = 0
    """How many calls have been made. Each brings a larger batch than the last."""
    steady: dict[Subject, pb.Answer] = field(default_factory=dict)
    """The answers that no placement or eviction can change."""
    current: dict[Subject, pb.Answer] = field(default_factory=dict)


class Questions:
    """Answers the engine's questions from earlier batches where it can, and otherwise asks the server a new batch."""

    def __init__(
        self, session: Session, ask: Callable[[MakeRequest], pb.AskResponse], version: Callable[[], object]
    ) -> None:
        self._session, self._ask, self._version = session, ask, version
        self._known: dict[str, _KnownAnswers] = {}
        self._bid: Bid | None = None
        self._bids = 0

    def clear(self) -> None:
        self._known.clear()

    def answer(self, hook: str, subject: Subject, bid: Bid | None) -> pb.Answer:
        version = self._version(), bid and (len(bid.victims), bid.request)
        known = self._known.get(hook)
        if known is None or known.bid is not bid or hook in _OUTSIDE_CYCLES:
            known = self._known[hook] = _KnownAnswers(bid, version)
        if known.version != version:
            known.version = version
            if known.current:
                known.current, known.misses = {}, 0
        answer = known.steady.get(subject) or known.current.get(subject)
        return answer or self._fetch(hook, subject, bid, known)

    def _fetch(self, hook: str, subject: Subject, bid: Bid | None, known: _KnownAnswers) -> pb.Answer:
        unknown = (
            other
            for other in self._likely(hook, subject, bid)
            if other != subject and other not in known.steady and other not in known.current
        )
        subjects = [subject, *islice(unknown, min(8 * known.misses**2, _LARGEST_BATCH))]
        known.misses += 1

        def request(state: pb.State, feed: StateFeed) -> pb.AskRequest:
            questions = [each.message(feed) for each in subjects]
            attempt = self._describe(bid, feed) if bid else None
            return pb.AskRequest(state=state, hook=carried_hooks.NUMBERS[hook], bid=attempt, questions=questions)

        answers = self._ask(request).answers
        if len(answers) != len(subjects):
            raise PluginError(f"the server gave {len(answers)} answers to {len(subjects)} questions")
        for each, answer in zip(subjects, answers, strict=True):
            if answer.steady and not (each.scores or each.slots):  # Those are large, and differ after any placement.
                known.steady[each] = answer
            else:
                known.current[each] = answer
        return answers[0]

    def _describe(self, bid: Bid, feed: StateFeed) -> pb.Bid:
        if bid is not self._bid:
            self._bid, self._bids = bid, self._bids + 1
        victims = [
            _victim_fields(gone) | {"job": wire.job_id(gone.job), "tasks": map(feed.mention, gone.tasks)}
            for gone in bid.victims
        ]
        return pb.Bid(
            id=self._bids,
            action=bid.action,
            job=feed.job(bid.job),
            request=bid.request,
            victims=victims,
            short=sorted(bid.short),
            for_minimum=bid.for_minimum,
        )

    def _likely(self, hook: str, subject: Subject, bid: Bid | None) -> Iterator[Subject]:
        """The questions that the engine will probably ask of this hook next. A wrong guess only costs time."""
        jobs = self._session.jobs.values()
        if hook in ("job_order", "job_traits", "job_valid", "job_starving"):
            yield from (Subject(job) for job in jobs if job.pending or not job.admitted)
        elif hook == "job_enqueueable":
            yield from (Subject(job) for job in jobs if not job.admitted and job.min_resources)
        elif hook == "task_order" and subject.task:
            for job in (subject.task.job, *jobs):
                yield from (Subject(task=task) for task in (job.pending if job else ()))
        elif hook in ("queue_order", "queue_lineage", "queue_overused", "victim_queue_order"):
            yield from (subject._replace(queue=queue) for queue in self._session.queues.values() if queue.jobs)
        elif hook == "queue_share":
            yield from (Subject(queue=queue) for queue in self._session.queues.values())
        elif hook == "may_grant":
            for queue in self._session.queues.values():
                yield from (Subject(queue=queue, priority=priority) for priority in queue.jobs)
        elif (
            hook in ("grant_victim", "protect_victim", "can_spare", "victim_order")
            and subject.job
            and not subject.job.workload
        ):
            for job in (subject.job, *jobs):
                if job.seated and (bid is None or (job.queue is bid.job.queue) == (bid.action == "preempt")):
                    running = tuple(task for task in job.tasks.values() if task.state.stays)
                    units = [running] if subject.whole else [(task,) for task in running]
                    yield from (Subject(job, tasks, whole=subject.whole) for tasks in units)
