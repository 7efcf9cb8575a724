"""Kubernetes' own gangs: the PodGroups of `scheduling.k8s.io`, which pods name in `spec.schedulingGroup`."""

from typing import Any

from msgspec import Struct

from pumice.manifests.kinds import Object
from pumice.manifests.meta import spec_of, typed
from pumice.model.resources import EMPTY

_SUFFIX = ".scheduling.k8s.io"
"""Ends the name of such a group's job, since a PodGroup of Volcano's may have the group's name too."""


class _Gang(Struct, rename="camel"):
    min_count: int


class _Policy(Struct):
    gang: _Gang | None = None


class _Constraints(Struct):
    topology: list[Any] | None = None


class SchedulingGroup(Struct, rename="camel"):
    """The spec of one of Kubernetes' PodGroups."""

    scheduling_policy: _Policy
    priority_class_name: str = ""
    preemption_policy: str = ""
    disruption_mode: dict[str, Any] | str | None = None
    scheduling_constraints: _Constraints | None = None
    parent_composite_pod_group_name: str = ""

    @classmethod
    def read(cls, group: Object) -> "SchedulingGroup":
        return typed(spec_of(group), cls, "spec")

    @property
    def min_count(self) -> int:
        """With the policy `basic`, each pod starts by itself."""
        return self.scheduling_policy.gang.min_count if self.scheduling_policy.gang else 1

    @property
    def goes_whole(self) -> bool:
        """Its pods may only be evicted all together. That is `{all: {}}`, or in v1alpha2 the word "PodGroup"."""
        mode = self.disruption_mode
        return mode.get("all") is not None if isinstance(mode, dict) else mode == "PodGroup"

    @property
    def unserved_field(self) -> str | None:
        """A field that the group sets and that Pumice cannot honour."""
        if self.scheduling_constraints and self.scheduling_constraints.topology:
            return "schedulingConstraints"
        return "parentCompositePodGroupName" if self.parent_composite_pod_group_name else None


def scheduling_group_of(pod: Object) -> str:
    """The name of the group that a pod names; empty if none. Kubernetes 1.35 had `workloadRef` for this."""
    spec = spec_of(pod)
    group, workload = spec.get("schedulingGroup"), spec.get("workloadRef") or EMPTY
    return (group.get("podGroupName") if group else workload.get("name")) or ""


def job_of_group(name_or_key: str) -> str:
    """The name of a group's job from the group's name, or its key from the group's key."""
    return name_or_key + _SUFFIX


def group_of_job(name_or_key: str) -> str | None:
    """The reverse of `job_of_group`; None for any other job."""
    return name_or_key.removesuffix(_SUFFIX) if name_or_key.endswith(_SUFFIX) else None
