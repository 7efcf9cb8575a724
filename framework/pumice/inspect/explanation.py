"""Why a job waits, what would let it start, and when it should."""

import contextlib
from collections import Counter
from functools import partial

from msgspec import Struct, field

from pumice.engine import Step
from pumice.inspect.changes import Remedy
from pumice.inspect.evictions import Loss, losses
from pumice.inspect.remedies import remedies
from pumice.inspect.rivals import eviction_bans
from pumice.inspect.shortage import Holder, Line, Quota, Role, Shortage
from pumice.inspect.world import Present
from pumice.model.job import Job
from pumice.model.queue import unpair
from pumice.model.reasons import Reason
from pumice.model.records import Admitted, Placed
from pumice.simulator import JobResult

_RULED_OUT = "ruled out: "
_HORIZON = 90 * 86400.0
_MOST_HOLDERS = 20


class Cause(Struct):
    code: str
    message: str
    plugin: str = ""
    numbers: dict[str, int] = field(default_factory=dict)
    permanent: bool = False
    """It would hold even if nothing else ran."""


class Suggestion(Struct):
    change: str
    starts: int
    """How many more of its pods then run."""
    evicts: dict[str, int]
    """The pods that other jobs then lose."""


class Gang(Struct):
    needed: int
    """The pods that must start together."""
    fit: int


class Idle(Struct):
    """Quota that a lending limit keeps."""

    queue: str
    flavor: str
    resource: str
    amount: int


class Explanation(Struct):
    job: str
    kind: str
    state: str
    queue: str
    running: int
    pending: int
    nodes: dict[str, int]
    evictions: list[Loss]
    priority: int | None = None
    cause: Cause | None = None
    imminent: str = ""
    """What the scheduler would do about it at once, if a real cluster has not caught up."""
    quotas: list[Quota] = field(default_factory=list)
    kept_back: list[Idle] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    node_count: int = 0
    ruled_out: dict[str, int] = field(default_factory=dict)
    gang: Gang | None = None
    roles: list[Role] = field(default_factory=list)
    line: Line | None = None
    cannot_evict: dict[str, Cause] = field(default_factory=dict)
    """By action."""
    suggestions: list[Suggestion] = field(default_factory=list)
    tried: int = 0
    starts_in_seconds: int | None = None


def explain(present: Present, key: str, *, suggest: bool = True) -> Explanation:
    """This uses `present` up: its clock runs on for the estimate."""
    found = present.jobs[key]
    answer = Explanation(
        key, found.kind, found.state, found.queue, found.running, found.pending, found.nodes, losses(present, key)
    )
    result = present.decided().jobs[key]
    if present.world.is_saved:
        answer.imminent = _imminent(present, key, found, result)
    jobs = present.model_jobs.get(key, [])
    job = next((job for job in jobs if job.reason), None) if result.reason else None
    answer.priority = (job or jobs[0]).priority if jobs else None
    if not (job and job.reason):
        answer.cause = Cause("Held", result.reason) if result.reason else None
        return answer
    shortage = Shortage(present, job)
    answer.cause = _cause(present, job.reason)
    answer.cause.message = shortage.in_plain_words() or answer.cause.message
    answer.cause.permanent = (job.reason.permanent or job.verdict.hopeless) and not job.seated
    _add_facts(answer, shortage, job.reason)
    for forms in remedies(shortage) if suggest else ():
        for remedy in forms:
            answer.tried += 1
            if suggestion := present.on_a_copy(partial(_try, remedy, key)):
                answer.suggestions.append(suggestion)
                break
    answer.suggestions.sort(key=lambda suggestion: bool(suggestion.evicts))
    if present.world.has_run_times:
        answer.starts_in_seconds = _estimate(present, jobs)
    return answer


def _cause(present: Present, reason: Reason) -> Cause:
    return Cause(reason.code, present.readable(reason.message), reason.plugin, dict(reason.numbers), reason.permanent)


def _add_facts(answer: Explanation, shortage: Shortage, reason: Reason) -> None:
    numbers = reason.numbers
    answer.quotas = shortage.quotas()
    answer.kept_back = [Idle(queue.name, *unpair(key), amount) for queue, key, amount in shortage.kept_back()]
    answer.holders = shortage.holders[:_MOST_HOLDERS]
    answer.line = shortage.line()
    answer.cannot_evict = {action: _cause(shortage.present, why) for action, why in eviction_bans(shortage).items()}
    if "fit" in numbers:
        answer.node_count = numbers.get("nodes", 0)
        answer.ruled_out = {name.removeprefix(_RULED_OUT): n for name, n in numbers.items() if _RULED_OUT in name}
        answer.gang = Gang(numbers["needed"], numbers["fit"])
    if "fit" in numbers or (shortage.keys and not shortage.for_quota):
        answer.roles = shortage.roles()


def _gain(present: Present, before: JobResult, after: JobResult) -> int:
    """For a bare Workload, or in a cluster without nodes, being admitted is all that can happen."""
    stuck = after.reason and present.simulation.engine.cluster.nodes.total
    admitted = after.state == "Admitted" and not before.admitted and not stuck
    return before.pending if admitted else after.running - before.running


def _lost(present: Present, but: str) -> dict[str, int]:
    return {key: job.evicted for key, job in present.jobs.items() if job.evicted and key != but}


def _imminent(present: Present, key: str, before: JobResult, after: JobResult) -> str:
    if loss := next((each for each in present.evictions if each.victim == key), None):
        return f"evict it: {present.readable(loss.message)}"
    if (gain := _gain(present, before, after)) <= 0:
        return ""
    victims = Counter(each.victim for each in present.evictions if each.claimant == key)
    return f"start {gain} of its pods" + (f", after evicting pods of {', '.join(victims)}" if victims else "")


def _try(remedy: Remedy, key: str, present: Present) -> Suggestion | None:
    before = present.jobs[key]
    for change in remedy.changes:
        change(present.simulation)
    present.settle(only=key)
    gain = _gain(present, before, present.jobs[key])
    return Suggestion(remedy.text, gain, _lost(present, key)) if gain > 0 and present.settled else None


class _StartedError(Exception):
    """Stops the simulation."""


def _estimate(present: Present, jobs: list[Job]) -> int | None:
    simulation, keys = present.simulation, {job.key for job in jobs}
    placed_by_us = any(not job.workload or any(each.ours for each in job.workload.pod_sets) for job in jobs)
    start = Placed if placed_by_us and simulation.engine.cluster.nodes.usable.any() else Admitted

    def watch(step: Step) -> None:
        if any(isinstance(record, start) and record.job in keys for record in step.records):
            raise _StartedError

    simulation.on_step.append(watch)
    with contextlib.suppress(_StartedError):
        simulation.settle(present.now + _HORIZON)
        return None
    return round(simulation.now - present.now)
