"""Makes a failing scenario smaller, for as long as it fails in the same way."""

from collections.abc import Callable, Iterator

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
]
_COUNTS = ("replicas", "minMember", "minAvailable", "count")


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
    holder, key, *smaller = cuts[index]
    if smaller:
        holder[key] = smaller[0]
    else:
        del holder[key]
    return copy


def _cuts(scenario: Scenario) -> Iterator[tuple]:
    """Each is a container and a key to delete, or with a third element to replace. The largest come first."""
    steps = scenario.steps
    lists = [steps, *(step.objects for step in steps), *(step.faults for step in steps)]
    for items in (*lists, *(tier["plugins"] for tier in scenario.conf["tiers"])):
        yield from ((items, index) for index in reversed(range(len(items))))
    for step in steps:
        if step.restart:
            yield vars(step), "restart", False
        if step.seconds != 100:
            yield vars(step), "seconds", 100
        yield from _details(step.objects)


def _details(value: object) -> Iterator[tuple]:
    if isinstance(value, dict):
        yield from ((value, key) for key in _OPTIONAL if key in value)
        yield from ((value, key, value[key] - 1) for key in _COUNTS if value.get(key, 0) > 1)
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _details(inner)
