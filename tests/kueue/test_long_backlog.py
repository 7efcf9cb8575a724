"""Many waiting Workloads, no two alike: few of them are tried, and none is passed over that could start."""

import random

import pytest

from pumice.admission import rounds
from pumice.admission.proposals import is_viable, propose
from pumice.api import hookimpl
from pumice.api.kueue import Run
from pumice.model.pending_workloads import position_of
from pumice_plugins.capacity.candidates import OWN, candidate
from tests.kueue.objects import PREEMPTS, RECLAIMS, cohort, configured, flavor, obj, queue, workload

BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}
DECAY = {"usageHalfLifeTime": "1h", "usageSamplingInterval": "1m"}


@pytest.mark.parametrize(
    ("arguments", "spec"),
    [
        pytest.param({}, {}, id="classical"),
        pytest.param({"fairSharing": True}, {}, id="fair sharing"),
        pytest.param({"admissionFairSharing": DECAY}, BY_USAGE, id="admission fair sharing"),
    ],
)
def test_a_release_of_quota_tries_few_of_those_that_wait(kueue, monkeypatch, arguments, spec):
    kueue.apply(*queue("a", 4, "all", preemption=RECLAIMS | PREEMPTS, **spec), *queue("b", 4, "all"))
    kueue.apply(workload("a1", 3), workload("a2", 1), workload("b1", 4)).settle(actions=configured(**arguments))
    # Each asks for less than all before it, so that no refusal speaks for a later one.
    kueue.apply(
        *(workload(f"a-{number}", f"{3000 - number}m") for number in range(100)), workload("a-last", 1)
    ).settle()
    tried = []
    monkeypatch.setattr(rounds, "propose", lambda *args: tried.append(args[1].name) or propose(*args))
    run = kueue.delete("a2", "Workload").settle()
    assert (run.admitted, tried) == ({"a1", "b1", "a-last"}, ["a-0", "a-last"])


def test_nobody_is_passed_over_for_whom_another_plugin_finds_victims(kueue):
    class LastMayPreempt:
        @hookimpl
        def victim_runs(self, demand):
            gone = demand.queue.planned
            may = demand.job.name == "a-last" and len(demand.queue.holders) == 1
            return [Run([candidate(demand.queue.holders[0], OWN)], lambda: not any(gone.values()))] if may else None

    kueue.apply(*queue("a", 4), workload("a1", 3), workload("a2", 1)).settle(plugins=[LastMayPreempt, "capacity"])
    kueue.apply(*(workload(f"a-{number}", f"{3000 - number}m") for number in range(20)), workload("a-last", 2)).settle()
    assert "a-last" in kueue.delete("a2", "Workload").settle().admitted


def random_queue(chance, name):
    preemption = {
        "withinClusterQueue": chance.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
        "reclaimWithinCohort": chance.choice(["Never", "LowerPriority", "Any", "Any"]),
    }
    if preemption["reclaimWithinCohort"] != "Never" and chance.random() < 0.3:
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority"}
    quota = {each: chance.randint(2, 9) for each in ("plain", "spot")[: chance.choice([1, 1, 2])]}
    limits = {"borrow": chance.choice([None, None, 5]), "lend": chance.choice([None, None, 2])}
    parent, weight = chance.choice(["top", "left", "left", "right"]), chance.choice([0, 1, 1, 1, 3])
    return queue(name, quota, parent, weight=weight, preemption=preemption, **limits)


@pytest.mark.parametrize("seed", range(2, 12))
def test_no_workload_that_could_start_is_out_of_reach(kueue, monkeypatch, seed):
    chance, beyond, wrong = random.Random(seed), [], []

    def check(self, refused, *_):
        context = self._context
        reach, position = context.quota_within_reach(refused), position_of(refused.job, refused.workload)
        for member in refused.queue.pending.in_order():
            if member.position >= position and member.workload.pod_sets[0].request["cpu"] > reach["cpu"]:
                beyond.append(member.job.name)
                if is_viable(propose(context, member.job, member.workload, refused.queue)):
                    wrong.append(member.job.name)

    monkeypatch.setattr(rounds.Rounds, "_park_larger", check)
    kueue.apply(flavor("spot"), obj("Cohort", "top"), cohort("left", "top", chance.choice([None, 3])))
    kueue.apply(cohort("right", "top"), *(each for name in "abcd" for each in random_queue(chance, name)))
    kueue.settle(actions=configured(fairSharing=bool(seed % 2)))
    for step, name in enumerate(chance.choices("abcd", k=7)):
        sizes = [(f"{chance.randint(1, 80)}00m", chance.randrange(3)) for _ in range(8)]
        kueue.apply(*(workload(f"{name}-{step}-{number}", *size) for number, size in enumerate(sizes))).settle()
    assert beyond and not wrong
