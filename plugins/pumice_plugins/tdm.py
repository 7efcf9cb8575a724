"""Volcano's `tdm` plugin: nodes that are lent to the cluster for some hours of each day."""

import math
import re
from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import NamedTuple

import numpy as np
from msgspec import field

from pumice.api import (
    Arguments,
    Bid,
    BoolArray,
    Duration,
    Job,
    Node,
    Nodes,
    Reason,
    RuledOut,
    Session,
    Task,
    TaskState,
    Victim,
    hookimpl,
)

_ZONE = "volcano.sh/revocable-zone"
_PREEMPTABLE = "volcano.sh/preemptable"
_MIN_AVAILABLE, _MAX_UNAVAILABLE = "volcano.sh/jdb-min-available", "volcano.sh/jdb-max-unavailable"
_TRUE = ("1", "t", "true")


class _Hours(NamedTuple):
    """When a zone is open each day, in the scheduler's time zone. It is always open if the two are equal."""

    opens: time
    closes: time

    @classmethod
    def read(cls, zone: str, text: str) -> "_Hours":
        try:
            opens, closes = (datetime.strptime(part.strip(), "%H:%M").time() for part in text.split("-"))
        except ValueError:
            raise ValueError(f"tdm.revocable-zone.{zone} must be hours such as 10:00-21:00, not {text!r:.40}") from None
        return cls(opens, closes)

    def is_open(self, now: float) -> bool:
        at = datetime.fromtimestamp(now).time()
        return self.opens <= at < self.closes if self.opens < self.closes else not self.closes <= at < self.opens

    def next_change(self, now: float) -> float:
        today = datetime.fromtimestamp(now).date()
        times = (datetime.combine(today + timedelta(days), at).timestamp() for days in (0, 1) for at in self)
        return min(each for each in times if each > now) if self.opens != self.closes else math.inf


class TimeDivision:
    """Run only revocable pods on the nodes of a revocable zone, and only during the zone's hours."""

    treats_alike = True
    stable_job_order = True

    class Args(Arguments):
        zones: dict[str, str] = field(name="tdm.revocable-zone.*", default={})
        """The hours of each zone, such as 10:00-21:00."""
        period: Duration = field(name="tdm.evict.period", default=Duration(60))
        """The pause between two rounds of evictions from closed zones."""

        def __post_init__(self) -> None:
            for zone, text in self.zones.items():
                _Hours.read(zone, text)

    def __init__(self, args: Args) -> None:
        self._hours = {zone: _Hours.read(zone, text) for zone, text in args.zones.items()}
        self._period = max(args.period, 1.0)
        self._open: set[str] = set()
        self._changes_at = 0.0
        self._next_round = 0.0

    @hookimpl
    def session_open(self, session: Session) -> None:
        if session.now >= self._changes_at:
            self._open = {zone for zone, hours in self._hours.items() if hours.is_open(session.now)}
            self._changes_at = min((hours.next_change(session.now) for hours in self._hours.values()), default=math.inf)
            session.refresh()
            if self._changes_at < math.inf:
                session.wake_at(self._changes_at)

    @hookimpl
    def filter_node(self, task: Task, node: Node) -> Reason | None:
        is_refused = node.labels.get(_ZONE) and not _is_revocable(task)
        return Reason("only for revocable pods", "RevocableNode") if is_refused else None

    @hookimpl
    def filter_nodes(self, session: Session, task: Task, nodes: Nodes) -> list[RuledOut]:
        """A gang's reservation is planned only onto zones that are open now, and will be when it starts."""
        refusals, start = [], session.planned_start
        for zone, where in nodes.derived("zones", _zones).items() if _is_revocable(task) else ():
            if start == math.inf:
                is_open = zone in self._hours
            else:
                is_open = zone in self._open and (start is None or self._hours[zone].is_open(start))
            if not is_open:
                refusals.append(RuledOut(where, f"outside the hours of revocable zone {zone}", lasting=True))
        return refusals

    @hookimpl
    def job_traits(self, job: Job) -> tuple[bool, bool]:
        return _is_preemptable(job), _has_marked_pods(job)

    @hookimpl
    def score_node(self, node: Node) -> float:
        return 100 if node.labels.get(_ZONE) else 0

    @hookimpl
    def job_order(self, job: Job) -> bool:
        return _is_preemptable(job)

    @hookimpl
    def job_starving(self, job: Job) -> bool:
        return bool(job.pending) and not _is_preemptable(job)

    @hookimpl
    def grant_victim(self, bid: Bid, victim: Victim) -> bool | None:
        """Other jobs may take the ordinary nodes that preemptable pods are on."""
        if bid.action != "preempt":
            return None
        if _has_marked_pods(bid.job):
            return False
        return all(_is_preemptable(task) and task.node and not task.node.labels.get(_ZONE) for task in victim.tasks)

    @hookimpl
    def protect_victim(self, bid: Bid, victim: Victim) -> Reason | None:
        job = victim.job
        if bid.action != "preempt" or (least := _must_stay(job)) is None or job.seated - len(victim.tasks) >= least:
            return None
        return Reason(f"its disruption budget keeps {least} pods", "JobDisruptionBudget", numbers={"minimum": least})

    @hookimpl
    def shuffle(self, session: Session) -> None:
        """In each round, a job loses one of its pods in closed zones, or as many as its budget allows."""
        if session.now < self._next_round:
            return
        closed = self._hours.keys() - self._open
        nodes = (node for node in session.nodes if node.labels.get(_ZONE) in closed) if closed else ()
        tasks = [task for node in nodes for task in node.tasks if task.state is TaskState.RUNNING and task.preemptable]
        done: set[Job] = set()
        for task in tasks:
            if task.job and task.job not in done and _evict(session, task) and _must_stay(task.job) is None:
                done.add(task.job)
        if any(task.job for task in tasks):
            self._next_round = session.now + self._period
            session.wake_at(self._next_round)


def _evict(session: Session, task: Task) -> bool:
    """Evict the pod, with its gang if that cannot spare it, unless a veto protects either."""
    message = f"revocable zone {task.node.labels[_ZONE] if task.node else ''} is outside its hours"
    with session.statement() as statement:
        if not task.state.stays or statement.evict_until(lambda: not task.state.stays, [task]):
            return False
        return statement.commit_evictions("shuffle", message, "tdm") is None


def _zones(nodes: Nodes) -> dict[str, BoolArray]:
    labels = np.array([node.labels.get(_ZONE, "") for node in nodes], str)
    return {zone: labels == zone for zone in sorted(set(labels.tolist()) - {""})}


def _has_marked_pods(job: Job) -> bool:
    return any(_is_preemptable(task) or _is_revocable(task) for task in job.tasks.values())


def _is_preemptable(what: Job | Task) -> bool:
    return (what.annotations.get(_PREEMPTABLE) or what.labels.get(_PREEMPTABLE, "")).lower() in _TRUE


def _is_revocable(task: Task) -> bool:
    zone = task.annotations.get(_ZONE)
    return task.annotations.get(_PREEMPTABLE, "").lower() in _TRUE if zone is None else zone == "*"


def _must_stay(job: Job) -> int | None:
    """How many of the job's pods its disruption budget keeps on nodes; None if it has no budget.

    As in Volcano, a job that is below its `jdb-min-available` already has none.
    """
    if (least := _count(job.annotations, _MIN_AVAILABLE, len(job.tasks))) is not None:
        return least if job.seated >= least else None
    if (most := _count(job.annotations, _MAX_UNAVAILABLE, len(job.tasks))) is not None:
        ended = sum(task.state in (TaskState.SUCCEEDED, TaskState.FAILED) for task in job.tasks.values())
        return len(job.tasks) - ended - most
    return None


def _count(annotations: Mapping[str, str], key: str, pods: int) -> int | None:
    """A number, or a percentage of the pods that is rounded up. As in Volcano, any other text counts as 0."""
    if not (text := annotations.get(key)):
        return None
    found = re.fullmatch(r"([0-9]{1,9})(%?)", text)
    return 0 if not found else -(-int(found[1]) * pods // 100) if found[2] else int(found[1])
