"""The jobs that wait, and which of them are worth a turn.

Jobs that wait for the very same thing form an equivalence class, and only the first of a class is tried. A class that
got nowhere sleeps until something happens that could change the answer, so waiting jobs cost nothing.
"""

import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from pumice.hooks.dispatch import Hooks
from pumice.model.cluster import EVERYTHING, FREED, Cluster
from pumice.model.job import Job
from pumice.model.reasons import Verdict
from pumice.model.timers import Timers
from pumice.placement.shapes import Shape
from pumice.session.needs import FreedRoom, Need
from pumice.session.turn_order import TurnOrder

_age = attrgetter("age")


class Member(Struct):
    """One waiting job."""

    age: tuple[float, str]
    """Its creation time and key when it joined, by which it is found again."""
    job: Job
    alike: "EquivalenceClass"


class EquivalenceClass:
    """The waiting jobs that every plugin would treat alike. They share a verdict, and sleep and wake together."""

    __slots__ = ("announced", "key", "members", "needs", "never_fits", "refused", "tentative", "topics", "verdict")

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.members: list[Member] = []
        """The oldest first."""
        self.verdict = Verdict()
        self.topics: set[str] = set()
        """Any of these wakes it."""
        self.needs: list[Need] | None = []
        """What freed room has to meet in order to wake it, over all of its refusals; None if any room will do."""
        self.tentative = False
        """It was woken only because its needs were met, which the jobs before it may undo."""
        self.refused = False
        """It gets no more turns in the running action."""
        self.never_fits: tuple[object, bool] = (None, False)
        """Whether it would not fit even an empty cluster, after the cache key of that answer."""
        self.announced: tuple[Hashable, float] = (None, 0.0)
        """The cause that its jobs' status was last written for, and when."""


class PendingJobs:
    """All equivalence classes of waiting jobs, each either awake or asleep."""

    def __init__(self, cluster: Cluster, hooks: Hooks, shape: Shape) -> None:
        self.changed = cluster.job_feed()
        """The jobs that may no longer be in the right class; see `reclassify`."""
        self.changed.update(dict.fromkeys((*cluster.jobs.values(), *cluster.ledger.jobs.values())))
        self.awake: dict[EquivalenceClass, None] = {}
        self.timers: Timers[EquivalenceClass] = Timers()
        self.late: list[EquivalenceClass] = []
        """The classes that were formed after the cycle's first action, and so have missed some actions."""
        self._cluster = cluster
        self._hooks = hooks
        self._freed = FreedRoom(cluster.nodes, ())
        self._shape = shape
        self._shape_version = shape.version
        self._treat_alike = hooks.treat_alike()
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._members: dict[Job, Member] = {}
        self._listeners: dict[str, dict[EquivalenceClass, None]] = {}

    def class_of(self, job: Job) -> EquivalenceClass | None:
        member = self._members.get(job)
        return member.alike if member else None

    def wake(self, topics: set[str], timed_out: Iterable[EquivalenceClass]) -> None:
        """At the start of a cycle, wake the classes that these topics, or the room that was freed, could help."""
        if self._treat_alike != self._hooks.treat_alike():
            self._shape_version, self._treat_alike = -1, not self._treat_alike
        # Classes that are still awake may have been promised room by an earlier event than the latest.
        woken = [*self.awake, *timed_out]
        if EVERYTHING in topics:
            woken = list(self._classes.values())
        else:
            woken += [alike for topic in sorted(topics) for alike in self._listeners.get(topic, ())]
        for alike in woken:
            self.wake_class(alike)
        self._freed = FreedRoom(self._cluster.nodes, self._cluster.take_freed_rows())
        for alike in self._classes.values() if FREED in topics else ():
            if alike not in self.awake and (alike.needs is None or not self._treat_alike):
                self.wake_class(alike)
            elif alike not in self.awake and alike.needs and self._freed.meets(alike.needs):
                alike.tentative, self.awake[alike] = True, None

    def wake_class(self, alike: EquivalenceClass) -> None:
        if alike.members:
            self._unlisten(alike)
            alike.needs, alike.tentative, self.awake[alike] = [], False, None

    def listen(self, alike: EquivalenceClass, topic: str) -> None:
        alike.topics.add(topic)
        self._listeners.setdefault(topic, {})[alike] = None

    def end_cycle(self, *, complete: bool) -> None:
        """If every action has run, put the classes to sleep that have been through all of them."""
        if complete:
            self.awake = dict.fromkeys(alike for alike in self.late if alike.members)
        self.late.clear()

    def reclassify(self) -> list[EquivalenceClass]:
        """Put the jobs that changed where they now belong. Returns the classes that they joined."""
        if self._shape_version != self._shape.version:
            self._shape_version = self._shape.version
            self.changed.update(dict.fromkeys(self._members))
        joined = []
        for job in self.changed:
            waits = bool(job.pending) if job.admitted else not job.workload
            key = self._equivalence_key(job) if waits and not job.problem and self._cluster.is_attached(job) else None
            if job in self._members:
                self._leave(job)
            if key is not None:
                joined.append(self._join(job, key))
        self.changed.clear()
        return joined

    def turns(self, wanted: Callable[[Job], bool], room_is_reserved: Callable[[], bool]) -> Iterator[Job]:
        """The best job of the best queue, again and again. A job that changes in its turn gets another."""
        self.reclassify()
        order = TurnOrder(self._hooks)
        offered: set[EquivalenceClass] = set()
        passed: dict[EquivalenceClass, int] = {}
        """How many jobs of each class have had a turn that neither changed nor refused them."""

        def offer(alike: EquivalenceClass) -> None:
            index = passed.get(alike, 0)
            if index < len(alike.members) and alike in self.awake and alike not in offered and not alike.refused:
                member = alike.members[index]
                if wanted(member.job):
                    offered.add(alike)
                    order.push(member.job, member)

        for alike in self.awake:
            alike.refused = False
            offer(alike)
        while turn := order.pop():
            job, alike = turn.job, turn.alike
            offered.remove(alike)
            # Reserved room does not show as free, although this class may be one that can have it.
            if alike.tentative and not room_is_reserved() and not self._freed.meets(alike.needs or []):
                alike.tentative = False
                self.awake.pop(alike, None)
                continue
            if alike.tentative:
                self.wake_class(alike)
            if self.class_of(job) is alike:
                yield job
                if job not in self.changed and not alike.refused:
                    passed[alike] = passed.get(alike, 0) + 1
            for joined in self.reclassify():
                offer(joined)
            offer(alike)

    def _equivalence_key(self, job: Job) -> Hashable:
        """All that a plugin with `treats_alike` may judge a job by. A job that has run or failed to bind is alone."""
        if job.seated or job.members or job.setbacks or job.workload or not self._treat_alike:
            return job
        shape = self._shape.key
        tasks: dict[Hashable, int] = {}
        for task in job.pending:
            kind = shape(task), task.role, task.subgroup, task.priority, task.priority_class, task.may_preempt
            tasks[kind] = tasks.get(kind, 0) + 1
        notes = tuple([(key, text) for key, text in job.annotations.items() if "volcano.sh/" in key or "sla-" in key])
        limits = job.min_member, job.min_roles, job.min_resources, job.network, job.subgroups, job.may_preempt
        return job.queue, job.namespace, job.priority, job.admitted, limits, notes, len(job.tasks), *tasks.items()

    def _join(self, job: Job, key: Hashable) -> EquivalenceClass:
        alike = self._classes.get(key)
        if alike is None:
            alike = self._classes[key] = EquivalenceClass(key)
            self.awake[alike] = None
            self.late.append(alike)
        member = self._members[job] = Member((job.created, job.key), job, alike)
        bisect.insort(alike.members, member, key=_age)
        job.share_verdict(alike.verdict)
        if alike.verdict.reason and job.admitted and job.min_resources:
            # It is stuck without having had a turn, so the quota that was promised to it may be free.
            self._cluster.announce(job)
            self._cluster.note_admission(job)
        return alike

    def _leave(self, job: Job) -> None:
        member = self._members.pop(job)
        alike = member.alike
        index = bisect.bisect_left(alike.members, member.age, key=_age)
        while alike.members[index].job is not job:
            index += 1
        del alike.members[index]
        job.share_verdict(Verdict())
        if not alike.members:
            self._unlisten(alike)
            self.awake.pop(alike, None)
            del self._classes[alike.key]

    def _unlisten(self, alike: EquivalenceClass) -> None:
        self.timers.cancel(alike)
        for topic in alike.topics:
            del self._listeners[topic][alike]
            if not self._listeners[topic]:
                del self._listeners[topic]
        alike.topics.clear()
