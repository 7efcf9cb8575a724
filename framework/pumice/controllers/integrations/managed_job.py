"""What the controllers need to know of anything that waits for Kueue's quota."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property

from pumice.controllers.base import Effect
from pumice.controllers.integrations.templates import PodSetInfo
from pumice.manifests.job_kinds import Ending
from pumice.manifests.kinds import Object
from pumice.model.resources import EMPTY


class ManagedJob(ABC):
    """What one Workload holds quota for: a job, or some pods. It is made anew for each reconcile."""

    obj: Object
    """The object whose labels configure the Workload, and which gets the events."""
    name: str
    """The name of the Workload."""
    queue: str
    """The name of the LocalQueue."""
    owners: list[Object]
    """The owner references for the Workload."""
    prebuilt = False
    """Someone else makes the Workload."""
    new_slices: Sequence[Object] = ()
    """The Workloads that are to replace the present one, if the job is elastic and grows."""
    spare_ranks: Mapping[str, Collection[int]] = EMPTY
    """By pod set, the ranks of the `topologyAssignment` whose places are not held any more."""

    @abstractmethod
    def read_pod_sets(self) -> list[Object] | None:
        """The job's pod sets, as in a Workload's spec; None while some of its pods are still to come."""

    @abstractmethod
    def ending(self) -> Ending | None: ...

    @abstractmethod
    def is_started(self) -> bool: ...

    @abstractmethod
    def is_active(self) -> bool:
        """Whether pods of the job may still run."""

    @abstractmethod
    def is_ready(self, counts: Mapping[str, int]) -> bool: ...

    @abstractmethod
    def reclaimable(self) -> Mapping[str, int]: ...

    @abstractmethod
    def start(self, infos: Callable[[], Mapping[str, PodSetInfo]], message: str) -> list[Effect]:
        """The next writes towards running; none once the job runs.

        `infos` gives what each pod set was admitted with.
        """

    @abstractmethod
    def stop(self, workload: Object | None, message: str) -> list[Effect]:
        """The next writes towards being stopped, with the templates restored; none once the job is."""

    def annotations(self) -> dict[str, str]:
        """The annotations for the Workload."""
        return {}

    def priority_class(self) -> str:
        return ""

    @cached_property
    def pod_sets(self) -> list[Object] | None:
        return self.read_pod_sets()
