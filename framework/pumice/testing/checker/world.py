"""The API's objects as the checker reads them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pumice.manifests import kinds
from pumice.testing.checker.amounts import Amounts, Json, amounts, dig, request_of, summed

Lister = Callable[[kinds.Kind], Mapping[str, Json]]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CRITICAL = ("system-cluster-critical", "system-node-critical")
_KUEUES_MARKS = ("kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/podset", "kueue.x-k8s.io/workload")


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


class Pod:
    def __init__(self, obj: Json, scheduler_names: frozenset[str]) -> None:
        meta, spec = obj["metadata"], obj["spec"]
        self.obj = obj
        self.uid: str = meta["uid"]
        self.namespace: str = meta["namespace"]
        self.key = f"{self.namespace}/{meta['name']}"
        self.labels: Json = dig(meta, "labels")
        self.marks = marks = {**self.labels, **dig(meta, "annotations")}
        owner = next((owner["uid"] for owner in dig(meta, "ownerReferences") if owner.get("controller")), self.uid)
        self.ours = spec.get("schedulerName") in scheduler_names
        group = marks.get("scheduling.k8s.io/group-name") or f"podgroup-{owner}"
        in_queue = self.ours and marks.keys().isdisjoint(_KUEUES_MARKS)
        self.job = f"{self.namespace}/{group}" if in_queue else ""
        """Empty for another scheduler's pod and for a Workload's."""
        self.role: str = marks.get("volcano.sh/task-spec", "")
        self.request: Amounts = request_of(spec)
        self.node: str = spec.get("nodeName") or ""
        self.phase: str = dig(obj, "status").get("phase", "Pending")
        self.deleting = bool(meta.get("deletionTimestamp"))
        self.gated = bool(spec.get("schedulingGates"))
        self.protected = marks.get("volcano.sh/preemptable") == "false"
        self.critical = self.namespace == "kube-system" or spec.get("priorityClassName") in _CRITICAL
        self.patient = spec.get("preemptionPolicy") == "Never"

        self.selector: Json = dig(spec, "nodeSelector")
        ports = [port for container in spec["containers"] for port in dig(container, "ports")]
        self.ports = frozenset(
            (port["hostPort"], port.get("protocol", "TCP")) for port in ports if port.get("hostPort")
        )
        terms = dig(spec, "affinity", "podAntiAffinity", _REQUIRED)
        plain = [t for t in terms if t.keys() == {"topologyKey", "labelSelector"} and _is_plain(t["labelSelector"])]
        self.avoids = [(term["topologyKey"], term["labelSelector"]["matchLabels"]) for term in plain]
        self.understood = not (
            len(plain) < len(terms)
            or dig(spec, "affinity").keys() - {"podAntiAffinity"}
            or any(port.get("hostIP") for port in ports)
            or any(spec.get(name) for name in ("topologySpreadConstraints", "resourceClaims", "volumes", "hostNetwork"))
            or any(spec.get(name) for name in ("initContainers", "resources"))
            or "volcano.sh/cooldown-time" in marks
        )
        """Whether the checker knows all the rules that bear on it."""
        rules = self.selector, sorted(self.ports), self.avoids, self.patient, self.protected, self.critical
        own = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "volcano.sh/task-index")
        self.shape = repr(
            (self.request, self.role, rules, [item for item in self.labels.items() if item[0] not in own])
        )
        """Pods of one job with equal shapes can stand in for each other."""

    def __repr__(self) -> str:
        return self.key


def _is_plain(selector: Json | None) -> bool:
    return bool(selector and selector.keys() == {"matchLabels"})


Seats = dict[Pod, str]
"""Node names by pod."""


@dataclass(eq=False)
class Job:
    key: str
    queue: str
    priority: int = 0
    minimum: int = 1
    role_minimums: Mapping[str, int] = field(default_factory=dict)
    group: Json = field(default_factory=dict)
    """Its PodGroup, if it has one."""
    patient: bool = False
    pods: list[Pod] = field(default_factory=list)

    @property
    def admitted(self) -> bool:
        return bool(dig(self.group, "status").get("phase", "Pending") != "Pending")

    @property
    def protected(self) -> bool:
        meta = dig(self.group, "metadata")
        return bool({**dig(meta, "labels"), **dig(meta, "annotations")}.get("volcano.sh/preemptable") == "false")

    @property
    def understood(self) -> bool:
        spec = dig(self.group, "spec")
        return not spec.get("subGroupPolicy") and "highestTierName" not in dig(spec, "networkTopology")

    def is_whole(self, seated: Iterable[Pod]) -> bool:
        roles = [pod.role for pod in seated] + [pod.role for pod in self.pods if pod.phase == "Succeeded"]
        return len(roles) >= self.minimum and all(roles.count(role) >= n for role, n in self.role_minimums.items())

    def among(self, seats: Seats) -> list[Pod]:
        return [pod for pod in self.pods if pod in seats]


class Queue:
    def __init__(self, obj: Json) -> None:
        spec = dig(obj, "spec")
        self.name: str = obj["metadata"]["name"]
        self.parent: str = "" if self.name == "root" else spec.get("parent") or "root"
        self.annotations: Json = dig(obj, "metadata", "annotations")
        self.weight: int = spec.get("weight", 1)
        self.reclaimable: bool = spec.get("reclaimable", True)
        self.open: bool = dig(obj, "status").get("state", "Open") == "Open"
        self.deserved = amounts(spec.get("deserved"))
        self.capability = amounts(spec.get("capability"))
        self.guarantee = amounts(dig(spec, "guarantee", "resource"))


class Node:
    def __init__(self, obj: Json) -> None:
        self.name: str = obj["metadata"]["name"]
        self.labels: Json = dig(obj, "metadata", "labels")
        self.allocatable = amounts(dig(obj, "status", "allocatable"))
        self.understood = not (dig(obj, "spec", "taints") or dig(obj, "spec", "unschedulable"))


class World:
    """One moment of the API, on which the checker then replays the scheduler's decisions."""

    def __init__(self, listed: Lister, pods: Iterable[Pod]) -> None:
        self.listed = listed
        self.nodes = {name: Node(obj) for name, obj in listed(kinds.NODE).items()}
        self.queues = {name: Queue(obj) for name, obj in listed(kinds.QUEUE).items()}
        self.total = summed(node.allocatable for node in self.nodes.values())
        self.pods = {pod.key: pod for pod in pods}
        self.jobs = {key: self._job(key, group) for key, group in listed(kinds.POD_GROUP).items()}
        self.seats: Seats = {}
        """The pods that hold a node and will stay, or that have claimed one."""
        self.leaving: Seats = {}
        for pod in self.pods.values():
            if pod.job and pod.job not in self.jobs:
                queue = pod.marks.get("scheduling.volcano.sh/queue-name", "default")
                self.jobs[pod.job] = Job(pod.job, queue, pod.obj["spec"].get("priority") or 0)
            if pod.job:
                self.jobs[pod.job].pods.append(pod)
            if pod.node and pod.phase not in ("Succeeded", "Failed"):
                (self.leaving if pod.deleting else self.seats)[pod] = pod.node

    def waiting(self, job: Job) -> list[Pod]:
        pods = (pod for pod in job.pods if pod.phase == "Pending" and not (pod.node or pod.deleting or pod.gated))
        return [pod for pod in pods if pod not in self.seats]

    def unborn(self, job: Job) -> list[Pod]:
        """The pods that a Volcano Job will get once it is admitted."""
        namespace = job.key.partition("/")[0]
        owners = (f"{namespace}/{owner['name']}" for owner in dig(job.group, "metadata", "ownerReferences"))
        pods = []
        for task in dig(self.listed(kinds.VOLCANO_JOB).get(next(owners, "")), "spec", "tasks"):
            for name in (f"{task.get('name')}-{index}" for index in range(min(task.get("replicas", 0), 16))):
                metadata = {**dig(task, "template", "metadata"), "name": name, "uid": name, "namespace": namespace}
                pods.append(pod := Pod({"metadata": metadata, "spec": task["template"]["spec"]}, frozenset()))
                pod.job, pod.role, pod.shape = job.key, task.get("name", ""), f"unborn {task.get('name')}"
        return pods

    def ancestry(self, queue: str) -> list[str]:
        """The queue, then each one above it, up to the root."""
        names: list[str] = []
        while queue in self.queues and queue not in names:
            names.append(queue)
            queue = self.queues[queue].parent
        return names

    def domains(self, job: Job) -> list[set[str]] | None:
        """The sets of nodes that a job with a hard network limit may be within."""
        limit = dig(job.group, "spec", "networkTopology")
        if not limit or limit.get("mode", "hard") != "hard" or "highestTierAllowed" not in limit:
            return None
        tiers = {name: obj["spec"]["tier"] for name, obj in self.listed(kinds.HYPER_NODE).items()}
        if limit["highestTierAllowed"] > max(tiers.values(), default=0):
            return None
        return [set(self._below(name, ())) for name, tier in tiers.items() if tier <= limit["highestTierAllowed"]]

    def _below(self, name: str, above: tuple[str, ...]) -> Iterator[str]:
        hyper_nodes = self.listed(kinds.HYPER_NODE)
        for member in () if name in above else dig(hyper_nodes[name], "spec", "members"):
            if member["type"] == "Node":
                yield from (node.name for node in self.nodes.values() if _selects(member, node.name, node.labels))
                continue
            for child in hyper_nodes:
                if _selects(member, child, {}):
                    yield from self._below(child, (*above, name))

    def _job(self, key: str, group: Json) -> Job:
        spec, classes = dig(group, "spec"), self.listed(kinds.PRIORITY_CLASS)
        default = next((obj for obj in classes.values() if obj.get("globalDefault")), {})
        chosen = classes.get(spec.get("priorityClassName", ""), default)
        minimum, roles = spec.get("minMember", 1), dig(spec, "minTaskMember")
        roles = roles if sum(roles.values()) <= minimum else {}  # As in Volcano, the smaller minimum wins.
        patient = chosen.get("preemptionPolicy") == "Never"
        return Job(key, spec.get("queue") or "default", chosen.get("value", 0), minimum, roles, group, patient)


def _selects(member: Json, name: str, labels: Json) -> bool:
    selector = dig(member, "selector")
    if "exactMatch" in selector:
        return bool(selector["exactMatch"]["name"] == name)
    if "regexMatch" in selector:
        try:
            return bool(re.search(selector["regexMatch"]["pattern"], name))
        except re.error:
            return False
    return bool(dig(selector, "labelMatch", "matchLabels").items() <= labels.items())
