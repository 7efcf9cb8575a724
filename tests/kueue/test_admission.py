import pytest
from pytest import param

from pumice.placement.placer import Placer
from tests.kueue.objects import (
    PREEMPTS,
    RECLAIMS,
    admissions,
    cluster_queue,
    cohort,
    conditions,
    configured,
    flavor,
    groups,
    holding,
    job,
    message,
    obj,
    one_by_one,
    pod_set,
    queue,
    set_status,
    status,
    victims,
    workload,
)

TAINT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}
NEXT = "TryNextFlavor"


@pytest.mark.parametrize(
    ("tree", "most"),
    [
        param([*queue("a", 3)], 3, id="nominal quota alone"),
        param([*queue("a", 3, "all"), *queue("b", 4, "all")], 7, id="borrows what is idle"),
        param([*queue("a", 3, "all", borrow=1), *queue("b", 4, "all")], 4, id="up to its borrowing limit"),
        param([*queue("a", 3, "all"), *queue("b", 4, "all", lend=2)], 5, id="up to the lender's limit"),
        param([*queue("a", 3, "all"), cohort("all", cpu=2)], 5, id="a cohort's quota comes on top"),
        param(
            [*queue("a", 1, "left"), cohort("left", "all", cpu=1, borrow=2), *queue("b", 6, "all")],
            4,
            id="a cohort's borrowing limit binds all below it",
        ),
        param([*queue("a", 1, "all"), *queue("b", 4, "all", stopPolicy="Hold")], 5, id="a held queue still lends"),
    ],
)
def test_how_much_a_queue_can_take(kueue, tree, most):
    run = kueue.apply(*tree, *(workload(f"a{number}") for number in range(9))).settle()
    assert admissions(run) == [f"a{number}" for number in range(most)]


@pytest.mark.parametrize(("strategy", "admitted"), [("BestEffortFIFO", {"a1", "a3"}), ("StrictFIFO", {"a1"})])
def test_only_best_effort_lets_a_small_one_pass(kueue, strategy, admitted):
    kueue.apply(*queue("a", 4, queueingStrategy=strategy))
    run = one_by_one(kueue, workload("a1", 2), workload("a2", 3), workload("a3", 1))
    assert run.admitted == admitted
    assert "1 more needed" in run.reasons["a2"]
    assert ("behind the first" in run.reasons.get("a3", "")) == (strategy == "StrictFIFO")


def test_in_a_long_line_the_first_that_fits_is_still_found(kueue):
    one_by_one(kueue.apply(*queue("a", 40)), workload("a-large", 38), workload("a-small", 2))
    kueue.apply(*(workload(f"a{cpu}", cpu, priority=cpu % 7) for cpu in range(2, 40))).settle()
    assert admissions(kueue.delete("a-small", "Workload").settle()) == ["a2"]


def test_a_queue_may_opt_in_to_holding_the_line_for_one_that_starves(kueue):
    kueue.apply(*queue("a", 4, annotations={"pumice.dev/gather-after": "10m"}))
    assert one_by_one(kueue, workload("a1", 2), workload("a2", 4), workload("a3")).admitted == {"a1", "a3"}
    kueue.settle(wait="11m")
    assert one_by_one(kueue, workload("a4")).admitted == {"a1", "a3"}
    assert kueue.delete("a1", "Workload").delete("a3", "Workload").settle().admitted == {"a2"}


def test_priority_goes_before_age_and_own_quota_before_a_loan(kueue):
    kueue.apply(*queue("a", 0, "all"), *queue("b", 2, "all"))
    run = kueue.apply(workload("a1", 1, 9), workload("b1"), workload("b2", 2, 1)).settle()
    assert run.admitted == {"b2"}


@pytest.mark.parametrize(
    ("spot", "pod", "chosen"),
    [
        param({}, {}, "spot", id="the first that fits"),
        param({"nodeTaints": [TAINT]}, {}, "plain", id="not one whose taint is not tolerated"),
        param({"nodeTaints": [TAINT]}, {"tolerations": [{"operator": "Exists"}]}, "spot", id="the pod tolerates it"),
        param({"nodeTaints": [TAINT], "tolerations": [TAINT]}, {}, "spot", id="the flavor tolerates it"),
        param({"nodeLabels": {"pool": "spot"}}, {"nodeSelector": {"pool": "own"}}, "plain", id="a label rules it out"),
        param({"nodeLabels": {"pool": "spot"}}, {"nodeSelector": {"zone": "z"}}, "spot", id="other keys do not count"),
    ],
)
def test_flavors_follow_labels_and_taints(kueue, spot, pod, chosen):
    run = kueue.apply(flavor("spot", **spot), *queue("a", {"spot": 1, "plain": 1}), workload("a1", **pod)).settle()
    assert run.flavors["a1"] == {"main": {"cpu": chosen}}


@pytest.mark.parametrize(
    ("loan", "fungibility", "chosen", "evicted"),
    [
        param(2, {}, "spot", [], id="borrows in the first flavor"),
        param(2, {"whenCanBorrow": NEXT}, "plain", [], id="or looks further"),
        param(0, {}, "plain", [], id="looks further before it preempts"),
        param(0, {"whenCanPreempt": "MayStopSearch"}, "spot", ["a1"], id="or preempts in the first"),
    ],
)
def test_fungibility(kueue, loan, fungibility, chosen, evicted):
    options = {"preemption": PREEMPTS, "flavorFungibility": fungibility}
    kueue.apply(flavor("spot"), *queue("a", {"spot": 2, "plain": 2}, "all", **options))
    run = one_by_one(kueue, cluster_queue("b", {"spot": loan}, "all"), workload("a1", 2), workload("a2", 2, 1))
    assert (run.flavors["a2"]["main"]["cpu"], victims(run)) == (chosen, evicted)


def test_pod_sets_share_quota_and_may_get_different_flavors(kueue):
    sets = [pod_set(2, name="head"), pod_set(1, 2, "workers")]
    kueue.apply(flavor("spot"), *queue("a", {"spot": 3, "plain": 2}), workload("a1", spec={"podSets": sets}))
    assert kueue.settle().flavors["a1"] == {"head": {"cpu": "spot"}, "workers": {"cpu": "plain"}}


@pytest.mark.parametrize(("quota", "count"), [(9, 8), (5, 5), (2, None)])
def test_partial_admission_takes_the_most_that_fits(kueue, quota, count):
    kueue.apply(*queue("a", quota), workload("a1", count=8, min_count=3)).settle()
    admission = status(kueue, "a1").get("admission")
    assert (admission and admission["podSetAssignments"][0]["count"]) == count


def test_reclaimable_pods_free_quota_early(kueue):
    assert kueue.apply(*queue("a", 4), workload("a1", count=4), workload("a2", 2)).settle().admitted == {"a1"}
    assert set_status(kueue, "a1", reclaimablePods=[{"name": "main", "count": 2}]).settle().admitted == {"a1", "a2"}


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        param({"cpu": 5}, "ExceedsMaxQuota", "maximum capacity (4)", id="too large"),
        param({"requests": {"memory": "1Gi"}}, "NoMatchingFlavor", "resource memory unavailable", id="not covered"),
        param({"queue": "nowhere"}, "Misconfigured", "LocalQueue nowhere doesn't exist", id="no such queue"),
        param({"resourceClaims": [{"name": "x", "resourceClaimName": "x"}]}, "Misconfigured", "shared", id="DRA"),
        param({"annotations": {"kueue.x-k8s.io/admission-gated-by": "a.io/b"}}, "AdmissionGated", "a.io/b", id="gated"),
        param(
            {"spec": {"podSets": [pod_set() | {"topologyRequest": {"required": "rack"}}]}},
            "NoMatchingFlavor",
            "does not support TopologyAwareScheduling",
            id="a topology that no flavor has",
        ),
    ],
)
def test_one_that_waits_says_why(kueue, change, reason, words):
    run = kueue.apply(*queue("a", 4), workload("a1", **change), workload("a2")).settle()
    assert run.admitted == {"a2"}
    assert conditions(kueue, "a1")["QuotaReserved"] == ("False", reason)
    assert words in message(kueue, "a1", "QuotaReserved")


def test_a_namespace_is_let_in_when_it_gets_the_label(kueue):
    kueue.apply(*queue("a", 4, namespaceSelector={"matchLabels": {"team": "a"}}), workload("a1"))
    assert "doesn't match ClusterQueue selector" in kueue.settle().reasons["a1"]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"team": "a"}}}
    assert kueue.apply(namespace).settle().admitted == {"a1"}


def test_a_queue_without_a_namespace_selector_admits_nobody_until_it_gets_one(kueue):
    closed = obj("ClusterQueue", "a", resourceGroups=groups(4))
    run = kueue.apply(closed, obj("LocalQueue", "a", clusterQueue="a"), workload("a1")).settle()
    assert "has no namespaceSelector" in run.reasons["a1"]
    assert kueue.apply(cluster_queue("a", 4)).settle().admitted == {"a1"}


def test_requests_get_limit_range_defaults_and_overhead(kueue):
    limits = [{"type": "Container", "defaultRequest": {"cpu": "2"}, "max": {"cpu": "3"}}]
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "vm"}
    bare = workload("a1", runtimeClassName="vm")
    del bare["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]
    kueue.apply(obj("LimitRange", "l", limits=limits) | {"apiVersion": "v1"})
    run = kueue.apply(runtime | {"overhead": {"podFixed": {"cpu": "250m"}}}, *queue("a", 9), bare, workload("a2", 4))
    assert "above the LimitRange's maximum" in run.settle().reasons["a2"]
    assert status(kueue, "a1")["admission"]["podSetAssignments"][0]["resourceUsage"] == {"cpu": "2250m"}


@pytest.mark.parametrize(
    ("pod_level", "container", "charged", "on_node"),
    [
        param({"limits": {"cpu": 4}}, {}, "4", 4000, id="a limit, not the LimitRange's default"),
        param({"limits": {"cpu": 4}}, {"requests": {"cpu": 1}}, "4", 1000, id="a limit above the container's request"),
        param({"limits": {"cpu": 4}, "requests": {"cpu": 2}}, {}, "2", 2000, id="a request, not its limit"),
        param({"limits": {"memory": "1Gi"}}, {}, "100m", 100, id="a limit of another resource"),
    ],
)
def test_pod_level_resources_are_charged_as_in_kueue(kueue, pod_level, container, charged, on_node):
    defaults = obj("LimitRange", "l", limits=[{"type": "Container", "defaultRequest": {"cpu": "100m"}}])
    train = job("a1", resources=pod_level)
    train["spec"]["template"]["spec"]["containers"][0]["resources"] = container
    kueue.node("n1").apply(defaults | {"apiVersion": "v1"}, *queue("a", 9), train)
    kueue.settle(actions=configured(resources={"excludeResourcePrefixes": ["memory"]}))
    (name,) = holding(kueue)
    assert status(kueue, name)["admission"]["podSetAssignments"][0]["resourceUsage"] == {"cpu": charged}
    assert [task.request["cpu"] for task in kueue.simulation.engine.cluster.tasks.values()] == [on_node]


@pytest.mark.parametrize(
    ("pod_level", "reason"),
    [
        ({"requests": {"cpu": 4}, "limits": {"cpu": 2}}, "spec.resources: 4 cpu is above its limit, 2"),
        ({"requests": {"cpu": 1}, "limits": {"cpu": 6}}, "6 cpu is above the LimitRange's maximum, 5"),
    ],
)
def test_pod_level_resources_that_the_api_server_would_refuse_hold_no_quota(kueue, pod_level, reason):
    kueue.apply(obj("LimitRange", "l", limits=[{"type": "Pod", "max": {"cpu": 5}}]) | {"apiVersion": "v1"})
    run = kueue.apply(*queue("a", 4), workload("a1", resources=pod_level), workload("a2", 4)).settle()
    assert (run.admitted, reason in run.reasons["a1"]) == ({"a2"}, True)


def test_resources_can_be_excluded_and_transformed(kueue):
    rules = {
        "excludeResourcePrefixes": ["example.com/"],
        "transformations": [{"input": "vendor.io/slice", "strategy": "Replace", "outputs": {"cpu": "500m"}}],
    }
    kueue.apply(*queue("a", 9), workload("a1", requests={"example.com/nic": 1, "vendor.io/slice": 3}))
    kueue.settle(actions=configured(resources=rules))
    assert status(kueue, "a1")["admission"]["podSetAssignments"][0]["resourceUsage"] == {"cpu": "2500m"}


def test_the_local_queue_that_used_least_goes_first_even_after_a_restart(kueue):
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    kueue.apply(*queue("a", 1, admissionScope=scope), obj("LocalQueue", "b", clusterQueue="a"), workload("a1"))
    kueue.settle(actions=configured(admissionFairSharing={"usageHalfLifeTime": "1h"}), wait="1h")
    kueue.apply(workload("a2", priority=9), workload("b1")).settle()
    assert kueue.restart().delete("a1", "Workload").settle().admitted == {"b1"}


@pytest.mark.parametrize(
    "conf",
    [
        param({"plugins": ["priority", "gang", "drf", "predicates", "proportion"]}, id="proportion"),
        param({"plugins": ["gang"]}, id="no plugin for queues"),
        param({"plugins": [{"name": "capacity", "alias": "quota"}]}, id="capacity by another name"),
        param({"actions": "allocate"}, id="no enqueue"),
    ],
)
def test_kueues_rules_hold_under_any_conf(kueue, conf):
    kueue.apply(*queue("a", 2, "all", preemption=RECLAIMS), *queue("b", 2, "all"), workload("b1", 3), workload("b2", 3))
    assert kueue.settle(**conf).admitted == {"b1"}
    run = kueue.apply(workload("a1", 2)).settle()
    assert (run.admitted, run.evicted) == ({"a1"}, {"b1"})


FITS_NODES = {"annotations": {"pumice.dev/fit-nodes": "true"}}


def test_a_queue_that_checks_nodes_counts_pods_that_do_not_exist_yet(kueue):
    kueue.node("n1", cpu=4).apply(*queue("a", 20, **FITS_NODES), workload("a1", 3), workload("a2", 3))
    run = kueue.settle()
    assert run.admitted == {"a1"} and "would not fit on the nodes" in run.reasons["a2"]
    assert kueue.node("n2", cpu=4).settle().admitted == {"a1", "a2"}


@pytest.mark.parametrize(("cpu", "evicted"), [param(4, ["a1"], id="if it then fits"), param(5, [], id="not in vain")])
def test_a_queue_that_checks_nodes_preempts_only_for_pods_that_would_run(kueue, cpu, evicted):
    kueue.node("n1", cpu=4).apply(*queue("a", 6, preemption=PREEMPTS, **FITS_NODES))
    assert victims(one_by_one(kueue, workload("a1", 3), workload("a2", cpu, 1))) == evicted


def test_a_queue_that_checks_nodes_moves_on_to_a_flavor_that_has_some(kueue):
    kueue.node("n1").apply(flavor("spot", nodeLabels={"pool": "spot"}), workload("a1"))
    run = kueue.apply(*queue("a", {"spot": 4, "plain": 4}, preemption=RECLAIMS, **FITS_NODES)).settle()
    assert run.flavors["a1"] == {"main": {"cpu": "plain"}} and holding(kueue) == {"a1"}


def test_a_burst_in_a_queue_that_checks_nodes_places_each_workload_only_a_few_times(kueue, monkeypatch):
    placed, place = [], Placer.place
    monkeypatch.setattr(Placer, "place", lambda *args: placed.append(args) or place(*args))
    kueue.node("n1", cpu=30).apply(*queue("a", 99, annotations={"pumice.dev/fit-nodes": "true"}))
    run = kueue.apply(*(workload(f"a{number}") for number in range(31))).settle()
    assert admissions(run) == [f"a{number}" for number in range(30)] and len(placed) < 5 * 30
