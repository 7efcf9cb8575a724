"""What becomes of single extreme values."""

import math

import pytest

from pumice.errors import InputError
from pumice.loading import load_conf
from pumice.model.values import MAX_AMOUNT, format_time, parse_amount, parse_duration
from pumice.testing import objects
from tests.kueue import objects as kueue

DAY = 24 * 3600
ENDLESS = {"terminationGracePeriodSeconds": 10**12}


def test_times_stay_in_the_calendar():
    assert format_time(-1e18) == "0001-01-01T00:00:00Z"
    assert format_time(1e12) == format_time(math.inf) == "9999-12-31T23:59:59Z"


def test_any_exponent_is_read_at_once():
    assert (parse_amount("cpu", "1e999999999"), parse_amount("cpu", "1e-999999999")) == (MAX_AMOUNT, 1)


def test_a_duration_is_at_most_as_long_as_in_go():
    assert parse_duration("2562047h") == 2562047 * 3600
    with pytest.raises(InputError, match="292 years"):
        parse_duration("2562048h")


def test_a_victim_gets_at_most_a_day_to_stop(cluster):
    began = cluster.now
    run = cluster.node("n", gpu=1).running("stuck", gpu=1, spec=ENDLESS).submit("urgent", gpu=1, priority=9).settle()
    assert (run.running, run.lost) == ({"urgent"}, {"stuck": 1})
    assert cluster.now - began == pytest.approx(DAY, abs=5)


def test_nobody_waits_for_a_pod_that_its_owner_deleted_with_an_endless_grace_period(cluster):
    cluster.node("a", gpu=1).node("b", gpu=1).running("stuck", gpu=1, on="a", spec=ENDLESS).settle()
    cluster.delete("stuck").submit("gang", pods=2, gpu=1, priority=9).submit("small", gpu=1)
    assert cluster.settle().running == {"small"}


def test_a_limit_is_no_request(cluster):
    container = {"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "7Ei"}}}
    assert cluster.node("n").submit("job", container=container).settle().running == {"job"}


def test_pods_that_name_a_node_cannot_overflow_its_totals(cluster):
    pods = [objects.pod(f"default/p{index}", {"memory": "8Pi"}, nodeName="n") for index in range(1030)]
    cluster.node("n").apply(*pods).settle()
    cluster.apply(*map(objects.deletion, pods)).submit("job", memory="256Gi")
    assert cluster.settle().running == {"job"}


@pytest.mark.parametrize("node", ["a", "no-such-node"])
@pytest.mark.parametrize("plugins", [None, ["gang", "proportion"]])
def test_a_pod_beyond_its_node_uses_up_nothing_beside_a_guarantee(cluster, node, plugins):
    cluster.node("a", cpu=4).node("b", cpu=4).queue("kept", guarantee={"cpu": 1}).queue("x").queue("y")
    cluster.running("huge", on=node, cpu="1e9", queue="x").submit("job", queue="y", pods=9, min_member=1)
    assert cluster.settle(plugins, actions="enqueue, allocate").pods["job"] == (3 if node == "a" else 7)


def test_nodes_are_not_checked_for_billions_of_pods(cluster):
    cluster.node("n", resources={"pods": "1e18"})
    cluster.apply(kueue.flavor(), *kueue.queue("a", "1e18", annotations={"pumice.dev/fit-nodes": "true"}))
    cluster.simulation.on_step.remove(cluster.checker.cycle)  # The checker would try every one of them.
    cluster.apply(kueue.workload("a-huge", 0, count=2**31 - 1), kueue.workload("a-small"))
    cluster.simulation.reconfigure(load_conf(None))
    jobs = cluster.simulation.settle().jobs
    assert kueue.holding(cluster) == {"a-small"}
    assert "at most 50,000 pods" in jobs["default/a-huge"].reason


def test_min_resources_beyond_the_cluster_keep_nobody_out(cluster):
    cluster.node("n", cpu=4).running("driver", group={"minResources": {"cpu": "1e30"}})
    cluster.submit("job", group={"minResources": {"cpu": 1}})
    assert cluster.settle(plugins=["gang", "overcommit"]).running == {"driver", "job"}


def test_a_borrower_that_its_limit_refuses_for_good_lets_the_cluster_rest(cluster):
    cluster.node("n", cpu=4).queue("closed", capability={"cpu": 0}).queue("other")
    cluster.submit("borrower", queue="closed", group={"minResources": {"cpu": 1}})
    cluster.submit("taker", queue="other", spec={"resourceClaims": [{"name": "absent"}]})
    assert cluster.settle(plugins=["gang", "predicates", "proportion"]).running == set()
