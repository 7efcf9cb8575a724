import pytest
from pytest import param

from tests.kueue.objects import (
    admitted_by_kueue,
    cluster_queue,
    cohort,
    conditions,
    configured,
    holding,
    one_by_one,
    queue,
    victims,
    workload,
)

OPT_IN, OPT_OUT = ({"pumice.dev/converge": word} for word in ("true", "false"))


def coverage(cluster, name="a"):
    return conditions(cluster, name, "ClusterQueue")["QuotaCovered"][1]


def warnings(run):
    return [event.about["metadata"]["name"] for event in run.events if event.reason == "QuotaNotCovered"]


@pytest.fixture
def loan(kueue):
    """a has 4 CPUs and runs 7. b has 6, and runs 2 at the lowest priority of all."""
    kueue.apply(*queue("a", 4, "all"), *queue("b", 6, "all"))
    one_by_one(kueue, workload("a1", 1, 1), workload("a2", 3, 2), workload("a3", 3, 3), workload("b1", 2))
    return kueue


@pytest.mark.parametrize(
    ("edit", "evicted"),
    [
        param(cluster_queue("a", 4), ["a2"], id="it leaves the cohort, and a1 turns out not to be needed"),
        param(cluster_queue("b", 6), ["a2"], id="its lender leaves"),
        param(cluster_queue("b", 4, "all"), ["a1"], id="its lender's quota falls"),
        param(cluster_queue("b", 6, "all", lend=2), ["a1"], id="its lender lends less"),
        param(cluster_queue("a", 4, "all", borrow=2), ["a1"], id="it may borrow less"),
        param(cluster_queue("a", 3, "all", borrow=0), ["a1", "a2"], id="its own quota falls"),
    ],
)
def test_the_least_work_that_restores_the_quota_goes_after_the_grace_period(loan, edit, evicted):
    run = loan.apply(edit).settle(wait=59)
    assert (warnings(run), victims(run), coverage(loan)) == (["a"], [], "Converging")
    assert victims(loan.settle(wait="1h")) == evicted
    assert coverage(loan) == coverage(loan, "b") == "Covered"


def test_an_edit_that_is_undone_in_time_evicts_nothing(loan):
    loan.apply(cluster_queue("a", 4)).settle(wait=50)
    assert victims(loan.apply(cluster_queue("a", 4, "all")).settle(wait="1h")) == []
    assert coverage(loan) == "Covered"


def test_a_second_mistake_gets_a_grace_period_of_its_own(loan):
    loan.apply(cluster_queue("a", 6)).settle(wait=50)
    assert victims(loan.apply(cluster_queue("a", 0)).settle(wait=50)) == []
    assert victims(loan.apply(cluster_queue("a", 6)).settle(wait="1h")) == ["a1"]


def test_the_grace_period_can_be_set_and_outlasts_a_restart(loan):
    loan.apply(cluster_queue("a", 6)).settle(actions=configured(convergenceGracePeriod="10m"), wait="9m")
    assert victims(loan.restart().settle(wait="9m")) == []
    assert victims(loan.settle(wait="2m")) == ["a1"]


def test_a_queue_can_opt_out(loan):
    run = loan.apply(cluster_queue("a", 4, annotations=OPT_OUT)).settle(wait="1h")
    assert (warnings(run), victims(run), coverage(loan)) == (["a"], [], "OptedOut")


def test_removing_a_flavor_from_a_queue_uncovers_it(loan):
    run = loan.apply(cluster_queue("a", 4, "all", resourceGroups=[])).settle(wait="1h")
    assert victims(run) == ["a1", "a2", "a3"]


def test_an_excess_found_on_taking_over_only_warns(kueue):
    kueue.apply(*queue("a", 4), admitted_by_kueue("a1", 3), admitted_by_kueue("a2", 3), workload("a3"))
    run = kueue.settle(wait="1h")
    assert (warnings(run), victims(run), holding(kueue)) == (["a"], [], {"a1", "a2"})
    assert victims(kueue.restart().settle(wait="1h")) == []
    assert coverage(kueue) == "InheritedExcess"
    assert kueue.delete("a1", "Workload").settle().admitted == {"a2", "a3"}
    assert victims(kueue.apply(cluster_queue("a", 3)).settle(wait="1h")) == ["a3"]


@pytest.mark.parametrize("restart", [False, True])
def test_an_invalid_lender_costs_its_borrowers_nothing(loan, restart):
    loan.apply(cluster_queue("b", 1, "all", lend=2)).settle()
    assert victims((loan.restart() if restart else loan).settle(wait="1h")) == []
    assert conditions(loan, "b", "ClusterQueue")["Active"] == ("False", "Invalid")
    assert conditions(loan, "a", "ClusterQueue")["Active"] == ("True", "Ready")


def test_a_cycle_of_cohorts_disables_only_the_queues_in_it_and_evicts_nothing(kueue):
    kueue.apply(cohort("left", "all"), cohort("deep", "left"), *queue("a", 0, "all"), *queue("b", 4, "deep"))
    one_by_one(kueue.apply(*queue("c", 1)), workload("a1", 2), workload("b1"))
    run = kueue.apply(cohort("left", "deep"), workload("b2"), workload("c1")).settle(wait="1h")
    assert (victims(run), run.admitted) == ([], {"a1", "b1", "c1"})
    assert conditions(kueue, "b", "ClusterQueue")["Active"] == ("False", "CohortCycle")
    assert "b2" in kueue.apply(cohort("left", "all")).settle().admitted


@pytest.mark.parametrize(
    ("annotations", "capability", "lost"),
    [
        param({}, 5, {}, id="not unless it opts in"),
        param(OPT_IN, 7, {"low": 1}, id="surplus pods first"),
        param(OPT_IN, 5, {"low": 4}, id="then the whole gang"),
        param(OPT_IN, 3, {"low": 4, "high": 1}, id="then the next priority"),
    ],
)
def test_a_volcano_queue_converges_on_its_capability(cluster, annotations, capability, lost):
    cluster.node("n1").queue("q", capability={"cpu": 8})
    cluster.running("low", queue="q", pods=4, min_member=2, priority=1)
    cluster.running("high", queue="q", pods=4, min_member=1, priority=2).settle()
    cluster.queue("q", capability={"cpu": capability}, annotations=annotations)
    run = cluster.settle(wait=59)
    assert (run.lost, warnings(run)) == ({}, ["q"] if annotations else [])
    assert cluster.settle(wait="1h").lost == lost
