"""A cluster as plain Kubernetes objects, without anything that could be a secret.

What stays of a pod is listed, not what goes, so that a field that nobody thought of is left out. The first object is a
ConfigMap with the format's version and the scheduler's settings.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import yaml

from pumice.documents import parse
from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.inspect.evictions import tells_of_eviction
from pumice.inspect.scheduler import FOR_ANY_CONF, Scheduler
from pumice.loading import load_conf
from pumice.manifests import kinds
from pumice.manifests.kinds import Object, known_kind
from pumice.manifests.meta import annotations_of, api_group_of, owner_uids, spec_of
from pumice.manifests.stored_states import holds_states
from pumice.model.values import format_time, parse_time
from pumice.simulator import Manifest
from pumice.simulator.api import EPOCH

VERSION_KEY = "pumice.dev/snapshot-version"
VERSION = "1"


def _fields(names: str) -> frozenset[str]:
    return frozenset(names.split())


_ANNOTATIONS = re.compile(
    r"sla-waiting-time$|([a-z0-9.-]+\.)?(volcano\.sh|kueue\.x-k8s\.io|pumice\.dev|scheduling\.k8s\.io"
    r"|leaderworkerset\.sigs\.k8s\.io"
    r"|jobset\.sigs\.k8s\.io|(batch|volume|volume\.beta|pv|storageclass|scheduler\.alpha|storage\.alpha)\.kubernetes\.io)/"
)
_POD_SPEC = _fields(
    "affinity containers hostNetwork initContainers nodeName nodeSelector overhead preemptionPolicy priority "
    "priorityClassName resourceClaims resources restartPolicy runtimeClassName schedulerName schedulingGates "
    "terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes activeDeadlineSeconds "
    "hostUsers schedulingGroup workloadRef"
)
_CONTAINER = _fields("name image ports resources restartPolicy restartPolicyRules")
_VOLUME = _fields("name persistentVolumeClaim ephemeral")
_STORED_VOLUME = _fields("accessModes capacity claimRef nodeAffinity storageClassName volumeMode")
_POD_STATUS = _fields(
    "phase conditions startTime nominatedNodeName qosClass reason allocatedResources resources resourceClaimStatuses"
)
_CONTAINER_STATUS = _fields("name allocatedResources resources")
_NODE_STATUS = _fields("allocatable capacity conditions images declaredFeatures")
_JOB_WORDS = _fields(
    "name groupName type status state reason jobStatus jobDeploymentStatus submissionMode startupPolicyOrder "
    "launcherCreationPolicy priorityClass completionMode restartPolicy lastTransitionTime startTime ray.io/cluster "
    "apiVersion kind manager mode phase podManagementPolicy startupPolicy batchScheduler schedulerName "
    "priorityClassName coreRequest memory memoryOverhead memoryOverheadFactor"
)
"""The only texts that stay of a job whose kind we do not define, outside its pod templates and `_JOB_PARTS`."""
_JOB_PARTS = _fields("labels nodeSelector tolerations affinity requests limits")
_SPARK_SIZES = re.compile(
    r"spark(\.kubernetes)?(\.driver|\.executor)?(\.pyspark|\.request)?\.(cores|instances|memory(Overhead(Factor)?)?)"
    r"|spark\.(dynamicAllocation\.enabled|memory\.offHeap\.(enabled|size))"
)


def take(
    objects: Iterable[Object], scheduler: Scheduler, now: float, keep: Sequence[str] = (), conf: Conf | None = None
) -> list[Object]:
    """Only kinds that `conf` or a built-in plugin reads stay. `keep` has more prefixes of annotations that stay."""
    redactor = _Redactor(keep)
    wanted = {
        (kind.group, kind.name) for kind in (*scheduler.kinds(conf or load_conf(None)), *FOR_ANY_CONF, kinds.EVENT)
    }
    objects = list(objects)
    owners = {uid for obj in objects for uid in owner_uids(obj)}
    # Of an owner of another kind, only the metadata is read from a cluster: it may name a queue.
    bare = {obj["metadata"].get("uid") for obj in objects if obj.keys() == {"apiVersion", "kind", "metadata"}} & owners
    read = (
        obj
        for obj in objects
        if (api_group_of(obj), obj["kind"]) in wanted or obj["metadata"].get("uid") in bare or holds_states(obj)
    )
    # Without its env values, an old revision could not be told from the current one.
    needed = (obj for obj in read if obj["kind"] != kinds.REPLICA_SET.name or spec_of(obj).get("replicas") != 0)
    # Other events may quote a probe's output.
    needed = (obj for obj in needed if obj["kind"] != kinds.EVENT.name or tells_of_eviction(obj))
    return [_header(scheduler, now), *map(redactor.redact, needed)]


def pop_header(steps: list[list[Manifest]]) -> tuple[Scheduler, float]:
    """Remove a snapshot's header from its step. Returns the scheduler's settings, and the time of the objects."""
    for step in steps:
        for manifest in step:
            if (version := annotations_of(manifest.obj).get(VERSION_KEY)) is None:
                continue
            if version != VERSION:
                raise InputError(f"{manifest.place()}: this is a snapshot of version {version[:20]}; upgrade Pumice")
            step.remove(manifest)
            data = {key: str(value) for key, value in (manifest.obj.get("data") or {}).items()}
            labels = (pair.partition("=") for pair in data.get("node-selector", "").split())
            scheduler = Scheduler(
                names=tuple(data.get("scheduler-names", "").split()),
                default_queue=data.get("default-queue", Scheduler.default_queue),
                node_selector=tuple((key, value) for key, _, value in labels),
                uses_kueue=data.get("uses-kueue", "").lower() != "false",
            )
            if conf := data.get("scheduler.conf"):
                scheduler = replace(scheduler, conf=conf, conf_source=f"{data.get('conf-source')}, as in the snapshot")
            return scheduler, parse_time(data.get("taken-at"))
    return Scheduler(), EPOCH


def _header(scheduler: Scheduler, now: float) -> Object:
    data = {
        "taken-at": format_time(now),
        "scheduler-names": " ".join(scheduler.names),
        "default-queue": scheduler.default_queue,
        "node-selector": " ".join(map("=".join, scheduler.node_selector)),
        "uses-kueue": str(scheduler.uses_kueue).lower(),
    }
    if scheduler.conf is not None:
        data |= {"conf-source": scheduler.conf_source, "scheduler.conf": _public_conf(scheduler.conf)}
    meta = {"name": "pumice-snapshot", "namespace": "default", "uid": "snapshot", "annotations": {VERSION_KEY: VERSION}}
    return {"apiVersion": "v1", "kind": kinds.CONFIG_MAP.name, "metadata": meta, "data": data}


def _public_conf(text: str) -> str:
    """Without `metrics` and the remote plugins, whose addresses may hold passwords."""
    conf = next(document.value for document in parse(text, "the scheduler conf") if document.value)
    tiers = [
        {"plugins": [each for each in tier.get("plugins") or () if each["name"] not in ("extender", "grpc")]}
        for tier in conf.get("tiers") or ()
    ]
    public = {"actions": conf["actions"], "configurations": conf.get("configurations") or [], "tiers": tiers}
    return yaml.safe_dump(public, sort_keys=False)


def _describes_pods(name: str, text: str) -> bool:
    in_app_wrapper = name == "path" and text.partition(".")[0] == "template"
    return name in _JOB_WORDS or in_app_wrapper or bool(_SPARK_SIZES.fullmatch(name))


def _only(fields: Object | None, names: frozenset[str]) -> Object:
    return {name: value for name, value in (fields or {}).items() if name in names}


def _container(container: Object) -> Object:
    """A mount stays, without its path, only if its options need a feature of the node."""
    mounts = [_only(mount, _fields("name bindMountOptions")) for mount in container.get("volumeMounts") or ()]
    with_options = [mount for mount in mounts if mount.get("bindMountOptions")]
    return _only(container, _CONTAINER) | ({"volumeMounts": with_options} if with_options else {})


def _pod_status(status: Object | None) -> Object:
    kept = _only(status, _POD_STATUS)
    for field in ("containerStatuses", "initContainerStatuses"):
        sizes = (_only(container, _CONTAINER_STATUS) for container in (status or {}).get(field) or ())
        if reported := [size for size in sizes if len(size) > 1]:
            kept[field] = reported
    return kept


class _Redactor:
    """Copies objects without what could be a secret. `keep` has more prefixes of annotations that stay."""

    def __init__(self, keep: Sequence[str]) -> None:
        self._keep = tuple(keep)

    def redact(self, obj: Object) -> Object:
        kind = known_kind(obj["apiVersion"], obj["kind"])
        top = {name: obj[name] for name in ("apiVersion", "kind")} | {"metadata": self._copy(obj["metadata"], True)}
        top["metadata"].pop("managedFields", None)
        body = self._copy({name: value for name, value in obj.items() if name not in top}, texts=kind is not None)
        if kind in (kinds.POD, kinds.NODE) and "status" in body:
            body["status"] = _pod_status(body["status"]) if kind is kinds.POD else _only(body["status"], _NODE_STATUS)
        elif kind is kinds.VOLUME:
            driver = _only(spec_of(body).get("csi"), _fields("driver volumeHandle"))
            body["spec"] = _only(body.get("spec"), _STORED_VOLUME) | ({"csi": driver} if driver else {})
        elif kind is kinds.RESOURCE_CLAIM and "status" in body:
            body["status"] = _only(body["status"], _fields("allocation reservedFor"))
        elif kind is kinds.STORAGE_CLASS:
            body = {name: value for name, value in body.items() if name not in ("parameters", "mountOptions")}
        elif kind is kinds.PROVISIONING_REQUEST_CONFIG:
            body["spec"] = {name: value for name, value in spec_of(body).items() if name != "parameters"}
        elif kind is kinds.VOLCANO_JOB and spec_of(body).get("plugins"):
            body["spec"]["plugins"] = {name: [] for name in body["spec"]["plugins"]}
        elif kind is kinds.WORKLOAD:
            for condition in (body.get("status") or {}).get("conditions") or ():
                if condition.get("type") == "Finished":
                    condition["message"] = ""  # An operator may have put the job's last output here.
        return {**top, **body}

    def _copy(self, value: Any, texts: bool) -> Any:
        """A redacted copy. Without `texts`, only the strings that say how large a job is, or where it may run, stay."""
        if isinstance(value, list):
            return [self._copy(item, texts) for item in value if texts or not isinstance(item, str)]
        if not isinstance(value, dict):
            return value
        if isinstance(value.get("containers"), list):
            return self._pod_spec(value)
        copy = {}
        for name, item in value.items():
            if name == "annotations" and isinstance(item, dict):
                copy[name] = {key: text for key, text in item.items() if self._stays(key)}
            elif name == "opaque" and isinstance(item, dict):  # A device driver's own settings.
                copy[name] = _only(item, _fields("driver")) | {"parameters": {}}
            elif texts or not isinstance(item, str) or _describes_pods(name, item):
                copy[name] = self._copy(item, texts or name in _JOB_PARTS)
        return copy

    def _stays(self, annotation: str) -> bool:
        return annotation.startswith(self._keep) or bool(_ANNOTATIONS.match(annotation))

    def _pod_spec(self, spec: Object) -> Object:
        kept = _only(spec, _POD_SPEC)
        for name in ("containers", "initContainers"):
            if kept.get(name):
                kept[name] = [*map(_container, kept[name])]
        volumes = [_only(volume, _VOLUME) for volume in kept.pop("volumes", None) or ()]
        if claims := [volume for volume in volumes if len(volume) > 1]:
            kept["volumes"] = self._copy(claims, True)
        return kept
