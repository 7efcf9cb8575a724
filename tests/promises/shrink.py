"""Makes a failing scenario smaller, for as long as it fails in the same way."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tests.promises.scenario import Scenario

_OPTIONAL = [
    "affinity",
    "nodeSelector",
    "ports",
    "guarantee",
    "capability",
    "minTaskMember",
    "networkTopology",
    "subGroupPolicy",
    "partitionPolicy",
    "borrowWithinCohort",
    "borrowingLimit",
    "lendingLimit",
    "fairSharing",
    "volcano.sh/preemptable",
    "reclaimable",
    "initContainers",
    "runtimeClassName",
    "tolerations",
    "taints",
    "volcano.sh/cooldown-time",
]
_COUNTS = ("replicas", "minMember", "minAvailable", "count")


class _Cut(NamedTuple):
    """One way to make a scenario smaller: an item of a list or dict is deleted, or gets a `smaller` value."""

    holder: list | dict
    key: int | str
    smaller: object = None


def shrink(scenario: Scenario, still_fails: Callable[[Scenario], bool]) -> Scenario:
    while True:
        before, index = scenario, 0
        while (trial := _with_cut(scenario, index)) is not None:
            if still_fails(trial):
                scenario = trial
            else:
                index += 1
        if scenario is before:
            return scenario


def _with_cut(scenario: Scenario, index: int) -> Scenario | None:
    copy = scenario.copy()
    cuts = list(_cuts(copy))
    if index >= len(cuts):
        return None
    cut = cuts[index]
    if cut.smaller is None:
        del cut.holder[cut.key]
    else:
        cut.holder[cut.key] = cut.smaller
    return copy


def _cuts(scenario: Scenario) -> Iterator[_Cut]:
    """The largest come first."""
    steps = scenario.steps
    lists = [steps, *(step.objects for step in steps), *(step.faults for step in steps)]
    for items in (*lists, *(tier["plugins"] for tier in scenario.conf["tiers"])):
        yield from (_Cut(items, index) for index in reversed(range(len(items))))
    for step in steps:
        if step.restart:
            yield _Cut(vars(step), "restart", False)
        if step.seconds != 100:
            yield _Cut(vars(step), "seconds", 100)
        yield from _details(step.objects)


def _details(value: object) -> Iterator[_Cut]:
    if isinstance(value, dict):
        yield from (_Cut(value, key) for key in _OPTIONAL if key in value)
        yield from (_Cut(value, key, value[key] - 1) for key in _COUNTS if value.get(key, 0) > 1)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _details(inner)
