"""Reads the ProvisioningRequestConfig of an AdmissionCheck that asks an autoscaler for nodes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from pumice.errors import InputError
from pumice.manifests.kinds import PROVISIONING_REQUEST_CONFIG, Kind, Object
from pumice.manifests.meta import annotations_of, spec_of, typed
from pumice.manifests.store import Store

PROVISIONING_REQUEST = Kind("autoscaling.x-k8s.io", "ProvisioningRequest", "provisioningrequests", ("v1", "v1beta1"))
POD_TEMPLATE = Kind("", "PodTemplate", "podtemplates", status_subresource=False)
PARAMETER_PREFIX = "provreq.kueue.x-k8s.io/"
_CONTROLLER = "kueue.x-k8s.io/provisioning-request"
_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class _RetryStrategy(Struct, rename="camel"):
    backoff_limit_count: _Count = 3
    backoff_base_seconds: _Count = 60
    backoff_max_seconds: _Count = 1800


class _NodeLabel(Struct, rename="camel"):
    key: str
    value_from_provisioning_class_detail: str


class _PodSetUpdates(Struct, rename="camel"):
    node_selector: tuple[_NodeLabel, ...] = ()


class ProvisioningConfig(Struct, rename="camel"):
    """The spec of a ProvisioningRequestConfig."""

    provisioning_class_name: Annotated[str, Meta(min_length=1)]
    parameters: dict[str, str] = field(default_factory=dict)
    managed_resources: frozenset[str] = frozenset()
    retry_strategy: _RetryStrategy = field(default_factory=_RetryStrategy)
    pod_set_updates: _PodSetUpdates = field(default_factory=_PodSetUpdates)
    pod_set_merge_policy: Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"] | None = None


def is_provisioning(check: Object) -> bool:
    return spec_of(check).get("controllerName") == _CONTROLLER


def config_of(store: Store, check: Object) -> ProvisioningConfig:
    """The config that an AdmissionCheck names. Raises an InputError if there is none that is valid."""
    kind, reference = PROVISIONING_REQUEST_CONFIG, spec_of(check).get("parameters") or {}
    if (reference.get("apiGroup"), reference.get("kind")) != (kind.group, kind.name):
        raise InputError(f"spec.parameters must name a {kind.name} of the apiGroup {kind.group}")
    if not (config := store.get(kind, name := str(reference.get("name")))):
        raise InputError(f"{kind.name} {name} does not exist")
    return typed(spec_of(config), ProvisioningConfig, f"{kind.name} {name}: spec")


def parameter_annotations(obj: Object) -> dict[str, str]:
    """The annotations of a job or a Workload that become parameters of its ProvisioningRequests."""
    return {key: text for key, text in annotations_of(obj).items() if key.startswith(PARAMETER_PREFIX)}
