"""Fair sharing between Cohorts: their own quota, and equal shares."""

import pytest
from pytest import param

from tests.kueue.objects import RECLAIMS, cohort, configured, flavor, one_by_one, queue, victims, workload

NONE = {"own": 0, "spot": 0}


def on(pool, name, cpu, priority=0):
    return workload(name, cpu, priority, nodeSelector={"pool": pool})


@pytest.fixture
def fair(kueue):
    kueue.apply(*(flavor(name, nodeLabels={"pool": name}) for name in NONE))
    kueue.settle(actions=configured(fairSharing=True))
    return kueue


@pytest.mark.parametrize("above", ["site", "division"])
@pytest.mark.parametrize(("cpu", "evicted"), [param(4, ["b1"], id="its own"), param(5, [], id="and no more")])
def test_a_cohort_that_borrows_one_flavor_takes_back_its_own_of_another(fair, above, cpu, evicted):
    fair.apply(cohort("site", cpu={"own": 1, "spot": 16}), cohort("division", "site"))
    fair.apply(cohort("org", above, {"own": 4, "spot": 0}), *queue("a", NONE, "org", preemption=RECLAIMS))
    fair.apply(*queue("b", NONE, "site", preemption=RECLAIMS))
    run = one_by_one(fair, on("spot", "a1", 16), on("own", "b1", 4), on("own", "a2", cpu))
    assert (victims(run), "a2" in run.admitted) == (evicted, bool(evicted))


def test_the_borrower_does_not_take_it_again_with_its_lower_share(fair):
    fair.apply(cohort("site", cpu={"own": 0, "spot": 16}), cohort("org", "site", {"own": 4, "spot": 0}))
    fair.apply(*queue("a", NONE, "org"), *queue("b", NONE, "site", preemption=RECLAIMS))
    run = one_by_one(fair, on("spot", "a1", 16), on("own", "a2", 4), on("own", "b1", 4))
    assert (victims(run), run.admitted) == ([], {"a1", "a2"})


def test_quota_comes_back_from_who_borrows_that_flavor_and_not_from_the_highest_share(fair):
    fair.apply(cohort("site", cpu={"own": 0, "spot": 16}), cohort("org", "site", {"own": 4, "spot": 0}))
    fair.apply(*queue("a", NONE, "org"), *queue("b", NONE, "site"))
    fair.apply(*queue("c", {"own": 4, "spot": 0}, "site", preemption=RECLAIMS))
    run = one_by_one(fair, on("spot", "a1", 16), on("own", "b1", 4), on("own", "a2", 4), on("own", "c1", 4))
    assert victims(run) == ["b1"]


def test_within_the_cohort_shares_still_decide(fair):
    fair.apply(cohort("site", cpu={"own": 0, "spot": 16}), cohort("org", "site", {"own": 4, "spot": 0}))
    fair.apply(*queue("a", NONE, "org", preemption=RECLAIMS), *queue("b", NONE, "org"))
    run = one_by_one(fair, on("spot", "a1", 16), on("own", "b1", 4), on("own", "a2", 4))
    assert victims(run) == []


@pytest.mark.parametrize(
    "parents",
    [
        param({"a": "left", "b": "right"}, id="two Cohorts"),
        param({"a": "left", "b": "site"}, id="a Cohort and a ClusterQueue"),
        param({"a": "deep", "b": "right"}, id="at different depths"),
    ],
)
@pytest.mark.parametrize("low", "ab")
def test_between_equal_shares_the_lowest_priority_goes(fair, parents, low):
    fair.apply(cohort("left", "site"), cohort("right", "site"), cohort("deep", "left"))
    for name, parent in parents.items():
        fair.apply(*queue(name, 0, parent), workload(f"{name}1", 4, 1 if name == low else 9))
    fair.apply(*queue("c", 8, "site", preemption=RECLAIMS)).settle()
    assert victims(one_by_one(fair, workload("c1", 4))) == [f"{low}1"]


def test_a_higher_share_goes_before_a_lower_priority(fair):
    fair.apply(cohort("left", "site"), cohort("right", "site"), *queue("a", 0, "left"), *queue("b", 0, "right"))
    fair.apply(*queue("c", 8, "site", preemption=RECLAIMS), workload("a1", 5, 9), workload("b1", 3, 1)).settle()
    assert victims(one_by_one(fair, workload("c1", 3))) == ["a1"]


def test_the_second_strategy_passes_over_a_protected_workload(fair):
    fair.apply(cohort("site", cpu=7), *queue("a", 0, "site", preemption=RECLAIMS), *queue("b", 0, "site"))
    protected = workload("b2", 3, annotations={"volcano.sh/preemptable": "false"})
    assert victims(one_by_one(fair, workload("b1", 3), protected, workload("a1", 4))) == ["b1"]
