"""Scenarios of a few steps on a full cluster: small enough for brute force, and so crowded that jobs must fight.

`soak.fingerprint` digests the decisions in these scenarios, so that two revisions of the scheduler can be compared.
That works only while a seed keeps giving the same scenario: put new kinds of input into the other families.
"""

from itertools import pairwise
from random import Random

from tests.promises.kueue_side import KueueSide
from tests.promises.scenario import Fault, Ingredients, Scenario, Step
from tests.promises.volcano_side import VolcanoSide


def scenario(random: Random, ingredients: Ingredients) -> Scenario:
    sides = []
    if ingredients.volcano:
        sides.append(VolcanoSide(random, ingredients))
    if ingredients.kueue:
        sides.append(KueueSide(random, ingredients))
    fair = random.random() < ingredients.fair
    troubled = random.random() < 0.4
    steps = [Step([obj for side in sides for obj in (*side.setup(), *side.occupants())], 5)]
    for _ in range(random.randint(2, 6)):
        objects = [obj for _ in range(random.choice([1, 1, 2])) for obj in random.choice(sides).change()]
        steps.append(Step(objects, random.choice([100, 100, 0, 0, 10, 45])))
        if troubled:
            steps[-1].restart = random.random() < 0.15
            steps[-1].faults = [_fault(random) for _ in range(random.choice([0, 1, 1, 2]))]
    return Scenario(_conf(random, ingredients.shares, racks=ingredients.racks, fair=fair), steps)


def _fault(random: Random) -> Fault:
    sort = random.choice(["bind", "evict", "claim", "any"])
    mishap = random.choice(["refused", "lost-request", "lost-answer", "crash"])
    nth = random.randint(0, 12 if sort == "any" else 2)
    return Fault(sort, nth, mishap, 1 if mishap == "crash" else random.choice([1, 1, 3, 50]))


def _conf(random: Random, shares: str, *, racks: bool, fair: bool) -> dict:
    plugins = [{"name": "gang"}, {"name": "predicates"}]
    plugins += [{"name": name} for name in ("priority", "conformance") if random.random() < 0.9]
    plugins += [{"name": name} for name in ("nodeorder", "binpack", "overcommit") if random.random() < 0.3]
    plugins += [{"name": "network-topology-aware"}] if racks else []
    if shares == "hdrf":
        plugins.append({"name": "drf", "enableHierarchy": True})
    elif random.random() < 0.6:
        plugins.append({"name": "drf", "enablePreemptable": random.random() < 0.5})
    if shares in ("capacity", "hierarchy"):
        plugins.append({"name": "capacity", "enableHierarchy": shares == "hierarchy"})
    elif shares == "proportion":
        plugins.append({"name": "proportion"})
    random.shuffle(plugins)
    cuts = [0, *sorted(random.randint(1, len(plugins)) for _ in range(2)), len(plugins)]
    tiers = [{"plugins": plugins[start:end]} for start, end in pairwise(cuts) if start < end]
    evicting = random.choice(
        [["reclaim", "preempt"], ["preempt", "reclaim"], ["reclaim"], ["gangreclaim", "gangpreempt"]]
    )
    evicting = ["preempt"] if shares == "one-queue" else evicting
    arguments = {"allocate": {"gatherAfter": random.choice(["24h", "24h", "24h", "60s"])}}
    arguments |= {"preempt": {"allowWholeBundle": True}} if "preempt" in evicting and random.random() < 0.7 else {}
    arguments |= {"enqueue": {"fairSharing": True}} if fair else {}
    return {
        "actions": ", ".join(["enqueue", "allocate", "backfill", *evicting]),
        "configurations": [{"name": name, "arguments": values} for name, values in arguments.items()],
        "tiers": tiers,
    }
