"""The jobs that wait, and which of them are worth a turn.

Jobs that wait for the very same thing form an equivalence class, and only the first of a class is tried. A class that
got nowhere sleeps until something happens that could change the answer, so waiting jobs cost nothing.
"""

import bisect
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

from pumice.hooks.dispatch import Hooks
from pumice.model.changes import EVERYTHING, FREED
from pumice.model.cluster import Cluster
from pumice.model.job import Job
from pumice.model.queue import Queue
from pumice.model.reasons import SHARES, Reason, Verdict
from pumice.model.resources import EMPTY, Resources
from pumice.model.timers import Timers
from pumice.placement.shapes import Shape
from pumice.session.bidders import LESS_RESERVED, Bidders
from pumice.session.clock import Clock
from pumice.session.lines import EquivalenceClass, Line, Member, Position
from pumice.session.needs import FreedRoom, QuotaNeed

_age = attrgetter("age")
_standing = attrgetter("role", "subgroup", "priority", "priority_class", "may_preempt", "preemptable")


def _share_of(queue: Queue) -> str:
    """The topic of this queue's share changing."""
    return f"share of {queue.name}"


class PendingJobs:
    """All equivalence classes of waiting jobs, each either awake or asleep."""

    def __init__(self, cluster: Cluster, hooks: Hooks, shape: Shape, clock: Clock) -> None:
        self.changed = cluster.job_feed()
        """The jobs that may no longer be in the right class; see `reclassify`."""
        self.changed.update(dict.fromkeys((*cluster.jobs.values(), *cluster.ledger.jobs.values())))
        self.for_enqueue = cluster.job_feed()
        """The jobs that have changed since `enqueue` last looked for those that it admits without a turn."""
        self.for_enqueue.update(dict.fromkeys(cluster.jobs.values()))
        self.feeds = self.changed, self.for_enqueue
        self.awake: dict[EquivalenceClass, None] = {}
        self.freed = FreedRoom(cluster.nodes, ())
        self.sleepers: dict[Line, list[EquivalenceClass]] = {}
        """The classes that have not been compared with `freed` yet, the first in line last. They are compared when
        their turn comes, since the jobs before them usually take all of the room."""
        self.bidders = Bidders()
        self.timers: Timers[EquivalenceClass] = Timers()
        self.late: list[EquivalenceClass] = []
        """The classes that were formed after the cycle's first action, and so have missed some actions."""
        self.vacated: dict[Line, None] = {}
        """The lines that their `holder` has left; see `take_vacated`."""
        self.backfill_until = 0.0
        """The latest start of any reservation. A job that would end by then may fit where its class does not."""
        self._cluster = cluster
        self._hooks = hooks
        self._clock = clock
        self._shape = shape
        self._shape_version = shape.version
        self._treat_alike = hooks.treat_alike()
        self._traits = hooks.of["job_traits"] if self._treat_alike else []
        self._order_is_stable = hooks.job_order_is_stable()
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._lines: dict[tuple[Queue, bool], Line] = {}
        """By queue, and by whether their jobs are admitted."""
        self._members: dict[Job, Member] = {}
        self._orders: dict[Job, list[Any]] = {}
        self._last_order: list[Any] = []
        self._listeners: dict[str, dict[EquivalenceClass, None]] = {}
        self._awaited_shares: dict[Queue, Resources] = {}
        """The shares that sleeping classes were judged by. Each is compared, and dropped if it differs, on `SHARES`."""

    def __len__(self) -> int:
        return len(self._members)

    def class_of(self, job: Job) -> EquivalenceClass | None:
        member = self._members.get(job)
        return member.alike if member else None

    def classes(self) -> Collection[EquivalenceClass]:
        return self._classes.values()

    def any_waits_for_admission(self) -> bool:
        return any(line for (_, admitted), line in self._lines.items() if not admitted)

    def wake(self, topics: set[str], timed_out: Iterable[EquivalenceClass]) -> None:
        """At the start of a cycle, wake the classes that these topics, or the room that was freed, could help."""
        if self._treat_alike != self._hooks.treat_alike():
            self._treat_alike = not self._treat_alike
            self.changed.update(dict.fromkeys(self._members))
        woken = [*self.awake, *timed_out]
        # A cycle that has ended early may have left some classes uncompared with the room that it began with.
        rows = self._cluster.take_freed_rows().union(self.freed.rows if self.sleepers else ())
        for line in self.sleepers:
            line.kept_rows = {*line.rows, *(line.kept_rows or ())}
        is_freed, is_eased = FREED in topics or bool(self.sleepers), LESS_RESERVED in topics
        if EVERYTHING in topics or (is_freed and not self._treat_alike):
            woken, is_freed, is_eased = list(self._classes.values()), False, False
            if self._traits:
                self._shape_version = -1  # `reclassify` then asks for them again.
            self._orders.clear()
            self._awaited_shares.clear()
            for member in self._members.values():
                member.duration = -1.0  # An estimate may have been edited.
            for line in self._lines.values():
                line.forget_order()
                line.kept_rows = None
        else:
            shares = self._changed_shares() if SHARES in topics else []
            is_eased |= bool(shares)
            woken += [alike for topic in (*sorted(topics), *shares) for alike in self._listeners.get(topic, ())]
        for alike in woken:
            self.wake_class(alike)
        self.bidders.hear(topics)
        if rows or self.freed.rows:
            self.freed = FreedRoom(self._cluster.nodes, rows)
        self.freed.outdate()
        self.sleepers = {}
        if is_freed or is_eased:
            self.freed.look()
            self._lines = {key: line for key, line in self._lines.items() if line}
            lines = [line for line in self._lines.values() if is_freed or line.kept_rows is not None]
            self.sleepers = {line: self._take_up(line, only_kept_out=not is_freed) for line in lines}

    def _changed_shares(self) -> list[str]:
        changed = [queue for queue, share in self._awaited_shares.items() if share != self._share(queue)]
        for queue in changed:
            del self._awaited_shares[queue]
        return list(map(_share_of, changed))

    def _share(self, queue: Queue) -> Resources:
        return dict(self._hooks.ask.queue_share(queue) or EMPTY)

    def _take_up(self, line: Line, *, only_kept_out: bool) -> list[EquivalenceClass]:
        """The line's `sleepers`. Whatever still keeps them out is noted anew when they are compared."""
        line.rows = self.freed.rows.union(line.kept_rows) if line.kept_rows else self.freed.rows
        classes = line.in_order(self._position)[::-1] if self._order_is_stable else line.classes()
        if only_kept_out:
            classes = [alike for alike in classes if alike.is_kept_out]
        if line.kept_rows is not None:
            line.kept_rows = None
            for alike in classes:
                alike.verdict.set_revise(None)
        if self._order_is_stable:
            return classes
        room = self.freed.left_by((), line.rows)
        helped = [alike for alike in classes if alike.needs is None or room.meets(alike.needs)]
        return sorted(helped, key=lambda alike: self._position(alike.members[0].job), reverse=True)

    def among(self, line: Line, classes: Collection[EquivalenceClass]) -> Iterator[EquivalenceClass]:
        """Those of a line's classes that are among these when the caller gets to them, in order."""
        if self._order_is_stable:
            return filter(classes.__contains__, list(line.in_order(self._position)))
        return iter(sorted(classes, key=lambda alike: self._position(alike.members[0].job)))

    def in_order(self, line: Line) -> list[EquivalenceClass]:
        if not self._order_is_stable:
            line.forget_order()
        return line.in_order(self._position)

    def _position(self, job: Job) -> Position:
        return not job.is_broken, self.job_order(job), job.created, job.key

    def job_order(self, job: Job) -> list[Any]:
        """The plugins' sort keys. Those of a waiting job are asked for once, if all plugins promise stable ones."""
        if (keys := self._orders.get(job)) is None or job in self.changed:
            keys = self._hooks.ask.job_order(job)
            if self._order_is_stable and job in self._members:
                if keys == self._last_order:
                    keys = self._last_order  # A list compares with itself at once.
                self._orders[job] = self._last_order = keys
        return keys

    def take_vacated(self) -> dict[Line, None]:
        lines, self.vacated = self.vacated, {}
        return lines

    def wake_job(self, job: Job) -> None:
        """Give the job another turn in every action, in this cycle or the next."""
        if (alike := self.class_of(job)) and alike not in self.awake:
            self.wake_class(alike)
            alike.refused = False
            self.late.append(alike)

    def note_kept_out(
        self,
        line: Line,
        classes: list[EquivalenceClass],
        rows: Iterable[int],
        revise: Callable[[Job, Reason], Reason] | None = None,
    ) -> None:
        """Reservations keep these classes from quota, or from the room on these nodes; see `barriers.py`."""
        line.kept_rows = line.kept_rows or set()
        line.kept_rows.update(rows)
        self._await_share(line.queue)
        for alike in classes:
            alike.is_kept_out = True
            alike.verdict.set_revise(revise)

    def wake_within_share(self, alike: EquivalenceClass, needs: list[QuotaNeed], topics: list[str]) -> None:
        """Wake a class when one of these needs on its queue's share is met, that changes, or a topic comes up."""
        if alike.needs is not None:
            alike.add_needs([need for need in needs if need not in alike.needs])
        if needs:
            self._await_share(needs[0].queue)
            for topic in (_share_of(needs[0].queue), *topics):
                self.listen(alike, topic)

    def _await_share(self, queue: Queue) -> None:
        if queue not in self._awaited_shares:
            self._awaited_shares[queue] = self._share(queue)

    def wake_class(self, alike: EquivalenceClass) -> None:
        if alike.members:
            self._unlisten(alike)
            alike.asks, alike.is_kept_out = None, False
            alike.needs, self.awake[alike] = [], None

    def listen(self, alike: EquivalenceClass, topic: str) -> None:
        alike.topics.add(topic)
        self._listeners.setdefault(topic, {})[alike] = None

    def end_cycle(self, *, complete: bool) -> None:
        """If every action has run, put the classes to sleep that have been through all of them."""
        if complete:
            self.awake = dict.fromkeys(alike for alike in self.late if alike.members)
            self.sleepers = {}
        self.late.clear()

    def reclassify(self) -> list[EquivalenceClass]:
        """Put the jobs that changed where they now belong. Returns the classes that they joined."""
        if self._shape_version != self._shape.version:
            self._shape_version = self._shape.version
            self._update_keys()
        joined = []
        for job in self.changed:
            if job in self._members:
                self._leave(job)
            waits = bool(job.pending) if job.admitted else not job.workload
            if waits and not job.problem and self._cluster.is_attached(job):
                try:
                    self._join(job, self._equivalence_key(job))
                except Exception as error:
                    self._cluster.failures.report("classes", job.key, error, job)
                    if job in self._members:
                        self._leave(job)
                    self._enter(job, job)
                joined.append(self._members[job].alike)
        self.changed.clear()
        return joined

    def _update_keys(self) -> None:
        """Hooks have read more of tasks. A class stays, with what is known of it, unless its jobs differ in that."""
        classes, self._classes = self._classes, {}
        for alike in classes.values():
            jobs = [member.job for member in alike.members]
            try:
                keys = {self._equivalence_key(job) for job in jobs if job not in self.changed}
            except Exception:
                keys = set()  # `reclassify` finds the job that caused it.
            if len(keys) == 1 and (key := keys.pop()) not in self._classes:
                alike.key = key
            else:
                alike.key = alike  # No job joins it under this key, and it ends when its jobs have left.
                self.changed.update(dict.fromkeys(jobs))
            self._classes[alike.key] = alike

    def _equivalence_key(self, job: Job) -> Hashable:
        """All that a plugin with `treats_alike` may judge a job by. A job that has run or failed to bind is alone."""
        if job.seated or job.members or job.setbacks or job.workload or not self._treat_alike:
            return job
        tasks: dict[Hashable, int] = {}
        if len(job.pending) == 1:
            (task,) = job.pending
            tasks[self._shape.key(task), _standing(task)] = 1
        else:
            for kind, run in groupby(zip(map(self._shape.key, job.pending), map(_standing, job.pending), strict=True)):
                tasks[kind] = tasks.get(kind, 0) + len(list(run))
        notes: tuple[Hashable, ...]
        notes = tuple([each for each in job.annotations.items() if "volcano.sh/" in each[0] or "sla-" in each[0]])
        limits = job.min_member, job.min_roles, job.min_resources, job.network, job.subgroups, job.may_preempt
        standing = job.queue, job.namespace, job.priority, job.admitted, job.preemptable
        if self._traits:
            notes += tuple([impl.call(job) for impl in self._traits])
        return standing, limits, notes, len(job.tasks), *tasks.items()

    def _enter(self, job: Job, key: Hashable) -> Member:
        """Make the job a member of a class. This reads nothing that a user could get wrong."""
        alike = self._classes.get(key)
        is_new = alike is None
        if alike is None:
            if (line := self._lines.get((job.queue, job.admitted))) is None:
                line = self._lines[job.queue, job.admitted] = Line(job.queue, admitted=job.admitted)
            alike = self._classes[key] = EquivalenceClass(key, line)
            line.add(alike)
            self.awake[alike] = None
            self.late.append(alike)
        member = self._members[job] = Member((job.created, job.key), job, alike, self._cluster.failures)
        bisect.insort(alike.members, member, key=_age)
        job.share_verdict(alike.verdict)
        if not is_new and alike.members[0] is member:
            alike.line.remove(alike)
            alike.line.add(alike)
        return member

    def _join(self, job: Job, key: Hashable) -> None:
        """`_enter`, and what follows if the class has had its turn already."""
        member = self._enter(job, key)
        alike = member.alike
        if alike.patience is not None and (alike.members[0] is member or self._ends_in_time(member)):
            self.wake_job(job)  # It may be due for a reservation, or fit into one, although the others are not.
        if alike.verdict.reason and job.admitted and job.min_resources:
            # It is stuck without having had a turn, so the quota that was promised to it may be free.
            self._cluster.announce(job)
            self._cluster.note_admission(job)

    def _ends_in_time(self, member: Member) -> bool:
        now = self._clock.now
        return now < self.backfill_until and now + member.expected_duration(now) <= self.backfill_until

    def _leave(self, job: Job) -> None:
        member = self._members.pop(job)
        self._orders.pop(job, None)
        alike = member.alike
        index = bisect.bisect_left(alike.members, member.age, key=_age)
        while alike.members[index].job is not job:
            index += 1
        del alike.members[index]
        job.share_verdict(Verdict())
        if alike.line.holder is job:
            self.vacated[alike.line] = None
        if index == 0:
            alike.line.remove(alike)
            if alike.members:
                alike.line.add(alike)
        if not alike.members:
            self._unlisten(alike)
            self.awake.pop(alike, None)
            del self._classes[alike.key]

    def _unlisten(self, alike: EquivalenceClass) -> None:
        self.timers.cancel(alike)
        self.bidders.remove(alike)
        for topic in alike.topics:
            del self._listeners[topic][alike]
            if not self._listeners[topic]:
                del self._listeners[topic]
        alike.topics.clear()
