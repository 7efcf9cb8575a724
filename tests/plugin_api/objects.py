"""Objects that the tests of the plugin API share."""

KUEUE_QUEUES = """
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: lab}, spec: {clusterQueue: lab}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 9}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: lab}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: any, resources: [{name: cpu, nominalQuota: 2}]}]}]
"""


def queued_job(name, *, urgent=False, **spec):
    """A Job of two pods, which takes all of the quota in KUEUE_QUEUES."""
    labels = {"kueue.x-k8s.io/queue-name": "lab"} | ({"kueue.x-k8s.io/priority-class": "urgent"} if urgent else {})
    container = {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": 1}}}
    template = {"spec": {"schedulerName": "pumice", "restartPolicy": "Never", "containers": [container]}}
    spec |= {"suspend": True, "parallelism": 2, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": labels}, "spec": spec}


def budget(app, min_available):
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": min_available}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
