"""Kueue's Configuration, under Kueue's names. It is given as the arguments of the `enqueue` action."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from pumice.arguments import Arguments, Duration
from pumice.errors import InputError, did_you_mean
from pumice.manifests.selectors import LabelSelector
from pumice.model.values import parse_quantity

Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
_BOTH: tuple[Strategy, ...] = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")
_Count = Annotated[int, Meta(ge=0)]

_SWITCHES = (
    "PrioritySortingWithinCohort",
    "PartialAdmission",
    "FairSharingPreemptWithinNominal",
    "FairSharingPrioritizeNonBorrowing",
    "ReclaimablePods",
    "ElasticJobsViaWorkloadSlices",
    "KueueDRAIntegration",
)
_FIXED = {
    **dict.fromkeys(
        (
            "AdmissionFairSharing",
            "AdmissionGatedBy",
            "FlavorFungibility",
            "FlavorFungibilityPreserveScanProgress",
            "HierarchicalCohorts",
            "LendingLimit",
            "ObjectRetentionPolicies",
            "PrioritizePreemptorWorkloads",
            "RecomputeAssignmentUponPreemptionTargetsOverlap",
            "SchedulingEquivalenceHashing",
            "SparkApplicationIntegration",
            "TopologyAwareScheduling",
            "UnadmittedWorkloadsObservability",
        ),
        True,
    ),
    **dict.fromkeys(
        (
            "ConcurrentAdmission",
            "DisableWaitForPodsReady",
            "MultiKueue",
            "PriorityBoost",
            "TASBalancedPlacement",
        ),
        False,
    ),
}
"""The gates that cannot be switched, each with what Pumice does."""


class FairSharing(Arguments, rename="camel"):
    """Kueue's `fairSharing`: how ClusterQueues share what they borrow."""

    enable: bool = True
    preemption_strategies: tuple[Strategy, ...] = _BOTH

    def __post_init__(self) -> None:
        if len(self.preemption_strategies) != 1 and self.preemption_strategies != _BOTH:
            raise InputError(f"preemptionStrategies must be one strategy, or [{', '.join(_BOTH)}] in this order")


class RequeuingStrategy(Arguments, rename="camel"):
    """Kueue's `requeuingStrategy`: when a Workload whose pods did not become ready is tried again."""

    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: _Count | None = None
    backoff_base_seconds: _Count = 60
    backoff_max_seconds: _Count = 3600


class WaitForPodsReady(Arguments, rename="camel"):
    """Kueue's `waitForPodsReady`: a Workload whose pods are not ready in time loses its quota."""

    enable: bool = True
    timeout: Duration = Duration(1800)
    recovery_timeout: Duration | None = None
    block_admission: bool = False
    requeuing_strategy: RequeuingStrategy = field(default_factory=RequeuingStrategy)

    def __bool__(self) -> bool:
        return self.enable


class AdmissionFairSharing(Arguments, rename="camel"):
    """Kueue's `admissionFairSharing`: the LocalQueue that has used least goes first."""

    usage_half_life_time: Duration
    usage_sampling_interval: Duration = Duration(300)
    resource_weights: dict[str, Annotated[float, Meta(ge=0)]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.usage_sampling_interval < 1:
            raise InputError("usageSamplingInterval must be at least 1s")


class Transformation(Arguments, rename="camel"):
    """A rule by which a requested resource is charged as others."""

    input: str
    strategy: Literal["Retain", "Replace"] = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for factor in self.outputs.values():
            parse_quantity(factor)


class DeviceClassMapping(Arguments, rename="camel"):
    """A resource of ClusterQueues that is charged for each device of some DeviceClasses."""

    name: str
    device_class_names: tuple[str, ...]


class ResourceRules(Arguments, rename="camel"):
    """Kueue's `resources`: which requests count against quota, and as what."""

    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = "BlockUndeclared"
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()

    def __post_init__(self) -> None:
        classes = [name for mapping in self.device_class_mappings for name in mapping.device_class_names]
        if twice := next((name for name in classes if classes.count(name) > 1), None):
            raise InputError(f"deviceClassMappings: the DeviceClass {twice[:80]} is mapped twice; keep one")


class Integrations(Arguments, rename="camel"):
    """Kueue's `integrations`: which kinds of job wait for quota."""

    frameworks: tuple[str, ...] | None = None
    """Kueue's names of those kinds. None means all that Pumice knows."""
    label_keys_to_copy: tuple[str, ...] = ()


class WorkloadRetention(Arguments, rename="camel"):
    """How long Workloads that have ended are kept. None keeps them until their job is deleted."""

    after_finished: Duration | None = None
    after_deactivated_by_kueue: Duration | None = None
    """After this long the job itself is deleted."""


class RetentionPolicies(Arguments, rename="camel"):
    """Kueue's `objectRetentionPolicies`."""

    workloads: WorkloadRetention = field(default_factory=WorkloadRetention)


class AdmissionArgs(Arguments, rename="camel"):
    """The arguments of the `enqueue` action: the parts of Kueue's Configuration that Pumice serves, and two more."""

    ignored: ClassVar[tuple[str, ...]] = ("overcommit-factor",)

    fair_sharing: bool | FairSharing = False
    admission_fair_sharing: AdmissionFairSharing | None = None
    wait_for_pods_ready: WaitForPodsReady | None = None
    resources: ResourceRules = field(default_factory=ResourceRules)
    feature_gates: dict[str, bool] = field(default_factory=dict)
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    integrations: Integrations = field(default_factory=Integrations)
    object_retention_policies: RetentionPolicies = field(default_factory=RetentionPolicies)

    convergence_grace_period: Duration = Duration(60)
    """How long usage may stay uncovered before work is evicted."""
    eviction_timeout: Duration = Duration(900)
    """How long a preemptor counts on the quota of a victim that does not stop, and how long admission checks the nodes
    after a Workload has let go."""

    def __post_init__(self) -> None:
        for name, value in self.feature_gates.items():
            if name not in _SWITCHES and name not in _FIXED:
                hint = did_you_mean(name, [*_SWITCHES, *_FIXED]) or f"; it can switch {', '.join(_SWITCHES)}"
                raise InputError(f"featureGates: Pumice does not have the gate {name[:80]!r}{hint}")
            if _FIXED.get(name, value) != value:
                raise InputError(f"featureGates: {name} is always {str(not value).lower()} in Pumice; remove it")

    def gate(self, name: str) -> bool:
        """Whether one of the feature gates that can be switched is on."""
        return self.feature_gates.get(name, True)

    @property
    def strategies(self) -> tuple[Strategy, ...]:
        """The preemption strategies of fair sharing; empty if it is off."""
        if isinstance(self.fair_sharing, bool):
            return _BOTH if self.fair_sharing else ()
        return self.fair_sharing.preemption_strategies if self.fair_sharing.enable else ()


def admission_args(given: object) -> AdmissionArgs:
    """The `enqueue` action's arguments, or the defaults for a conf that lacks the action."""
    return given if isinstance(given, AdmissionArgs) else AdmissionArgs()
