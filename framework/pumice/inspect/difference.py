"""What a change would start and evict, beyond what would happen without it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from pumice.hooks.conf import Conf
from pumice.inspect.inspection import Inspection
from pumice.simulator import JobResult, Manifest

_Kind = Literal["starts", "evicted", "stops", "waits"]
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


class Difference(Struct):
    """The jobs that a change affects, by key."""

    jobs: dict[str, Effect]
    settled: bool
    """False if evictions would not stop after the change."""


def difference(inspection: Inspection, steps: Sequence[Sequence[Manifest]], conf: Conf | None) -> Difference:
    """Compare the cluster's future with and without the new objects and conf.

    Both futures run for equally long, and start from a cluster that has done what it was about to.
    """
    inspection.decided()
    before = inspection.on_a_copy(lambda copy: _run_ahead(copy, (), None))
    after = _run_ahead(inspection, steps, conf)
    evictions = {each.victim: each.summary for each in inspection.evictions}
    effects = {}
    for key, new in sorted(after.items()):
        old = before.get(key, _NOT_THERE)
        if effect := _effect(old, new):
            reason = {"evicted": evictions.get(key, ""), "starts": ""}.get(effect, inspection.why_it_waits(key))
            effects[key] = Effect(new.kind, new.queue or old.queue, effect, _counts(old), _counts(new), reason)
    return Difference(effects, inspection.settled)


def _run_ahead(inspection: Inspection, steps: Sequence[Sequence[Manifest]], conf: Conf | None) -> dict[str, JobResult]:
    if conf:
        inspection.simulation.reconfigure(conf)
    inspection.simulation.apply(manifest for step in steps for manifest in step)
    inspection.settle(after=inspection.grace())
    return inspection.jobs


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
