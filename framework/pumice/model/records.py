"""What the engine tells its driver about its decisions, for logs, metrics and reports."""

from dataclasses import dataclass, field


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


@dataclass(frozen=True, slots=True)
class Evicted:
    """Pods of one job, or a whole Workload, were chosen to go."""

    job: str
    queue: str
    pods: tuple[str, ...]
    """Pod keys; empty for a Workload."""
    action: str
    """ "preempt", "reclaim", "converge", "rollback", or Kueue's reason for evicting a Workload."""
    claimant: str | None
    plugin: str
    message: str
    workload: bool = False


@dataclass(frozen=True, slots=True)
class PluginFailed:
    plugin: str
    hook: str
    message: str


@dataclass(frozen=True, slots=True)
class LoopStopped:
    """The last defence tripped: a job was evicted again and again although the input stood still."""

    job: str
    evictions: int


@dataclass(frozen=True, slots=True)
class SessionRan:
    """Seconds by the driver's stopwatch."""

    seconds: float
    action_seconds: dict[str, float] = field(default_factory=dict)
    plugin_seconds: dict[str, float] = field(default_factory=dict)


Record = Admitted | Placed | Evicted | PluginFailed | LoopStopped | SessionRan
