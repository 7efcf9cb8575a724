"""The words of `pumice explain` for reservations, and for when a job should start."""

from collections.abc import Iterator

from pumice.cli.display import amount, some
from pumice.inspect.explanation import Explanation
from pumice.inspect.forecast import NoStart, Obstacle, Why
from pumice.inspect.reservations import Reserved
from pumice.manifests.time_limits import ESTIMATE
from pumice.model.resources import describe, total_of
from pumice.model.values import format_duration

_OBSTACLES: dict[Why, str] = {
    "NeverEnds": "Services, which never end",
    "NoEnd": "No end is declared by",
    "Overrun": "Past the declared end",
    "Ahead": "Ahead of it in line",
}


def kept_out(answer: Explanation) -> Iterator[str]:
    if reserved := answer.kept_out_by:
        why = ", which has lost part of its minimum" * reserved.is_broken
        since = "" if reserved.seconds_ago is None else f", made {format_duration(reserved.seconds_ago)} ago"
        yield f"The reservation of {reserved.owner} (queue {reserved.queue}){why}{since}."
        yield from _terms(reserved, reserved.owner)


def own_reservation(answer: Explanation) -> Iterator[str]:
    if reserved := answer.reservation:
        since = "" if reserved.seconds_ago is None else f", made {format_duration(reserved.seconds_ago)} ago"
        yield f"It has a reservation{since}."
        yield from _terms(reserved, "It")
    elif (seconds := answer.lapsed_for_seconds) is not None:
        yield "Nothing: its reservation has lapsed, since the pods that it waited for did not end."
        yield f"It returns when one of them ends, or in {format_duration(seconds)} if it can go around them."


def _terms(reserved: Reserved, owner: str) -> Iterator[str]:
    if reserved.nodes:
        yield f"Nodes: {some(reserved.nodes)}, with {describe(total_of(reserved.nodes.values()))} withheld."
    if reserved.quota:
        amounts = (
            f"{amount(each.resource, each.amount)} {each.resource}{f' ({each.flavor})' if each.flavor else ''}"
            for each in reserved.quota
        )
        yield f"Quota: {', '.join(amounts)}."
    if reserved.starts_in_seconds is not None:
        time = format_duration(reserved.starts_in_seconds)
        yield f"{owner} waits for {some(each.job for each in reserved.waits_for)} to end."
        if reserved.is_declared:
            yield f"By the declared ends, that is within {time}."
        else:
            unknown = some(each.job for each in reserved.waits_for if not each.is_declared)
            yield f"That may be in {time}, but this is only a guess{f': no end is known of {unknown}' * bool(unknown)}."
    if reserved.lapses_in_seconds is not None and not reserved.is_declared:
        yield f"The reservation lapses in {format_duration(reserved.lapses_in_seconds)} if none of that ends."


def start_time(answer: Explanation) -> Iterator[str]:
    if answer.starts_in_seconds is not None:
        yield f"In about {format_duration(answer.starts_in_seconds)}, by the declared ends and if no other job arrives."
    elif answer.no_start:
        yield from _no_start(answer.no_start)


def _no_start(why: NoStart) -> Iterator[str]:
    match why.code:
        case "NeverFits":
            yield "Never, unless the job, its queue or the nodes change."
        case "TooFar":
            yield "Not known: it still waits as far as the simulator looks ahead."
        case "Refused":
            yield f"Not known: after all declared ends it would still wait: {why.message.rstrip('.')}."
        case "Blocked":
            yield "Not known: the declared ends do not free what it needs."
            for kind, title in _OBSTACLES.items():
                if jobs := [_with_pods(each) for each in why.obstacles if each.why == kind]:
                    yield f"{title}: {some(jobs)}."
            if any(each.why == "NoEnd" for each in why.obstacles):
                yield f"A job declares its end with `{ESTIMATE}` or `activeDeadlineSeconds`."


def _with_pods(obstacle: Obstacle) -> str:
    """The job, with one of its pods as an example."""
    if obstacle.pods in ([], [obstacle.job]):
        return obstacle.job
    return f"{obstacle.job} ({obstacle.pods[0].partition('/')[2]}{', …' * (len(obstacle.pods) > 1)})"
