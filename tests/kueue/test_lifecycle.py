import pytest
from pytest import param

from pumice.errors import InputError
from pumice.manifests.kinds import ADMISSION_CHECK
from pumice.manifests.writes import Outcome
from pumice.model.values import format_time
from tests.kueue.objects import (
    PREEMPTS,
    V2,
    admissions,
    cluster_queue,
    conditions,
    configured,
    flavor,
    groups,
    holding,
    message,
    obj,
    one_by_one,
    queue,
    set_status,
    status,
    victims,
    workload,
)


def check(cluster, name="gate", controller="example.com/gate"):
    active = {"type": "Active", "status": "True", "reason": "Ok", "message": "", "lastTransitionTime": format_time(0)}
    cluster.apply(obj("AdmissionCheck", name, controllerName=controller))
    cluster.simulation.api.set_status(ADMISSION_CHECK, cluster.get(name, "AdmissionCheck"), {"conditions": [active]})
    return {"admissionChecksStrategy": {"admissionChecks": [{"name": name}]}}


def answer(cluster, state, **more):
    [asked] = status(cluster, "a1")["admissionChecks"]
    now = format_time(cluster.simulation.now)
    return set_status(cluster, "a1", admissionChecks=[asked | {"state": state, "lastTransitionTime": now, **more}])


def test_status_and_events_of_an_admission_and_a_preemption(kueue):
    policy = PREEMPTS | {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}}
    kueue.apply(*queue("a", 2, "all", preemption=policy), cluster_queue("b", 1, "all"))
    run = one_by_one(kueue, workload("a1", count=3), workload("a2", "1500m", 1, count=2))
    assignment = {"name": "main", "count": 2, "flavors": {"cpu": "plain"}, "resourceUsage": {"cpu": "3"}}
    assert status(kueue, "a2")["admission"] == {"clusterQueue": "a", "podSetAssignments": [assignment]}
    assert (
        conditions(kueue, "a1").items()
        >= {
            "QuotaReserved": ("False", "WaitingForQuota"),
            "Admitted": ("False", "NoReservation"),
            "Evicted": ("True", "Preempted"),
            "Preempted": ("True", "InClusterQueue"),
            "Requeued": ("True", "Preempted"),
        }.items()
    )
    assert status(kueue, "a1")["schedulingStats"]["evictions"] == [
        {"reason": "Preempted", "underlyingCause": "", "count": 1}
    ]
    assert {event.reason for event in run.events} >= {
        "Preempted",
        "PreemptedWorkload",
        "EvictedDueToPreempted",
        "QuotaReserved",
        "Admitted",
    }
    counts = {"pendingWorkloads": 1, "reservingWorkloads": 1, "admittedWorkloads": 1}
    for kind, loan in ("ClusterQueue", {"borrowed": "1"}), ("LocalQueue", {}):
        usage = [{"name": "plain", "resources": [{"name": "cpu", "total": "3", **loan}]}]
        assert (
            status(kueue, "a", kind).items() >= (counts | {"flavorsUsage": usage, "flavorsReservation": usage}).items()
        )
    kueue.delete("a2", "Workload").settle()
    assert conditions(kueue, "a1")["Evicted"] == conditions(kueue, "a1")["Preempted"] == ("False", "QuotaReserved")


def test_v1beta1_spellings_are_read(kueue):
    old = {"apiVersion": V2.replace("2", "1")}
    spec = {"cohort": "all", "namespaceSelector": {}, "flavorFungibility": {"whenCanBorrow": "Borrow"}}
    kueue.apply(obj("ClusterQueue", "a", resourceGroups=groups(0), **spec) | old, cluster_queue("b", 1, "all"))
    assert kueue.apply(obj("LocalQueue", "a", clusterQueue="a") | old, workload("a1") | old).settle().admitted == {"a1"}


def test_quota_is_reserved_until_the_checks_are_ready(kueue):
    kueue.apply(*queue("a", 1, **check(kueue)), workload("a1"), workload("a2")).settle()
    assert holding(kueue) == {"a1"}
    assert "admission check(s) gate" in kueue.simulation.engine.cluster.ledger.jobs["default/a1"].reason.message
    assert conditions(kueue, "a1")["Admitted"] == ("False", "UnsatisfiedAdmissionChecks")
    answer(kueue, "Ready").settle()
    assert conditions(kueue, "a1")["Admitted"] == ("True", "Admitted")


def test_a_check_that_asks_for_a_retry_evicts_and_waits(kueue):
    kueue.apply(*queue("a", 1, **check(kueue)), workload("a1")).settle()
    assert victims(answer(kueue, "Retry", requeueAfterSeconds=90).settle(wait=80)) == ["a1"]
    assert holding(kueue) == set() and conditions(kueue, "a1")["Requeued"] == ("False", "AdmissionCheck")
    kueue.settle(wait=20)
    [again] = status(kueue, "a1")["admissionChecks"]
    assert (holding(kueue), again["state"], again["retryCount"]) == ({"a1"}, "Pending", 1)


def test_a_check_that_rejects_deactivates(kueue):
    kueue.apply(*queue("a", 1, **check(kueue)), workload("a1"), workload("a2")).settle()
    answer(kueue, "Rejected").settle()
    assert holding(kueue) == {"a2"} and kueue.get("a1", "Workload")["spec"]["active"] is False
    assert conditions(kueue, "a1")["Evicted"] == ("True", "DeactivatedDueToAdmissionCheck")


@pytest.mark.parametrize("kind", ["ClusterQueue", "LocalQueue"])
@pytest.mark.parametrize(("policy", "kept"), [("Hold", {"a1"}), ("HoldAndDrain", set())])
def test_a_stopped_queue(kueue, kind, policy, kept):
    [running] = [each for each in queue("a", 2) if each["kind"] == kind]
    kueue.apply(*queue("a", 2), workload("a1")).settle()
    kueue.apply(running | {"spec": running["spec"] | {"stopPolicy": policy}}, workload("a2")).settle()
    assert holding(kueue) == kept
    assert conditions(kueue, "a", kind)["Active"] == ("False", "Stopped")
    assert conditions(kueue, "a2")["QuotaReserved"] == ("False", "Suspended")
    assert kueue.apply(running).settle().admitted == {"a1", "a2"}


def test_deactivation_frees_quota_and_can_be_undone(kueue):
    kueue.apply(*queue("a", 1), workload("a1"), workload("a2")).settle()
    assert kueue.apply(workload("a1", spec={"active": False})).settle().admitted == {"a2"}
    assert kueue.apply(workload("a1")).delete("a2", "Workload").settle().admitted == {"a1"}
    assert conditions(kueue, "a1")["Requeued"] == ("True", "Reactivated")


def test_execution_time_adds_up_across_evictions(kueue):
    kueue.apply(*queue("a", 1, preemption=PREEMPTS), workload("a1", spec={"maximumExecutionTimeSeconds": 100}))
    kueue.settle(wait=60)
    kueue.apply(workload("a2", priority=1)).settle(wait="1h")
    assert kueue.delete("a2", "Workload").settle(wait=35).admitted == {"a1"}
    assert kueue.settle(wait=10).admitted == set()
    assert conditions(kueue, "a1")["Evicted"] == ("True", "DeactivatedDueToMaximumExecutionTimeExceeded")


def unplaceable_job(name):
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": "1"}}}
    pod = {"restartPolicy": "Never", "nodeSelector": {"no": "such"}, "containers": [container]}
    metadata = {"name": name, "labels": {"kueue.x-k8s.io/queue-name": "a"}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {"suspend": True, "template": {"spec": pod}},
    }


def test_pods_that_never_start_are_evicted_with_back_off_and_then_given_up(kueue):
    waits = {"timeout": "5m", "requeuingStrategy": {"backoffLimitCount": 2}}
    kueue.node("n1").apply(*queue("a", 2), unplaceable_job("stuck"))
    assert kueue.settle(wait="1h").admitted == {"stuck"}
    assert kueue.settle(actions=configured(waitForPodsReady=waits), wait=50).admitted == set()
    assert kueue.settle(wait=20).admitted == {"stuck"}
    run = kueue.settle(wait="1h")
    assert len(victims(run)) == 2 and "re-queuing retries" in run.reasons["stuck"]


def test_block_admission_lets_one_start_at_a_time(kueue):
    kueue.node("n1").apply(*queue("a", 2), unplaceable_job("stuck"))
    kueue.settle(actions=configured(waitForPodsReady={"timeout": "5m", "blockAdmission": True}))
    kueue.apply(workload("a1")).settle()
    assert conditions(kueue, "a1")["QuotaReserved"] == ("False", "WaitingForPodsReady")
    assert "a1" in kueue.settle(wait="5m").admitted


def test_an_edit_of_a_priority_class_reaches_its_workloads(kueue):
    rank = {"apiVersion": V2, "kind": "WorkloadPriorityClass", "metadata": {"name": "rank"}, "value": 0}
    reference = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "rank"}
    kueue.apply(rank, *queue("a", 1, preemption=PREEMPTS))
    one_by_one(kueue, workload("a1"), workload("a2", spec={"priorityClassRef": reference}))
    assert kueue.apply(rank | {"value": 5}).settle().admitted == {"a2"}


@pytest.mark.parametrize(
    ("broken", "reason", "words"),
    [
        param({"cpu": {"gone": 1}}, "FlavorNotFound", "gone", id="a missing flavor"),
        param({"cpu": {"racks": 1}}, "TopologyNotFound", "rack", id="a missing topology"),
        param({"cpu": -1}, "Invalid", "nominalQuota", id="a negative quota"),
        param({"cohort": "all", "lend": 2}, "Invalid", "lendingLimit", id="it lends more than it has"),
        param({"resourceGroups": groups(1) * 2}, "Invalid", "listed twice", id="a resource in two groups"),
        param({"weight": "-1"}, "Invalid", "weight", id="a negative weight"),
        param({"annotations": {"pumice.dev/fit-nodes": "ja"}}, "Invalid", "fit-nodes", id="a bad annotation"),
        param(
            {"admissionChecksStrategy": {"admissionChecks": [{"name": "gone"}]}},
            "AdmissionCheckNotFound",
            "gone",
            id="a missing check",
        ),
        param(
            {"admissionChecksStrategy": {"admissionChecks": [{"name": "multi"}]}},
            "NotServed",
            "MultiKueue",
            id="MultiKueue",
        ),
    ],
)
def test_a_broken_queue_says_why_and_disables_only_itself(kueue, broken, reason, words):
    check(kueue, "multi", "kueue.x-k8s.io/multikueue")
    kueue.apply(flavor("racks", nodeLabels={"a": "b"}, topologyName="rack"), *queue("b", 1), workload("b1"))
    assert kueue.apply(*queue("a", **{"cpu": 1, **broken}), workload("a1")).settle().admitted == {"b1"}
    assert conditions(kueue, "a", "ClusterQueue")["Active"] == ("False", reason)
    assert conditions(kueue, "a", "LocalQueue")["Active"] == ("False", "ClusterQueueIsInactive")
    assert words in message(kueue, "a", "Active", "ClusterQueue") and words in message(kueue, "a1", "QuotaReserved")


def test_what_is_in_use_outlasts_its_deletion(kueue):
    kueue.apply(*queue("a", 2), workload("a1")).settle()
    kueue.delete("a", "ClusterQueue").delete("plain", "ResourceFlavor").apply(workload("a2")).settle()
    assert holding(kueue) == {"a1"} and kueue.get("plain", "ResourceFlavor")
    assert conditions(kueue, "a", "ClusterQueue")["Active"] == ("False", "Terminating")
    kueue.delete("a1", "Workload").settle()
    for name, kind in ("a", "ClusterQueue"), ("plain", "ResourceFlavor"):
        with pytest.raises(KeyError):
            kueue.get(name, kind)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"featureGates": {"PrioritySortingWithinCohorts": False}}, "did you mean 'PrioritySortingWithinCohort'"),
        ({"featureGates": {"MultiKueue": True}}, "MultiKueue is always false"),
        ({"fairSharing": {"preemptionStrategies": []}}, "preemptionStrategies"),
        ({"resources": {"deviceClassMappings": [{"name": "a", "deviceClassNames": ["x", "x"]}]}}, "mapped twice"),
    ],
)
def test_configuration_that_is_not_served_is_refused(cluster, arguments, words):
    with pytest.raises(InputError, match=words):
        cluster.settle(actions=configured(**arguments))


def test_a_workload_that_is_slow_to_be_deleted_holds_up_no_other(kueue):
    slow = workload("a-slow")
    slow["metadata"]["finalizers"] = ["example.com/slow"]
    kueue.apply(*queue("a", 2), slow).settle()
    assert admissions(kueue.delete(slow).apply(workload("a-next")).settle()) == ["a-next"]


@pytest.mark.parametrize("policy", ["Hold", "HoldAndDrain"])
@pytest.mark.parametrize(("stopped", "pending"), [("LocalQueue", 0), ("ClusterQueue", 2)])
def test_a_stopped_local_queue_has_no_pending_workloads(kueue, stopped, policy, pending):
    def counts():
        return [status(kueue, "a", kind)["pendingWorkloads"] for kind in ("ClusterQueue", "LocalQueue")]

    def stop(policy):
        [made] = [each for each in queue("a", 1) if each["kind"] == stopped]
        made["spec"]["stopPolicy"] = policy
        kueue.apply(made).settle()

    gated = workload("a3", annotations={"kueue.x-k8s.io/admission-gated-by": "example.com/budget"})
    kueue.apply(*queue("a", 1), workload("a1", 2), workload("a2", 2), gated).settle()
    assert counts() == [2, 2]
    stop(policy)
    assert counts() == [pending, pending]
    stop("None")
    assert counts() == [2, 2]


@pytest.mark.parametrize("slow", ["ClusterQueue", "ResourceFlavor"])
def test_an_admission_is_written_only_once_its_queue_and_flavor_have_their_finalizers(kueue, slow):
    kueue.simulation.turn_off_webhooks()
    kueue.settle()
    kueue.simulation.refuse = lambda write: Outcome(503) if write.kind.name == slow else None
    kueue.apply(flavor("new"), *queue("a", {"new": 1}), workload("a1"))
    kueue.simulation.settle(until=kueue.now + 5)
    assert holding(kueue) == set()
    kueue.simulation.refuse = None
    kueue.simulation.settle(until=kueue.now + 60)
    assert holding(kueue) == {"a1"}
