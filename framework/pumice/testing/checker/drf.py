"""The `drf` plugin's shares, which are fractions of the cluster and not amounts."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from pumice.testing.checker.pods import Placements, Pod, requested
from pumice.testing.checker.world import World


class _Level(NamedTuple):
    """One step on a queue's path in `volcano.sh/hierarchy`."""

    name: str
    weight: Fraction


def dominant_share(world: World, pods: Iterable[Pod]) -> Fraction:
    """The largest part of any resource of the cluster that these pods request."""
    parts = (Fraction(n, world.total[resource]) for resource, n in requested(pods).items() if world.total.get(resource))
    return max(parts, default=Fraction(0))


def is_fair(world: World, claimant: str, victim: str, placements: Placements) -> bool:
    """Whether, just below where two queues' paths part, the claimant's branch holds no more than the victim's."""
    ours, theirs = _path(world, claimant), _path(world, victim)
    pairs = enumerate(zip(ours, theirs, strict=False), 1)
    depth = next(depth for depth, (one, other) in pairs if one.name != other.name)
    return _weighted_share(world, ours[:depth], placements) <= _weighted_share(world, theirs[:depth], placements)


def _path(world: World, queue: str) -> list[_Level]:
    """From below the root down to the queue itself."""
    annotations = world.queues[queue].annotations if queue in world.queues else {}
    names = annotations.get("volcano.sh/hierarchy", "root").split("/")
    weights = [*annotations.get("volcano.sh/hierarchy-weights", "1").split("/"), *["1"] * len(names)]
    path = [_Level(name, max(Fraction(weight), Fraction(1))) for name, weight in zip(names, weights, strict=False)]
    return [*path[1:], _Level(f"queue {queue}", Fraction(1))]


def _weighted_share(world: World, branch: list[_Level], placements: Placements) -> Fraction:
    jobs = (job for job in world.jobs.values() if _path(world, job.queue)[: len(branch)] == branch)
    return dominant_share(world, (pod for job in jobs for pod in job.among(placements))) / branch[-1].weight
