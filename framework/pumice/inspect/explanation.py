"""Why a job waits, what would let it start, and when it should."""

from collections import Counter
from functools import partial

from msgspec import Struct, field

from pumice.inspect.breakage import Broken, LostNode, broken, lost_nodes
from pumice.inspect.changes import Remedy
from pumice.inspect.eviction_refusals import eviction_refusals
from pumice.inspect.evictions import PastEviction, past_evictions
from pumice.inspect.forecast import NoStart, forecast
from pumice.inspect.inspection import Inspection
from pumice.inspect.remedies import remedies
from pumice.inspect.reservations import Reserved, lapsed_for_seconds, own_reservation, reservation_in_the_way
from pumice.inspect.shortage import Holder, QueuePosition, Quota, Role, Shortage
from pumice.manifests.unserved_pods import NO_SCHEDULER
from pumice.model.lost_work import NO_WORK, Account
from pumice.model.queue import unpair
from pumice.model.reasons import RULED_OUT, Reason
from pumice.simulator import JobResult

_MOST_HOLDERS = 20
_MOST_ENTRIES = 10


class Cause(Struct):
    """A `Reason`, with a message that names jobs as the user knows them."""

    code: str
    message: str
    plugin: str = ""
    numbers: dict[str, int] = field(default_factory=dict)
    permanent: bool = False
    """It would hold even if nothing else ran."""


class Suggestion(Struct):
    """A change that started the job in the simulator."""

    change: str
    starts: int
    """How many more of its pods then run."""
    evicts: dict[str, int]
    """The pods that other jobs then lose."""
    lost: str
    """The work that they lose together, in words. Empty if nobody is evicted, or the clock means nothing."""


class Gang(Struct):
    """How much of a gang fits."""

    needed: int
    """The pods that must start together."""
    fit: int


class UnlentQuota(Struct):
    """Quota that is idle, but that its queue's lending limit keeps from others."""

    queue: str
    flavor: str
    resource: str
    amount: int


class HistoryEntry(Struct):
    """One entry of a job's story, as `pumice explain` shows it."""

    seconds_ago: int | None
    event: str
    pods: int
    action: str
    claimant: str | None
    code: str
    """The code of a refusal."""
    message: str
    lost: str
    """The work that an eviction destroyed, in words."""


class Explanation(Struct):
    """The answer of `pumice explain`. docs/explain.md describes each field."""

    job: str
    kind: str
    state: str
    queue: str
    running: int
    pending: int
    nodes: dict[str, int]
    evictions: list[PastEviction]
    history: list[HistoryEntry] = field(default_factory=list)
    priority: int | None = None
    lost_nodes: list[LostNode] = field(default_factory=list)
    broken: Broken | None = None
    cause: Cause | None = None
    imminent: str = ""
    """What the scheduler would do about it at once, if a real cluster has not caught up."""
    quotas: list[Quota] = field(default_factory=list)
    kept_back: list[UnlentQuota] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    node_count: int = 0
    ruled_out: dict[str, int] = field(default_factory=dict)
    gang: Gang | None = None
    roles: list[Role] = field(default_factory=list)
    line: QueuePosition | None = None
    order: list[Cause] = field(default_factory=list)
    """Why plugins put it or its queue behind others."""
    cannot_evict: dict[str, Cause] = field(default_factory=dict)
    """By action."""
    suggestions: list[Suggestion] = field(default_factory=list)
    tried: int = 0
    reservation: Reserved | None = None
    """The job's own."""
    lapsed_for_seconds: int | None = None
    kept_out_by: Reserved | None = None
    starts_in_seconds: int | None = None
    no_start: NoStart | None = None
    """Why a job that waits has no `starts_in_seconds`."""


def explain(inspection: Inspection, key: str, *, suggest: bool = True) -> Explanation:
    """Explain one top-level job. Do not use `inspection` afterwards: its clock runs on for the start time."""
    found = inspection.jobs[key]
    answer = Explanation(
        key,
        found.kind,
        found.state,
        found.queue,
        found.running,
        found.pending,
        found.nodes,
        past_evictions(inspection, key),
    )
    answer.history = _history(inspection, key)  # before `decided`, whose decisions about saved objects never happened
    answer.lost_nodes = lost_nodes(inspection, key)
    if key in inspection.unserved:
        answer.cause = Cause(NO_SCHEDULER, inspection.unserved[key])
        return answer
    result = inspection.decided().jobs[key]
    if inspection.inputs.is_saved:
        answer.imminent = _imminent(inspection, key, found, result)
    jobs = inspection.model_jobs.get(key, [])
    job = next((job for job in jobs if job.reason), None) if result.reason else None
    answer.broken = broken(inspection, jobs)
    answer.priority = (job or jobs[0]).priority if jobs else None
    answer.reservation = own_reservation(inspection, jobs)
    answer.lapsed_for_seconds = lapsed_for_seconds(inspection, jobs)
    if job and job.reason:
        _add_refusal(answer, Shortage(inspection, job), job.reason, suggest=suggest)
    elif result.reason:
        answer.cause = Cause("Held", result.reason)
    if answer.cause and answer.cause.permanent:
        answer.no_start = NoStart("NeverFits")
    elif answer.cause and result.pending:
        start = forecast(inspection, key)
        answer.starts_in_seconds, answer.no_start = (None, start) if isinstance(start, NoStart) else (start, None)
    return answer


def _add_refusal(answer: Explanation, shortage: Shortage, reason: Reason, *, suggest: bool) -> None:
    inspection, job = shortage.inspection, shortage.job
    answer.cause = _cause(inspection, reason)
    answer.cause.message = shortage.in_plain_words() or answer.cause.message
    answer.cause.permanent = shortage.never_starts and not job.seated
    answer.kept_out_by = None if answer.cause.permanent else reservation_in_the_way(inspection, job)
    _add_facts(answer, shortage, reason)
    for forms in remedies(shortage) if suggest else ():
        for remedy in forms:
            answer.tried += 1
            if suggestion := inspection.on_a_copy(partial(_try, remedy, answer.job)):
                answer.suggestions.append(suggestion)
                break
    answer.suggestions.sort(key=lambda suggestion: bool(suggestion.evicts))


def _history(inspection: Inspection, key: str) -> list[HistoryEntry]:
    return [
        HistoryEntry(
            inspection.seconds_since(each.time),
            each.event,
            each.pods,
            each.action,
            each.claimant,
            each.reason.code if each.reason else "",
            each.message,
            str(each.lost) if each.lost.held and inspection.has_clock else "",
        )
        for each in inspection.simulation.story(key)[-_MOST_ENTRIES:]
    ]


def _cause(inspection: Inspection, reason: Reason) -> Cause:
    return Cause(reason.code, inspection.message_of(reason), reason.plugin, dict(reason.numbers), reason.permanent)


def _add_facts(answer: Explanation, shortage: Shortage, reason: Reason) -> None:
    numbers = reason.numbers
    answer.quotas = shortage.quotas()
    answer.kept_back = [UnlentQuota(queue.name, *unpair(key), amount) for queue, key, amount in shortage.kept_back()]
    answer.holders = shortage.holders[:_MOST_HOLDERS]
    answer.line = shortage.line()
    answer.order = [_cause(shortage.inspection, why) for why in shortage.view.order_reasons(shortage.job)]
    answer.cannot_evict = {
        action: _cause(shortage.inspection, why) for action, why in eviction_refusals(shortage).items()
    }
    if "fit" in numbers:
        answer.node_count = numbers.get("nodes", 0)
        answer.ruled_out = {name.removeprefix(RULED_OUT): n for name, n in numbers.items() if RULED_OUT in name}
        answer.gang = Gang(numbers["needed"], numbers["fit"])
    if "fit" in numbers or (shortage.keys and not shortage.for_quota):
        answer.roles = shortage.roles()


def _gain(inspection: Inspection, before: JobResult, after: JobResult) -> int:
    """How many more pods run. For a bare Workload, or without nodes, pods count once they are admitted."""
    stuck = after.reason and inspection.view.total
    admitted = after.state == "Admitted" and not before.admitted and not stuck
    return before.pending if admitted else after.running - before.running


def _lost(inspection: Inspection, but: str) -> dict[str, int]:
    return {key: job.evicted for key, job in inspection.jobs.items() if job.evicted and key != but}


def _imminent(inspection: Inspection, key: str, before: JobResult, after: JobResult) -> str:
    if eviction := next((each for each in inspection.evictions if each.victim == key), None):
        lost = sum((each.lost for each in inspection.evictions if each.victim == key), NO_WORK)
        return f"evict it: {Account(eviction.summary, str(lost), eviction.choice)}"
    if (gain := _gain(inspection, before, after)) <= 0:
        return ""
    victims = Counter(each.victim for each in inspection.evictions if each.claimant == key)
    return f"start {gain} of its pods" + (f", after evicting pods of {', '.join(victims)}" if victims else "")


def _try(remedy: Remedy, key: str, inspection: Inspection) -> Suggestion | None:
    before = inspection.jobs[key]
    for change in remedy.changes:
        change(inspection.simulation)
    inspection.settle(only=key)
    gain = _gain(inspection, before, inspection.jobs[key])
    if gain <= 0 or not inspection.settled:
        return None
    lost = sum((each.lost for each in inspection.evictions if each.victim != key), NO_WORK)
    return Suggestion(
        remedy.text, gain, _lost(inspection, key), str(lost) if lost.held and inspection.has_clock else ""
    )
