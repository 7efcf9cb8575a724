"""Kueue's LocalQueues, and their past usage for admission fair sharing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from pumice.model.job import Job
from pumice.model.past_usage import faded
from pumice.model.queue import by_resource
from pumice.model.quota import StopPolicy, Tally
from pumice.model.resources import CPU, Resources


@dataclass(eq=False, slots=True)
class LocalQueue:
    """A Kueue LocalQueue: the name under which a namespace reaches a ClusterQueue. Plugins never change it."""

    key: str
    """"namespace/name"."""
    exists: bool = False
    """False while the LocalQueue is only named by a Workload."""
    cluster_queue: str = ""
    """The name of its ClusterQueue."""
    stop: StopPolicy = "None"
    """Its `stopPolicy`."""
    weight: float = 1
    """Its weight in admission fair sharing."""
    problem: str = ""
    """What is wrong with its spec, if anything."""
    tally: Tally = field(default_factory=Tally)
    """How many of its Workloads are `pending`, `reserving` and `admitted`, and the quota `reserved` and `used`."""
    jobs: dict[Job, None] = field(default_factory=dict)
    """The jobs of its Workloads, as an ordered set."""
    consumed: dict[str, float] = field(default_factory=dict)
    """Its past usage by resource, in which older usage counts for less."""
    sampled_at: float = 0.0
    """For the framework: the time up to which `consumed` is worked out."""
    usage: float = 0.0
    """`consumed` as one weighted number."""

    def set_spec(self, cluster_queue: str, stop: StopPolicy, weight: float) -> None:
        """For the framework: take a valid spec."""
        self.exists, self.problem = True, ""
        self.cluster_queue, self.stop, self.weight = cluster_queue, stop, weight

    def set_invalid(self, problem: str) -> None:
        """For the framework: the object cannot be read, so the LocalQueue keeps its last spec and admits nothing."""
        self.exists, self.problem = True, problem

    def restore_usage(self, consumed: Resources, sampled_at: float) -> None:
        """For the framework: take the past usage that an earlier scheduler left in the status."""
        self.consumed, self.sampled_at = dict(consumed), sampled_at


@dataclass(frozen=True, slots=True)
class Decay:
    """The settings of admission fair sharing, by which a LocalQueue's past usage fades.

    Usage is worked out on demand, so an idle queue needs no sampling.
    """

    half_life: float
    interval: float
    weights: Mapping[str, float]

    def advance(self, local: LocalQueue, now: float) -> None:
        """Bring a LocalQueue's past usage up to `now`. Its admitted usage has not changed since the last call."""
        if now > local.sampled_at:
            local.consumed = faded(
                local.consumed, by_resource(local.tally.used), now - local.sampled_at, self.half_life
            )
            local.sampled_at = now
            self._weigh(local)

    def surcharge(self, local: LocalQueue, usage: Resources) -> None:
        """Count an admission at once as one interval of use, so that a burst of admissions is noticed in time."""
        for resource, amount in faded({}, by_resource(usage), self.interval, self.half_life).items():
            local.consumed[resource] = local.consumed.get(resource, 0) + amount
        self._weigh(local)

    def _weigh(self, local: LocalQueue) -> None:
        total = sum(
            self.weights.get(resource, 1) * (amount / 1000 if resource == CPU else amount)
            for resource, amount in local.consumed.items()
        )
        local.usage = total / local.weight if local.weight else math.inf
