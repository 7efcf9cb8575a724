"""What a change would start and evict, beyond what would happen without it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from pumice.hooks.conf import Conf
from pumice.inspect.world import Present
from pumice.simulator import JobResult, Manifest

_Kind = Literal["starts", "evicted", "stops", "waits"]
_NOT_THERE = JobResult("")


class Standing(Struct):
    state: str
    admitted: bool
    running: int
    pending: int
    evicted: int


class Effect(Struct):
    kind: str
    queue: str
    effect: _Kind
    before: Standing
    """Without the change."""
    after: Standing
    reason: str


class Difference(Struct):
    jobs: dict[str, Effect]
    settled: bool
    """False if evictions would not stop after the change."""


def difference(present: Present, steps: Sequence[Sequence[Manifest]], conf: Conf | None) -> Difference:
    """Both futures run for equally long, and start from a cluster that has done what it was about to."""
    present.decided()
    before = present.on_a_copy(lambda copy: _future(copy, (), None))
    after = _future(present, steps, conf)
    evictions = {each.victim: each.message for each in present.evictions}
    effects = {}
    for key, new in sorted(after.items()):
        old = before.get(key, _NOT_THERE)
        if effect := _effect(old, new):
            reason = present.readable({"evicted": evictions.get(key, ""), "starts": ""}.get(effect, new.reason))
            effects[key] = Effect(new.kind, new.queue or old.queue, effect, _standing(old), _standing(new), reason)
    return Difference(effects, present.settled)


def _future(present: Present, steps: Sequence[Sequence[Manifest]], conf: Conf | None) -> dict[str, JobResult]:
    if conf:
        present.simulation.reconfigure(conf)
    present.simulation.apply(manifest for step in steps for manifest in step)
    present.settle(after=present.grace())
    return present.jobs


def _effect(old: JobResult, new: JobResult) -> _Kind | None:
    if new.evicted > old.evicted:
        return "evicted"
    if new.running + new.succeeded > old.running + old.succeeded or (new.state == "Admitted" and not old.admitted):
        return "starts"
    if new.running < old.running or (old.state == "Admitted" and not new.admitted):
        return "stops"
    return "waits" if new.pending > old.pending else None


def _standing(job: JobResult) -> Standing:
    return Standing(job.state, job.admitted, job.running, job.pending, job.evicted)
