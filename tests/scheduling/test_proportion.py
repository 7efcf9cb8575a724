"""`proportion` divides room by weight, and lends what would stay idle."""

import pytest
from pytest import param

from pumice.api import hookimpl
from pumice_plugins.proportion import Proportion
from pumice_plugins.proportion.division import divide

PLUGINS = ["priority", "gang", "overcommit", "predicates", "proportion"]
NO_RECLAIM = {"plugins": PLUGINS, "actions": "enqueue, allocate"}
RECLAIM = {"plugins": PLUGINS, "actions": "enqueue, allocate, reclaim"}


@pytest.fixture
def cluster(cluster):
    return cluster.node("n1", gpu=4).node("n2", gpu=4).queue("a").queue("b").queue("c")


def singles(cluster, queue, pods, **options):
    return cluster.submit(queue, queue=queue, pods=pods, min_member=1, gpu=1, **options)


@pytest.mark.parametrize("conf", [NO_RECLAIM, RECLAIM])
def test_one_of_two_gangs_above_their_shares_starts(cluster, conf):
    cluster.submit("a", queue="a", pods=5, gpu=1).submit("b", queue="b", pods=5, gpu=1)
    run = cluster.settle(**conf)
    assert (run.pods, run.evicted) == ({"a": 5, "b": 0}, set())


def test_what_rounding_leaves_over_is_lent(cluster):
    for queue in "abc":
        singles(cluster, queue, 8)
    assert sorted(cluster.settle(**NO_RECLAIM).pods.values()) == [2, 3, 3]


@pytest.mark.parametrize("priority", [0, 10], ids=["equal queues", "the borrower's queue has priority"])
@pytest.mark.parametrize("declared", [False, True], ids=["without minResources", "with minResources"])
def test_a_job_within_its_share_goes_before_an_older_borrower(cluster, priority, declared):
    cluster.queue("a", priority=priority)
    for name, pods, age in ("a", 6, "1m"), ("b", 4, 0):
        group = {"minResources": {"nvidia.com/gpu": pods}} if declared else {}
        cluster.submit(name, queue=name, pods=pods, gpu=1, age=age, group=group)
    assert cluster.settle(**NO_RECLAIM).running == {"b"}
    assert not cluster.job("a").reason.permanent
    assert cluster.delete("b").settle().running == {"a"}


def test_room_is_lent_if_the_job_within_its_share_only_seems_to_fit(cluster):
    port = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    cluster.submit("a", queue="a", pods=6, gpu=1).submit("b", queue="b", pods=3, gpu=1, container=port)
    assert cluster.settle(**NO_RECLAIM).running == {"a"}


def test_borrowers_keep_their_order(cluster):
    cluster.submit("first", queue="a", pods=7, gpu=1, age="2m").submit("second", queue="a", pods=6, gpu=1, age="1m")
    cluster.submit("small", queue="b", gpu=1, age="1m").submit("large", queue="b", pods=8, gpu=1)
    assert cluster.settle(**NO_RECLAIM).running == {"first", "small"}


@pytest.mark.parametrize(
    ("queues", "pods"),
    [
        param({"a": {"capability": {"gpu": 3}}, "b": {"capability": {"gpu": 2}}}, 5, id="capability"),
        param({"c": {"guarantee": {"gpu": 4}}}, 4, id="guarantee"),
    ],
)
def test_limits_bind_borrowers(cluster, queues, pods):
    for name, spec in queues.items():
        cluster.queue(name, **spec)
    singles(singles(cluster, "a", 8), "b", 8).running("c", queue="c", cpu=1)
    run = cluster.settle(**NO_RECLAIM)
    assert run.pods["a"] + run.pods["b"] == pods


def test_a_borrower_that_a_guarantee_holds_back_starts_when_another_borrower_ends(cluster):
    cluster.queue("c", guarantee={"gpu": 3}).running("c", queue="c", cpu=1).running("a", queue="a", pods=4, gpu=1)
    assert "b" in cluster.submit("b", queue="b", pods=4, gpu=1).settle(**NO_RECLAIM).waiting
    assert "b" in cluster.delete("a").settle().running


@pytest.mark.parametrize(
    ("conf", "running"), [param(RECLAIM, {"c"}, id="reclaim"), param(NO_RECLAIM, {"a"}, id="none")]
)
def test_a_loan_comes_back_only_by_reclaim(cluster, conf, running):
    cluster.submit("a", queue="a", pods=7, gpu=1).submit("b", queue="b", pods=7, gpu=1).settle(**conf)
    run = cluster.submit("c", queue="c", pods=2, gpu=1).settle()
    assert run.running == running
    assert not cluster.settle(wait="1h").evicted


def test_a_borrower_preempts_no_more_than_it_needs(cluster):
    cluster.running("low", queue="a", pods=8, min_member=1, gpu=1).submit("b", queue="b", pods=4, gpu=1)
    cluster.submit("urgent", queue="a", gpu=1, priority=10)
    run = cluster.settle(PLUGINS, actions="enqueue, allocate, preempt")
    assert run.pods == {"low": 7, "urgent": 1, "b": 0}


def test_a_gang_above_its_share_is_not_passed_for_ever_by_other_borrowers(cluster):
    cluster.running("a", queue="a", pods=2, gpu=1).running("b", queue="b", pods=2, gpu=1)
    cluster.running("c", queue="c", pods=4, gpu=1).submit("gang", queue="a", pods=6, gpu=1, age="1h")
    cluster.submit("later", queue="b", pods=4, gpu=1).settle(**NO_RECLAIM)
    assert "later" in cluster.delete("c").settle().waiting
    assert "gang" in cluster.delete("a").settle().running


@pytest.mark.parametrize(
    "job",
    [
        param({"gpu": 5}, id="larger than every node"),
        param({"gpu": 4, "spec": {"nodeSelector": {"zone": "none"}}}, id="selects no node"),
        param({"gpu": 1, "pods": 9}, id="a gang larger than the cluster"),
        param({"gpu": 3, "pods": 3}, id="a gang that fits the nodes only pod by pod"),
    ],
)
def test_pods_that_could_never_start_take_no_share(cluster, job):
    cluster.running("a", queue="a", pods=8, min_member=1, gpu=1)
    singles(cluster, "b", 8).submit("c", queue="c", **job)
    assert cluster.settle(**RECLAIM).pods == {"a": 4, "b": 4, "c": 0}


def test_a_pod_takes_its_share_once_a_node_could_hold_it(cluster):
    cluster.submit("c", queue="c", gpu=5).running("a", queue="a", pods=8, min_member=1, gpu=1).settle(**RECLAIM)
    cluster.node("n3", gpu=5).running("more", queue="a", pods=5, min_member=1, gpu=1, on="n3")
    assert cluster.settle().pods["c"] == 1


@pytest.mark.parametrize(
    ("weights", "ceilings", "floors", "parts"),
    [
        param([1, 1], [3, 4], [0, 0], [3, 4], id="there is enough for all"),
        param([1, 1], [0, 4], [5, 0], [5, 4], id="a floor holds without demand"),
        param([1, 3], [99, 99], [0, 0], [3, 9], id="by weight"),
        param([1, 1, 1], [2, 99, 99], [0, 0, 0], [2, 5, 5], id="what one cannot use goes to the others"),
        param([1, 1, 1], [1, 5, 99], [0, 0, 0], [1, 5, 6], id="round after round"),
    ],
)
def test_twelve_are_divided(weights, ceilings, floors, parts):
    assert divide(12, weights, ceilings, floors) == parts


def test_the_shares_that_are_kept_are_those_that_a_new_process_divides(cluster):
    shares = {}

    class Witness(Proportion):
        @hookimpl(specname="session_close")
        def note_shares(self, session):
            shares.update({name: dict(self.share(queue)) for name, queue in session.queues.items()})

    changes = [
        lambda: singles(cluster, "a", 8),
        lambda: singles(cluster, "b", 3),
        lambda: cluster.submit("huge", queue="c", gpu=6),
        lambda: cluster.node("n3", gpu=6),
        lambda: cluster.queue("c", weight=3),
        lambda: cluster.delete("b"),
    ]
    for change in changes:
        change().settle(["gang", Witness], actions="enqueue, allocate")
        kept = dict(shares)
        cluster.restart().settle()
        assert kept == shares
    assert [kept[name]["nvidia.com/gpu"] for name in "ac"] == [8, 6]
