"""Faults that the random scenarios have found, each in its smallest form."""

from random import Random

import pytest

from pumice.model.records import Evicted
from pumice.testing import objects
from tests.promises import generate
from tests.promises.play import play

PORT = {"ports": [{"containerPort": 80, "hostPort": 8080}]}


def test_a_job_that_is_kept_out_by_a_host_port_is_not_hopeless(cluster):
    cluster.node("n1").running("holder", container=PORT)
    cluster.submit("urgent", container=PORT, priority=9, age="1h")
    assert cluster.settle().running == {"urgent"}


def test_a_surplus_pod_is_given_back_when_the_rest_of_its_job_is_enough(cluster):
    cluster.node("n1", cpu=3, memory="6Gi").node("n2", cpu=2, memory="5Gi")
    cluster.running("elastic", pods=2, min_member=1, on=["n2", "n1"], cpu=2, memory="1Gi")
    cluster.running("fixed", on="n1", cpu=1, memory="5Gi", priority=99)
    cluster.apply(objects.priority_class(9), objects.pod_group("urgent", minMember=2, priorityClassName="priority-9"))
    for name, request in (("wide", {"cpu": 2}), ("deep", {"memory": "5Gi"})):
        member = {"annotations": {objects.GROUP_NAME: "urgent"}}
        cluster.apply(objects.pod(name, request, member, schedulerName="pumice"))
    assert cluster.settle().lost == {"elastic": 1}


@pytest.mark.parametrize("roles", ["aab", "aba", "baa"])
def test_a_gang_keeps_its_minimum_when_pods_of_a_spare_role_would_do(cluster, roles):
    cluster.node("n1", cpu=3).apply(objects.pod_group("gang", minMember=1, minTaskMember={"b": 1}))
    for index, role in enumerate(roles):
        member = {"annotations": {objects.GROUP_NAME: "gang", "volcano.sh/task-spec": role}}
        cluster.apply(objects.pod(f"gang-{index}", {"cpu": 1}, member, schedulerName="pumice"))
    cluster.settle()
    assert cluster.submit("urgent", cpu=2, priority=9).settle().lost == {"gang": 2}


def test_a_queue_that_drf_owes_room_may_have_what_is_being_gathered(cluster):
    cluster.node("n1", cpu=4).queue("a").queue("b")
    cluster.running("hog", pods=3, min_member=1, queue="a").submit("large", cpu=4, queue="a", age="1h")
    cluster.settle(plugins=["gang", {"name": "drf", "enableHierarchy": True}], actions="enqueue, allocate, reclaim")
    run = cluster.submit("owed", queue="b").settle()
    assert (run.running, run.evicted) == ({"hog", "owed"}, set())


def test_a_gang_reclaims_with_whichever_of_its_pods_can(cluster):
    cluster.node("n1", cpu=4, gpu=2).queue("lender", deserved={"gpu": 2}).queue("borrower", deserved={"gpu": 0})
    cluster.running("fixed", cpu=2, queue="lender").running("loan", gpu=2, queue="borrower")
    cluster.apply(objects.pod_group("owed", minMember=1, queue="lender"))
    for index, cpus in enumerate((3, 2)):
        member = {"annotations": {objects.GROUP_NAME: "owed"}}
        cluster.apply(objects.pod(f"owed-{index}", {"cpu": cpus, "gpu": 2}, member, schedulerName="pumice"))
    assert cluster.settle().running == {"fixed", "owed"}


def test_a_gang_whose_minimum_requests_nothing_starts_in_a_full_queue(cluster):
    cluster.node("n1", cpu=2).queue("other").running("full").running("rival", queue="other")
    cluster.submit("mixed", min_member=1)
    cluster.apply(objects.pod("probe", {}, {"annotations": {objects.GROUP_NAME: "mixed"}}, schedulerName="pumice"))
    assert cluster.settle(["gang", "proportion"]).pods["mixed"] == 1


def test_victims_are_recorded_in_the_order_in_which_their_grants_hold(cluster):
    """After the large gang, the queue is no longer above its share, so the small job has to go first."""
    cluster.node("n1", cpu=5).queue("lender", deserved={"cpu": 5}).queue("borrower", deserved={"cpu": 2})
    cluster.running("small", queue="borrower", container=PORT).running("large", pods=3, queue="borrower")
    cluster.running("other", queue="borrower", priority=1).submit("owed", cpu=3, queue="lender", container=PORT)
    evictions = [record.job for record in cluster.settle().records if isinstance(record, Evicted)]
    assert evictions == ["default/small", "default/large"]


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(282, id="another pod of a gang would do as surplus"),
        pytest.param(690, id="a Workload that is being deleted frees its quota"),
        pytest.param(1367, id="enqueue looks past the victims that use up a debt"),
        pytest.param(11240, id="room that is freed wakes a job that may pass a gathering gang"),
        pytest.param(858, id="an overfull node does not count against the others"),
    ],
)
def test_scenarios_that_once_failed(seed):
    families = list(generate.FAMILIES)
    assert play(generate.scenario(Random(seed), families[seed % len(families)])).seen
