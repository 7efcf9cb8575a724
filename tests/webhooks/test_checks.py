"""What the validating webhooks refuse, by the fields that they name."""

import json

import pytest
from pytest import param

from pumice.loading import load_conf
from pumice.manifests.fields import merged
from pumice.manifests.kinds import known_kind
from pumice.manifests.meta import api_group_of
from pumice.manifests.store import Store
from pumice.simulator import DEFAULT
from pumice.webhooks.rules import Webhooks
from tests.integrations.objects import V2, K, flavor, job, leader_worker_set, obj, pod, ray_job, replicated
from tests.kueue.objects import admitted_by_kueue, cluster_queue, cohort, pod_set, workload
from tests.volcano.vcjobs import task, vcjob

CONF = load_conf(None)
QUEUE_LABEL, POD = f"metadata.labels[{K}queue-name]", "spec.template.spec"
GATES, PRIORITY = f"metadata.annotations[{K}admission-gated-by]", f"metadata.labels[{K}priority-class]"
TEMPLATE = "spec.template.metadata"
QUOTA = "spec.resourceGroups[0].flavors[0].resources[0]"


def served(manifest):
    kind = known_kind(manifest["apiVersion"], manifest["kind"])
    namespace = {} if kind and not kind.namespaced else {"namespace": "default"}
    return merged({"metadata": {"uid": "1", "resourceVersion": "1", **namespace}}, manifest)


def refused(new, old=None, among=()):
    """The fields for which a write is refused."""
    store, either = Store(), new or old
    for each in map(served, among):
        store.changed(known_kind(each["apiVersion"], each["kind"]), each)
    webhooks = Webhooks(store, CONF, DEFAULT)
    problems = webhooks.problems(api_group_of(either), either["kind"], new and served(new), old and served(old))
    return [problem.partition(": ")[0] for problem in problems]


def queue(name, annotations=None, status=None, **spec):
    return obj("scheduling.volcano.sh/v1beta1", "Queue", name, annotations=annotations, **spec) | {"status": status}


def group(**spec):
    return obj("scheduling.volcano.sh/v1beta1", "PodGroup", "x", **spec)


def hypernode(*patterns):
    members = [{"type": "Node", "selector": {"regexMatch": {"pattern": each}}} for each in patterns]
    return obj("topology.volcano.sh/v1alpha1", "HyperNode", "x", tier=1, members=members)


def wishing(**wishes):
    annotations = {f"{K}podset-{name.replace('_', '-')}": text for name, text in wishes.items()}
    return merged(job("x", 4), {"spec": {"template": {"metadata": {"annotations": annotations}}}})


def layers(*sizes):
    return wishing(slice_required_topology_constraints=json.dumps([{"topology": "a", "size": n} for n in sizes]))


def hierarchy(path, weights):
    return {"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights}


def marks(part, **values):
    return {"metadata": {part: {K + key.replace("_", "-"): value for key, value in values.items()}}}


QUEUES = (
    queue("eng", deserved={"cpu": 4}, capability={"cpu": 8}),
    queue("vision", hierarchy("root/eng/vision", "1/1/1"), parent="eng", deserved={"cpu": 3}),
    queue("shut", status={"state": "Closed"}),
    queue("busy", status={"allocated": {"cpu": "1"}}),
)
BOTH_TIERS = {"highestTierAllowed": 1, "highestTierName": "rack"}
TWO_TOPOLOGIES = {f"{K}podset-required-topology": "rack", f"{K}podset-preferred-topology": "rack"}


@pytest.mark.parametrize(("manifest", "fields"), [
    (cluster_queue("a", 1, "all", lend=1), []),
    (cluster_queue("a", -1, borrow=1, weight=-1), ["spec.fairSharing.weight", f"{QUOTA}.nominalQuota", f"{QUOTA}.borrowingLimit"]),  # noqa: E501
    (cluster_queue("a", 1, "all", lend=2), [f"{QUOTA}.lendingLimit"]),
    (cluster_queue("a", 1, namespaceSelector={"matchExpressions": [{"key": "a b", "operator": "In"}]}),
     ["spec.namespaceSelector.matchExpressions[0].key", "spec.namespaceSelector.matchExpressions[0].values"]),
    (cohort("a", "all", 1, lend=2), []),
    (cohort("a", None, 1, lend=1), [f"{QUOTA}.lendingLimit"]),
    (flavor(nodeLabels={"pool": "a b"}, tolerations=[{"value": "x"}]), ["spec.nodeLabels[pool]", "spec.tolerations[0].operator"]),  # noqa: E501
    (flavor(nodeTaints=[{"key": "a", "effect": "NoSchedule"}] * 2, topologyName="t"), ["spec.nodeTaints", "spec.nodeLabels"]),  # noqa: E501
    (workload("a1"), []),
    (workload("a1", spec={"podSets": [pod_set(min_count=2), pod_set(name="b", requests={"pods": 1})]}),
     ["spec.podSets[0].minCount", "spec.podSets[1].template.spec.containers[0]"]),
    param(workload("a1", resourceClaims=[{"name": "gpu"}]), [], id="what is only not served"),
    (job("x"), []),
    (job("x", queue="Team", labels={f"{K}max-exec-time-seconds": "0"}, annotations={f"{K}admission-gated-by": "mine"}),
     [QUEUE_LABEL, f"metadata.labels[{K}max-exec-time-seconds]", GATES]),
    (job("x", annotations={f"{K}job-min-parallelism": "9"}), [f"metadata.annotations[{K}job-min-parallelism]"]),
    (job("x", annotations={f"{K}job-completions-equal-parallelism": "true"}), ["spec.completionMode", "spec.completions"]),  # noqa: E501
    (merged(job("x"), {"spec": {"template": {"metadata": {"annotations": TWO_TOPOLOGIES}}}}), ["spec.template.metadata"]),  # noqa: E501
    (wishing(slice_required_topology="rack", slice_size="4"), []),
    (wishing(slice_required_topology="rack", slice_size="5"), [TEMPLATE]),
    (wishing(slice_required_topology="rack", slice_size="0"), [TEMPLATE]),
    (wishing(required_topology="a rack", unconstrained_topology="maybe"), [TEMPLATE] * 2),
    (layers(4, 2), []),
    (layers(4, 3), [TEMPLATE]),
    (layers(8, 2), [TEMPLATE]),
    (layers(4, 4, 2, 1), [TEMPLATE]),
    (hypernode("^a[0-9]+$"), []),
    (hypernode(), ["spec.members"]),
    (hypernode("a", "(?=b)"), ["spec.members[1].selector.regexMatch.pattern"]),
    param(merged(job("x", queue="Team"), {"metadata": {"namespace": "kube-system"}}), [], id="not managed"),
    (ray_job("x", deletionPolicy="DeleteSelf"), []),
    (ray_job("x", deletionPolicy="DeleteNone", shutdownAfterJobFinishes=False),
     ["spec.shutdownAfterJobFinishes", "spec.deletionPolicy"]),
    (ray_job("x", deletionStrategy={"onFailure": {"policy": "DeleteNone"}}), ["spec.deletionStrategy"]),
    (leader_worker_set("x"), []),
    (merged(ray_job("x"), marks("annotations", elastic_job="true")), []),
    (merged(leader_worker_set("x"), marks("annotations", elastic_job="true")), [f"metadata.annotations[{K}elastic-job]"]),  # noqa: E501
    (pod("x", group="g"), []),
    (pod("x", group="G", total=0), [f"metadata.labels[{K}pod-group-name]", f"metadata.annotations[{K}pod-group-total-count]"]),  # noqa: E501
    (pod("x", annotations={f"{K}pod-group-total-count": "2"}, nodeName="n1"), [f"metadata.labels[{K}pod-group-name]", "spec.nodeName"]),  # noqa: E501
    (vcjob(queue="vision"), []),
    (vcjob(task(minAvailable=3), task(), plugins={"mpl": []}, queue="eng"),
     ["spec.tasks", "spec.tasks[0].minAvailable", "spec.minAvailable", "spec.plugins", "spec.queue"]),
    (obj("batch.volcano.sh/v1alpha1", "CronJob", "x", schedule="daily", jobTemplate={"spec": {}}), ["spec.schedule"]),
    (group(queue="eng"), []),
    (group(queue="shut", networkTopology=BOTH_TIERS), ["spec.networkTopology", "spec.queue"]),
    (queue("x", parent="eng", deserved={"cpu": 1}), []),
    (queue("x", parent="eng", deserved={"cpu": 2}, capability={"cpu": 9}), ["spec.deserved", "spec.capability"]),
    (queue("x", guarantee={"resource": {"cpu": 2}}, deserved={"cpu": 1}, parent="none"), ["spec.parent", "spec.guarantee"]),  # noqa: E501
    (queue("x", capability={"cpu": -1}), ["spec.capability.cpu"]),
    (queue("x", parent="busy"), ["spec.parent"]),
    (queue("x", hierarchy("root/eng", "1/0")),
     ["metadata.annotations[volcano.sh/hierarchy-weights]", "metadata.annotations[volcano.sh/hierarchy]"]),
])  # fmt: skip
def test_a_new_object_is_refused_with_all_its_faults(manifest, fields):
    assert refused(manifest, among=QUEUES) == fields


RUNS, READY = job("x", 2, suspend=False), {"status": {"readyReplicas": 1}}
ADMITTED = admitted_by_kueue("a1", 1)
RECLAIMED = merged(ADMITTED, {"status": {"reclaimablePods": [{"name": "main", "count": 1}]}})
BIGGER = {"spec": {"template": replicated("StatefulSet", "x", 1, cpu=2)["spec"]["template"]}}


@pytest.mark.parametrize(("old", "changes", "fields"), [
    (job("x"), marks("labels", queue_name="other", priority_class="high"), []),
    (RUNS, marks("labels", queue_name="other", priority_class="high"), [QUEUE_LABEL, PRIORITY]),
    (RUNS, {"spec": {"parallelism": 3}}, []),
    (merged(RUNS, marks("annotations", job_min_parallelism="1")), {"spec": {"parallelism": 3}}, ["spec.parallelism"]),
    (job("x", rank="high"), marks("labels", priority_class=""), [PRIORITY]),
    (job("x"), marks("annotations", admission_gated_by="example.com/a"), [GATES]),
    (job("x", annotations={f"{K}admission-gated-by": "a.io/a,a.io/b"}), marks("annotations", admission_gated_by="a.io/b"), []),  # noqa: E501
    (pod("x", group="g"), marks("labels", pod_group_name="h"), [f"metadata.labels[{K}pod-group-name]"]),
    (replicated("Deployment", "x", 1), marks("labels", queue_name="other"), []),
    (replicated("Deployment", "x", 1) | READY, marks("labels", queue_name="other"), [QUEUE_LABEL]),
    (replicated("StatefulSet", "x", 2), {"spec": {"replicas": 0}}, []),
    (replicated("StatefulSet", "x", 2), {"spec": {"replicas": 3}}, ["spec.replicas"]),
    (replicated("StatefulSet", "x", 2), BIGGER, [f"{POD}.containers[0].resources.requests.cpu"]),
    (workload("a1"), {"spec": {"queueName": "b", "podSets": [pod_set(2)]}}, []),
    (ADMITTED, {"spec": {"priority": 9, "active": False}}, []),
    (ADMITTED, {"spec": {"queueName": "b"}, "status": {"admission": {"clusterQueue": "b"}}},
     ["spec.queueName", "status.admission.clusterQueue"]),
    (RECLAIMED, {"status": {"reclaimablePods": []}}, ["status.reclaimablePods[main].count"]),
    (flavor(topologyName="a", nodeLabels={"a": "b"}), {"spec": {"topologyName": "b"}}, ["spec.topologyName"]),
    (vcjob(), {"spec": {"tasks": [task(replicas=5)], "minAvailable": 3, "priorityClassName": "high"}}, []),
    param(vcjob(), {"spec": {"tasks": [task(cpu="1000m", maxRetry=3)], "policies": []}}, [], id="as Go writes it"),
    (vcjob(), {"spec": {"tasks": [task(cpu=2)], "maxRetry": 9}},
     ["spec.tasks[0].template.spec.containers[0].resources.requests.cpu", "spec.maxRetry"]),
    param(vcjob(task("Worker")), {"spec": {"tasks": [task()]}}, [], id="mending an invalid Job"),
    param(cluster_queue("a", 1, borrow=1), {"metadata": {"finalizers": []}}, [], id="an old fault"),
    (QUEUES[0], {"spec": {"deserved": {"cpu": 2}}}, ["spec.deserved"]),
    (QUEUES[0], {"spec": {"parent": "vision"}}, ["spec.parent"]),
])  # fmt: skip
def test_edits(old, changes, fields):
    assert refused(merged(old, changes), old, QUEUES) == fields


def test_a_queue_label_stays_where_there_is_a_default_queue():
    default = obj(V2, "LocalQueue", "default", clusterQueue="team")
    assert refused(job("x", queue=None), job("x")) == []
    assert refused(job("x", queue=None), job("x"), [default]) == [QUEUE_LABEL]


@pytest.mark.parametrize(("name", "allowed"), [("vision", True), ("eng", False), ("default", False), ("root", False)])
def test_which_queues_may_be_deleted(name, allowed):
    assert (not refused(None, queue(name), QUEUES)) == allowed
