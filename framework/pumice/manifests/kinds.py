"""The kinds of object that Pumice reads or writes."""

from dataclasses import dataclass
from typing import Any

Object = dict[str, Any]
"""An object as the API server sends it. Those in a store are shared: never change one in place."""


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of Kubernetes object, such as `Kind("example.com", "Licence", "licences")`.

    Kinds compare by identity, so define each once, and use those in `kinds` where they exist.
    """

    group: str
    """The API group; empty for the core group."""
    name: str
    """What objects give as their `kind`."""
    plural: str
    """The name of the resource in URLs and RBAC rules."""
    versions: tuple[str, ...] = ("v1",)
    """The versions that Pumice understands, the preferred one first."""
    namespaced: bool = True
    """False for a cluster-scoped kind."""
    status_subresource: bool = True
    """The status is written through `/status`, and not with the rest of the object."""

    def api_version(self, version: str | None = None) -> str:
        """What objects give as their `apiVersion`, in this version or in the preferred one."""
        return f"{self.group}/{version or self.versions[0]}".removeprefix("/")

    def __repr__(self) -> str:
        return f"{self.plural}.{self.group}".removesuffix(".")


def _cluster_scoped(group: str, name: str, plural: str, *versions: str, status: bool = True) -> Kind:
    return Kind(group, name, plural, versions or ("v1",), namespaced=False, status_subresource=status)


POD: Kind = Kind("", "Pod", "pods")
NODE: Kind = _cluster_scoped("", "Node", "nodes")
NAMESPACE: Kind = _cluster_scoped("", "Namespace", "namespaces")
EVENT: Kind = Kind("", "Event", "events", status_subresource=False)
SERVICE: Kind = Kind("", "Service", "services")
CONFIG_MAP: Kind = Kind("", "ConfigMap", "configmaps", status_subresource=False)
SECRET: Kind = Kind("", "Secret", "secrets", status_subresource=False)
LIMIT_RANGE: Kind = Kind("", "LimitRange", "limitranges", status_subresource=False)
RESOURCE_QUOTA: Kind = Kind("", "ResourceQuota", "resourcequotas")
VOLUME: Kind = _cluster_scoped("", "PersistentVolume", "persistentvolumes")
VOLUME_CLAIM: Kind = Kind("", "PersistentVolumeClaim", "persistentvolumeclaims")
STORAGE_CLASS: Kind = _cluster_scoped("storage.k8s.io", "StorageClass", "storageclasses", status=False)
CSI_NODE: Kind = _cluster_scoped("storage.k8s.io", "CSINode", "csinodes", status=False)
CSI_DRIVER: Kind = _cluster_scoped("storage.k8s.io", "CSIDriver", "csidrivers", status=False)
STORAGE_CAPACITY: Kind = Kind("storage.k8s.io", "CSIStorageCapacity", "csistoragecapacities", status_subresource=False)
NETWORK_POLICY: Kind = Kind("networking.k8s.io", "NetworkPolicy", "networkpolicies", status_subresource=False)
PRIORITY_CLASS: Kind = _cluster_scoped("scheduling.k8s.io", "PriorityClass", "priorityclasses", status=False)
RUNTIME_CLASS: Kind = _cluster_scoped("node.k8s.io", "RuntimeClass", "runtimeclasses", status=False)
DISRUPTION_BUDGET: Kind = Kind("policy", "PodDisruptionBudget", "poddisruptionbudgets")
LEASE: Kind = Kind("coordination.k8s.io", "Lease", "leases", status_subresource=False)
DEPLOYMENT: Kind = Kind("apps", "Deployment", "deployments")
REPLICA_SET: Kind = Kind("apps", "ReplicaSet", "replicasets")
STATEFUL_SET: Kind = Kind("apps", "StatefulSet", "statefulsets")
DAEMON_SET: Kind = Kind("apps", "DaemonSet", "daemonsets")
BATCH_JOB: Kind = Kind("batch", "Job", "jobs")
DEVICE_CLASS: Kind = _cluster_scoped("resource.k8s.io", "DeviceClass", "deviceclasses", status=False)
DEVICE_TAINT_RULE: Kind = _cluster_scoped(
    "resource.k8s.io", "DeviceTaintRule", "devicetaintrules", "v1", "v1beta2", "v1alpha3"
)
RESOURCE_SLICE: Kind = _cluster_scoped("resource.k8s.io", "ResourceSlice", "resourceslices", status=False)
RESOURCE_CLAIM: Kind = Kind("resource.k8s.io", "ResourceClaim", "resourceclaims")
RESOURCE_CLAIM_TEMPLATE: Kind = Kind(
    "resource.k8s.io", "ResourceClaimTemplate", "resourceclaimtemplates", status_subresource=False
)

QUEUE: Kind = _cluster_scoped("scheduling.volcano.sh", "Queue", "queues", "v1beta1")
POD_GROUP: Kind = Kind("scheduling.volcano.sh", "PodGroup", "podgroups", ("v1beta1",), status_subresource=False)
VOLCANO_JOB: Kind = Kind("batch.volcano.sh", "Job", "jobs", ("v1alpha1",))
COMMAND: Kind = Kind("bus.volcano.sh", "Command", "commands", ("v1alpha1",), status_subresource=False)
NUMA_TOPOLOGY: Kind = _cluster_scoped("nodeinfo.volcano.sh", "Numatopology", "numatopologies", "v1alpha1", status=False)
HYPER_NODE: Kind = _cluster_scoped("topology.volcano.sh", "HyperNode", "hypernodes", "v1alpha1")

# After Volcano's, which is the one that a bare "PodGroup" means.
SCHEDULING_GROUP: Kind = Kind("scheduling.k8s.io", "PodGroup", "podgroups", ("v1beta1", "v1alpha3", "v1alpha2"))

_KUEUE, _BETAS = "kueue.x-k8s.io", ("v1beta2", "v1beta1")
CLUSTER_QUEUE: Kind = _cluster_scoped(_KUEUE, "ClusterQueue", "clusterqueues", *_BETAS)
COHORT: Kind = _cluster_scoped(_KUEUE, "Cohort", "cohorts", *_BETAS)
RESOURCE_FLAVOR: Kind = _cluster_scoped(_KUEUE, "ResourceFlavor", "resourceflavors", *_BETAS, status=False)
WORKLOAD_PRIORITY_CLASS: Kind = _cluster_scoped(
    _KUEUE, "WorkloadPriorityClass", "workloadpriorityclasses", *_BETAS, status=False
)
ADMISSION_CHECK: Kind = _cluster_scoped(_KUEUE, "AdmissionCheck", "admissionchecks", *_BETAS)
PROVISIONING_REQUEST_CONFIG: Kind = _cluster_scoped(
    _KUEUE, "ProvisioningRequestConfig", "provisioningrequestconfigs", *_BETAS, status=False
)
TOPOLOGY: Kind = _cluster_scoped(_KUEUE, "Topology", "topologies", *_BETAS, status=False)
LOCAL_QUEUE: Kind = Kind(_KUEUE, "LocalQueue", "localqueues", _BETAS)
WORKLOAD: Kind = Kind(_KUEUE, "Workload", "workloads", _BETAS)

KNOWN: dict[tuple[str, str], Kind] = {
    (kind.group, kind.name): kind for kind in list(globals().values()) if isinstance(kind, Kind)
}


def known_kind(api_version: str, name: str) -> Kind | None:
    return KNOWN.get((api_version.rpartition("/")[0], name))
