import pytest
from pytest import param

from pumice.api import InputError, hookimpl
from tests.plugin_api.objects import config_map
from tests.policies.docs import example, example_class
from tests.simulator import builders

MATLAB = "example.com/matlab"


def each(count, **options):
    return {"cpu": 1, "resources": {MATLAB: count}, **options}


def settle(cluster, size=4, shares="capacity", **options):
    plugins = [["priority", "gang"], ["predicates", shares, "nodeorder", ("licences", {"pools": {MATLAB: size}})]]
    return cluster.settle(plugins, actions="enqueue, allocate, reclaim, gangpreempt", **options)


@pytest.fixture
def cluster(cluster):
    return cluster.node("n1", labels={"name": "n1"}).node("n2", labels={"name": "n2"})


@pytest.mark.parametrize("shares", ["capacity", "proportion", "drf"])
@pytest.mark.parametrize(
    ("job", "pods"),
    [
        param(each(1, pods=3), 3, id="a gang that fits"),
        param(each(1, pods=4), 0, id="no part of one that does not"),
        param(each(1, pods=5, min_member=2), 3, id="as much surplus as fits"),
        param(each(5), 0, id="more than there is"),
        param({"pods": 9}, 9, id="a job that needs none"),
    ],
)
def test_what_starts_beside_one_licence_of_four(cluster, shares, job, pods):
    run = settle(cluster.running("old", on="n1", **each(1)).submit("new", **job), shares=shares)
    assert (run.pods["new"], run.evicted) == (pods, set())


def test_a_job_is_told_the_numbers_and_starts_when_a_licence_comes_back(cluster):
    settle(cluster.running("old", on="n1", **each(3)).submit("new", **each(2)))
    reason = cluster.job("new").reason
    assert (reason.code, reason.numbers) == ("PoolFull", {"requested": 2, "used": 3, "limit": 4})
    assert cluster.delete("old").settle().running == {"new"}


def test_preemption_takes_the_cheapest_holder_on_any_node_and_waits_until_it_has_gone(cluster):
    slow = {"spec": {"terminationGracePeriodSeconds": 60}}
    cluster.running("old", on="n1", age="2h", **each(2)).running("young", on="n1", age="1h", **each(2, **slow))
    settle(cluster.running("bystander", on="n2"))
    cluster.submit("urgent", priority=9, **each(2, spec={"nodeSelector": {"name": "n2"}}))
    cluster.simulation.settle(until=cluster.now + 30)
    assert cluster.job("urgent").reason.message == f"it waits for terminating pods to give back {MATLAB}"
    run = cluster.settle()
    assert (run.running, run.waiting) == ({"old", "bystander", "urgent"}, {"young"})


def test_nobody_is_preempted_in_vain(cluster):
    cluster.running("high", on="n1", priority=10, **each(2)).running("low", on="n2", **each(2))
    assert settle(cluster.submit("urgent", priority=9, **each(1, pods=3))).evicted == set()


def test_a_queue_reclaims_its_share_of_the_pool(cluster):
    cluster.queue("a", deserved={MATLAB: 2}).queue("b", deserved={MATLAB: 2})
    cluster.running("borrower", on="n1", queue="a", **each(1, pods=4, min_member=1))
    run = settle(cluster.submit("owed", queue="b", **each(1, pods=3, min_member=1)))
    assert (run.lost, run.pods["owed"]) == ({"borrower": 2}, 2)


def test_a_reservation_gathers_licences(cluster):
    cluster.running("first", on="n1", **each(2)).running("second", on="n2", **each(2))
    settle(cluster.submit("large", **each(1, pods=4)), wait="11m")
    assert cluster.delete("first").submit("small", **each(1)).settle().waiting == {"large", "small"}
    assert cluster.delete("second").settle().running == {"large"}


def test_a_workloads_pods_draw_on_the_pool(cluster):
    flavor, queue, local = builders.kueue()
    (group,) = queue["spec"]["resourceGroups"]
    group["coveredResources"].append(MATLAB)
    group["flavors"][0]["resources"].append({"name": MATLAB, "nominalQuota": 9})
    job = builders.queued(builders.job("queued", pods=2))
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {MATLAB: 1}
    settle(cluster.running("old", on="n1", **each(3)).apply(flavor, queue, local))
    assert cluster.apply(job).settle().pods["queued"] == 0
    run = cluster.delete("old").settle()
    assert (run.pods["queued"], cluster.submit("late", **each(3)).settle().waiting) == (2, {"late"})


def test_the_size_follows_the_conf_and_new_nodes_draw_on_the_same_pool(cluster):
    assert settle(cluster.submit("job", **each(1, pods=9, min_member=1)), size=2).pods == {"job": 2}
    assert cluster.node("n3").settle().pods == {"job": 2}
    assert settle(cluster, size=5).pods == {"job": 5}
    assert settle(cluster, size=1).pods == {"job": 5}
    assert cluster.delete("job").submit("late", **each(1)).settle(["gang"]).waiting == {"late"}


def test_the_plugin_in_the_docs(cluster):
    cluster.apply(config_map("licences", matlab="1")).submit("job", **each(1, pods=9, min_member=1))
    assert cluster.settle(["gang", example_class("LicencesFromConfigMap")]).pods == {"job": 1}
    assert cluster.apply(config_map("licences", matlab="3")).settle().pods == {"job": 3}
    run = cluster.apply(config_map("licences", matlab="many")).settle(allow_failures=True)
    assert (run.pods, {failure.hook for failure in run.failures}) == ({"job": 3}, {"pool_sizes"})


def test_the_conf_in_the_docs(cluster):
    cluster.submit("job", **each(1, pods=12, min_member=1))
    assert cluster.settle(conf=example("yaml", "name: licences")).pods == {"job": 10}


@pytest.mark.parametrize("sizes", [{"cpu": 4}, {MATLAB: -1}, {MATLAB: 1.5}, {MATLAB: "4"}, {MATLAB: 2**70}])
def test_bad_sizes_are_refused(cluster, sizes):
    class Bad:
        @hookimpl
        def pool_sizes(self):
            return sizes

    run = cluster.submit("job", **each(1)).settle([Bad], allow_failures=True)
    assert (run.waiting, run.failures[0].hook) == ({"job"}, "pool_sizes")


def test_a_pool_in_the_conf_must_be_an_extended_resource(cluster):
    with pytest.raises(InputError, match="pools"):
        cluster.settle([("licences", {"pools": {"cpu": 4}})])
