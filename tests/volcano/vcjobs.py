"""Builders for Volcano Jobs, and a kubelet's part in a test."""

from pumice.manifests import kinds


def task(name="worker", replicas=2, cpu=1, pod=None, **fields):
    container = {"name": "main", "image": "trainer", "resources": {"requests": {"cpu": str(cpu)}}}
    spec = {"containers": [container], "restartPolicy": "Never", **(pod or {})}
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, **fields}


def vcjob(*tasks, name="job", **spec):
    spec = {"tasks": list(tasks or [task()]), **spec}
    return {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def command(action, name="job", kind="Job"):
    group = "batch.volcano.sh/v1alpha1" if kind == "Job" else "scheduling.volcano.sh/v1beta1"
    target = {"apiVersion": group, "kind": kind, "name": name, "uid": "any"}
    metadata = {"generateName": f"{name}-"}
    return {
        "apiVersion": "bus.volcano.sh/v1alpha1",
        "kind": "Command",
        "metadata": metadata,
        "action": action,
        "target": target,
    }


def status(cluster, name="job"):
    return cluster.simulation.api.get(kinds.VOLCANO_JOB, f"default/{name}")["status"]


def phase(cluster, name="job"):
    return status(cluster, name)["state"]["phase"]


def retries(cluster):
    return status(cluster).get("retryCount", 0)


def group_spec(cluster):
    groups = cluster.simulation.api.all(kinds.POD_GROUP)
    return next(group["spec"] for key, group in groups.items() if key.startswith("default/job-"))


def names(cluster, kind):
    return sorted(obj["metadata"]["name"] for obj in cluster.simulation.api.all(kind).values())


def uids(cluster):
    """Of the pods, by their names without the Job's."""
    pods = (pod["metadata"] for pod in cluster.simulation.api.all(kinds.POD).values())
    return {meta["name"].removeprefix("job-"): meta["uid"] for meta in pods}


def replaced(cluster, before):
    return {name for name, uid in uids(cluster).items() if before.get(name) != uid}


def set_status(cluster, pod, **fields):
    held = cluster.get(f"job-{pod}", "Pod")
    cluster.simulation.api.set_status(kinds.POD, held, held["status"] | fields)


def end(cluster, *pods, code=0):
    for pod in pods:
        container = {"name": "main", "ready": False, "state": {"terminated": {"exitCode": code}}}
        set_status(cluster, pod, phase="Failed" if code else "Succeeded", containerStatuses=[container])
