"""Hierarchical `drf`, whose shares are fractions of the cluster and not amounts."""

from fractions import Fraction

from pumice.testing.checker.amounts import summed
from pumice.testing.checker.jobs import Seats
from pumice.testing.checker.world import World


def branch_shares(world: World, claimant: str, victim: str, seats: Seats) -> tuple[Fraction, Fraction]:
    """The weighted dominant shares of the two queues' branches, just below where they part."""
    ours, theirs = _path(world, claimant), _path(world, victim)
    depth = next(depth for depth, (one, other) in enumerate(zip(ours, theirs, strict=False), 1) if one[0] != other[0])
    return _share(world, ours[:depth], seats), _share(world, theirs[:depth], seats)


def _path(world: World, queue: str) -> list[tuple[str, Fraction]]:
    notes = world.queues[queue].annotations if queue in world.queues else {}
    names = notes.get("volcano.sh/hierarchy", "root").split("/")
    weights = [*notes.get("volcano.sh/hierarchy-weights", "1").split("/"), *["1"] * len(names)]
    path = [(name, max(Fraction(weight), Fraction(1))) for name, weight in zip(names, weights, strict=False)]
    return [*path[1:], (f"queue {queue}", Fraction(1))]


def _share(world: World, branch: list[tuple[str, Fraction]], seats: Seats) -> Fraction:
    jobs = (job for job in world.jobs.values() if _path(world, job.queue)[: len(branch)] == branch)
    usage = summed(pod.request for job in jobs for pod in job.among(seats))
    parts = (Fraction(amount, world.total[resource]) for resource, amount in usage.items() if world.total.get(resource))
    return max(parts, default=Fraction(0)) / branch[-1][1]
