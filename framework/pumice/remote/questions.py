"""Questions about jobs, queues, tasks and victims, asked in batches.

The engine asks one thing at a time. Each time that a question has no answer at hand, it goes out with a growing
number of those likely to follow. Answers are kept while nothing changes; steady ones, until the next notification.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from pumice.api import Bid, Job, PluginError, Queue, Session, Task, Victim
from pumice.model.resources import EMPTY, FrozenMap
from pumice.remote import wire
from pumice.remote.outbox import Outbox
from pumice.remote.v1 import plugin_pb2 as pb

_LARGEST_BATCH = 1000


class Subject(NamedTuple):
    """What a question is about."""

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

    def message(self, outbox: Outbox) -> pb.Question:
        return pb.Question(
            job=outbox.job(self.job) if self.job else None,
            tasks=[outbox.task(task) for task in self.tasks],
            queue=wire.queue(self.queue) if self.queue else None,
            task=outbox.task(self.task) if self.task else None,
            request=self.request,
            depth=self.depth,
            priority=self.priority,
            node=self.node,
            whole=self.whole,
            started_at=self.started_at,
        )


def victim_fields(victim: Victim) -> dict[str, Any]:
    fields = {"job": victim.job, "tasks": victim.tasks, "whole": victim.whole}
    if victim.job.workload:
        fields |= {"request": FrozenMap(victim.request), "started_at": victim.started_at}
    return fields


@dataclass
class _Memory:
    bid: Bid | None
    moment: object
    misses: int = 0
    steady: dict[Subject, pb.Answer] = field(default_factory=dict)
    passing: dict[Subject, pb.Answer] = field(default_factory=dict)


class Questions:
    def __init__(self, session: Session, ask: Callable[[Any], pb.AskResponse], version: Callable[[], object]) -> None:
        self._session, self._ask, self._version = session, ask, version
        self._memories: dict[str, _Memory] = {}
        self._bid: Bid | None = None
        self._bids = 0

    def clear(self) -> None:
        self._memories.clear()

    def answer(self, hook: str, subject: Subject, bid: Bid | None) -> pb.Answer:
        moment = self._version(), bid and (len(bid.victims), bid.request)
        memory = self._memories.get(hook)
        if memory is None or memory.bid is not bid:
            memory = self._memories[hook] = _Memory(bid, moment)
        if memory.moment != moment:
            memory.moment = moment
            if memory.passing:
                memory.passing, memory.misses = {}, 0
        answer = memory.steady.get(subject) or memory.passing.get(subject)
        return answer or self._fetch(hook, subject, bid, memory)

    def _fetch(self, hook: str, subject: Subject, bid: Bid | None, memory: _Memory) -> pb.Answer:
        unknown = (
            other
            for other in self._likely(hook, subject, bid)
            if other != subject and other not in memory.steady and other not in memory.passing
        )
        subjects = [subject, *islice(unknown, min(8 * memory.misses**2, _LARGEST_BATCH))]
        memory.misses += 1

        def request(state: pb.State, outbox: Outbox) -> pb.AskRequest:
            questions = [each.message(outbox) for each in subjects]
            attempt = self._describe(bid, outbox) if bid else None
            return pb.AskRequest(state=state, hook=wire.HOOKS[hook], bid=attempt, questions=questions)

        answers = self._ask(request).answers
        if len(answers) != len(subjects):
            raise PluginError(f"the server gave {len(answers)} answers to {len(subjects)} questions")
        for each, answer in zip(subjects, answers, strict=True):
            (memory.steady if answer.steady else memory.passing)[each] = answer
        return answers[0]

    def _describe(self, bid: Bid, outbox: Outbox) -> pb.Bid:
        if bid is not self._bid:
            self._bid, self._bids = bid, self._bids + 1
        victims = [
            victim_fields(gone) | {"job": wire.job_id(gone.job), "tasks": map(outbox.mention, gone.tasks)}
            for gone in bid.victims
        ]
        return pb.Bid(id=self._bids, action=bid.action, job=outbox.job(bid.job), request=bid.request, victims=victims)

    def _likely(self, hook: str, subject: Subject, bid: Bid | None) -> Iterator[Subject]:
        jobs = self._session.jobs.values()
        if hook in ("job_order", "job_valid", "job_starving"):
            yield from (Subject(job) for job in jobs if job.pending or not job.admitted)
        elif hook == "job_enqueueable":
            yield from (Subject(job) for job in jobs if not job.admitted and job.min_resources)
        elif hook == "task_order" and subject.task:
            for job in (subject.task.job, *jobs):
                yield from (Subject(task=task) for task in (job.pending if job else ()))
        elif hook in ("queue_order", "queue_lineage", "queue_overused", "victim_queue_order"):
            yield from (subject._replace(queue=queue) for queue in self._session.queues.values() if queue.jobs)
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
                    lots = [running] if subject.whole else [(task,) for task in running]
                    yield from (Subject(job, tasks, whole=subject.whole) for tasks in lots)
