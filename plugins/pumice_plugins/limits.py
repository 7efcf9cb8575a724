"""Arithmetic on the limits and shares of Volcano's queues, and the refusal of a job that would exceed one."""

from collections.abc import Mapping
from functools import lru_cache

from pumice.api import ADMISSION, Job, Queue, Reason, Resources, quantity, total_of

RESHARED = "reshared"
"""The topic of a change in the shares themselves. `SHARES` also comes up whenever a queue begins to borrow, which is no
help to a job that its own queue's share or limit keeps out."""


def over_limit(
    code: str, limit_name: str, job: Job | None, queue: Queue, resource: str, used: int, wanted: int, limit: int
) -> Reason:
    """The refusal for `used + wanted > limit`. `limit_name` is how the message calls the limit, such as "its share"."""
    taken = "in use or admitted" if used > queue.allocated.get(resource, 0) else "in use"
    permanent = job is not None and job.allocated.get(resource, 0) + wanted > limit
    until = ADMISSION if job and not job.admitted else RESHARED
    return _refusal(code, limit_name, queue.name, resource, (wanted, used, limit), taken, permanent, until)


@lru_cache(maxsize=256)
def _refusal(
    code: str,
    limit_name: str,
    queue: str,
    resource: str,
    amounts: tuple[int, int, int],
    taken: str,
    permanent: bool,
    until: str,
) -> Reason:
    """It is remembered because the jobs of a backlog mostly get the same few."""
    wanted, used, limit = amounts
    has, most = quantity(resource, used), quantity(resource, limit)
    asks = f"it needs {quantity(resource, wanted)} {resource}, and " if wanted else ""
    return Reason(
        f"{asks}queue {queue} has {has}{'' if wanted else ' ' + resource} {taken} of {limit_name} of {most}",
        code,
        numbers={"requested": wanted, "used": used, "limit": limit},
        queue=queue,
        resources=(resource,),
        permanent=permanent,
        until=until,
    )


def above_share_shielded(queue: Queue, resource: str, used: int, wanted: int, share: int) -> Reason:
    """The refusal of pods that may not be evicted, and would take their queue's such pods past its share."""
    needs, has, most = (quantity(resource, amount) for amount in (wanted, used, share))
    return Reason(
        f'pods marked volcano.sh/preemptable: "false" do not borrow: it needs {needs} {resource}, '
        f"and such pods of queue {queue.name} have {has} of its share of {most}",
        "ShieldedAboveShare",
        numbers={"requested": wanted, "used": used, "limit": share},
        resources=(resource,),
        permanent=wanted > share,
        until=RESHARED,
    )


def dominant_share(used: Resources, share: Resources) -> float:
    """The largest fraction of its share that a queue uses in any resource. Any use of a share of 0 counts as 1."""
    return max(
        [used.get(name, 0) / amount if amount else min(used.get(name, 0), 1) for name, amount in share.items()],
        default=0.0,
    )


def guarded_limits(total: Resources, floors: Mapping[Queue, Resources]) -> dict[Queue, dict[str, int]]:
    """The most that each of some siblings may hold: `total` less the others' `floors`, up to its capability."""
    guaranteed = total_of(floors.values())
    limits = {}
    for queue, floor in floors.items():
        limit = {name: max(amount - guaranteed.get(name, 0), 0) + floor.get(name, 0) for name, amount in total.items()}
        limits[queue] = limit | {
            name: min(amount, limit.get(name, amount)) for name, amount in queue.capability.items()
        }
    return limits
