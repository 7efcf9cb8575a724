"""PodGroups for pods that name none: one for each owner, or for the pod itself."""

from collections.abc import Iterable

from pumice.controllers.base import Controller, Effect
from pumice.manifests.intake.groups import OWNER_KINDS, implicit_group, implied_name
from pumice.manifests.kinds import POD, POD_GROUP, REPLICA_SET, STATEFUL_SET, Kind, Object
from pumice.manifests.kueue.names import QUEUE_NAME, WORKLOAD_NAME
from pumice.manifests.meta import annotations_of, controller_of, is_deleting, key_of, labels_of, spec_of
from pumice.manifests.pod_status import has_ended
from pumice.manifests.pods import GROUP_NAME
from pumice.manifests.scheduling_groups import scheduling_group_of
from pumice.manifests.writes import create, delete, difference, patch

_SCALED = (REPLICA_SET, STATEFUL_SET)


def _implied_by(pod: Object) -> tuple[str, ...]:
    """The key of the PodGroup that the pod implies, unless it names another."""
    named = annotations_of(pod).get(GROUP_NAME)
    if (named and not named.startswith("podgroup-")) or scheduling_group_of(pod):
        return ()
    name = implied_name(pod)
    return (f"{pod['metadata']['namespace']}/{name}",) if name == (named or name) else ()


class PlainPods(Controller[str]):
    """Makes the PodGroup that plain pods imply, and names it on them. Keys are those of the PodGroups."""

    kinds = (POD, POD_GROUP, *OWNER_KINDS)
    needs = ((POD_GROUP, "create"), (POD_GROUP, "patch"), (POD_GROUP, "delete"), (POD, "patch"))

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        obj = new or old
        assert obj
        if kind is POD:
            return () if old and new and GROUP_NAME in annotations_of(new) else _implied_by(obj)
        if kind is POD_GROUP:
            return (key_of(obj),) if not (old and new) and obj["metadata"]["name"].startswith("podgroup-") else ()
        if old and new and annotations_of(old) == annotations_of(new) and spec_of(new).get("replicas") != 0:
            return ()
        return (f"{obj['metadata']['namespace']}/podgroup-{obj['metadata']['uid']}",)

    def reconcile(self, key: str, now: float) -> Iterable[Effect]:
        members = self.store.index(POD, _implied_by)[key]
        group = self.store.get(POD_GROUP, key)
        if group and not members and self._is_scaled_to_zero(group):
            yield delete(POD_GROUP, group)
        pods = [pod for pod in members.values() if self._is_ours(pod)]
        if not pods or not (version := self.store.api_version(POD_GROUP)):
            return
        newest = max(pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))
        wanted = implicit_group(newest, self.store)
        if not group:
            # The CRD would fill in "default", whatever --default-queue says.
            wanted["spec"].setdefault("queue", self.context.options.default_queue)
            yield create(POD_GROUP, {"apiVersion": version, "kind": POD_GROUP.name, **wanted}, may_exist=True)
            return
        if changes := _update(group, wanted):
            yield patch(POD_GROUP, group, changes)
        for pod in pods:
            if GROUP_NAME not in annotations_of(pod):
                yield patch(POD, pod, {"metadata": {"annotations": {GROUP_NAME: group["metadata"]["name"]}}})

    def subject(self, key: str) -> Object | None:
        return next(iter(self.store.index(POD, _implied_by)[key].values()), None)

    def _is_ours(self, pod: Object) -> bool:
        options = self.context.options
        if spec_of(pod).get("schedulerName") not in options.scheduler_names or is_deleting(pod):
            return False
        queued = QUEUE_NAME in labels_of(pod) or WORKLOAD_NAME in annotations_of(pod)
        return not has_ended(pod) and not (queued and "kueue" in options.controllers)

    def _is_scaled_to_zero(self, group: Object) -> bool:
        reference = controller_of(group) or {}
        key = f"{group['metadata']['namespace']}/{reference.get('name')}"
        owners = (self.store.get(kind, key) for kind in _SCALED if kind.name == reference.get("kind"))
        return any(owner and spec_of(owner).get("replicas") == 0 for owner in owners)


def _update(group: Object, wanted: Object) -> Object:
    """The patch that brings a group up to date with its owner. What others added to it stays."""
    changes: Object = {}
    if spec := difference({name: spec_of(group).get(name) for name in wanted["spec"]}, wanted["spec"]):
        changes["spec"] = spec
    if annotations := dict(annotations_of(wanted).items() - annotations_of(group).items()):
        changes["metadata"] = {"annotations": dict(sorted(annotations.items()))}
    return changes
