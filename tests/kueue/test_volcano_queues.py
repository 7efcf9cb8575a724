"""Work of one API takes nothing that the other guarantees or limits."""

import pytest
from pytest import param

from pumice.testing import objects
from tests.kueue.objects import PREEMPTS, holding, job, priority_class, queue

GROUP, QUEUE = "scheduling.k8s.io/group-name", "scheduling.volcano.sh/queue-name"
FLAT = [param(["gang", name], id=name) for name in ("capacity", "proportion")]
EVERY_CONF = pytest.mark.parametrize("plugins", [param(None, id="default"), *FLAT])


def pod_group(name, queue, **spec):
    return objects.manifest("scheduling.volcano.sh/v1beta1", "PodGroup", name, spec={"queue": queue, **spec})


def placed(run):
    return {name: count for name, count in run.pods.items() if count}


@pytest.fixture
def eight(kueue):
    """Eight CPUs, all of which the ClusterQueue `a` may use."""
    return kueue.node("n1", cpu=8).apply(*queue("a", 8))


@EVERY_CONF
def test_workloads_leave_a_guarantee_idle_until_its_queue_comes(eight, plugins):
    eight.queue("prod", deserved={"cpu": 4}, guarantee={"cpu": 4}).apply(job("a1", 4), job("a2", 4))
    run = eight.settle(plugins)
    assert placed(run) == {"a1": 1}
    assert "of the cluster's 8 cpu, 4 are in use and 4 are guaranteed to other queues (prod)" in run.reasons["a2"]
    assert placed(eight.submit("serve", queue="prod", pods=4, cpu=1).settle()) == {"a1": 1, "serve": 4}
    assert placed(eight.delete("a1", "Job").settle()) == {"a2": 1, "serve": 4}


@EVERY_CONF
def test_a_guarantee_comes_out_of_what_other_schedulers_leave(eight, plugins):
    foreign = objects.pod("daemon", {"cpu": 2}, nodeName="n1", schedulerName="default-scheduler")
    eight.queue("prod", guarantee={"cpu": 3}).queue("lab").apply(foreign)
    assert placed(eight.submit("lab", queue="lab", pods=8, min_member=1, cpu=1).settle(plugins))["lab"] == 3
    assert placed(eight.delete(foreign).settle()) == {"lab": 5}


@EVERY_CONF
@pytest.mark.parametrize("other", ["a Workload", "a Volcano job"])
def test_two_borrowers_together_take_no_guarantee(eight, plugins, other):
    eight.queue("prod", guarantee={"cpu": 3}).queue("lab").queue("dev")
    eight.apply(job("a1", 3)) if other == "a Workload" else eight.submit("a1", queue="dev", cpu=3)
    eight.settle(plugins)
    assert placed(eight.submit("lab", queue="lab", pods=5, min_member=1, cpu=1).settle()) == {"a1": 1, "lab": 2}


@pytest.mark.parametrize(
    ("queues", "running"),
    [
        param({"prod": {"guarantee": {"cpu": 4}}}, 4, id="under the root"),
        param({"org": {}, "prod": {"parent": "org", "guarantee": {"cpu": 4}}}, 4, id="whose parent has none"),
        param(
            {"org": {"guarantee": {"cpu": 5}}, "prod": {"parent": "org", "guarantee": {"cpu": 4}}},
            3,
            id="a parent's and its child's count once",
        ),
        param(
            {"org": {"guarantee": {"cpu": 6}}, "lab": {"parent": "org"}, "prod": {"guarantee": {"cpu": 1}}},
            7,
            id="a child uses its parent's",
        ),
        param({"prod": {"guarantee": {"cpu": 8}}, "lab": {"guarantee": {"cpu": 2}}}, 2, id="too many: its own holds"),
        param({"prod": {"guarantee": {"gpu": 4}}}, 8, id="of another resource"),
    ],
)
def test_a_guarantee_holds_anywhere_in_a_tree(eight, queues, running):
    for name, spec in ({"lab": {}} | queues).items():
        eight.queue(name, **spec)
    assert placed(eight.submit("lab", queue="lab", pods=8, min_member=1, cpu=1).settle()) == {"lab": running}


def test_siblings_together_take_no_guarantee_under_their_parents_capability(eight):
    eight.queue("org", capability={"cpu": 6}).queue("prod", parent="org", guarantee={"cpu": 2})
    eight.queue("lab", parent="org").queue("dev", parent="org").running("dev", queue="dev", cpu=3)
    run = eight.submit("lab", queue="lab", pods=4, min_member=1, cpu=1).settle()
    assert placed(run) == {"dev": 1, "lab": 1}
    assert "of queue org's limit of 6 cpu, 4 are in use and 2 are guaranteed" in run.reasons["lab"]


def test_a_preemptor_evicts_enough_to_leave_the_guarantee(eight):
    eight.queue("prod", guarantee={"cpu": 2}).queue("lab").apply(job("a1", 3)).settle()
    eight.running("low", queue="lab", pods=3, min_member=1, cpu=1)
    run = eight.submit("high", queue="lab", cpu=2, priority=100).settle()
    assert placed(run) == {"a1": 1, "low": 1, "high": 1}


def test_a_workload_that_no_unguaranteed_room_would_hold_blocks_nobody(eight):
    eight.queue("prod", guarantee={"cpu": 4}).apply(job("a1", 6)).settle(wait="30m")
    assert placed(eight.submit("small", cpu=4).settle()) == {"small": 1}


def test_small_jobs_do_not_keep_a_workload_from_the_unguaranteed_room_for_ever(eight):
    eight.queue("prod", guarantee={"cpu": 4}).running("first", cpu=2).apply(job("a1", 4)).settle(wait="11m")
    assert placed(eight.submit("later", cpu=2).settle()) == {"first": 1}
    assert placed(eight.delete("first").settle()) == {"a1": 1}


def test_a_queue_that_checks_the_nodes_preempts_where_a_guarantee_takes_the_rest(kueue):
    kueue.node("n1", cpu=8).queue("prod", guarantee={"cpu": 4}).apply(priority_class(9))
    kueue.apply(
        *queue("a", 8, preemption=PREEMPTS, annotations={"pumice.dev/fit-nodes": "true"}), job("a1", 4)
    ).settle()
    assert placed(kueue.apply(job("a2", 4, priority=9)).settle()) == {"a2": 1}


@EVERY_CONF
@pytest.mark.parametrize("names", [{GROUP: "g"}, {QUEUE: "lab"}], ids=["a PodGroup", "the Queue"])
def test_pods_count_in_the_queue_that_they_name(eight, plugins, names):
    eight.queue("lab", capability={"cpu": 5}).apply(pod_group("g", "lab"))
    run = eight.apply(job("a1", 2, count=2, annotations=names), job("a2", 2, annotations=names)).settle(plugins)
    assert (len(holding(eight)), placed(run)) == (2, {"a1": 2})
    assert "queue lab has 4 in use of its limit of 5" in run.reasons["a2"]
    assert eight.get("lab", "Queue")["status"]["allocated"]["cpu"] == "4"
    assert placed(eight.submit("own", queue="lab", pods=2, min_member=1, cpu=1).settle()) == {"a1": 2, "own": 1}
    assert placed(eight.restart().settle()) == {"a1": 2, "own": 1}
    assert placed(eight.delete("a1", "Job").settle()) == {"a2": 1, "own": 2}


def test_they_count_in_its_ancestors_and_may_use_its_guarantee(eight):
    eight.queue("org", capability={"cpu": 7}, guarantee={"cpu": 6}).queue("lab", parent="org", guarantee={"cpu": 6})
    eight.apply(pod_group("g", "lab"), job("a1", 6, annotations={GROUP: "g"}), job("a2", 2, annotations={GROUP: "g"}))
    assert placed(eight.settle()) == {"a1": 1}


def test_they_follow_their_pod_group_and_its_queue(eight):
    eight.apply(job("a1", 4, annotations={GROUP: "g"})).settle()
    eight.apply(pod_group("g", "lab")).settle()
    assert placed(eight.queue("lab", capability={"cpu": 4}).submit("own", queue="lab", cpu=1).settle()) == {"a1": 1}
    assert placed(eight.queue("dev").apply(pod_group("g", "dev")).settle()) == {"a1": 1, "own": 1}
    eight.delete("dev", "Queue").settle()
    assert eight.get("root", "Queue")["status"]["allocated"]["cpu"] == "1"


def test_their_pod_groups_min_resources_do_not_count_a_second_time(eight):
    eight.queue("lab", capability={"cpu": 6}).apply(pod_group("g", "lab", minMember=1, minResources={"cpu": 4}))
    eight.apply(job("a1", 4, annotations={GROUP: "g"})).settle()
    assert placed(eight.submit("own", queue="lab", cpu=2, group={"minResources": {"cpu": 2}}).settle()) == {
        "a1": 1,
        "own": 1,
    }
