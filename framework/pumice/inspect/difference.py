"""What a change would start and evict, beyond what would happen without it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from pumice.hooks.conf import Conf
from pumice.inspect.drain import Cost, DrainOutcome, PodChanges, cost_of, outcome_of, start_drain
from pumice.inspect.inspection import Inspection
from pumice.model.lost_work import NO_WORK
from pumice.simulator import JobResult, Manifest
from pumice.simulator.controllers.drain import Drain
from pumice.simulator.evictions import Eviction

_Kind = Literal["starts", "drained", "evicted", "stops", "waits"]
_NOT_THERE = JobResult("")


class JobCounts(Struct):
    """A job's state and its numbers of pods."""

    state: str
    admitted: bool
    running: int
    pending: int
    evicted: int


class Effect(Struct):
    """What a change does to one job."""

    kind: str
    queue: str
    effect: _Kind
    before: JobCounts
    """Without the change."""
    after: JobCounts
    reason: str
    cost: Cost | None
    """Only with a drain."""
    lost: str = ""
    """The work that Pumice's evictions destroy, in words. Empty if there are none, or the clock means nothing."""
    lost_hours: dict[str, float] | None = None
    """The same by resource."""
    choice: str = ""
    """Why Pumice chooses this victim."""


class Difference(Struct):
    """The jobs that a change affects, by key."""

    jobs: dict[str, Effect]
    settled: bool
    """False if evictions would not stop after the change."""
    drain: DrainOutcome | None


class _Baseline(NamedTuple):
    """The cluster's future without the change: its jobs, and the uids of the pods that stop before their end."""

    jobs: dict[str, JobResult]
    stopped: set[str]
    evictions: set[tuple[str, str]]
    """The victim and the summary of each eviction."""


def difference(
    inspection: Inspection, steps: Sequence[Sequence[Manifest]], conf: Conf | None, nodes: Sequence[str] = ()
) -> Difference:
    """Compare the cluster's future with and without the new objects, the new conf and a drain of `nodes`.

    Both futures run for equally long, and start from a cluster that has done what it was about to.
    """

    def duration(copy: Inspection) -> float:
        copy.simulation.apply(())  # A step begins a moment after the last.
        start = copy.simulation.now
        _run_ahead(copy, steps, conf, nodes)
        return copy.simulation.now - start

    inspection.decided()
    # Budgets and broken gangs can make a drain take long, and what happens meanwhile might happen without it too.
    seconds = inspection.on_a_copy(duration) if nodes and inspection.has_clock else inspection.grace()
    before = inspection.on_a_copy(lambda copy: _baseline(copy, seconds))
    changes = PodChanges(inspection)
    drain = _run_ahead(inspection, steps, conf, nodes)
    evictions: dict[str, list[Eviction]] = {}
    for each in inspection.evictions:
        evictions.setdefault(each.victim, []).append(each)
    effects = {}
    for key, new in sorted(inspection.jobs.items()):
        old = before.jobs.get(key, _NOT_THERE)
        cost = cost_of(inspection, key, drain, changes, before.stopped) if drain else None
        if effect := "drained" if cost and cost.drained else _effect(old, new):
            own = evictions.get(key, []) if new.evicted > old.evicted else []
            own = [each for each in own if (key, each.summary) not in before.evictions] or own
            eviction = own[-1].summary if own else ""
            reasons = {"evicted": eviction, "drained": eviction, "starts": ""}
            reason = reasons.get(effect, inspection.why_it_waits(key))
            effects[key] = Effect(new.kind, new.queue or old.queue, effect, _counts(old), _counts(new), reason, cost)
            if own:
                _add_cost(effects[key], own, inspection.has_clock)
    return Difference(effects, inspection.settled, outcome_of(drain) if drain else None)


def _add_cost(effect: Effect, evictions: list[Eviction], has_clock: bool) -> None:
    effect.choice = evictions[-1].choice
    if has_clock:
        lost = sum((each.lost for each in evictions), NO_WORK)
        effect.lost, effect.lost_hours = str(lost), lost.hours


def _baseline(inspection: Inspection, seconds: float) -> _Baseline:
    changes = PodChanges(inspection)
    inspection.simulation.apply(())
    inspection.settle(after=seconds)
    stopped = {uid for stops in changes.stopped.values() for uid in stops}
    return _Baseline(inspection.jobs, stopped, {(each.victim, each.summary) for each in inspection.evictions})


def _run_ahead(
    inspection: Inspection, steps: Sequence[Sequence[Manifest]], conf: Conf | None, nodes: Sequence[str]
) -> Drain | None:
    if conf:
        inspection.simulation.reconfigure(conf)
    inspection.simulation.apply(manifest for step in steps for manifest in step)
    drain = start_drain(inspection, nodes) if nodes else None
    inspection.settle(after=inspection.grace(), past_healing=bool(nodes))
    return drain


def _effect(old: JobResult, new: JobResult) -> _Kind | None:
    if new.evicted > old.evicted:
        return "evicted"
    if new.running + new.succeeded > old.running + old.succeeded or (new.state == "Admitted" and not old.admitted):
        return "starts"
    if new.running < old.running or (old.state == "Admitted" and not new.admitted):
        return "stops"
    return "waits" if new.pending > old.pending else None


def _counts(job: JobResult) -> JobCounts:
    return JobCounts(job.state, job.admitted, job.running, job.pending, job.evicted)
