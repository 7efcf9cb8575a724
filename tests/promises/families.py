"""Every family of random scenarios, and the seeded sample of them that runs with the other tests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random

from pumice.testing.checker import Check, Coverage
from tests.promises import (
    aged_victims,
    both_apis,
    broken_gangs,
    crowded,
    crowded_racks,
    devices,
    rings,
    streams,
    timed,
    unequal_victims,
)
from tests.promises.scenario import Ingredients, Scenario


@dataclass(frozen=True)
class Family:
    """Scenarios of one kind. Every choice in one comes from its `Random`, so its seed is enough to make it again."""

    make: Callable[[Random], Scenario]
    exercises: tuple[Check, ...]
    """The checks that the family is there for. The sample must make each of them more often than it skips it."""
    sample_size: int = 20

    def scenario(self, seed: int) -> Scenario:
        return self.make(Random(seed))

    def sample(self) -> Iterator[tuple[int, Scenario]]:
        return ((seed, self.scenario(seed)) for seed in range(self.sample_size))

    def mostly_skipped(self, coverage: Coverage) -> list[str]:
        """What the sample has skipped at least as often as it has checked it, or has never met."""
        weak = [check.value for check in self.exercises if coverage.checked[check] <= coverage.skips(check)]
        return weak if coverage.checked.total() > sum(map(coverage.skips, Check)) else [*weak, "all checks together"]


def _crowded(ingredients: Ingredients, *exercises: Check) -> Family:
    return Family(partial(crowded.scenario, ingredients=ingredients), exercises)


_RECLAIM = Check.JOB_STARTS, Check.JOB_RECLAIMS, Check.SHARES, Check.SPARED
_QUOTA = Check.WORKLOAD_STARTS, Check.WORKLOAD_PREEMPTS, Check.WORKLOAD_POLICY, Check.WORKLOAD_SPARED
_RESERVED = Check.IDLE_ROOM, Check.JOBS_FINISH

CROWDED = {
    "capacity": _crowded(Ingredients("capacity"), *_RECLAIM),
    "hierarchy": _crowded(Ingredients("hierarchy"), *_RECLAIM),
    "proportion": _crowded(Ingredients("proportion"), *_RECLAIM),
    "hdrf": _crowded(Ingredients("hdrf"), *_RECLAIM),
    "one-queue": _crowded(Ingredients("one-queue"), Check.JOB_STARTS, Check.GRANT, Check.SPARED),
    "topology": _crowded(Ingredients("capacity", racks=True), *_RECLAIM, Check.TOPOLOGY),
    "kueue": _crowded(Ingredients("hierarchy", volcano=False, kueue=True), *_QUOTA),
    "fair": _crowded(Ingredients("hierarchy", volcano=False, kueue=True, fair=1), *_QUOTA),
    "mixed": _crowded(
        Ingredients("hierarchy", kueue=True, fair=0.3), *_RECLAIM, Check.WORKLOAD_GANG, Check.WORKLOAD_PREEMPTS
    ),
    "subgroups": _crowded(Ingredients("capacity", racks=True, subgroups=True), *_RECLAIM, Check.TOPOLOGY),
    "kueue-topology": _crowded(
        Ingredients("capacity", racks=True, kueue=True, fair=0.3),
        *(Check.JOB_STARTS, Check.WORKLOAD_STARTS, Check.WORKLOAD_GANG, Check.TOPOLOGY),
    ),
    "converge": _crowded(Ingredients("hierarchy", converges=True), Check.JOB_STARTS, Check.CAPABILITY),
}
"""The families of `soak.fingerprint`, whose digest depends on their order."""

FAMILIES = CROWDED | {
    "stream": Family(streams.Stream.scenario, (Check.JOB_ORDER, Check.NO_STARVATION)),
    "services": Family(streams.WithServices.scenario, (Check.VETOES, Check.JOB_PREEMPTS, Check.SPARED), 10),
    "drivers": Family(streams.WithDrivers.scenario, (Check.JOB_STARTS, Check.JOB_ORDER), 10),
    "lost-nodes": Family(streams.WithLostNodes.scenario, (Check.JOB_STARTS, Check.JOB_ORDER), 10),
    "broken-gangs": Family(broken_gangs.scenario, (Check.BROKEN_GANG_LETS_GO, Check.LETTING_GO_HELPS)),
    "workload-stream": Family(streams.of_workloads, (*_QUOTA, Check.FAIR_STRATEGY, Check.WORKLOAD_ORDER)),
    "estimates": Family(timed.WithEstimates.scenario, (*_RESERVED, Check.NO_DELAY, Check.OVERRUN, Check.NO_STARVATION)),
    "estimates-and-limits": Family(timed.WithLimits.scenario, _RESERVED, 10),
    "min-resources": Family(timed.WithMinResources.scenario, (Check.JOB_STARTS, Check.JOBS_FINISH), 10),
    "lapses": Family(timed.behind_unknown_ends, (Check.LAPSES,), 10),
    "gather-after": Family(
        partial(timed.of_workloads, with_nodes=False), (Check.IDLE_QUOTA, Check.NO_WORKLOAD_DELAY, Check.OVERRUN)
    ),
    "fit-nodes": Family(
        partial(timed.of_workloads, with_nodes=True), (Check.WORKLOAD_STARTS, Check.IDLE_NODES, Check.JOBS_FINISH), 10
    ),
    "crowded-racks": Family(crowded_racks.scenario, (Check.WORKLOAD_CLEARS_NODES, Check.WORKLOAD_POLICY)),
    "both-apis": Family(both_apis.scenario, (Check.JOB_STARTS, Check.WORKLOAD_GANG)),
    "unequal-victims": Family(unequal_victims.scenario, (Check.SPARED, Check.GRANT)),
    "least-loss": Family(partial(aged_victims.scenario, nodes=2), (*_RECLAIM, Check.LEAST_LOSS), 30),
    "least-loss-larger": Family(partial(aged_victims.scenario, nodes=4), _RECLAIM, 5),
    "workloads-want-nodes": Family(
        partial(aged_victims.scenario, nodes=2, with_workloads=True), (Check.JOB_PREEMPTS, Check.LEAST_LOSS), 10
    ),
    "resource-ring": Family(rings.of_resources, (Check.POD_RING_ENDS, Check.SHARES)),
    "pod-ring": Family(rings.of_pods, (Check.POD_RING_ENDS,), 40),
    "workload-ring": Family(rings.of_workloads, (Check.WORKLOAD_RING_ENDS,), 40),
    "devices": Family(devices.scenario, (Check.DEVICES, Check.GRANT), 10),
}
