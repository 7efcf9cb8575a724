"""Faults that the random scenarios have found, each in its smallest form."""

from pathlib import Path

import pytest

from pumice.model.records import Evicted, Placed
from pumice.testing import objects
from tests.promises import kueue_side, totals
from tests.promises.play import play
from tests.promises.scenario import Scenario
from tests.promises.volcano_side import subgroup_policy

PORT = {"ports": [{"containerPort": 80, "hostPort": 8080}]}


def member(group, name, request, container=None, role="", **spec):
    metadata = {"annotations": {objects.GROUP_NAME: group, "volcano.sh/task-spec": role}}
    return objects.pod(name, request, metadata, container, schedulerName="pumice", **spec)


def test_a_job_that_is_kept_out_by_a_host_port_is_not_hopeless(cluster):
    cluster.node("n1").running("holder", container=PORT)
    cluster.submit("urgent", container=PORT, priority=9, age="1h")
    assert cluster.settle().running == {"urgent"}


def test_a_surplus_pod_is_given_back_when_the_rest_of_its_job_is_enough(cluster):
    cluster.node("n1", cpu=3, memory="6Gi").node("n2", cpu=2, memory="5Gi")
    cluster.running("elastic", pods=2, min_member=1, on=["n2", "n1"], cpu=2, memory="1Gi")
    cluster.running("fixed", on="n1", cpu=1, memory="5Gi", priority=99)
    cluster.apply(objects.priority_class(9), objects.pod_group("urgent", minMember=2, priorityClassName="priority-9"))
    cluster.apply(member("urgent", "wide", {"cpu": 2}), member("urgent", "deep", {"memory": "5Gi"}))
    assert cluster.settle().lost == {"elastic": 1}


@pytest.mark.parametrize("roles", ["aab", "aba", "baa"])
def test_a_gang_keeps_its_minimum_when_pods_of_a_spare_role_would_do(cluster, roles):
    cluster.node("n1", cpu=3).apply(objects.pod_group("gang", minMember=1, minTaskMember={"b": 1}))
    for index, role in enumerate(roles):
        cluster.apply(member("gang", f"gang-{index}", {"cpu": 1}, role=role))
    cluster.settle()
    assert cluster.submit("urgent", cpu=2, priority=9).settle().lost == {"gang": 2}


def test_a_queue_that_drf_owes_room_may_have_what_is_reserved(cluster):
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
        cluster.apply(member("owed", f"owed-{index}", {"cpu": cpus, "gpu": 2}))
    assert cluster.settle().running == {"fixed", "owed"}


def test_a_gang_whose_minimum_requests_nothing_starts_in_a_full_queue(cluster):
    cluster.node("n1", cpu=2).queue("other").running("full").running("rival", queue="other")
    cluster.submit("mixed", min_member=1)
    cluster.apply(member("mixed", "probe", {}))
    assert cluster.settle(["gang", "proportion"]).pods["mixed"] == 1


def test_victims_are_recorded_in_the_order_in_which_their_grants_hold(cluster):
    """After the large gang, the queue is no longer above its share, so the small job has to go first."""
    cluster.node("n1", cpu=5).queue("lender", deserved={"cpu": 5}).queue("borrower", deserved={"cpu": 2})
    cluster.running("small", queue="borrower", container=PORT).running("large", pods=3, queue="borrower")
    cluster.running("other", queue="borrower", priority=1).submit("owed", cpu=3, queue="lender", container=PORT)
    evictions = [record.job for record in cluster.settle().records if isinstance(record, Evicted)]
    assert evictions == ["default/small", "default/large"]


def test_nobody_is_preempted_for_quota_that_a_deleted_workload_is_about_to_free(cluster):
    cluster.apply(*kueue_side.one_queue(cpus=2))
    cluster.apply(job := kueue_side.job("deleted"), kueue_side.workload("low", priority=-1)).settle()
    run = cluster.delete(job).apply(kueue_side.workload("urgent", priority=1)).settle()
    assert (run.admitted, run.evicted) == ({"low", "urgent"}, set())


def test_enqueue_looks_past_the_victims_that_use_up_what_their_queue_owes(cluster):
    """Without `greedy`, the borrower is within its share, and a CPU is still missing."""
    cluster.node("n1", cpu=5).queue("lender", deserved={"cpu": 3}).queue("borrower", deserved={"cpu": 3})
    cluster.running("greedy", cpu=2, queue="borrower").running("large", cpu=3, queue="borrower", priority=1)
    cluster.submit("owed", cpu=3, queue="lender", group={"minResources": {"cpu": "3"}})
    assert cluster.settle(["gang", "overcommit", "capacity"]).running == {"greedy", "owed"}


def test_freed_room_wakes_the_job_that_reserved_it_after_another_has_had_a_turn(cluster):
    cluster.node("n1", cpu=4).queue("a").queue("b").running("stays", cpu=2)
    cluster.apply(ends := objects.pod("ends", {"cpu": 2}, schedulerName="pumice", nodeName="n1"))
    cluster.submit("hopeless", pods=5, queue="a", age="2h").submit("reserves", cpu=2, queue="b", age="1h")
    cluster.settle(["gang"])
    assert cluster.delete(ends).settle().running == {"stays", "reserves"}


def test_an_overfull_node_does_not_count_against_the_others(cluster):
    cluster.node("full", cpu=2).node("free", cpu=2).apply(objects.pod("intruder", {"cpu": 4}, nodeName="full"))
    cluster.submit("job", cpu=2, group={"minResources": {"cpu": "2"}})
    assert "job" in cluster.settle(["gang", "overcommit"]).running


def test_a_gang_gives_up_its_reservation_when_another_scheduler_takes_its_room_for_good(cluster):
    cluster.node("n1", cpu=5).queue("other").running("stays").submit("large", cpu=5, age="1h").settle(["gang"])
    assert cluster.submit("small", queue="other").settle().waiting == {"large", "small"}
    cluster.apply(objects.pod("intruder", {"cpu": 1}, nodeName="n1"))
    assert cluster.settle().waiting == {"large"}


def test_a_victim_is_found_on_another_node_of_the_zone_that_it_keeps_the_claimant_out_of(cluster):
    terms = [{"topologyKey": "zone", "labelSelector": {"matchLabels": {"team": "x"}}}]
    avoids = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}
    cluster.node("full", cpu=3, labels={"zone": "z"}).node("empty", cpu=2, labels={"zone": "z"})
    cluster.running("fixed", cpu=2, on="full", priority=9).running("avoids", on="full", spec=avoids)
    run = cluster.submit("urgent", cpu=2, priority=9, labels={"team": "x"}).settle()
    assert (run.evicted, run.nodes["urgent"]) == ({"avoids"}, {"empty": 1})


@pytest.mark.parametrize("sizes", [(1, 3), (3, 1)])
def test_a_lowered_capability_leaves_a_gang_its_minimum_if_another_pod_would_do(cluster, sizes):
    cluster.node("n1").queue("a", capability={"cpu": 1}, annotations={"pumice.dev/converge": "true"})
    cluster.apply(objects.pod_group("gang", minMember=1, queue="a"))
    cluster.apply(*(member("gang", f"gang-{n}", {"cpu": cpus}, nodeName="n1") for n, cpus in enumerate(sizes)))
    assert cluster.settle(wait="10m").lost == {"gang": 1}


def test_a_lowered_capability_takes_lower_priorities_before_it_breaks_a_gang(cluster):
    cluster.node("n1").queue("a", capability={"cpu": 1}, annotations={"pumice.dev/converge": "true"})
    cluster.running("low", queue="a", priority=-1).apply(objects.pod_group("gang", minMember=1, queue="a"))
    cluster.apply(*(member("gang", f"gang-{n}", {"cpu": cpus}, nodeName="n1") for n, cpus in enumerate((2, 1))))
    assert cluster.settle(wait="10m").lost == {"low": 1, "gang": 1}


def test_a_victim_is_not_spared_if_the_grant_of_another_depends_on_it(cluster):
    """With all of its sibling's pods, the claimant's branch would end with more than `outside`."""
    cluster.node("n1", cpu=5).node("n2", cpu=3).queue("outside")
    for name in ("ours", "sibling"):
        cluster.queue(
            name, annotations={"volcano.sh/hierarchy": f"root/family/{name}", "volcano.sh/hierarchy-weights": "1/2/1"}
        )
    cluster.running("fixed", on="n1", cpu=2, queue="outside", annotations={"volcano.sh/preemptable": "false"})
    cluster.running("gang", on="n1", pods=3, queue="outside")
    cluster.running("elastic", on="n2", pods=3, min_member=1, queue="sibling").submit("owed", cpu=2, queue="ours")
    run = cluster.settle(["gang", {"name": "drf", "enableHierarchy": True}], actions="enqueue, allocate, reclaim")
    assert run.lost == {"gang": 3, "elastic": 1}


def pair(cluster, min_member=1, **options):
    """The job `pair`, whose two pods are one subgroup."""
    group = {"subGroupPolicy": [subgroup_policy("pair", "a", {"partitionSize": 2, "minPartitions": 0})]}
    cluster.submit("pair", pods=2, min_member=min_member, labels={"app": "pair-a", "part": "0"}, group=group, **options)


def test_a_subgroup_waits_until_the_room_for_all_of_it_has_arrived(cluster):
    cluster.node("n1", cpu=1).node("n2", cpu=1).queue("a", deserved={"cpu": 2}).queue("b")
    cluster.running("slow", queue="b", spec={"terminationGracePeriodSeconds": 30})
    pair(cluster, queue="a")
    assert [len(record.nodes) for record in cluster.settle().records if isinstance(record, Placed)] == [2]


def test_a_gang_whose_subgroup_does_not_fit_starts_with_another_pod(cluster):
    pair(cluster.node("n1", cpu=3, gpu=1), gpu=1, age="1m")
    assert cluster.apply(member("pair", "single-0", {"cpu": 3, "gpu": 1})).settle().pods == {"pair": 1}


def test_a_gang_starts_without_its_first_pod_when_a_subgroup_is_its_whole_minimum(cluster):
    cluster.node("n1", cpu=2).apply(member("pair", "first-0", {"cpu": 1})).settle(wait="1m")
    pair(cluster, min_member=2)
    assert cluster.settle().pods == {"pair": 2}


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("saved").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_saved_scenario_keeps_every_promise(path):
    """These are the soak's own files, for faults that need more than a few lines."""
    assert play(Scenario.load(path), totals.audit).coverage.checked
