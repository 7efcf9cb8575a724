"""What the engine tells its driver about its decisions, for logs, metrics and reports."""

from dataclasses import dataclass, field

from pumice.model.lost_work import NO_WORK, LostWork

ESTIMATE_OVERRUN = "EstimateOverrun"
PREEMPTION_CAUSES = {
    "InClusterQueue": "prioritization in the ClusterQueue",
    "InCohortReclamation": "reclamation within the cohort",
    "InCohortFairSharing": "Fair Sharing within the cohort",
    "InCohortReclaimWhileBorrowing": "reclamation within the cohort while borrowing",
    ESTIMATE_OVERRUN: "an overrun pumice.dev/estimate in reserved room",
}
"""Words for each reason of a Workload's `Preempted` condition. All but the last are Kueue's."""


def overrun_summary(claimant: str) -> str:
    """Why backfilled work was evicted, in the same words for both APIs."""
    return f"it has overrun its pumice.dev/estimate in room that is reserved for {claimant}"


def preemption_summary(cause: str, claimant: str) -> str:
    """Why a Workload was preempted, in short. `cause` is empty if it is no longer known."""
    if cause == ESTIMATE_OVERRUN:
        return overrun_summary(claimant)
    due_to = f" due to {PREEMPTION_CAUSES.get(cause, cause)}" if cause else ""
    return f"Preempted to accommodate a workload{due_to}, for {claimant}"


@dataclass(frozen=True, slots=True)
class Admitted:
    """A PodGroup passed `enqueue`, or a Workload got quota."""

    job: str
    queue: str
    waited: float
    workload: bool = False


@dataclass(frozen=True, slots=True)
class Placed:
    """Pods of a job were given nodes, and their binds are on the way."""

    job: str
    queue: str
    waited: float
    nodes: dict[str, str]
    """Node names by pod key."""


EVICTED_BY_SCHEDULER = "EvictedByScheduler"
"""The `cause` of a Workload that loses its admission because its pods were evicted."""
OVERRUN = "overrun"
"""The action of an eviction from reserved room after `pumice.dev/estimate`."""
LET_GO = "let-go"
"""The `action` that evicts the rest of a broken gang."""
NODE_FAILURES = "NodeFailures"
"""The `cause` of a Workload that lets go. It is Kueue's reason for a Workload whose lost pods find no node."""


@dataclass(frozen=True, slots=True)
class Evicted:
    """One unit was chosen to go: a surplus pod, the rest of a gang, or a whole Workload."""

    job: str
    queue: str
    pods: tuple[str, ...]
    """Pod keys; empty for a Workload."""
    action: str
    """The action that decided it; "converge", "rollback", "let-go" or "resume"; or Kueue's reason for a Workload."""
    claimant: str | None
    plugin: str
    message: str
    workload: bool = False
    cause: str = field(default="", repr=False)
    """For a Workload that a cycle evicts, the reason of its `Preempted` condition."""
    claimant_queue: str = field(default="", repr=False)
    """For a Workload that is preempted, the claimant's ClusterQueue."""
    jobs: tuple[str, ...] = field(default=(), repr=False)
    """The keys of the jobs that the message names, besides the claimant."""
    choice: str = field(default="", repr=False)
    """Why this victim was chosen, and not another."""
    lost: LostWork = field(default=NO_WORK, repr=False)
    """The work of these pods and of all that falls with them. A decision's records count each pod once."""

    @property
    def follows_its_pods(self) -> bool:
        """Whether this is a Workload whose evicted pods the record before has already listed."""
        return self.cause in (EVICTED_BY_SCHEDULER, NODE_FAILURES)

    @property
    def summary(self) -> str:
        """`message` without the UIDs and queue paths that Kueue's wording of a preemption has."""
        return preemption_summary(self.cause, self.claimant) if self.workload and self.claimant else self.message


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """Pods that were given nodes earlier in the same cycle gave way before their binds were sent."""

    job: str
    nodes: dict[str, str]
    claimant: str | None


@dataclass(frozen=True, slots=True)
class Claimed:
    """Room is held for more pods of a job. It follows the `Evicted` records of its decision, if there are any."""

    job: str
    queue: str
    action: str
    nodes: dict[str, str]
    """Node names by pod key. A pod that is named again has moved."""


@dataclass(frozen=True, slots=True)
class ClaimDropped:
    """A claim ended other than by its pods being placed."""

    job: str
    why: str


@dataclass(frozen=True, slots=True)
class PluginFailed:
    """A plugin's hook or an action raised an error or gave a wrong answer."""

    plugin: str
    hook: str
    message: str


@dataclass(frozen=True, slots=True)
class HandlingFailed:
    """Pumice's own code raised an exception while it worked on one object. That is always a bug."""

    stage: str
    """An action's name, a controller's, or a word such as "intake"."""
    key: str
    """The object's key; empty if the work was for no one object."""
    message: str


@dataclass(frozen=True, slots=True)
class LoopStopped:
    """The pod loop guard stopped evictions: a job was evicted again and again although the input stood still."""

    job: str
    evictions: int


@dataclass(frozen=True, slots=True)
class SessionRan:
    """One cycle has ended. It tells how long the cycle, each action and each plugin took, by the driver's stopwatch."""

    seconds: float
    action_seconds: dict[str, float] = field(default_factory=dict)
    plugin_seconds: dict[str, float] = field(default_factory=dict)


Record = (
    Admitted
    | Placed
    | Evicted
    | Withdrawn
    | Claimed
    | ClaimDropped
    | PluginFailed
    | HandlingFailed
    | LoopStopped
    | SessionRan
)
