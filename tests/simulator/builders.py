"""Small manifests. A test states only what matters to it."""

from pumice.simulator.patches import merge

VERSIONS = {
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "Job": "batch/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    "StorageClass": "storage.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "Queue": "scheduling.volcano.sh/v1beta1",
    "PodGroup": "scheduling.volcano.sh/v1beta1",
    "JobSet": "jobset.x-k8s.io/v1alpha2",
} | dict.fromkeys(["ResourceFlavor", "ClusterQueue", "LocalQueue", "Workload"], "kueue.x-k8s.io/v1beta2")


def thing(kind, name, spec=None, **fields):
    obj = {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": {"name": name}}
    return merge(obj, {"spec": spec, **fields})


def node(name="n1", cpu=4, **fields):
    return merge(thing("Node", name, status={"allocatable": {"cpu": cpu}}), fields)


def template(cpu=1, **spec):
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
    return {"metadata": {"labels": {"app": "x"}}, "spec": {"schedulerName": "pumice", "containers": containers, **spec}}


def pod(name="p", cpu=1, **spec):
    return thing("Pod", name, **template(cpu, **spec))


def deployment(name="web", replicas=2, cpu=1, kind="Deployment", **spec):
    return thing(kind, name, {"replicas": replicas, "template": template(cpu, **spec)})


def job(name="train", pods=1, cpu=1, **spec):
    return thing("Job", name, {"parallelism": pods, "completions": pods, "template": template(cpu, **spec)})


def kueue(cpu=4, **spec):
    quota = {"name": "plain", "resources": [{"name": "cpu", "nominalQuota": cpu}]}
    groups = [{"coveredResources": ["cpu"], "flavors": [quota]}]
    return [
        thing("ResourceFlavor", "plain"),
        thing("ClusterQueue", "team", {"namespaceSelector": {}, "resourceGroups": groups, **spec}),
        thing("LocalQueue", "local", {"clusterQueue": "team"}),
    ]


def workload(name, count, priority=0):
    pod_sets = [{"count": count, "template": template()}]
    return thing("Workload", name, {"queueName": "local", "priority": priority, "podSets": pod_sets})


def queued(obj):
    return merge(obj, {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "local"}}})


def timed(obj, arrival=None, run_time=None):
    return merge(obj, {"metadata": {"annotations": {"pumice.dev/arrival": arrival, "pumice.dev/run-time": run_time}}})


def deleted(obj):
    return {**obj, "$patch": "delete"}
