"""Kueue's objects with defaults, so that a test states only what matters to it."""

from pumice.manifests.kinds import WORKLOAD
from pumice.manifests.writes import patch
from pumice.model.records import Admitted, Evicted
from pumice.model.values import format_time

V2 = "kueue.x-k8s.io/v1beta2"
RECLAIMS = {"reclaimWithinCohort": "Any"}
PREEMPTS = {"withinClusterQueue": "LowerPriority"}


def obj(kind, name, annotations=None, **spec):
    return {"apiVersion": V2, "kind": kind, "metadata": {"name": name, "annotations": annotations or {}}, "spec": spec}


def flavor(name="plain", **spec):
    return obj("ResourceFlavor", name, **spec)


def groups(cpu, borrow=None, lend=None):
    """`cpu` is the quota of the flavor "plain", or that of each flavor."""
    limits = {name: limit for name, limit in (("borrowingLimit", borrow), ("lendingLimit", lend)) if limit is not None}
    flavors = [
        {"name": name, "resources": [{"name": "cpu", "nominalQuota": quota, **limits}]}
        for name, quota in (cpu if isinstance(cpu, dict) else {"plain": cpu}).items()
    ]
    return [{"coveredResources": ["cpu"], "flavors": flavors}]


def cluster_queue(name, cpu, cohort=None, borrow=None, lend=None, weight=None, **spec):
    spec = {"namespaceSelector": {}, "resourceGroups": groups(cpu, borrow, lend), **spec}
    spec |= ({"cohortName": cohort} if cohort else {}) | ({} if weight is None else {"fairSharing": {"weight": weight}})
    return obj("ClusterQueue", name, **spec)


def queue(name, cpu, cohort=None, **options):
    """A ClusterQueue and its LocalQueue."""
    return cluster_queue(name, cpu, cohort, **options), obj("LocalQueue", name, clusterQueue=name)


def provisioned_queue(name, cpu=8, **config):
    """A queue with the AdmissionCheck "grow", which asks an autoscaler for nodes. `config` goes into its config."""
    reference = {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "grow"}
    return (
        obj("ProvisioningRequestConfig", "grow", **{"provisioningClassName": "atomic.example.com", **config}),
        obj("AdmissionCheck", "grow", controllerName="kueue.x-k8s.io/provisioning-request", parameters=reference),
        *queue(name, cpu, admissionChecksStrategy={"admissionChecks": [{"name": "grow"}]}),
    )


def cohort(name, parent=None, cpu=None, borrow=None, lend=None):
    spec = {"parentName": parent} if parent else {}
    return obj("Cohort", name, **spec, **({} if cpu is None else {"resourceGroups": groups(cpu, borrow, lend)}))


def pod_set(cpu=1, count=1, name="main", min_count=None, requests=None, **pod):
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu, **(requests or {})}}}
    least = {"minCount": min_count} if min_count else {}
    return {"name": name, "count": count, **least, "template": {"spec": {"containers": [container], **pod}}}


def workload(name, cpu=1, priority=0, queue=None, owned=False, spec=None, annotations=None, **pods):
    """It goes to the queue that its name begins with. An owned one keeps its quota until the test releases it."""
    spec = {"queueName": queue or name[0], "priority": priority, "podSets": [pod_set(cpu, **pods)], **(spec or {})}
    made = obj("Workload", name, annotations, **spec)
    if owned:
        owner = {"apiVersion": "example.com/v1", "kind": "Training", "name": name, "uid": f"owner-{name}"}
        made["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return made


def priority_class(value):
    return {"apiVersion": V2, "kind": "WorkloadPriorityClass", "metadata": {"name": f"p{value}"}, "value": value}


def job(name, cpu=1, priority=None, count=1, annotations=None, requests=None, **pod):
    """A batch Job whose pods Pumice places. Its priority needs a `priority_class`, and `annotations` are its pods'."""
    labels = {"queue-name": name[0]} | ({} if priority is None else {"priority-class": f"p{priority}"})
    template = pod_set(cpu, requests=requests, schedulerName="pumice", restartPolicy="Never", **pod)["template"]
    template["metadata"] = {"annotations": annotations or {}}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {f"kueue.x-k8s.io/{key}": value for key, value in labels.items()}},
        "spec": {"suspend": True, "parallelism": count, "completions": count, "template": template},
    }


def admitted_by_kueue(name, cpu, priority=0):
    since = {"status": "True", "message": "", "lastTransitionTime": format_time(0)}
    assignment = {"name": "main", "count": 1, "flavors": {"cpu": "plain"}, "resourceUsage": {"cpu": str(cpu)}}
    status = {
        "admission": {"clusterQueue": name[0], "podSetAssignments": [assignment]},
        "conditions": [{"type": each, "reason": each, **since} for each in ("QuotaReserved", "Admitted")],
    }
    return workload(name, cpu, priority) | {"status": status}


def configured(**arguments):
    """The `actions` of a conf with these arguments for `enqueue`."""
    return [("enqueue", arguments), "allocate"]


def set_status(cluster, name, **fields):
    assert cluster.simulation.api.write(patch(WORKLOAD, cluster.get(name, "Workload"), {"status": fields})).ok
    return cluster


def status(cluster, name, kind="Workload"):
    return cluster.get(name, kind).get("status", {})


def conditions(cluster, name, kind="Workload"):
    return {each["type"]: (each["status"], each["reason"]) for each in status(cluster, name, kind)["conditions"]}


def message(cluster, name, condition_type, kind="Workload"):
    return next(each["message"] for each in status(cluster, name, kind)["conditions"] if each["type"] == condition_type)


def holding(cluster):
    """The names of the Workloads that have an admission."""
    found = cluster.simulation.api.all(WORKLOAD).values()
    return {each["metadata"]["name"] for each in found if each.get("status", {}).get("admission")}


def victims(run):
    return [record.job.removeprefix("default/") for record in run.records if isinstance(record, Evicted)]


def admissions(run):
    return [record.job.removeprefix("default/") for record in run.records if isinstance(record, Admitted)]


def one_by_one(cluster, *workloads):
    """Submit each once the last is dealt with. Returns the run of the last."""
    for each in workloads:
        run = cluster.apply(each).settle()
    return run
