import pytest
from pytest import param

from pumice.api import InputError
from pumice.loading.conf import parse_conf
from tests.plugin_api.objects import budget
from tests.policies.docs import example

MOVABLE = {"pumice.dev/movable": "true"}
BALANCE = {
    "name": "lowNodeUtilization",
    "params": {"thresholds": {"cpu": 20, "memory": 20}, "targetThresholds": {"cpu": 50, "memory": 50}},
}


def settle(cluster, wait="6m", **arguments):
    plugin = "rescheduling", {"strategies": [BALANCE], **arguments}
    return cluster.settle(["gang", "pdb", "predicates", plugin], actions="enqueue, allocate, shuffle", wait=wait)


def loaded(cluster, **cpu):
    return cluster.feed("rescheduling.load", {name: {"cpu": load, "memory": 10} for name, load in cpu.items()})


def run_on_busy(cluster, name, **options):
    return cluster.running(name, **{"on": "busy", "cpu": 10, "age": "1h", "annotations": MOVABLE} | options)


@pytest.fixture
def cluster(cluster):
    return cluster.node("busy", cpu=100).node("idle", cpu=100)


@pytest.mark.parametrize(
    ("loads", "moved"),
    [
        param({"busy": 65, "idle": 0}, 2, id="until the node is at its target"),
        param({"busy": 100, "idle": 15}, 3, id="or the other would pass it"),
        param({"busy": 50, "idle": 0}, 0, id="no node is above the target"),
        param({"busy": 90, "idle": 20}, 0, id="no node is below the threshold"),
        param({"busy": 90}, 0, id="a node without metrics is not idle"),
        param({}, 0, id="no metrics at all"),
    ],
)
def test_how_many_pods_move(cluster, loads, moved):
    run = settle(loaded(run_on_busy(cluster, "job", pods=8, min_member=1), **loads))
    assert (run.lost.get("job", 0), run.nodes["job"].get("idle", 0), run.waiting) == (moved, moved, set())


@pytest.mark.parametrize(
    ("young", "arguments", "moved"),
    [
        param({}, {}, "young", id="the youngest"),
        param({"priority": 5}, {}, "old", id="the lowest priority"),
        param({"pods": 3}, {}, "young", id="a gang as a whole"),
        param({"pods": 6}, {}, "old", id="no gang that would make the other node busy"),
        param({"annotations": {}}, {}, "old", id="no pod that would not come back"),
        param({"labels": {"app": "kept"}}, {}, "old", id="no pod that a veto protects"),
        param({"queue": "other"}, {"queueSelector": ["default"]}, "old", id="only the selected queues"),
        param({}, {"labelSelector": {"business": "offline"}}, "old", id="only the selected labels"),
        param({}, {"strategies": [{"name": "offlineOnly"}, BALANCE]}, "old", id="only offline pods"),
    ],
)
def test_who_moves(cluster, young, arguments, moved):
    offline = {"labels": {"business": "offline"}, "annotations": MOVABLE | {"volcano.sh/preemptable": "true"}}
    run_on_busy(cluster.queue("other").apply(budget("kept", 1)), "old", age="9h", **offline)
    run = settle(loaded(run_on_busy(cluster, "young", **young), busy=55, idle=0), **arguments)
    assert (run.evicted, set(run.nodes[moved]), run.waiting) == ({moved}, {"idle"}, set())


def test_nothing_moves_before_the_interval_or_without_a_place(cluster):
    loaded(run_on_busy(cluster, "job"), busy=90, idle=0)
    assert settle(cluster, wait="4m").evicted == set()
    assert cluster.running("requests-it-all", on="idle", cpu=95).settle(wait="1h").evicted == set()


def test_it_waits_for_the_metrics_to_show_a_move(cluster):
    loaded(run_on_busy(cluster, "job", pods=8, min_member=1), busy=55, idle=0)
    assert settle(cluster, wait="19m").lost == {"job": 1}


def test_it_still_waits_for_them_after_a_restart(cluster):
    loaded(run_on_busy(cluster, "job", pods=8, min_member=1), busy=55, idle=0)
    assert settle(cluster).lost == {"job": 1}
    assert cluster.restart().settle(wait="10m").lost == {}


def test_a_pod_that_takes_its_load_along_is_not_moved_back_even_after_a_restart(cluster):
    assert settle(loaded(run_on_busy(cluster, "hog"), busy=90, idle=0)).nodes == {"hog": {"idle": 1}}
    assert loaded(cluster, busy=0, idle=90).settle(wait="2h").evicted == set()
    assert cluster.restart().settle(wait="2h").evicted == set()


def test_a_misspelt_strategy_does_not_load(cluster):
    with pytest.raises(InputError, match="lowNodeUtilisation"):
        settle(cluster, strategies=[{"name": "lowNodeUtilisation"}])


def test_the_conf_in_the_docs_loads():
    assert parse_conf(example("yaml", "name: rescheduling")).warnings == ()
