"""What `Cluster.settle` returns."""

from dataclasses import dataclass, field

from pumice.manifests.writes import Event
from pumice.model.records import PluginFailed, Record


@dataclass
class Run:
    """The cluster at rest. A job goes by the name of its top-level object, with "namespace/" unless that is default."""

    pods: dict[str, int] = field(default_factory=dict)
    """How many pods each job has on nodes."""
    pending: dict[str, int] = field(default_factory=dict)
    """How many pods each job has that wait for a node."""
    lost: dict[str, int] = field(default_factory=dict)
    """How many pods each job lost to evictions during this run; jobs that lost none are left out."""
    nodes: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each job, its number of pods by node."""
    waiting: set[str] = field(default_factory=set)
    """The jobs that have a pod without a node, or that are not admitted."""
    admitted: set[str] = field(default_factory=set)
    """The jobs whose PodGroup has passed `enqueue`, or whose Workload holds quota."""
    flavors: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)
    """For each Workload, its flavors by pod set and resource."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each job waits or was evicted, as `pumice simulate` says it."""
    events: list[Event] = field(default_factory=list, repr=False)
    records: list[Record] = field(default_factory=list, repr=False)

    @property
    def running(self) -> set[str]:
        """The jobs with a pod on a node."""
        return {job for job, count in self.pods.items() if count}

    @property
    def evicted(self) -> set[str]:
        """The jobs that lost a pod or their quota during this run, even if they have started again."""
        return set(self.lost)

    @property
    def failures(self) -> list[PluginFailed]:
        return [record for record in self.records if isinstance(record, PluginFailed)]
