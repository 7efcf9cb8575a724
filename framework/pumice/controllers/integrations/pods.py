"""The controller of pods that belong to no job."""

from collections.abc import Iterable, Iterator
from itertools import filterfalse

from pumice.controllers.base import Context, Effect
from pumice.controllers.integrations.lifecycle import Integration
from pumice.controllers.integrations.managed_job import ManagedJob
from pumice.controllers.integrations.managed_pods import (
    GangPods,
    JobGroup,
    LonePod,
    NamedGroup,
    StatefulPods,
    WaitingPods,
    group_index_of,
)
from pumice.manifests.fields import dig
from pumice.manifests.kinds import POD, SCHEDULING_GROUP, STATEFUL_SET, WORKLOAD, Kind, Object
from pumice.manifests.kueue.ignored_labels import NOT_HELD
from pumice.manifests.kueue.names import POD_GROUP_NAME, QUEUE_NAME, SERVING, WORKLOAD_NAME, scheduler_to_name
from pumice.manifests.kueue.pod_marks import (
    MANAGED,
    OWN_WORKLOAD,
    PREBUILT,
    annotation_or_label,
    is_gated,
    is_released,
    without_admission,
)
from pumice.manifests.kueue.ranks import INDEX_OFFSET
from pumice.manifests.kueue.scope import Owner, Scope, gang_of, gang_workload_name, group_workload_name, workload_name
from pumice.manifests.meta import annotations_of, api_group_of, is_deleting, is_true, key_of, labels_of, spec_of
from pumice.manifests.pod_status import is_live
from pumice.manifests.writes import Event, delete, difference, patch


def _by_owners(workload: Object) -> list[str]:
    meta = workload["metadata"]
    owners = meta.get("ownerReferences") or ()
    return [f"{owner['kind']} {meta['namespace']}/{owner['name']}" for owner in owners if owner["kind"] != POD.name]


def _gang_key(obj: Object, group: str) -> str:
    return f"{obj['metadata']['namespace']}/{gang_workload_name(group)}"


def _is_of_gang(pod: Object, key: str) -> bool:
    return bool(group := gang_of(pod)) and key == _gang_key(pod, group)


def _owner_uids(workload: Object | None) -> set[str]:
    return {owner["uid"] for owner in dig(workload, "metadata", "ownerReferences") or ()}


class PodController(Integration):
    """Makes the pods that belong to no job wait for quota. Keys are those of the Workloads, which need not exist."""

    def __init__(self, context: Context, scope: Scope) -> None:
        super().__init__(context, scope)
        self.kinds = (*self.kinds, POD, SCHEDULING_GROUP, *scope.kinds)
        self.needs = (*self.needs, (POD, "patch"), (POD, "delete"))
        self._sets = (STATEFUL_SET, *scope.grouped_kinds)
        """The kinds that own the Workloads of their pods."""
        self._owner_names = {(kind.group, kind.name) for kind in (POD, *self._sets)}
        self._members: dict[str, dict[str, None]] = {}
        """The keys of each Workload's pods."""
        self._keys: dict[str, str] = {}
        """The key of each pod's Workload."""
        self._warned: dict[str, str] = {}
        """The UID, by key, of each pod that has been told that it cannot be held, or cannot start."""

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterator[str]:
        if not (obj := new or old):
            return
        key = key_of(obj)
        if kind is POD:
            yield from self._index_pod(key)
        elif kind is WORKLOAD:
            if key in self._members or self._is_of_pods(obj):
                yield key
        elif kind is SCHEDULING_GROUP:
            if (gang := _gang_key(obj, obj["metadata"]["name"])) in self._members:
                yield gang
        elif kind in self.scope.kinds:
            if kind in self._sets:
                yield from self.store.index(WORKLOAD, _by_owners)[f"{kind.name} {key}"]
            for pod_key in self.scope.pods_moved(kind, old, new):
                yield from self._index_pod(pod_key)

    def subject(self, key: str) -> Object | None:
        return next((self.store.get(POD, pod_key) for pod_key in self._members.get(key, ())), None)

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        workload = self.store.get(WORKLOAD, key)
        found = (self.store.get(POD, pod_key) for pod_key in self._members.get(key, ()))
        pods = sorted(filter(None, found), key=lambda pod: pod["metadata"].get("creationTimestamp", ""))
        own = None, key.partition("/")[2]
        strays = [pod for pod in pods if annotations_of(pod).get(WORKLOAD_NAME) not in own]
        if strays:
            pods = [pod for pod in pods if annotations_of(pod).get(WORKLOAD_NAME) in own]
        effects = [effect for pod in pods for effect in self._maintain_pod(pod, key)]
        effects += [effect for pod in strays for effect in self._disown_copy(pod)]
        if effects:
            return effects
        managed = self._managed_job(key, [pod for pod in pods if self.scope.can_hold(pod)], workload)
        if workload and not is_deleting(workload) and self._is_stale(workload, managed):
            return [delete(WORKLOAD, workload)]
        if workload and isinstance(managed, NamedGroup) and is_true(workload, "Finished"):
            message = f"Group {managed.name!r} has finished. This pod waits until the group's old pods are deleted"
            effects += self._warn_once(filterfalse(is_released, managed.live), "GroupFinished", message)
        if isinstance(managed, WaitingPods) and not isinstance(managed, LonePod):
            # Stopping one of them would cost the whole group its work, so the pod runs on, as it does with Kueue.
            message = "It requests more than its Workload is charged for"
            effects += self._warn_once(filter(is_released, managed.grown_pods.values()), "LargerThanCharged", message)
        return effects + self.sync(
            key, managed, workload if managed or (workload and self._is_of_pods(workload)) else None, now
        )

    def _warn_once(self, pods: Iterable[Object], reason: str, message: str) -> Iterator[Event]:
        for pod in pods:
            if self._warned.get(key_of(pod)) != pod["metadata"]["uid"]:
                self._warned[key_of(pod)] = pod["metadata"]["uid"]
                yield Event(pod, reason, message, warning=True)

    def _is_of_pods(self, workload: Object) -> bool:
        owners = workload["metadata"].get("ownerReferences") or ()
        return any((api_group_of(owner), owner["kind"]) in self._owner_names for owner in owners)

    def _index_pod(self, pod_key: str) -> Iterator[str]:
        """Note which Workload a pod is for now, and yield the keys that this touches."""
        pod = self.store.get(POD, pod_key)
        key = self._key_of(pod) if pod else None
        if (before := self._keys.get(pod_key)) not in (None, key) and before:
            del self._keys[pod_key], self._members[before][pod_key]
            if not self._members[before]:
                del self._members[before]
            self._warned.pop(pod_key, None)
            yield before
        if key:
            self._keys[pod_key] = key
            self._members.setdefault(key, {})[pod_key] = None
            yield key

    def _key_of(self, pod: Object) -> str | None:
        labels, given = labels_of(pod), annotations_of(pod).get(WORKLOAD_NAME)
        if given and QUEUE_NAME not in labels and MANAGED not in labels:
            return None
        top = queued = self.scope.top_of(POD, pod)
        if not top and (given or MANAGED in labels):
            top = Owner(POD, pod)
        if not top or self.scope.is_suspendable(top.kind):
            return None
        name = self.scope.own_workload_name(pod, top)
        return f"{pod['metadata']['namespace']}/{name}" if queued or given in (None, name) else None

    def _maintain_pod(self, pod: Object, key: str) -> Iterator[Effect]:
        """The labels and warnings that a pod needs whatever its Workload does."""
        meta = pod["metadata"]
        if not is_live(pod):
            return
        if not self.scope.can_hold(pod):
            if self._warned.get(key_of(pod)) != meta["uid"]:
                self._warned[key_of(pod)] = meta["uid"]
                yield Event(pod, NOT_HELD, self._why_not_held(pod), warning=True)
        elif top := self.scope.top_of(POD, pod):
            # The pod keeps its queue even if the owner that named it goes first.
            marks: Object = {}
            queue = self.scope.queue_of(*top)
            if queue and QUEUE_NAME not in labels_of(pod):
                marks["labels"] = {QUEUE_NAME: queue}
            if top.kind in self._sets and not annotation_or_label(pod, POD_GROUP_NAME):
                marks["annotations"] = {POD_GROUP_NAME: key.partition("/")[2], SERVING: "true"}
                if top.kind is STATEFUL_SET and (first := dig(top.obj, "spec", "ordinals", "start")):
                    marks["annotations"][INDEX_OFFSET] = str(first)
            elif dig(self._group_of(pod, key), "spec", "schedulingPolicy", "basic") is not None and not is_released(
                pod
            ):
                marks["annotations"] = {OWN_WORKLOAD: "true"}
            if marks:
                yield patch(POD, pod, {"metadata": marks})

    def _disown_copy(self, pod: Object) -> Iterator[Effect]:
        """Deal with a pod that names a Workload which is not its own, as one does that was copied from another."""
        if not is_live(pod) or self.scope.may_be_of_named_job(pod):
            return
        if not spec_of(pod).get("nodeName") and self.scope.can_hold(bare := without_admission(pod)):
            yield patch(POD, pod, difference(pod, bare), unchanged=True)
        elif self._warned.get(key_of(pod)) != pod["metadata"]["uid"]:
            self._warned[key_of(pod)] = pod["metadata"]["uid"]
            message = (
                f"This pod names a queue, but was not held for quota: its annotation {WORKLOAD_NAME} names a Workload "
                "that is not its own. Create it again without that annotation"
            )
            yield Event(pod, NOT_HELD, message, warning=True)

    def _group_of(self, pod: Object, key: str) -> Object | None:
        """Kubernetes' PodGroup, if it is what gives the pod this Workload."""
        address = f"{pod['metadata']['namespace']}/{gang_of(pod)}"
        return self.store.get(SCHEDULING_GROUP, address) if _is_of_gang(pod, key) else None

    def _why_not_held(self, pod: Object) -> str:
        theirs = spec_of(pod).get("schedulerName") or "default-scheduler"
        ours = scheduler_to_name(self.scope.scheduler_names)
        return (
            f"This pod names a queue, but it cannot be held for quota and is not charged: {theirs} places it, and "
            f"no webhook gated it. Create it again with Pumice's webhooks on, or set schedulerName: {ours}"
        )

    def _managed_job(self, key: str, pods: list[Object], workload: Object | None) -> ManagedJob | None:
        top = self.scope.top_of(POD, pods[0]) if pods else None
        name = key.partition("/")[2]
        for owner in self._sets_that_own(workload) if workload else ():
            index = group_index_of(workload)
            if pods or name == (group_workload_name(*owner, index) if index else workload_name(*owner)):
                top = owner
        if top and (grouped_kind := self.scope.grouped_kinds.get(top.kind)):
            queue = self.scope.queue_of(*top) or ""
            return JobGroup(name, queue, top.obj, pods, workload, job_kind=grouped_kind, find=self.store.get)
        if top and top.kind is STATEFUL_SET:
            return StatefulPods(name, self.scope.queue_of(*top) or "", top.obj, pods, workload)
        if not pods:
            return None
        top = top or Owner(POD, pods[0])
        if _is_of_gang(pods[0], key):
            owners_now = _owner_uids(workload)  # Other pods that have ended are left from an earlier run.
            if not (pods := [pod for pod in pods if is_live(pod) or pod["metadata"]["uid"] in owners_now]):
                return None
            top = self.scope.top_of(POD, pods[0]) or Owner(POD, pods[0])
            return GangPods(
                name, self.scope.queue_of(*top) or "", top.obj, pods, workload, self._group_of(pods[0], key)
            )
        grouped = annotation_or_label(pods[0], POD_GROUP_NAME)
        if grouped and not any(map(is_live, pods)) and not workload:
            return None
        return (NamedGroup if grouped else LonePod)(name, self.scope.queue_of(*top) or "", top.obj, pods, workload)

    def _sets_that_own(self, workload: Object) -> Iterator[Owner]:
        for name, _, key in (address.partition(" ") for address in _by_owners(workload)):
            for kind in self._sets:
                if kind.name == name and (owner := self.store.get(kind, key)):
                    yield Owner(kind, owner)

    def _has_left(self, owner: Owner, workload: Object) -> bool:
        """Whether a set's new pods will name another Workload. This one was for those of a set of the same name."""
        template = {"metadata": dig(owner.obj, "spec", "template", "metadata") or {}}
        named = [annotation_or_label(template, key) for key in (POD_GROUP_NAME, PREBUILT)]
        return owner.obj["metadata"]["uid"] in _owner_uids(workload) and workload["metadata"]["name"] not in named

    def _is_stale(self, workload: Object, managed: ManagedJob | None) -> bool:
        """Whether the Workload outlived its use, in a way that the garbage collector cannot see."""
        if not managed:
            return any(self._has_left(owner, workload) for owner in self._sets_that_own(workload))
        if isinstance(managed, StatefulPods):
            gone = spec_of(managed.obj).get("replicas") == 0 or self.scope.queue_of(STATEFUL_SET, managed.obj) is None
            return gone and not any(not is_gated(pod) for pod in managed.live)
        if isinstance(managed, JobGroup):
            unqueued = self.scope.queue_of(managed.job_kind.kind, managed.obj) is None
            return not managed.live and (unqueued or not managed.is_wanted)
        if isinstance(managed, GangPods):
            return bool(is_true(workload, "Finished") and managed.live) and not managed.is_started()
        if isinstance(managed, NamedGroup) and is_true(workload, "Finished"):
            owners = _owner_uids(workload)
            return bool(managed.live) and not any(pod["metadata"]["uid"] in owners for pod in managed.pods)
        return False
