"""Pods that wait by themselves: one alone, a pod group, those of a StatefulSet, or a job's group.

Pods cannot be suspended. They wait unplaced until they are released, and stopping them means deleting them.
"""

import hashlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from pumice.controllers.base import Effect
from pumice.controllers.integrations import workloads
from pumice.controllers.integrations.managed_job import ManagedJob
from pumice.controllers.integrations.resized_pods import covering
from pumice.controllers.integrations.templates import PodSetInfo
from pumice.errors import InputError
from pumice.manifests.job_kinds import Ending, Find, GroupedJobKind, PodSet, read_job
from pumice.manifests.kinds import POD, Object
from pumice.manifests.kueue.names import POD_SET, PREFIX, QUEUE_NAME, ROLE_HASH, SERVING, STARTS_LATER
from pumice.manifests.kueue.pod_marks import (
    ADMISSION_GATE,
    MAIN,
    NODE_SELECTOR,
    OWN_WORKLOAD,
    PREBUILT,
    TOPOLOGY_GATE,
    annotation_or_label,
    gates_without,
    is_released,
)
from pumice.manifests.kueue.ranks import pod_set_places
from pumice.manifests.meta import (
    annotations_of,
    controller_reference,
    is_deleting,
    key_of,
    labels_of,
    spec_of,
    status_of,
)
from pumice.manifests.pod_status import has_ended, has_succeeded, is_live, is_ready
from pumice.manifests.problems import annotation_path
from pumice.manifests.scheduling_groups import SchedulingGroup, scheduling_group_of
from pumice.manifests.writes import Event, delete, difference, patch

TOTAL = f"{PREFIX}pod-group-total-count"
_FAST = f"{PREFIX}pod-group-fast-admission"
RETRIABLE = f"{PREFIX}retriable-in-group"
_IS_GROUP = f"{PREFIX}is-group-workload"
_RESIZABLE = ("containers", "initContainers")
_GROUP_INDEX = f"{PREFIX}component-workload-index"


def _shared_reference(pod: Object) -> Object:
    """An owner reference to one of several pods, none of which is the controller."""
    reference = controller_reference(pod)
    return {field: reference[field] for field in ("apiVersion", "kind", "name", "uid")}


def _has_grown(pod: Object, pod_set: Object) -> bool:
    specs = spec_of(pod), pod_set["template"]["spec"]
    return workloads.is_larger(*({field: spec.get(field) or [] for field in _RESIZABLE} for spec in specs))


def all_ready(pods: Iterable[Object], counts: Mapping[str, int]) -> bool:
    return sum(is_ready(pod) and not has_ended(pod) for pod in pods) >= sum(counts.values())


def group_size(name: str, pods: Iterable[Object]) -> int:
    """How many pods a group is to have, according to those that it has."""
    texts = sorted({annotations_of(pod).get(TOTAL, "") for pod in pods})
    if len(texts) > 1 or not (texts[0].isdecimal() and len(texts[0]) < 10 and int(texts[0])):
        said = " and ".join(repr(text[:20]) for text in texts[:3])
        raise InputError(f"{annotation_path(TOTAL)}: it must be the size of group {name!r} on all its pods, not {said}")
    return int(texts[0])


class WaitingPods(ManagedJob):
    """Pods that share a Workload, and are released one by one into the room that it was admitted with."""

    charged_by_template = False
    """The pod sets come from the owner's templates, which lack what the API server adds to each pod."""

    def __init__(self, name: str, queue: str, obj: Object, pods: list[Object], workload: Object | None) -> None:
        """`obj` has the labels: the first pod, or its Deployment or StatefulSet."""
        self.name, self.queue, self.obj, self.pods, self.workload = name, queue, obj, pods, workload
        self.live = list(filter(is_live, pods))
        self.prebuilt = bool(annotation_or_label(obj, PREBUILT))
        self.owners = self.read_owners()

    @abstractmethod
    def read_owners(self) -> list[Object]: ...

    @abstractmethod
    def role_of(self, pod: Object) -> str:
        """The name of the pod's pod set."""

    def is_started(self) -> bool:
        return any(map(is_released, self.live))

    def is_active(self) -> bool:
        return self.is_started()

    def is_ready(self, counts: Mapping[str, int]) -> bool:
        return all_ready(self.live, counts)

    def reclaimable(self) -> Mapping[str, int]:
        return {}

    def start(self, infos: Callable[[], Mapping[str, PodSetInfo]], message: str) -> list[Effect]:
        if not (waiting := [pod for pod in self.live if not is_released(pod)]):
            return []
        by_name, grown = infos(), self.grown_pods
        places = Counter(workloads.held_counts(self.workload or {}))
        places.subtract(self.role_of(pod) for pod in self.live if is_released(pod))
        effects: list[Effect] = []
        selectors = self._topology_selectors([pod for pod in waiting if key_of(pod) not in grown])
        for pod in sorted(waiting, key=lambda pod: key_of(pod) not in selectors):
            role = self.role_of(pod)
            if places[role] > 0 and key_of(pod) not in grown:
                places[role] -= 1
                changes = release(pod, by_name[role], selectors.get(key_of(pod)))
                effects.append(patch(POD, pod, changes, unchanged=True, events=[Event(pod, "Started", message)]))
            else:
                effects += self.reject_excess(pod)
        return effects

    @cached_property
    def grown_pods(self) -> dict[str, Object]:
        """By key, the pods that request more than their pod set is charged for, as after a resize in place."""
        if self.prebuilt or not self.workload:
            return {}
        charged = {each["name"]: each for each in spec_of(self.workload)["podSets"]}
        return {
            key_of(pod): pod
            for pod in self.live
            if (pod_set := charged.get(self.role_of(pod)))
            and covering(pod_set, [pod], stated_only=self.charged_by_template) is not pod_set
        }

    def _covering_waiting(self, pod_sets: list[Object]) -> list[Object]:
        """The pod sets, made large enough for the pods that still wait."""
        waiting = [] if self.prebuilt else [pod for pod in self.live if not is_released(pod)]
        return [
            covering(each, [pod for pod in waiting if self.role_of(pod) == each["name"]], stated_only=True)
            for each in pod_sets
        ]

    def _topology_selectors(self, waiting: list[Object]) -> dict[str, dict[str, str]]:
        """By key, the node selector of the place that each of these pods has in the `topologyAssignment`, if any."""
        selectors: dict[str, dict[str, str]] = {}
        for role, places in pod_set_places(self.workload or {}).items():
            members = [pod for pod in waiting if self.role_of(pod) == role]
            found = places.selectors(
                members, places.members(filter(is_released, self.live)), self.spare_ranks.get(role, ())
            )
            selectors |= {key_of(pod): selector for pod, selector in found}
        return selectors

    def reject_excess(self, pod: Object) -> list[Effect]:
        """Deal with a pod that the admission has no room for."""
        return []

    def stop(self, workload: Object | None, message: str) -> list[Effect]:
        # As in Kueue, deleting a Workload is the way to end all its pods, those that wait too.
        owner_uids = (
            {owner["uid"] for owner in workload["metadata"].get("ownerReferences") or ()}
            if workload and is_deleting(workload)
            else ()
        )
        leaving = (pod for pod in self.live if is_released(pod) or pod["metadata"]["uid"] in owner_uids)
        return [delete(POD, pod, events=[Event(pod, "Stopped", message)]) for pod in leaving]


class LonePod(WaitingPods):
    """One pod with a Workload of its own."""

    def read_owners(self) -> list[Object]:
        return [controller_reference(self.pods[0])]

    def role_of(self, pod: Object) -> str:
        return MAIN

    def read_pod_sets(self) -> list[Object] | None:
        """A pod can be resized in place. One that has grown needs more than its Workload says."""
        if self.workload and (self.prebuilt or not _has_grown(self.pods[0], spec_of(self.workload)["podSets"][0])):
            return list(spec_of(self.workload)["podSets"])
        return [workloads.pod_set(MAIN, self.pods[0], 1)]

    def ending(self) -> Ending | None:
        pod = self.pods[0]
        if has_ended(pod):
            return Ending(has_succeeded(pod), status_of(pod).get("message", ""))
        return Ending(False, "The pod is being deleted") if is_deleting(pod) else None


class NamedGroup(WaitingPods):
    """The pods that share a `kueue.x-k8s.io/pod-group-name`, with one Workload."""

    def read_owners(self) -> list[Object]:
        return [_shared_reference(pod) for pod in self.pods if not is_deleting(pod)]

    @cached_property
    def total(self) -> int:
        return group_size(self.name, self.pods)

    @cached_property
    def _roles(self) -> dict[object, str]:
        pod_sets = spec_of(self.workload)["podSets"] if self.workload else ()
        return {workloads.shape_of(each["template"]): each["name"] for each in pod_sets}

    def role_of(self, pod: Object) -> str:
        if role := labels_of(pod).get(POD_SET) or annotations_of(pod).get(ROLE_HASH):
            return role
        shape = workloads.shape_of(pod)
        return self._roles.get(shape) or hashlib.sha256(repr(shape).encode()).hexdigest()[:8]

    def annotations(self) -> dict[str, str]:
        one_by_one = annotations_of(self.pods[0]).get(_FAST) == "true"
        later = {STARTS_LATER: ",".join(each["name"] for each in self.pod_sets or ())} if one_by_one else {}
        return {_IS_GROUP: "true"} | later

    def read_pod_sets(self) -> list[Object] | None:
        if self.workload:
            return list(spec_of(self.workload)["podSets"])
        return self._pod_sets_of([pod for pod in self.pods if is_live(pod) or has_succeeded(pod)])

    def _pod_sets_of(self, members: list[Object]) -> list[Object] | None:
        if len(queues := sorted({labels_of(pod).get(QUEUE_NAME, self.queue) for pod in members})) > 1:
            raise InputError(f"the pods of group {self.name!r} name different queues: {', '.join(queues)}")
        if members and annotations_of(members[0]).get(_FAST) == "true":
            return [workloads.pod_set(self.role_of(members[0]), members[0], self.total)]
        if len(members) < self.total:
            return None
        roles: dict[str, list[Object]] = {}
        for pod in members[: self.total]:
            roles.setdefault(self.role_of(pod), []).append(pod)
        return [covering(workloads.pod_set(role, pods[0], len(pods)), pods) for role, pods in sorted(roles.items())]

    def ending(self) -> Ending | None:
        if self.live or self._serves():
            return None
        succeeded = sum(map(has_succeeded, self.pods))
        if succeeded >= self.total or any(annotations_of(pod).get(RETRIABLE) == "false" for pod in self.pods):
            return Ending(succeeded >= self.total, f"Pods succeeded: {succeeded}/{self.total}.")
        return None

    def reclaimable(self) -> Mapping[str, int]:
        if self._serves():
            return {}
        done = Counter(self.role_of(pod) for pod in self.pods if has_succeeded(pod))
        # A pod that succeeded stays done when it is deleted.
        return done | Counter(workloads.reclaimed(self.workload) if self.workload else {})

    def reject_excess(self, pod: Object) -> list[Effect]:
        message = f"Group {self.name!r} was admitted without room for another pod like this one"
        return [delete(POD, pod, events=[Event(pod, "ExcessPodDeleted", message)])]

    def _serves(self) -> bool:
        return annotations_of(self.pods[0]).get(SERVING) == "true"


class GangPods(NamedGroup):
    """The pods that share a `spec.schedulingGroup`. Its `minCount` of them have one Workload, and so start together.

    The others get Workloads of their own once those have nodes. `group` is Kubernetes' PodGroup, if it exists.
    """

    def __init__(
        self, name: str, queue: str, obj: Object, pods: list[Object], workload: Object | None, group: Object | None
    ) -> None:
        self._group = group
        super().__init__(name, queue, obj, pods, workload)

    @cached_property
    def total(self) -> int:
        if self.workload and status_of(self.workload).get("admission"):
            return sum(each["count"] for each in spec_of(self.workload)["podSets"])
        what = f"its schedulingGroup {scheduling_group_of(self.pods[0])}"
        if not self._group:
            raise InputError(f"{what} does not exist")
        policy = SchedulingGroup.read(self._group)
        if policy.unserved_field:
            raise InputError(f"{what} has {policy.unserved_field}, which is not served")
        return policy.min_count

    def read_pod_sets(self) -> list[Object] | None:
        if self.workload and (status_of(self.workload).get("admission") or len(self.live) < self.total):
            return list(spec_of(self.workload)["podSets"])
        return self._pod_sets_of(self.live)

    def read_owners(self) -> list[Object]:
        """Only the pods that keep this Workload, so that it does not outlive them."""
        keeping = list(filter(is_released, self.live)) or (self.live[: self.total] if self._group else [])
        return list(map(_shared_reference, keeping))

    def ending(self) -> Ending | None:
        """As a lone pod's, its quota is not kept for a replacement that may never come."""
        succeeded = sum(map(has_succeeded, self.pods))
        return None if self.live else Ending(succeeded == len(self.pods), f"Pods succeeded: {succeeded}.")

    def reject_excess(self, pod: Object) -> list[Effect]:
        marked = {"metadata": {"annotations": {OWN_WORKLOAD: "true"}}}
        return [patch(POD, pod, marked, unchanged=True)] if self._has_nodes else []

    @cached_property
    def _has_nodes(self) -> bool:
        return self.is_started() and all(spec_of(pod).get("nodeName") for pod in filter(is_released, self.live))


class StatefulPods(WaitingPods):
    """The pods of one StatefulSet, with one Workload. `obj` is the StatefulSet."""

    charged_by_template = True

    def read_owners(self) -> list[Object]:
        held = self.workload["metadata"].get("ownerReferences") if self.workload else None
        return [] if held else [controller_reference(self.obj)]

    def role_of(self, pod: Object) -> str:
        return str(spec_of(self.workload)["podSets"][0]["name"]) if self.workload else MAIN

    def annotations(self) -> dict[str, str]:
        in_order = spec_of(self.obj).get("podManagementPolicy") != "Parallel"
        return {_IS_GROUP: "true"} | ({STARTS_LATER: self.role_of(self.obj)} if in_order else {})

    def read_pod_sets(self) -> list[Object] | None:
        spec = spec_of(self.obj)
        role, count = self.role_of(self.obj), spec.get("replicas", 1)
        if not (count and (self.workload or self.live)):
            return None
        return self._covering_waiting([workloads.pod_set(role, spec["template"], count, place="spec.template.spec")])

    def ending(self) -> Ending | None:
        return Ending(False, "The StatefulSet is being deleted") if is_deleting(self.obj) else None


class JobGroup(WaitingPods):
    """One group of a job of a `GroupedJobKind`, with one Workload. `obj` is the job."""

    charged_by_template = True

    def __init__(
        self,
        name: str,
        queue: str,
        obj: Object,
        pods: list[Object],
        workload: Object | None,
        *,
        job_kind: GroupedJobKind,
        find: Find,
    ) -> None:
        super().__init__(name, queue, obj, pods, workload)
        self.job_kind, self._find = job_kind, find
        self.index = labels_of(pods[0]).get(job_kind.group_label, "0") if pods else group_index_of(workload)

    @property
    def is_wanted(self) -> bool:
        """Whether the job is to have this group. During a rolling update it may have more."""
        return self.index.isdecimal() and int(self.index[:10]) < self.job_kind.groups(self.obj)

    @cached_property
    def _read(self) -> tuple[Object, Sequence[PodSet]]:
        return read_job(self.job_kind, self.obj, self._find)

    def read_owners(self) -> list[Object]:
        held = self.workload["metadata"].get("ownerReferences") if self.workload else None
        return [] if held else [controller_reference(self.obj)]

    def role_of(self, pod: Object) -> str:
        marked = labels_of(pod).get(POD_SET) or annotations_of(pod).get(ROLE_HASH)
        return marked or self.job_kind.pod_set_of(self.obj, pod)

    def annotations(self) -> dict[str, str]:
        later = ",".join(part.name for part in self._read[1] if part.starts_later)
        return {_IS_GROUP: "true", _GROUP_INDEX: self.index} | ({STARTS_LATER: later} if later else {})

    def read_pod_sets(self) -> list[Object] | None:
        """A running group keeps its pod sets until a rolling update reaches it."""
        if self.workload and self.live and all(map(is_released, self.live)):
            return list(spec_of(self.workload)["podSets"])
        if not (self.workload or self.live):
            return None
        return self._covering_waiting(workloads.job_pod_sets(*self._read, self.workload))

    def ending(self) -> Ending | None:
        return Ending(False, f"The {self.obj['kind']} is being deleted") if is_deleting(self.obj) else None


def group_index_of(workload: Object | None) -> str:
    """The index of the job's group that a Workload is for; empty if it is for none."""
    return annotations_of(workload).get(_GROUP_INDEX, "") if workload else ""


def release(pod: Object, info: PodSetInfo, place: Mapping[str, str] | None = None) -> Object:
    """The patch that lets a pod be placed. `place` is the node selector of its place in a `topologyAssignment`."""
    new = info.applied_to(pod)
    if place:
        new["spec"]["nodeSelector"] = {**(new["spec"].get("nodeSelector") or {}), **place}
    spec, selector = new["spec"], spec_of(pod).get("nodeSelector") or {}
    # Only a pod that has a gate can get another node selector, and none can get another gate.
    has_gate = bool(spec_of(pod).get("schedulingGates"))
    spec.pop("schedulingGates", None)
    if has_gate:
        spec["schedulingGates"] = gates_without(pod, ADMISSION_GATE, *[TOPOLOGY_GATE] * bool(place))
    elif added := [f"{key}={value}" for key, value in (spec.get("nodeSelector") or {}).items() if key not in selector]:
        new["metadata"]["annotations"][NODE_SELECTOR] = ",".join(added)
    changes = difference(pod, new)
    if not has_gate:
        changes.get("spec", {}).pop("nodeSelector", None)
    return changes
