from collections import Counter

import pytest
from pytest import param

from pumice.manifests.kinds import WORKLOAD
from pumice.manifests.kueue.status import WorkloadStatus
from pumice.manifests.writes import Outcome
from pumice.model.preemption_history import PreemptionHistory
from tests.kueue.objects import (
    PREEMPTS,
    RECLAIMS,
    cohort,
    conditions,
    configured,
    holding,
    one_by_one,
    queue,
    status,
    victims,
    workload,
)

CLAIM = "pumice.dev/quota-claim"


def release(cluster, name):
    """Play the controller of an evicted Workload's owner."""
    draft = WorkloadStatus(cluster.get(name, "Workload"), cluster.simulation.now)
    draft.release()
    assert cluster.simulation.api.write(*draft.writes()).ok
    return cluster


def borrowing(threshold=None):
    return RECLAIMS | {"borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": threshold}}


@pytest.mark.parametrize(
    ("cpu", "priority", "evicted"),
    [
        param(1, 9, ["a3"], id="the lowest priority, and of those the latest"),
        param(4, 9, ["a1"], id="those that proved unnecessary are spared"),
        param(6, 9, ["a3", "a2", "a1"], id="all if it must"),
        param(7, 9, [], id="none if it can never fit"),
        param(3, 1, [], id="none if its equals hold too much"),
    ],
)
def test_within_a_queue(kueue, cpu, priority, evicted):
    kueue.apply(*queue("a", 6, preemption=PREEMPTS))
    run = one_by_one(kueue, workload("a1", 4, 1), workload("a2"), workload("a3"), workload("a4", cpu, priority))
    assert (victims(run), "a4" in run.admitted) == (evicted, bool(evicted))


def test_an_older_one_takes_the_place_of_a_newer_equal(kueue):
    kueue.apply(*queue("a", 4, preemption={"withinClusterQueue": "LowerOrNewerEqualPriority"}))
    one_by_one(kueue, workload("a1", 2), workload("a2", 4), workload("a3", 2))
    run = kueue.delete("a1", "Workload").settle()
    assert (victims(run), run.admitted) == (["a3"], {"a2"})


@pytest.mark.parametrize(
    ("policy", "cpu", "priority", "reason"),
    [
        param({}, 2, 9, None, id="by default a loan is never recalled"),
        param(RECLAIMS, 2, 0, "InCohortReclamation", id="Any ignores priority"),
        param({"reclaimWithinCohort": "LowerPriority"}, 2, 5, None, id="LowerPriority is strict"),
        param(RECLAIMS, 3, 9, None, id="not in order to borrow"),
        param(borrowing(5), 3, 9, "InCohortReclaimWhileBorrowing", id="unless the policy says so"),
        param(borrowing(4), 3, 9, None, id="and the victim is within the threshold"),
    ],
)
def test_within_a_cohort(kueue, policy, cpu, priority, reason):
    kueue.apply(*queue("a", 2, "all", preemption=policy), *queue("b", 2, "all"))
    one_by_one(kueue, workload("b1", 4, 5), workload("a1", cpu, priority))
    assert conditions(kueue, "b1").get("Preempted") == (reason and ("True", reason))
    assert holding(kueue) == {"a1" if reason else "b1"}


def test_a_branch_takes_its_quota_back_from_outside_but_not_from_a_sibling(kueue):
    kueue.apply(cohort("left", "all", cpu=4), *queue("a", 0, "left", preemption=RECLAIMS), *queue("b", 0, "left"))
    kueue.apply(*queue("c", 0, "all"))
    assert victims(one_by_one(kueue, workload("c1", 2, 9), workload("b1", 2), workload("a1", 2))) == ["c1"]
    assert victims(one_by_one(kueue, workload("a2", 2))) == []


@pytest.mark.parametrize(("weight", "shares"), [(1, (3, 3)), (2, (4, 2)), (0, (0, 6))])
def test_fair_sharing_divides_what_is_borrowed_by_weight(kueue, weight, shares):
    kueue.apply(cohort("all", cpu=6), *queue("a", 0, "all", weight=weight, preemption=RECLAIMS), *queue("b", 0, "all"))
    kueue.apply(*(workload(f"b{number}") for number in range(6))).settle(actions=configured(fairSharing=True))
    run = kueue.apply(*(workload(f"a{number}") for number in range(6))).settle()
    assert tuple(sum(name[0] == each for name in run.admitted) for each in "ab") == shares
    assert status(kueue, "b", "ClusterQueue")["fairSharing"] == {"weightedShare": -(-1000 * shares[1] // 6)}


def test_two_claimants_do_not_spend_the_same_victim(kueue):
    kueue.apply(*queue("a", 2, "all", preemption=RECLAIMS), *queue("b", 2, "all", preemption=RECLAIMS))
    one_by_one(kueue.apply(*queue("c", 2, "all")), *(workload(f"c{number}", 2) for number in range(3)))
    run = kueue.apply(workload("a1", 2), workload("b1", 2)).settle()
    assert (victims(run), run.admitted) == (["c2", "c1"], {"a1", "b1", "c0"})


def test_a_veto_holds_until_it_ends(kueue):
    kueue.apply(*queue("a", 2, preemption=PREEMPTS, annotations={"pumice.dev/min-runtime": "10m"}))
    run = one_by_one(kueue, workload("a1", 2), workload("a2", 2, 1))
    assert "default/a1 is protected: it has not yet run for 10m" in run.reasons["a2"]
    assert victims(kueue.settle(wait="10m")) == ["a1"]


@pytest.fixture
def claimed(kueue):
    """a3 waits for a1 and a2 to stop. b1 would fit in what either frees."""
    kueue.apply(*queue("a", 4, "all", preemption=PREEMPTS), *queue("b", 0, "all"))
    one_by_one(kueue, workload("a1", 2, owned=True), workload("a2", 2, owned=True), workload("b1", 2, 99))
    assert victims(one_by_one(kueue, workload("a3", 4, 1))) == ["a2", "a1"]
    return kueue


@pytest.mark.parametrize("restart", [False, True])
def test_freed_quota_is_held_for_the_preemptor(claimed, restart):
    assert conditions(claimed, "a3")["QuotaReserved"] == ("False", "WaitingForPreemptedWorkloads")
    release(claimed, "a1")
    assert victims((claimed.restart() if restart else claimed).settle()) == []
    assert holding(claimed) == {"a2"}
    release(claimed, "a2").settle()
    assert holding(claimed) == {"a3"}
    assert CLAIM not in claimed.get("a3", "Workload")["metadata"].get("annotations", {})


def test_what_borrowed_while_a_preemptor_waited_goes_before_it(kueue):
    for name, cpu in ("a", 4), ("b", 2), ("c", 0):
        kueue.apply(*queue(name, cpu, "all", preemption=RECLAIMS))
    assert victims(one_by_one(kueue, workload("c1", 3, owned=True), workload("a1", 4))) == ["c1"]
    one_by_one(kueue, workload("a2", 2))
    release(kueue, "c1").settle(wait=5)
    assert holding(kueue) == {"a1", "a2"}
    assert victims(one_by_one(kueue, workload("b1", 2))) == ["a2"]


def test_a_claim_ends_with_its_claimant(claimed):
    release(claimed, "a1").delete("a3", "Workload").settle()
    assert holding(claimed) == {"a1", "a2"}


def test_a_claim_ends_when_a_victim_never_stops(claimed):
    release(claimed, "a1").settle(wait="14m")
    assert holding(claimed) == {"a2"}
    assert victims(claimed.settle(wait="2m")) == []
    assert holding(claimed) == {"b1", "a2"}


def test_a_second_claim_that_fails_does_not_bring_back_the_victims_of_the_first(claimed):
    claimed.simulation.refuse = lambda write: Outcome(403, message="no") if CLAIM in str(write.body) else None
    assert victims(claimed.apply(workload("a3", 2, 100, count=2)).settle(wait="1m")) == []


def test_nobody_is_evicted_for_a_claim_that_cannot_be_stored(kueue):
    one_by_one(kueue.apply(*queue("a", 2, preemption=PREEMPTS)), workload("a1", 2))
    kueue.simulation.refuse = lambda write: Outcome(403, message="no") if CLAIM in str(write.body) else None
    kueue.apply(workload("a2", 2, 1)).settle(wait="1m")
    assert holding(kueue) == {"a1"} and "Evicted" not in conditions(kueue, "a1")
    kueue.simulation.refuse = None
    assert kueue.settle(wait="10m").admitted == {"a2"}


def test_an_admission_that_is_refused_for_good_gives_its_quota_back(kueue):
    def refuse(write):
        mine = write.kind is WORKLOAD and write.name == "a1" and "admission" in write.body.get("status", ())
        return Outcome(422, message="a webhook says no") if mine else None

    kueue.simulation.refuse = refuse
    run = kueue.apply(*queue("a", 2), workload("a1", 2), workload("a2", 2)).settle()
    assert run.admitted == {"a2"} and "a webhook says no" in run.reasons["a1"]


@pytest.mark.parametrize("by_priority", [True, False])
def test_a_victim_cannot_take_back_what_it_freed(kueue, by_priority):
    kueue.apply(*queue("a", 0, "all"), *queue("b", 5, "all", preemption=borrowing()), *queue("c", 5, "all"))
    kueue.settle(actions=configured(featureGates={"PrioritySortingWithinCohort": by_priority}))
    run = one_by_one(kueue, workload("a1", 4, 2), workload("b1", 4, 3), workload("b2", 4, 3))
    assert (victims(run), run.admitted) == (["a1"], {"b1", "b2"})


def test_a_ring_that_kueues_rules_allow_comes_to_an_end(kueue):
    """In each queue a large one outranks a small one and has to borrow, so the other queue's small one reclaims."""
    policy = PREEMPTS | RECLAIMS
    kueue.apply(*queue("a", 10, "all", preemption=policy), *queue("b", 10, "all", preemption=policy))
    ring = [("b1", 6, 5), ("a1", 8, 3), ("b2", 4, 0), ("a2", 2, 1), ("a3", 5, 2), ("b3", 5, 1)]
    run = kueue.apply(*(workload(*each) for each in ring)).settle(wait="1h")
    assert max(Counter(victims(run)).values()) == 2
    assert "it has already been preempted, and nothing has changed since" in run.reasons["b3"]


@pytest.mark.parametrize(("reversals", "cpu", "evicted"), [(1, 4, ["a1"]), (2, 4, []), (2, 3, ["a1"])])
def test_one_that_keeps_losing_what_it_preempted_for_stops_preempting_to_borrow(kueue, reversals, cpu, evicted):
    kueue.apply(*queue("a", 4, "all", preemption=PREEMPTS), *queue("b", 1, "all"))
    one_by_one(kueue, workload("a0", 1, 9), workload("a1", 3), workload("a2", cpu, 5, spec={"active": False}))
    jobs = kueue.simulation.engine.cluster.ledger.jobs
    loser, other = jobs["default/a2"].workload, jobs["default/a0"].workload
    for history in (PreemptionHistory() for _ in range(reversals)):
        history.record(other, loser, kueue.simulation.now)
        history.record(loser, other, kueue.simulation.now)
    kueue.checker.at_rest = lambda: None  # It has not seen this history, so it would expect a preemption.
    assert victims(kueue.apply(workload("a2", cpu, 5)).settle()) == evicted


@pytest.mark.parametrize("code", [403, 500])
@pytest.mark.parametrize("name", ["a1", "a2"], ids=["the victim's", "the preemptor's"])
def test_refused_writes_are_retried_with_back_off(kueue, name, code):
    one_by_one(kueue.apply(*queue("a", 2, preemption=PREEMPTS)), workload("a1", 2))
    tries = []
    kueue.simulation.refuse = lambda write: (tries.append(write) or Outcome(code)) if write.name == name else None
    kueue.apply(workload("a2", 2, 1)).settle(wait="1m")
    assert holding(kueue) == {"a1"} and 2 < len(tries) < 100
    kueue.simulation.refuse = None
    assert kueue.settle(wait="10m").admitted == {"a2"}
