"""Manifests with defaults, so that a test states only what matters to it."""

GROUP_NAME = "scheduling.k8s.io/group-name"
_VOLCANO = "scheduling.volcano.sh/v1beta1"


def node(name, cpu=8, gpu=0, labels=None, memory="64Gi"):
    room = {"cpu": str(cpu), "memory": memory, "pods": "110", **({"nvidia.com/gpu": str(gpu)} if gpu else {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    }


def pod_spec(cpu=1, gpu=0, memory="64Mi", **spec):
    gpus = {"nvidia.com/gpu": str(gpu)} if gpu else {}
    resources = {"requests": {"cpu": str(cpu), "memory": memory, **gpus}, "limits": gpus}
    return {
        "schedulerName": "pumice",
        "containers": [{"name": "main", "image": "pause", "resources": resources}],
        **spec,
    }


def pod(name, group=None, annotations=None, **spec):
    """`spec` takes the arguments of `pod_spec`."""
    annotations = {**({GROUP_NAME: group} if group else {}), **(annotations or {})}
    metadata = {"name": name, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**spec)}


def pod_group(name, size, **spec):
    return {"apiVersion": _VOLCANO, "kind": "PodGroup", "metadata": {"name": name}, "spec": {"minMember": size, **spec}}


def gang(name, size, queue="default", priority_class=None, **spec):
    """A PodGroup and its pods, NAME-0 and up."""
    priority = {"priorityClassName": priority_class} if priority_class else {}
    pods = [pod(f"{name}-{number}", name, **priority, **spec) for number in range(size)]
    return [pod_group(name, size, queue=queue, **priority), *pods]


def vcjob(name, tasks, **spec):
    template = {"spec": pod_spec(restartPolicy="Never", terminationGracePeriodSeconds=1)}
    spec["tasks"] = [{"name": task, "replicas": count, "template": template} for task, count in tasks.items()]
    return {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def queue(name, **spec):
    return {"apiVersion": _VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def priority_class(name, value):
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}
