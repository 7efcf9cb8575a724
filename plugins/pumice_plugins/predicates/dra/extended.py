"""Extended resources that a DeviceClass serves on the nodes which have no device plugin for them.

The scheduler makes one ResourceClaim for all such resources of a pod, and names it in the pod's status for the kubelet.
Its name follows from the pod and the spec, so a restart finds it. It goes with its pod, which owns it.
"""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import combinations

import msgspec

from pumice.api import Object, Reason, Session, Task, Write, kinds, parse_resources, patch
from pumice_plugins.predicates.dra.objects import Ask, ClaimSpec, Request
from pumice_plugins.predicates.dra.writer import RESEND_SECONDS

MOST_RESOURCES = 4
"""Of one pod. Each set of them is another claim to consider."""

_IMPLICIT = "deviceclass.resource.kubernetes.io/"
_STATUS = "extendedResourceClaimStatus"


def classes_by_resource(classes: Mapping[str, Object]) -> dict[str, str]:
    """The class behind each extended resource. Of two that name the same, the newer counts, then the first by name."""
    by_name = sorted(classes.items(), reverse=True)
    oldest_first = sorted(by_name, key=lambda each: each[1]["metadata"].get("creationTimestamp") or "")
    named = {(obj.get("spec") or {}).get("extendedResourceName"): name for name, obj in oldest_first}
    return {resource: name for resource, name in named.items() if resource} | {_IMPLICIT + n: n for n in classes}


def sets_of(resources: list[str]) -> Iterator[frozenset[str]]:
    """Each set of one or more of these resources."""
    return (frozenset(each) for size in range(len(resources)) for each in combinations(resources, size + 1))


def claim_for(pod: Object, classes: Mapping[str, str]) -> tuple[ClaimSpec, list[Object]]:
    """The claim for these resources, each with its class, and which container gets which of its requests.

    An init container that ends uses the devices of containers that start after it, and asks only for what it lacks.
    """
    inits = pod["spec"].get("initContainers") or ()
    containers = list(enumerate((*inits, *(pod["spec"].get("containers") or ()))))
    ending = {index for index, each in enumerate(inits) if each.get("restartPolicy") != "Always"}
    requests, mappings = [], []
    for number, (resource, class_name) in enumerate(sorted(classes.items())):
        made: list[tuple[str, int]] = []
        for index, container in reversed(containers):
            given = container.get("resources") or {}
            lacking = (parse_resources(given.get("limits")) | parse_resources(given.get("requests"))).get(resource, 0)
            names = []
            for name, count in made if index in ending else ():
                if lacking > 0:
                    names.append(name)
                    lacking -= count
            if lacking > 0:
                names.append(f"container-{index}-request-{number}")
                made.append((names[-1], lacking))
            entry = {"containerName": container["name"], "resourceName": resource}
            mappings += [entry | {"requestName": name} for name in names]
        requests += [Request(name, Ask(class_name, count=count)) for name, count in reversed(made)]
    return ClaimSpec(tuple(requests)), mappings


def claim_key(task: Task, spec: ClaimSpec) -> str:
    digest = hashlib.sha256(task.uid.encode() + msgspec.json.encode(spec)).hexdigest()[:8]
    return f"{task.namespace}/{task.name[:35].rstrip('.-')}-extended-resources-{digest}"


def recorded_key(pod: Object) -> str:
    """The key of the claim that the pod's status names; empty if there is none."""
    name = ((pod.get("status") or {}).get(_STATUS) or {}).get("resourceClaimName")
    return f"{pod['metadata']['namespace']}/{name}" if name else ""


class ExtendedWriter:
    """Creates those claims, and names them in their pods. `before_bind` asks again until each write shows."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sent: dict[tuple[str, str], float] = {}

    def begin_cycle(self) -> None:
        self._sent = {key: time for key, time in self._sent.items() if self._session.now < time + RESEND_SECONDS}

    def create(self, task: Task, key: str, spec: ClaimSpec) -> Reason:
        kind, (namespace, _, name) = kinds.RESOURCE_CLAIM, key.partition("/")
        meta = {
            "namespace": namespace,
            "name": name,
            "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": task.name, "uid": task.uid, "controller": True}
            ],
        }
        requests = [
            {"name": request, "exactly": {"deviceClassName": ask.device_class_name, "count": ask.count}}
            for request, ask in spec.asks()
        ]
        claim: Object = {"apiVersion": kind.api_version(), "kind": kind.name, "metadata": meta}
        claim["spec"] = {"devices": {"requests": requests}}
        self._send(key, Write("create", kind, kind.api_version(), namespace, name, claim, may_exist=True))
        return Reason(f"waiting for ResourceClaim {key} to be created", "ResourceClaims", retry_after=RESEND_SECONDS)

    def record(self, task: Task, key: str, mappings: list[Object]) -> Reason:
        """An empty `key` takes the claim out of the status."""
        status = {"resourceClaimName": key.partition("/")[2], "requestMappings": mappings} if key else None
        self._send(key or task.uid, patch(kinds.POD, task.pod, {"status": {_STATUS: status}}))
        message = f"waiting for the pod's status.{_STATUS}, which needs the feature gate DRAExtendedResource"
        return Reason(message, "ResourceClaims", retry_after=RESEND_SECONDS)

    def _send(self, key: str, write: Write) -> None:
        if (write.verb, key) not in self._sent:
            self._sent[write.verb, key] = self._session.now
            self._session.write(write)
