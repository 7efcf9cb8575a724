"""Finds the pods whose `schedulerName` nobody serves.

Kubernetes has no list of schedulers. But a scheduler soon sets the condition PodScheduled of each of its pods, to True
or to False, so a name is taken to be unserved if none of its pods has had that since a waiting one was made.
"""

from collections.abc import Collection, Iterable, Iterator

from pumice.manifests.kinds import Object
from pumice.manifests.meta import condition_of, spec_of
from pumice.manifests.pod_status import is_live
from pumice.model.values import parse_time

NO_SCHEDULER = "NoScheduler"
_PATIENCE = 10.0
"""The seconds that a scheduler has to take a pod up."""


def foreign_scheduler(pod: Object, our_names: Collection[str]) -> str:
    """The scheduler that the pod names; empty for Pumice, and for kube-scheduler, which every cluster has."""
    name: str = spec_of(pod).get("schedulerName") or ""
    return "" if name in our_names or name == "default-scheduler" else name


def is_untouched(pod: Object) -> bool:
    """Whether the pod is free to be scheduled, and no scheduler has said anything about it."""
    spec = spec_of(pod)
    return not (spec.get("nodeName") or spec.get("schedulingGates") or _verdict(pod)) and is_live(pod)


def unserved(pods: Iterable[Object], now: float) -> Iterator[Object]:
    """Of all the pods that name one scheduler, those that wait for it in vain."""
    pods = list(pods)
    last_sign = max((_verdict(pod).get("lastTransitionTime") or "" for pod in pods), default="")
    for pod in filter(is_untouched, pods):
        created = pod["metadata"].get("creationTimestamp") or ""
        if last_sign < created and parse_time(created) + _PATIENCE <= now:  # The API server's times sort as text.
            yield pod


def advice(pod: Object, our_names: Collection[str]) -> str:
    name, ours = spec_of(pod)["schedulerName"], min(our_names)
    return (
        f"no scheduler has taken up the pods that name {name}; start that scheduler, "
        f"give Pumice --scheduler-name={name} too, or set schedulerName: {ours}"
    )


def _verdict(pod: Object) -> Object:
    """The condition PodScheduled, unless it is only the API server's note of a scheduling gate."""
    condition = condition_of(pod, "PodScheduled") or {}
    return {} if condition.get("reason") == "SchedulingGated" else condition
