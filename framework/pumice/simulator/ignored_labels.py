"""Finds the objects of a simulation whose queue label has no effect."""

from collections.abc import Iterator

from pumice.manifests.kinds import POD, Object
from pumice.manifests.kueue.ignored_labels import advice, needs_no_quota, why_ignored
from pumice.manifests.kueue.names import PREFIX, QUEUE_NAME
from pumice.manifests.kueue.scope import Scope
from pumice.manifests.meta import api_group_of, labels_of, owner_uids, spec_of
from pumice.simulator.api import DEEPEST_OWNER, MemoryApi

_MAKE_PODS = ("Pod", "ReplicationController", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet", "Job", "CronJob")
"""Of Kubernetes' own kinds. Tools such as Helm and Kustomize put one label on all others too."""


def ignored_labels(api: MemoryApi, scope: Scope) -> Iterator[tuple[Object, str]]:
    """Each topmost object whose pods escape the queue that it names, or would once it made any, with what to say."""
    verdicts: dict[tuple[str, str, str], str] = {}
    for obj in api.objects():
        if not labels_of(obj).get(QUEUE_NAME):
            continue
        alike = obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace", "")
        if alike not in verdicts:
            verdicts[alike] = why_ignored(scope, obj) if _may_make_pods(obj) else ""
        if verdicts[alike] and not _inherits_label(api, obj):
            pods = list(_pods_of(api, obj))
            if any(needs_no_quota(scope, pod) for pod in pods) if pods else QUEUE_NAME not in str(spec_of(obj)):
                yield obj, advice(obj, verdicts[alike])


def _may_make_pods(obj: Object) -> bool:
    group = api_group_of(obj)
    built_in = "." not in group or (group.endswith(".k8s.io") and group != "sparkoperator.k8s.io")
    return obj["kind"] in _MAKE_PODS if built_in else f"{group}/" != PREFIX and obj["kind"] != "PodGroup"


def _inherits_label(api: MemoryApi, obj: Object) -> bool:
    return any(QUEUE_NAME in labels_of(owner) for owner in filter(None, map(api.by_uid, owner_uids(obj))))


def _pods_of(api: MemoryApi, obj: Object, depth: int = DEEPEST_OWNER) -> Iterator[Object]:
    if api.kind_of(obj) is POD:
        yield obj
    for owned in api.owned(obj) if depth else ():
        yield from _pods_of(api, owned, depth - 1)
