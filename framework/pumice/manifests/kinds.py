"""The kinds of object that Pumice reads or writes."""

from dataclasses import dataclass
from typing import Any

Object = dict[str, Any]
"""An object as the API server sends it. Those in a store are shared: never change one in place."""


@dataclass(frozen=True, eq=False)
class Kind:
    """Kinds compare by identity, so each is defined once."""

    group: str
    name: str
    plural: str
    versions: tuple[str, ...] = ("v1",)
    """The versions that Pumice understands, the preferred one first."""
    namespaced: bool = True
    status_subresource: bool = True

    def api_version(self, version: str | None = None) -> str:
        return f"{self.group}/{version or self.versions[0]}".removeprefix("/")

    def __repr__(self) -> str:
        return f"{self.plural}.{self.group}".removesuffix(".")


def _global(group: str, name: str, plural: str, *versions: str, status: bool = True) -> Kind:
    return Kind(group, name, plural, versions or ("v1",), namespaced=False, status_subresource=status)


POD = Kind("", "Pod", "pods")
NODE = _global("", "Node", "nodes")
NAMESPACE = _global("", "Namespace", "namespaces")
EVENT = Kind("", "Event", "events", status_subresource=False)
SERVICE = Kind("", "Service", "services")
CONFIG_MAP = Kind("", "ConfigMap", "configmaps", status_subresource=False)
SECRET = Kind("", "Secret", "secrets", status_subresource=False)
LIMIT_RANGE = Kind("", "LimitRange", "limitranges", status_subresource=False)
RESOURCE_QUOTA = Kind("", "ResourceQuota", "resourcequotas")
VOLUME = _global("", "PersistentVolume", "persistentvolumes")
VOLUME_CLAIM = Kind("", "PersistentVolumeClaim", "persistentvolumeclaims")
STORAGE_CLASS = _global("storage.k8s.io", "StorageClass", "storageclasses", status=False)
CSI_NODE = _global("storage.k8s.io", "CSINode", "csinodes", status=False)
NETWORK_POLICY = Kind("networking.k8s.io", "NetworkPolicy", "networkpolicies", status_subresource=False)
PRIORITY_CLASS = _global("scheduling.k8s.io", "PriorityClass", "priorityclasses", status=False)
RUNTIME_CLASS = _global("node.k8s.io", "RuntimeClass", "runtimeclasses", status=False)
DISRUPTION_BUDGET = Kind("policy", "PodDisruptionBudget", "poddisruptionbudgets")
LEASE = Kind("coordination.k8s.io", "Lease", "leases", status_subresource=False)
DEPLOYMENT = Kind("apps", "Deployment", "deployments")
REPLICA_SET = Kind("apps", "ReplicaSet", "replicasets")
STATEFUL_SET = Kind("apps", "StatefulSet", "statefulsets")
DAEMON_SET = Kind("apps", "DaemonSet", "daemonsets")
BATCH_JOB = Kind("batch", "Job", "jobs")

QUEUE = _global("scheduling.volcano.sh", "Queue", "queues", "v1beta1")
POD_GROUP = Kind("scheduling.volcano.sh", "PodGroup", "podgroups", ("v1beta1",), status_subresource=False)
VOLCANO_JOB = Kind("batch.volcano.sh", "Job", "jobs", ("v1alpha1",))
COMMAND = Kind("bus.volcano.sh", "Command", "commands", ("v1alpha1",), status_subresource=False)
HYPER_NODE = _global("topology.volcano.sh", "HyperNode", "hypernodes", "v1alpha1")

_KUEUE, _BETAS = "kueue.x-k8s.io", ("v1beta2", "v1beta1")
CLUSTER_QUEUE = _global(_KUEUE, "ClusterQueue", "clusterqueues", *_BETAS)
COHORT = _global(_KUEUE, "Cohort", "cohorts", *_BETAS)
RESOURCE_FLAVOR = _global(_KUEUE, "ResourceFlavor", "resourceflavors", *_BETAS, status=False)
WORKLOAD_PRIORITY_CLASS = _global(_KUEUE, "WorkloadPriorityClass", "workloadpriorityclasses", *_BETAS, status=False)
ADMISSION_CHECK = _global(_KUEUE, "AdmissionCheck", "admissionchecks", *_BETAS)
TOPOLOGY = _global(_KUEUE, "Topology", "topologies", *_BETAS, status=False)
LOCAL_QUEUE = Kind(_KUEUE, "LocalQueue", "localqueues", _BETAS)
WORKLOAD = Kind(_KUEUE, "Workload", "workloads", _BETAS)

KNOWN: dict[tuple[str, str], Kind] = {
    (kind.group, kind.name): kind for kind in list(globals().values()) if isinstance(kind, Kind)
}


def known_kind(api_version: str, name: str) -> Kind | None:
    return KNOWN.get((api_version.rpartition("/")[0], name))
