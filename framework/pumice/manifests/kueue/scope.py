"""Which jobs and pods wait for Kueue's quota, and the Workload that each pod belongs to.

A pod need not have passed a webhook, so the answer may lie with its owners. Only the topmost owner that names a
queue counts. A job has one Workload, or one for each of its groups. A StatefulSet or a pod group has one for all its
pods, and any other pod its own.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from pumice.errors import InputError
from pumice.manifests.job_kinds import GroupedJobKind, JobKind, PodSet, field_at, read_job
from pumice.manifests.kinds import (
    DEPLOYMENT,
    LOCAL_QUEUE,
    NAMESPACE,
    POD,
    SCHEDULING_GROUP,
    STATEFUL_SET,
    WORKLOAD,
    Kind,
    Object,
)
from pumice.manifests.kueue.config import AdmissionArgs
from pumice.manifests.kueue.names import POD_GROUP_NAME, POD_SET, QUEUE_NAME, ROLE_HASH, SLICE_NAME, WORKLOAD_NAME
from pumice.manifests.kueue.pod_marks import (
    MAIN,
    MANAGED,
    OWN_WORKLOAD,
    PREBUILT,
    annotation_or_label,
    by_workload,
    is_gated,
    is_released,
    node_labels_of,
)
from pumice.manifests.kueue.slices import current_key
from pumice.manifests.meta import annotations_of, api_group_of, controller_of, key_of, labels_of, spec_of
from pumice.manifests.pods import GROUP_NAME
from pumice.manifests.pods import QUEUE_NAME as VOLCANO_QUEUE
from pumice.manifests.scheduling_groups import scheduling_group_of
from pumice.manifests.store import Store
from pumice.model.resources import EMPTY
from pumice.model.selectors import Requirement, Selector
from pumice.model.values import parse_time

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_USUAL_NAMESPACES = Selector((Requirement(_NAMESPACE_NAME, "NotIn", ("kube-system", "kueue-system")),))
_DEEPEST_OWNER = 10
_UNREADABLE = (InputError, AttributeError, KeyError, TypeError, ValueError)
"""What a `JobKind` may raise on a job of the wrong shape. The job's controller reports that."""


class Membership(NamedTuple):
    """The Workload and the pod set that a pod belongs to."""

    workload: str
    """The Workload's key. The Workload may not exist yet."""
    pod_set: str
    released: bool = True
    """False until the pod has been told of the admission; it must not be placed before."""
    node_labels: Mapping[str, str] = EMPTY
    """The labels that the pod's node must have, besides what the pod's spec asks for."""


class Owner(NamedTuple):
    """An object, with its kind: a pod, or one of its owners."""

    kind: Kind
    obj: Object


class _Address(NamedTuple):
    """Where to find an object that an owner reference names."""

    group: str
    kind: str
    key: str


def workload_name(kind: Kind, owner: Object) -> str:
    """The name that Kueue gives the Workload of a job or a pod."""
    meta = owner["metadata"]
    identity = "\n".join((kind.name, kind.group, meta["name"], meta["uid"]))
    digest = hashlib.sha1(identity.encode(), usedforsecurity=False).hexdigest()
    return f"{kind.name.lower()}-{meta['name']}"[:247] + f"-{digest[:5]}"


def gang_workload_name(group: str) -> str:
    """The name of the Workload for the minimum of one of Kubernetes' PodGroups. The group may not exist yet."""
    return workload_name(SCHEDULING_GROUP, {"metadata": {"name": group, "uid": ""}})


def group_workload_name(kind: Kind, job: Object, index: str) -> str:
    """The name that Kueue gives the Workload of one group of a job."""
    return workload_name(kind, {"metadata": {**job["metadata"], "name": f"{job['metadata']['name']}-{index}"}})


def gang_of(pod: Object) -> str:
    """The `schedulingGroup` whose Workload a plain pod shares; empty if none.

    Kueue gives each pod its own. Its webhook, unlike Pumice's, leaves a role hash on them.
    """
    group, annotations = scheduling_group_of(pod), annotations_of(pod)
    if not group or OWN_WORKLOAD in annotations or (MANAGED in labels_of(pod) and ROLE_HASH in annotations):
        return ""
    return group if annotations.get(WORKLOAD_NAME) in (None, gang_workload_name(group)) else ""


def _owner_address(obj: Object) -> _Address | None:
    """The address of an object's controller. A Deployment's ReplicaSet is skipped by its name."""
    if not (owner := controller_of(obj)):
        return None
    kind, name = owner.get("kind", ""), owner.get("name", "")
    if kind == "ReplicaSet" and (revision := labels_of(obj).get("pod-template-hash")):
        kind, name = DEPLOYMENT.name, name.removesuffix(f"-{revision}")
    return _Address(api_group_of(owner), kind, f"{obj['metadata'].get('namespace')}/{name}")


def framework_name(group: str, kind: str) -> str:
    """Kueue's name for the integration of a kind: "batch/job", "ray.io/rayjob", "pod", "deployment" and so on."""
    return kind.lower() if group in ("", "apps") else f"{group}/{kind.lower()}"


def _framework_names(group: str, kind: str) -> tuple[str, str]:
    """The spellings that the conf may use: with and without the group."""
    return kind.lower(), f"{group}/{kind.lower()}"


def namespace_labels(store: Store, name: str) -> dict[str, str]:
    obj = store.get(NAMESPACE, name)
    return {**(labels_of(obj) if obj else EMPTY), _NAMESPACE_NAME: name}


def _created_at(obj: Object) -> float:
    return parse_time(obj["metadata"].get("creationTimestamp"))


def _by_owner(obj: Object) -> tuple[str, ...]:
    address = _owner_address(obj)
    return ("/".join(address),) if address else ()


@cache
def _by_label(label: str) -> Callable[[Object], tuple[str, ...]]:
    """For an index: the key of the job that a pod names with this label."""
    return lambda pod: (f"{pod['metadata']['namespace']}/{name}",) if (name := labels_of(pod).get(label)) else ()


@dataclass
class Scope:
    """Decides which jobs and pods wait for Kueue's quota, from their labels, their owners and the conf."""

    store: Store
    scheduler_names: frozenset[str]
    job_kinds: Sequence[JobKind]
    """All that are known. Only those that are served, and that can be suspended, stay."""
    args: AdmissionArgs
    enabled: bool = True
    """False while Kueue itself is in charge. Only what it wrote on a pod counts then."""
    gates_pods: bool = False
    """True for the webhooks, which can make a new pod wait whichever scheduler it names."""

    def __post_init__(self) -> None:
        selector = self.args.managed_jobs_namespace_selector
        self._namespaces = selector.selector() if selector else _USUAL_NAMESPACES
        known = (POD, DEPLOYMENT, STATEFUL_SET, *(each.kind for each in self.job_kinds))
        self.frameworks = {name for kind in known for name in _framework_names(kind.group, kind.name)}
        """All that `integrations.frameworks` can name."""
        self.unknown_frameworks = [
            name for name in self.args.integrations.frameworks or () if name not in self.frameworks
        ]
        self._served = served = {
            each.kind: each for each in self.job_kinds if self.integrates(each.kind.group, each.kind.name)
        }
        self.grouped_kinds = {kind: each for kind, each in served.items() if isinstance(each, GroupedJobKind)}
        """The served kinds of job whose pods wait as plain pods do."""
        self.job_kinds = [each for kind, each in served.items() if kind not in self.grouped_kinds]
        self._job_labels = {kind: each.job_label for kind, each in served.items() if each.job_label and self.enabled}
        self._owners = (DEPLOYMENT, STATEFUL_SET, *served) if self.enabled else ()
        self._owner_kinds = {(kind.group, kind.name): kind for kind in self._owners}
        self._job_kinds = {each.kind: each for each in self.job_kinds}
        self.kinds: tuple[Kind, ...] = (NAMESPACE, LOCAL_QUEUE, *self._owners) if self.enabled else ()
        """The kinds, besides pods, that the answers depend on."""

    def membership_of(self, pod: Object) -> Membership | None:
        """The pod's Workload and pod set; None for a pod that needs no Kueue quota."""
        annotations, namespace = annotations_of(pod), pod["metadata"]["namespace"]
        pod_set = labels_of(pod).get(POD_SET, MAIN)
        if name := annotations.get(WORKLOAD_NAME):
            workload = current_key(self.store, f"{namespace}/{annotations.get(SLICE_NAME) or name}")
            return Membership(workload, pod_set, True, node_labels_of(pod))
        if not self.enabled:
            return None
        top = self.top_of(POD, pod)
        if top and top.kind in self._job_kinds:
            return self._unmarked_member(pod, top)
        if top and self.can_hold(pod):
            return Membership(f"{namespace}/{self.own_workload_name(pod, top)}", pod_set, is_released(pod))
        return None

    def unmarked_member(self, pod: Object) -> Membership | None:
        """The Workload and pod set of a job's pod that does not name its Workload; None for any other pod."""
        top = None if WORKLOAD_NAME in annotations_of(pod) else self.top_of(POD, pod)
        return self._unmarked_member(pod, top) if top and top.kind in self._job_kinds else None

    def _unmarked_member(self, pod: Object, top: Owner) -> Membership:
        """The pod was made before its job could be suspended, or from a template that is older than the admission."""
        name = annotation_or_label(top.obj, PREBUILT) or workload_name(*top)
        pod_set = labels_of(pod).get(POD_SET) or annotations_of(pod).get(ROLE_HASH)
        with suppress(*_UNREADABLE):
            pod_set = pod_set or self._job_kinds[top.kind].pod_set_of(top.obj, pod)
        workload = current_key(self.store, f"{pod['metadata']['namespace']}/{name}")
        return Membership(workload, pod_set or MAIN, released=False)

    def may_be_of_named_job(self, pod: Object) -> bool:
        """Whether a pod can be part of the job whose Workload it names, although no such job is among its known owners.

        If not, the name is that of the pod's own Workload, or was copied from another pod.
        """
        workload = next((self.store.get(WORKLOAD, current_key(self.store, key)) for key in by_workload(pod)), None)
        if not workload:
            return False
        owners = workload["metadata"].get("ownerReferences") or ()
        if any(kind and kind not in self._job_kinds for kind in map(self._kind_of_owner, owners)):
            return False
        root = pod
        for _ in range(_DEEPEST_OWNER):
            address = _owner_address(root)
            kind = self._owner_kinds.get((address.group, address.kind)) if address else None
            if not (address and kind and (owner := self.store.get(kind, address.key))):
                break
            root = owner
        if root["metadata"].get("ownerReferences"):
            return True  # The job may be above an owner that cannot be seen.
        return any(each.get("uid") == root["metadata"].get("uid") for each in owners) if owners else root is pod

    def job_of(self, workload: Object) -> Owner | None:
        """The job that a Workload is for, if that is of a kind that can be suspended."""
        address, owner = _owner_address(workload), controller_of(workload)
        kind = self._kind_of_owner(owner) if owner else None
        job = self.store.get(kind, address.key) if address and kind and kind in self._job_kinds else None
        return Owner(kind, job) if kind and job and owner and job["metadata"]["uid"] == owner.get("uid") else None

    def job_pod_sets(self, workload: Object) -> Sequence[PodSet]:
        """The pod sets of a Workload's job, as its `JobKind` describes them; none if it has no such job."""
        for reference in workload["metadata"].get("ownerReferences") or ():
            if (kind := self._kind_of_owner(reference)) in self._served and kind:
                job = self.store.get(kind, f"{workload['metadata']['namespace']}/{reference.get('name')}")
                return self.pod_sets_of(kind, job) if job else ()
        return ()

    def pod_sets_of(self, kind: Kind, job: Object) -> Sequence[PodSet]:
        """A job's pod sets; none if they cannot be read."""
        try:
            return read_job(self._served[kind], job, self.store.get)[1]
        except InputError:
            return ()

    def has_lost_owner(self, workload: Object) -> bool:
        """Whether a Workload's controller is of a kind that is watched, and is not there."""
        address, owner = _owner_address(workload), controller_of(workload)
        kind = self._kind_of_owner(owner) if owner else None
        if not (address and owner and kind and self.store.api_version(kind)):
            return False
        found = self.store.get(kind, address.key)
        return not found or found["metadata"]["uid"] != owner.get("uid")

    def is_foreign(self, workload: Object) -> bool:
        """Whether a Workload has owners, and all are of kinds that Pumice does not serve."""
        owners = workload["metadata"].get("ownerReferences") or ()
        return bool(owners) and not any(map(self._kind_of_owner, owners))

    def _kind_of_owner(self, reference: Object) -> Kind | None:
        name = api_group_of(reference), reference.get("kind", "")
        return POD if name == (POD.group, POD.name) else self._owner_kinds.get(name)

    def workloads_of(self, kind: Kind, key: str) -> Mapping[str, Object]:
        """The Workloads whose controller is this object, by key."""
        return self.store.index(WORKLOAD, _by_owner)[f"{kind.group}/{kind.name}/{key}"]

    def own_workload_name(self, pod: Object, top: Owner) -> str:
        """The name of the Workload for a pod that is part of no job."""
        if name := annotation_or_label(pod, POD_GROUP_NAME) or annotation_or_label(pod, PREBUILT):
            return name
        if top.kind is STATEFUL_SET:
            return workload_name(*top)
        if grouped := self.grouped_kinds.get(top.kind):
            return group_workload_name(*top, labels_of(pod).get(grouped.group_label, "0"))
        return gang_workload_name(group) if (group := gang_of(pod)) else workload_name(POD, pod)

    def can_hold(self, pod: Object) -> bool:
        """Whether the pod can be made to wait: Pumice places it, or it has or had Kueue's gate."""
        return spec_of(pod).get("schedulerName") in self.scheduler_names or MANAGED in labels_of(pod) or is_gated(pod)

    def top_of(self, kind: Kind, obj: Object) -> Owner | None:
        """The topmost of an object and its owners that waits for quota."""
        top, current = None, Owner(kind, obj)
        for _ in range(_DEEPEST_OWNER):
            if self.queue_of(*current) is not None:
                top = current
            if current.kind is POD and (job := self._named_job(current.obj)):
                current = job
                continue
            address = _owner_address(current.obj)
            if not address or not (owner_kind := self._owner_kinds.get((address.group, address.kind))):
                break
            if not (owner := self.store.get(owner_kind, address.key)):
                # What a deleted job leaves behind is on its way out.
                return None if owner_kind in self._job_kinds else top
            current = Owner(owner_kind, owner)
        return top if top and self.covers(obj["metadata"]["namespace"]) else None

    def _named_job(self, pod: Object) -> Owner | None:
        """The job that a pod names with its kind's `job_label`."""
        labels = labels_of(pod)
        for kind, label in self._job_labels.items():
            if label in labels and (job := self.store.get(kind, f"{pod['metadata']['namespace']}/{labels[label]}")):
                return Owner(kind, job)
        return None

    def queue_of(self, kind: Kind, obj: Object) -> str | None:
        """The LocalQueue that an object itself is sent to; "" if it must wait although it has none."""
        queue = labels_of(obj).get(QUEUE_NAME)
        if not queue:
            default = self.default_queue(obj["metadata"]["namespace"])
            # Kueue's webhook fills the label in at creation, so a new default queue stops nothing that is older.
            if default and _created_at(obj) >= _created_at(default):
                queue = "default"
            elif not self.args.manage_jobs_without_queue_name:
                return None
            if kind not in self._job_kinds and not self._open_to_defaults(kind, obj):
                return None
        exempt = (
            self._job_kinds[kind].ignores(obj)
            if kind in self._job_kinds
            else not self.integrates(kind.group, kind.name)
        )
        return None if exempt else queue or ""

    def default_queue(self, namespace: str) -> Object | None:
        return self.store.get(LOCAL_QUEUE, f"{namespace}/default")

    def is_suspendable(self, kind: Kind) -> bool:
        """Whether such objects wait for quota suspended, and not by way of their pods."""
        return kind in self._job_kinds

    def pods_moved(self, kind: Kind, old: Object | None, new: Object | None) -> Iterator[str]:
        """The keys of the pods whose Workload may have changed with an object of `kinds`."""
        if not (obj := new or old) or (old and new and labels_of(old) == labels_of(new)):
            return
        if namespace := self.namespace_moved(kind, old, new):
            yield from self.in_namespace(POD, namespace)
        elif kind in self._owners and any(self._may_wait(kind, each) for each in (old or obj, obj)):
            yield from self._pods_under(kind, key_of(obj))

    def _may_wait(self, kind: Kind, obj: Object) -> bool:
        """Whether an object names a queue, or belongs to a kind of object that could."""
        address = _owner_address(obj)
        owned = address is not None and (address.group, address.kind) in self._owner_kinds
        return owned or self.queue_of(kind, obj) is not None

    def _pods_under(self, kind: Kind, key: str, depth: int = _DEEPEST_OWNER) -> Iterator[str]:
        """The keys of an object's pods, and of the pods of what it owns, such as a JobSet's Jobs."""
        address = f"{kind.group}/{kind.name}/{key}"
        yield from self.store.index(POD, _by_owner)[address]
        if label := self._job_labels.get(kind):
            yield from self.store.index(POD, _by_label(label))[key]
        for middle in self._owners if depth else ():
            for middle_key in self.store.index(middle, _by_owner)[address]:
                yield from self._pods_under(middle, middle_key, depth - 1)

    def namespace_moved(self, kind: Kind, old: Object | None, new: Object | None) -> str | None:
        """The namespace, if any, in which a change may decide anew what waits for quota."""
        meta: Object = (new or old or {}).get("metadata", EMPTY)
        if kind is NAMESPACE and new and self.args.managed_jobs_namespace_selector:
            return None if old and labels_of(old) == labels_of(new) else str(meta["name"])
        if kind is LOCAL_QUEUE and meta.get("name") == "default" and not (old and new):
            return str(meta["namespace"])
        return None

    def in_namespace(self, kind: Kind, namespace: str) -> list[str]:
        return [key for key in self.store.all(kind) if key.startswith(f"{namespace}/")]

    def integrates(self, group: str, kind: str) -> bool:
        names = self.args.integrations.frameworks
        return names is None or any(name in names for name in _framework_names(group, kind))

    def covers(self, namespace: str) -> bool:
        return self._namespaces.matches(namespace_labels(self.store, namespace))

    def _open_to_defaults(self, kind: Kind, obj: Object) -> bool:
        """Without a label of their own, pods wait only if they can be held and are not meant for a Volcano queue."""
        pod = obj if kind is POD else spec_of(obj).get("template") or EMPTY
        if kind in self.grouped_kinds:
            pod = next((field_at(obj, each.template) for each in self.pod_sets_of(kind, obj)), None) or EMPTY
        annotations = (pod.get("metadata") or EMPTY).get("annotations") or EMPTY
        holdable = self.gates_pods or spec_of(pod).get("schedulerName") in self.scheduler_names
        return holdable and GROUP_NAME not in annotations and VOLCANO_QUEUE not in annotations
