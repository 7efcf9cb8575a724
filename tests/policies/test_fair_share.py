import pytest
from pytest import param

from pumice.api import faded

HOUR = 3600


def plugins(**arguments):
    return ["priority", "gang", ("fair-share", arguments), "capacity"]


def test_usage_halves_with_each_half_life_and_tends_towards_what_is_held():
    assert faded({"cpu": 8}, {"gpu": 4}, 2 * HOUR, HOUR) == {"cpu": 2, "gpu": 3}


def use(cluster, name, time, **job):
    """Run a job of 8 GPUs for a while, and end it."""
    cluster.submit(name, gpu=8, **job).settle(wait=time)
    cluster.delete(name).settle()


@pytest.mark.parametrize("restarts", [False, True], ids=["", "restarted"])
@pytest.mark.parametrize(
    ("a", "half_life", "first"),
    [
        param({}, "240h", "b", id="the lighter user goes first"),
        param({}, "10m", "a", id="old usage fades"),
        param({"weight": 4}, "240h", "a", id="a weight allows more"),
        param({"deserved": {"gpu": 1}}, "10m", "a", id="a small share, long unused"),
        param({"deserved": {"gpu": 2}, "weight": 4}, "240h", "b", id="deserved goes before weight"),
        param({"priority": 1}, "240h", "a", id="a queue's priority comes first"),
    ],
)
def test_which_queue_goes_first(cluster, a, half_life, first, restarts):
    cluster.node("n1", gpu=8).queue("a", **a).queue("b").settle(plugins(halfLife=half_life), actions="enqueue,allocate")
    use(cluster, "old-a", "3h", queue="a")
    use(cluster, "old-b", "1h", queue="b")
    if restarts:
        cluster.restart()
    assert cluster.submit("a", queue="a", gpu=8).submit("b", queue="b", gpu=8).settle().running == {first}


@pytest.mark.parametrize(
    ("arguments", "heavy", "light", "first"),
    [
        param({}, ("x/", {}), ("y/", {}), "y/light", id="by namespace"),
        param({"userLabel": "user"}, ("", {"user": "ann"}), ("", {"user": "bo"}), "light", id="by label"),
        param({}, ("", {"user": "ann"}), ("", {"user": "bo"}), "heavy", id="one namespace is one user"),
    ],
)
def test_which_user_goes_first(cluster, arguments, heavy, light, first):
    cluster.node("n1", gpu=8).settle(plugins(**arguments))
    use(cluster, f"{heavy[0]}old", "1h", labels=heavy[1])
    cluster.submit(f"{heavy[0]}heavy", gpu=8, labels=heavy[1], age="1m")
    assert cluster.submit(f"{light[0]}light", gpu=8, labels=light[1]).settle().running == {first}


def test_equal_users_take_turns_within_one_cycle(cluster):
    cluster.node("n1", gpu=4)
    for number in range(4):
        cluster.submit(f"x/job{number}", gpu=1, age="1m").submit(f"y/job{number}", gpu=1)
    assert cluster.settle(plugins()).running == {"x/job0", "x/job1", "y/job0", "y/job1"}


@pytest.mark.parametrize(("hierarchy", "first"), [(True, "b1"), (False, "a2")])
def test_in_a_tree_a_siblings_usage_counts(cluster, hierarchy, first):
    cluster.node("n1", gpu=8).queue("a").queue("b").queue("a1", parent="a").queue("a2", parent="a")
    cluster.queue("b1", parent="b").settle(["gang", {"name": "fair-share", "enableHierarchy": hierarchy}])
    use(cluster, "old-a", "3h", queue="a1")
    use(cluster, "old-b", "1h", queue="b1")
    assert cluster.submit("a2", queue="a2", gpu=8).submit("b1", queue="b1", gpu=8).settle().running == {first}


def test_a_queue_still_gets_its_share_back_whatever_it_has_used(cluster):
    cluster.node("n1", gpu=8).queue("a", deserved={"gpu": 4}).queue("b", deserved={"gpu": 4}).settle(plugins())
    use(cluster, "old", "9h", queue="a")
    cluster.submit("b", queue="b", gpu=1, pods=8, min_member=1).submit("a", queue="a", gpu=4)
    run = cluster.settle()
    assert (run.pods["a"], run.pods["b"], run.evicted) == (1, 4, set())


@pytest.mark.parametrize("is_on", [True, False], ids=["equal with it", "unequal without"])
def test_the_hours_of_two_equal_teams_if_one_floods_and_no_two_gangs_fit(cluster, is_on):
    cluster.node("n1", gpu=8).node("n2", gpu=8).queue("flood", deserved={"gpu": 8}).queue("calm", deserved={"gpu": 8})
    run_time, hours = {"flood": 5, "calm": 2}, {"flood": 0, "calm": 0}
    for number, queue in enumerate(["flood"] * 6 + ["calm"] * 2):
        cluster.submit(f"{queue}-{number}", queue=queue, gpu=8, pods=2)
    cluster.settle(plugins() if is_on else ["priority", "gang", "capacity"])
    while sum(hours.values()) < 7 * 24:
        [job] = cluster.settle().running
        queue = job.partition("-")[0]
        cluster.settle(wait=run_time[queue] * HOUR)
        hours[queue] += run_time[queue]
        cluster.delete(job).submit(f"{queue}-at{sum(hours.values())}", queue=queue, gpu=8, pods=2)
    assert (hours["flood"] == pytest.approx(hours["calm"], rel=0.05)) == is_on


def test_users_take_turns_within_one_cycle_whatever_their_jobs_look_like(cluster):
    cluster.node("n1", gpu=4)
    for number in range(4):
        cluster.submit(f"x/job{number}", gpu=1, cpu=1 + number, age="1m").submit(f"y/job{number}", gpu=1)
    assert cluster.settle(plugins()).running == {"x/job0", "x/job1", "y/job0", "y/job1"}
