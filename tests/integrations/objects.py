"""Kueue's queues and the jobs that wait in them, with defaults."""

from pumice.manifests.kinds import POD, WORKLOAD

K = "kueue.x-k8s.io/"
V2 = f"{K}v1beta2"


def obj(api_version, kind, name, labels=None, annotations=None, **spec):
    meta = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec}


def flavor(name="plain", **spec):
    return obj(V2, "ResourceFlavor", name, **spec)


def queues(name="team", cpu=4, flavor="plain", **spec):
    """A ClusterQueue that preempts by priority, and its LocalQueue."""
    quota = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "64Gi"}]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": flavor, "resources": quota}]}]
    spec = {"namespaceSelector": {}, "preemption": {"withinClusterQueue": "LowerPriority"}, **spec}
    return obj(V2, "ClusterQueue", name, resourceGroups=groups, **spec), obj(V2, "LocalQueue", name, clusterQueue=name)


def priority(name, value):
    return {"apiVersion": V2, "kind": "WorkloadPriorityClass", "metadata": {"name": name}, "value": value}


def template(cpu=1, scheduler="pumice", **spec):
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": str(cpu)}}}
    return {"spec": {"schedulerName": scheduler, "restartPolicy": "Never", "containers": [container], **spec}}


def queued(queue="team", rank=None):
    return ({f"{K}queue-name": queue} if queue else {}) | ({f"{K}priority-class": rank} if rank else {})


def job(name, pods=1, cpu=1, queue="team", rank=None, labels=None, annotations=None, pod=None, **spec):
    spec = {"suspend": True, "parallelism": pods, "template": template(cpu, **pod or {}), **spec}
    return obj("batch/v1", "Job", name, queued(queue, rank) | (labels or {}), annotations, **spec)


def pod(name, cpu=1, group=None, total=2, annotations=None, labels=None, **spec):
    labels = queued() | ({f"{K}pod-group-name": group} if group else {}) | (labels or {})
    annotations = ({f"{K}pod-group-total-count": str(total)} if group else {}) | (annotations or {})
    return obj("v1", "Pod", name, labels, annotations, **template(cpu, **spec)["spec"])


def replicated(kind, name, replicas, cpu=1, scheduler="pumice", **spec):
    """A Deployment or StatefulSet whose queue is named on it alone."""
    pods = template(cpu, scheduler, restartPolicy="Always") | {"metadata": {"labels": {"app": name}}}
    selector = {"matchLabels": {"app": name}}
    return obj("apps/v1", kind, name, queued(), replicas=replicas, selector=selector, template=pods, **spec)


def ray_cluster_spec(workers=2, **spec):
    group = {"groupName": "Small", "replicas": workers, "template": template()}
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group], **spec}


def ray_job(name, workers=2, queue="team", rank=None, **spec):
    spec = {"suspend": True, "rayClusterSpec": ray_cluster_spec(workers), **spec}
    return obj("ray.io/v1", "RayJob", name, queued(queue, rank), **spec)


def ray_service(name, workers=2, **spec):
    return obj("ray.io/v1", "RayService", name, queued(), rayClusterConfig=ray_cluster_spec(workers, **spec))


def replicated_job(name, step=None, **spec):
    """A part of a training runtime."""
    pods = template(**spec)
    pods["spec"]["containers"][0]["name"] = "node"
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": step} if step else {}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": pods}}}


def runtime(*parts, kind="ClusterTrainingRuntime", **policy):
    job_set = {"spec": {"replicatedJobs": list(parts) or [replicated_job("node", "trainer")]}}
    return obj("trainer.kubeflow.org/v1alpha1", kind, "torch", mlPolicy=policy, template=job_set)


def train_job(name, **trainer):
    reference = {"name": "torch"}
    return obj("trainer.kubeflow.org/v1alpha1", "TrainJob", name, queued(), runtimeRef=reference, trainer=trainer)


def spark(name, driver=None, executor=None, **spec):
    spec = {"batchScheduler": "pumice", "driver": driver or {}, "executor": executor or {"instances": 2}, **spec}
    return obj("sparkoperator.k8s.io/v1beta2", "SparkApplication", name, queued(), **spec)


def app_wrapper(name, *objects):
    components = [{"template": each} for each in objects]
    return obj("workload.codeflare.dev/v1beta2", "AppWrapper", name, queued(), components=components)


def leader_worker_set(name, groups=2, size=2, leader=True, cpu=1, **spec):
    group = {"size": size, "workerTemplate": template(cpu)} | ({"leaderTemplate": template()} if leader else {})
    spec = {"replicas": groups, "leaderWorkerTemplate": group, **spec}
    return obj("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, queued(), **spec)


def workloads(cluster):
    return list(cluster.simulation.api.all(WORKLOAD).values())


def pods(cluster):
    return list(cluster.simulation.api.all(POD).values())


def conditions(workload):
    return {each["type"]: (each["status"], each["reason"]) for each in workload.get("status", {}).get("conditions", ())}


def said(run, reason):
    return [event.message for event in run.events if event.reason == reason]
