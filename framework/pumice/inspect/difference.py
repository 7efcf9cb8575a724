"""What a change would start and evict, beyond what would happen without it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from pumice.inspect.world import Present
from pumice.session.conf import Conf
from pumice.simulator import JobResult, Manifest

_NOT_THERE = JobResult("")


class Standing(Struct):
    state: str
    admitted: bool
    running: int
    pending: int
    evicted: int


class Effect(Struct):
    job: str
    kind: str
    queue: str
    effect: Literal["starts", "evicted", "stops", "waits"]
    before: Standing
    """Without the change."""
    after: Standing
    why: str


class Difference(Struct):
    jobs: list[Effect]
    settled: bool
    """False if evictions would not stop after the change."""


def difference(present: Present, steps: Sequence[Sequence[Manifest]], conf: Conf | None) -> Difference:
    """Both futures run for equally long, and start from a cluster that has done what it was about to."""
    present.decided()
    before = present.on_a_copy(lambda copy: _future(copy, (), None))
    after = _future(present, steps, conf)
    whys = {each.victim: present.readable(each.message) for each in present.evictions}
    effects = []
    for key, new in sorted(after.items()):
        old = before.get(key, _NOT_THERE)
        if effect := _effect(old, new):
            why = (
                whys.get(key, "") if effect == "evicted" else "" if effect == "starts" else present.readable(new.reason)
            )
            effects.append(Effect(key, new.kind, new.queue or old.queue, effect, _standing(old), _standing(new), why))
    return Difference(effects, present.settled)


def _future(present: Present, steps: Sequence[Sequence[Manifest]], conf: Conf | None) -> dict[str, JobResult]:
    if conf:
        present.simulation.reconfigure(conf)
    present.simulation.apply(manifest for step in steps for manifest in step)
    present.settle(after=present.grace())
    return present.jobs


def _effect(old: JobResult, new: JobResult) -> Literal["starts", "evicted", "stops", "waits"] | None:
    if new.evicted > old.evicted:
        return "evicted"
    if new.running + new.succeeded > old.running + old.succeeded or (new.state == "Admitted" and not old.admitted):
        return "starts"
    if new.running < old.running or (old.state == "Admitted" and not new.admitted):
        return "stops"
    return "waits" if new.pending > old.pending else None


def _standing(job: JobResult) -> Standing:
    return Standing(job.state, job.admitted, job.running, job.pending, job.evicted)
