"""The API's objects as the checker reads them."""

from collections.abc import Callable, Iterable, Mapping

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Json, amounts, dig, is_true, summed
from pumice.testing.checker.jobs import Job
from pumice.testing.checker.pods import REPLACES, SLICE_NAME, Placements, Pod

Lister = Callable[[kinds.Kind], Mapping[str, Json]]
"""Gives all objects of a kind, by key."""

MIN_RUNTIME = "pumice.dev/min-runtime"
_CONVERGE = "pumice.dev/converge"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_JOB_SET = kinds.Kind("jobset.x-k8s.io", "JobSet", "jobsets", ("v1alpha2",))
_JOB_SET_ALPHA = "alpha.jobset.sigs.k8s.io/"
_MOST_FUTURE_PODS = 16
"""Of one task. This is already more than brute force takes on."""


class Queue:
    """A Volcano Queue."""

    def __init__(self, obj: Json) -> None:
        spec = dig(obj, "spec")
        self.name: str = obj["metadata"]["name"]
        self.parent: str = "" if self.name == "root" else spec.get("parent") or "root"
        self.annotations: Json = dig(obj, "metadata", "annotations")
        self.converges: str = self.annotations.get(_CONVERGE, "").strip().lower()
        options = (key for key in self.annotations if key.startswith("pumice.dev/"))
        self.unknown_rule = next((key for key in options if key not in (_CONVERGE, MIN_RUNTIME)), None)
        self.weight: int = spec.get("weight", 1)
        self.priority: int = spec.get("priority", 0)
        self.reclaimable: bool = spec.get("reclaimable", True)
        self.open: bool = dig(obj, "status").get("state", "Open") == "Open"
        self.deserved = amounts(spec.get("deserved"))
        self.capability = amounts(spec.get("capability"))
        self.guarantee = amounts(dig(spec, "guarantee", "resource"))


class Node:
    """A Node: what it offers, and what keeps pods off it."""

    def __init__(self, obj: Json) -> None:
        self.name: str = obj["metadata"]["name"]
        self.uid: str = obj["metadata"]["uid"]
        self.labels: Json = dig(obj, "metadata", "labels")
        self.allocatable = amounts(dig(obj, "status", "allocatable"))
        if gpus := dig(obj, "metadata", "annotations").get("volcano.sh/node-vgpu-register"):
            self.allocatable.setdefault("volcano.sh/vgpu-memory-percentage", 100 * gpus.count(":"))
        self.features = set(dig(obj, "status", "declaredFeatures"))
        self.taints = [taint for taint in dig(obj, "spec", "taints") if taint["effect"] != "PreferNoSchedule"]
        """The taints that a new pod must tolerate. A cordon is one of them."""
        if dig(obj, "spec", "unschedulable"):
            self.taints.append(_CORDON)


class World:
    """The API's objects at one instant, on which the checker then replays the scheduler's decisions."""

    def __init__(
        self, listed: Lister, pods: Iterable[Pod], scheduler_names: frozenset[str], pools: Mapping[str, int]
    ) -> None:
        """`pools` are the counted pools, which a pod can draw on from any node."""
        self.listed = listed
        self.scheduler_names = scheduler_names
        self.nodes = {name: Node(obj) for name, obj in listed(kinds.NODE).items()}
        self.queues = {name: Queue(obj) for name, obj in listed(kinds.QUEUE).items()}
        self.pods = {pod.key: pod for pod in pods}
        if classes := listed(kinds.DEVICE_CLASS):
            self._add_extended_resources(classes)
        self.total = summed(node.allocatable for node in self.nodes.values()) | dict(pools)
        for node in self.nodes.values():
            node.allocatable |= pools
        self.jobs = {key: self._job(key, group) for key, group in listed(kinds.POD_GROUP).items()}
        self.workloads: dict[str, Job] = {}
        """The gang of each Workload that has pods for Pumice to place."""
        self.placements: Placements = {}
        """The pods that hold a node and will stay, or that have claimed one."""
        self.leaving: Placements = {}
        """The pods that still hold a node, but are being deleted or have been chosen as victims."""
        self.nominated: Placements = {pod: pod.nominated for pod in self.pods.values() if pod.nominated}
        slices = _present_slices(listed(kinds.WORKLOAD))
        for pod in self.pods.values():
            if pod.named_workload:
                first = dig(pod.obj, "metadata", "annotations").get(SLICE_NAME)
                pod.workload = slices.get(f"{pod.namespace}/{first}", pod.named_workload)
            if pod.job and pod.scheduling_group and pod.job not in self.jobs:
                self.jobs[pod.job] = self._scheduling_group(pod)
            if pod.job and pod.job not in self.jobs:
                queue = pod.tags.get("scheduling.volcano.sh/queue-name", "default")
                self.jobs[pod.job] = Job(pod.job, queue, pod.obj["spec"].get("priority") or 0)
            if pod.job:
                self.jobs[pod.job].pods.append(pod)
            if pod.workload and pod.workload not in self.workloads:
                self.workloads[pod.workload] = self.workload(pod.workload)
            if pod.workload:
                self.workloads[pod.workload].pods.append(pod)
            if pod.job and self._stops_others(pod):
                self.jobs[pod.job].stops_other_pods = True
            if pod.node and pod.phase not in ("Succeeded", "Failed"):
                (self.leaving if pod.deleting else self.placements)[pod] = pod.node
        for job in self.workloads.values():
            job.named_queue = self.queue_named_by(job.pods)

    def queue_named_by(self, pods: Iterable[Pod]) -> str:
        """The Volcano Queue in which the pods of a Workload count."""
        names = set()
        for pod in pods:
            group = self.jobs.get(f"{pod.namespace}/{pod.tags.get('scheduling.k8s.io/group-name')}")
            names.add(group.queue if group and group.group else pod.tags.get("scheduling.volcano.sh/queue-name", ""))
        return max(names.intersection(self.queues), default="")

    def gangs(self) -> list[Job]:
        return [*self.jobs.values(), *self.workloads.values()]

    def gangs_of(self, pods: Iterable[Pod]) -> list[Job]:
        found = (self.jobs.get(pod.job) or self.workloads.get(pod.workload) for pod in pods)
        return [job for job in dict.fromkeys(found) if job]

    def waiting(self, job: Job) -> list[Pod]:
        """The pods of a job that are ready to be placed and are not."""
        pods = (pod for pod in job.pods if pod.phase == "Pending" and not (pod.node or pod.deleting or pod.gated))
        return [pod for pod in pods if pod not in self.placements]

    def future_pods(self, job: Job) -> list[Pod]:
        """The pods that a Volcano Job will get once it is admitted."""
        namespace = job.namespace
        owners = (f"{namespace}/{owner['name']}" for owner in dig(job.group, "metadata", "ownerReferences"))
        pods = []
        for task in dig(self.listed(kinds.VOLCANO_JOB).get(next(owners, "")), "spec", "tasks"):
            role, size = task.get("name", ""), dig(task, "partitionPolicy").get("partitionSize")
            for index in range(min(task.get("replicas", 0), _MOST_FUTURE_PODS)):
                labels = {"volcano.sh/task-spec": role} | (
                    {"volcano.sh/partition-id": str(index // size)} if size else {}
                )
                pods.append(pod := Pod.from_template(task["template"], f"{namespace}/{role}-{index}", labels))
                pod.job = job.key
        return pods

    def ancestry(self, queue: str) -> list[str]:
        """The queue, then each one above it, up to the root."""
        names: list[str] = []
        while queue in self.queues and queue not in names:
            names.append(queue)
            queue = self.queues[queue].parent
        return names

    def _stops_others(self, pod: Pod) -> bool:
        for owner in (each for each in dig(pod.obj, "metadata", "ownerReferences") if each["kind"] == "Job"):
            key = f"{pod.namespace}/{owner['name']}"
            spec = dig(self.listed(kinds.VOLCANO_JOB).get(key), "spec")
            policies = [policy for holder in (spec, *dig(spec, "tasks")) for policy in dig(holder, "policies")]
            events = {event for policy in policies for event in (policy.get("event"), *dig(policy, "events"))}
            if (
                events & {"PodEvicted", "*"}
                or dig(self.listed(kinds.BATCH_JOB).get(key), "spec").get("backoffLimit") == 0
            ):
                return True
        return False

    def _add_extended_resources(self, classes: Mapping[str, Json]) -> None:
        """Give nodes the most that DeviceClasses could serve. Devices are checked as claims are written."""
        names = {dig(each, "spec").get("extendedResourceName") for each in classes.values()} - {None}
        names |= {f"deviceclass.resource.kubernetes.io/{name}" for name in classes}
        asking = [pod for pod in self.pods.values() if not names.isdisjoint(pod.request)]
        for pod in asking:
            pod.unknown_rule = pod.unknown_rule or "a resource claim"
        slices = [dig(each, "spec") for each in self.listed(kinds.RESOURCE_SLICE).values()]
        for node in self.nodes.values() if asking else ():
            near = (each for each in slices if each.get("nodeName") in (None, node.name))
            most = sum(
                1024 if one.get("allowMultipleAllocations") else 1 for each in near for one in dig(each, "devices")
            )
            node.allocatable |= {name: most for name in names if not node.allocatable.get(name)}

    def _job(self, key: str, group: Json) -> Job:
        spec, classes = dig(group, "spec"), self.listed(kinds.PRIORITY_CLASS)
        default = next((obj for obj in classes.values() if obj.get("globalDefault")), {})
        chosen = classes.get(spec.get("priorityClassName", ""), default)
        minimum, roles = spec.get("minMember", 1), dig(spec, "minTaskMember")
        roles = roles if sum(roles.values()) <= minimum else {}  # As in Volcano, the smaller minimum wins.
        never_preempts = chosen.get("preemptionPolicy") == "Never"
        admitted = dig(group, "status").get("phase", "Pending") != "Pending"
        return Job(
            key, spec.get("queue") or "default", chosen.get("value", 0), minimum, roles, group, never_preempts, admitted
        )

    def _scheduling_group(self, pod: Pod) -> Job:
        """The gang of one of Kubernetes' own PodGroups, still without its pods."""
        group = self.listed(kinds.SCHEDULING_GROUP).get(f"{pod.namespace}/{pod.scheduling_group}", {})
        own, annotations = dig(group, "spec"), dig(group, "metadata", "annotations")
        spec = {
            "minMember": dig(own, "schedulingPolicy", "gang").get("minCount", 1),
            "queue": (pod.tags | annotations).get("scheduling.volcano.sh/queue-name"),
            "priorityClassName": own.get("priorityClassName") or pod.obj["spec"].get("priorityClassName", ""),
        }
        meta = {"creationTimestamp": pod.obj["metadata"]["creationTimestamp"], "annotations": annotations}
        job = self._job(pod.job, {"metadata": meta, "spec": spec, "status": {"phase": "Inqueue"}})
        job.never_preempts |= own.get("preemptionPolicy") == "Never"
        job.goes_whole = own.get("disruptionMode") in ("PodGroup", {"all": {}})
        unserved = dig(own, "schedulingConstraints", "topology") or own.get("parentCompositePodGroupName")
        job.is_served = bool(group) and not unserved and "workloadRef" not in pod.obj["spec"]
        return job

    def workload(self, key: str) -> Job:
        """A Workload as a gang, still without its pods.

        The minimum is all that it still holds of the pod sets that Pumice places and that start at once.
        """
        obj = self.listed(kinds.WORKLOAD).get(key, {})
        later = dig(obj, "metadata", "annotations").get("pumice.dev/starts-later", "submitter").split(",")
        given = {each["name"]: each.get("count") for each in dig(obj, "status", "admission", "podSetAssignments")}
        back = {each["name"]: each["count"] for each in dig(obj, "status", "reclaimablePods")}
        counts = {
            each["name"]: min(given.get(each["name"]) or count, count - back.get(each["name"], 0))
            for each in dig(obj, "spec", "podSets")
            for count in (each.get("count", 1),)
            if each["name"] not in later and each["template"]["spec"].get("schedulerName") in self.scheduler_names
        }
        counts |= {name: min(counts[name], pods) for name, pods in self._first_pods(obj).items() if name in counts}
        admitted = is_true(obj, "Admitted") and not (is_true(obj, "Evicted") or is_true(obj, "Finished"))
        roles = counts if len(dig(obj, "spec", "podSets")) > 1 else {}
        return Job(key, "", 0, sum(counts.values()), roles, obj, admitted=admitted)

    def _first_pods(self, workload: Json) -> dict[str, int]:
        """For the Workload of a JobSet: how many pods exist at the start, of each pod set that is not made at once."""
        first = {}
        for owner in (each for each in dig(workload, "metadata", "ownerReferences") if each["kind"] == _JOB_SET.name):
            job_set = self.listed(_JOB_SET).get(f"{workload['metadata']['namespace']}/{owner['name']}")
            in_order = dig(job_set, "spec", "startupPolicy").get("startupPolicyOrder") == "InOrder"
            for index, part in enumerate(dig(job_set, "spec", "replicatedJobs")):
                places = job_set, dig(part, "template"), dig(part, "template", "spec", "template")
                keys = {key for place in places for key in dig(place, "metadata", "annotations")}
                if part.get("dependsOn") or (in_order and index):
                    first[part["name"]] = 0
                elif f"{_JOB_SET_ALPHA}exclusive-topology" in keys and f"{_JOB_SET_ALPHA}node-selector" not in keys:
                    first[part["name"]] = part.get("replicas", 1)
        return first


def _present_slices(workloads: Mapping[str, Json]) -> dict[str, str]:
    """The Workload that has the pods of each elastic job that has grown, by the job's first Workload."""
    unfinished = {key: obj for key, obj in workloads.items() if not is_true(obj, "Finished")}
    notes = {key: dig(obj, "metadata", "annotations") for key, obj in unfinished.items()}
    return {
        f"{key.partition('/')[0]}/{each[SLICE_NAME]}": key
        for key, each in notes.items()
        if SLICE_NAME in each and each.get(REPLACES) not in unfinished
    }
