"""The annotation `pumice.dev/claim`, by which a claim outlives the process that made it."""

import msgspec
from msgspec import Struct

from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, condition_of
from pumice.model.devices import Device
from pumice.model.job import Claim, Job
from pumice.model.task import CLAIMED
from pumice.model.values import format_time

CLAIM = "pumice.dev/claim"
PREEMPTED = "PreemptionByScheduler"

_VERSIONS = (1, 2)
_LARGEST = 200_000  # An object's annotations may hold 256 KiB in all.


class StoredClaim(Struct):
    """The JSON in the annotation, in format version 1. Readers ignore fields that they do not know."""

    version: int
    action: str
    expires: str
    nodes: dict[str, list[str]] = {}
    """The names of the claimant's pods, by node."""
    victims: list[str] = []
    """Pod UIDs. Anyone who can edit the PodGroup can write these, so they are a hint and never an order."""


class StoredDeviceClaim(StoredClaim):
    """Format version 2, which is written only for a claim that has devices."""

    devices: dict[str, tuple[Device, ...]] = {}
    """By the name of the claimant's pod. They too are a hint, which the plugin checks."""


def encode(job: Job, claim: Claim) -> str:
    """The annotation's text. What would make it too long is left out: the devices, the victims, the nodes."""
    stored = StoredClaim(1, claim.action, format_time(claim.expires), {}, list(claim.victims))
    devices = {}
    for task in job.tasks.values():
        if task.state is CLAIMED and task.node:
            stored.nodes.setdefault(task.node.name, []).append(task.name)
            if task.devices:
                devices[task.name] = task.devices
    if devices:
        text = msgspec.json.encode(
            StoredDeviceClaim(2, stored.action, stored.expires, stored.nodes, stored.victims, devices)
        )
        if len(text) <= _LARGEST:
            return text.decode()
    text = msgspec.json.encode(stored)
    if len(text) > _LARGEST:
        stored.victims = []
        text = msgspec.json.encode(stored)
    if len(text) > _LARGEST:
        stored.nodes = {}
        text = msgspec.json.encode(stored)
    return text.decode()


def decode(holder: Object) -> StoredDeviceClaim | None:
    """The claim in an object's annotation; None if there is none, it cannot be read, or its version is unknown."""
    try:
        stored = msgspec.json.decode(annotations_of(holder).get(CLAIM, ""), type=StoredDeviceClaim)
    except msgspec.DecodeError:
        return None
    return stored if stored.version in _VERSIONS else None


def is_marked(pod: Object) -> bool:
    """Whether a scheduler has begun to evict the pod."""
    condition = condition_of(pod, "DisruptionTarget")
    return condition is not None and condition.get("status") == "True" and condition.get("reason") == PREEMPTED
