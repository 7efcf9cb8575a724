import pytest
from pytest import param

PER_QUEUE, PER_USER = "pumice.dev/max-running-jobs", "pumice.dev/max-running-jobs-per-user"


def plugins(**arguments):
    return ["priority", "gang", "capacity", ("job-limits", arguments)]


@pytest.mark.parametrize(
    ("parent", "own", "arguments", "running"),
    [
        param({}, {}, {}, "x/a x/b y/c y/d", id="no limit"),
        param({}, {PER_QUEUE: "3"}, {}, "x/a x/b y/c", id="per queue"),
        param({PER_QUEUE: "1"}, {PER_QUEUE: "3"}, {}, "x/a", id="a parent's holds too"),
        param({}, {PER_QUEUE: "0"}, {}, "", id="none"),
        param({}, {PER_USER: "1"}, {}, "x/a y/c", id="per namespace"),
        param({PER_USER: "1"}, {}, {}, "x/a y/c", id="inherited"),
        param({}, {}, {"perUser": 1}, "x/a y/c", id="from the conf"),
        param({}, {PER_USER: "2"}, {"perUser": 1}, "x/a x/b y/c y/d", id="the queue overrides the conf"),
        param({}, {PER_USER: "1"}, {"userLabel": "user"}, "x/a x/b", id="per label"),
    ],
)
def test_which_jobs_start(cluster, parent, own, arguments, running):
    cluster.node("n1").queue("top", annotations=parent).queue("q", parent="top", annotations=own)
    for name, user in (("x/a", "ann"), ("x/b", "bo"), ("y/c", "ann"), ("y/d", "bo")):
        cluster.submit(name, queue="q", pods=2, labels={"user": user})
    assert cluster.settle(plugins(**arguments)).running == set(running.split())


@pytest.fixture
def full(cluster):
    cluster.node("n1", cpu=4).queue("q", annotations={PER_QUEUE: "1"}).running("old", queue="q")
    assert cluster.submit("new", queue="q").settle(plugins()).waiting == {"new"}
    return cluster


def test_the_reason(full):
    reason = full.job("new").reason
    assert reason.message == "queue q may run 1 job at a time, and runs 1"
    assert (reason.code, reason.plugin, reason.numbers["limit"]) == ("TooManyJobs", "job-limits", 1)


@pytest.mark.parametrize(
    ("then", "running"),
    [
        param(lambda cluster: cluster.delete("old"), {"new"}, id="a job ends"),
        param(lambda cluster: cluster.queue("q", annotations={PER_QUEUE: "2"}), {"old", "new"}, id="it is raised"),
        param(lambda cluster: cluster.queue("q", annotations={PER_QUEUE: "0"}), {"old"}, id="it is lowered"),
        param(lambda cluster: cluster.restart(), {"old"}, id="a restart"),
        param(lambda cluster: cluster.submit("top", queue="q", priority=9, cpu=4), {"old"}, id="nobody is evicted"),
    ],
)
def test_what_follows(full, then, running):
    assert then(full).settle().running == running


def test_a_running_job_still_grows(cluster):
    cluster.node("n1").submit("job", pods=5, min_member=1)
    assert cluster.settle(plugins(perUser=1)).pods == {"job": 5}


def test_jobs_above_the_limit_keep_no_room_from_others(cluster):
    cluster.node("n1", cpu=4)
    for name in ("x/a", "x/b", "x/c", "y/d"):
        cluster.submit(name, cpu=2, group={"minResources": {"cpu": "2"}})
    assert cluster.settle(plugins(perUser=1)).running == {"x/a", "y/d"}


def test_a_limit_that_cannot_be_read_starts_nothing(cluster):
    run = cluster.node("n1").queue("q", annotations={PER_QUEUE: "few"}).submit("job", queue="q").settle(plugins())
    assert run.reasons["job"] == f"queue q: {PER_QUEUE}: 'few' is not a whole number"


def test_the_users_label_may_be_on_any_pod(cluster):
    cluster.node("n1").running("x/first", labels={"user": "ann"}).submit("y/second", pods=2)
    worker = cluster.get("y/second-1", "Pod")
    cluster.apply(worker | {"metadata": worker["metadata"] | {"labels": {"user": "ann"}}})
    assert cluster.settle(plugins(perUser=1, userLabel="user")).waiting == {"y/second"}
