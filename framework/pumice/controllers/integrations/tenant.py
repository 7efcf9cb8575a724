"""What the lifecycle needs to know of a job, or of some pods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

from pumice.controllers.base import Effect
from pumice.controllers.integrations.templates import Grant
from pumice.manifests.job_kinds import Ending
from pumice.manifests.kinds import Object


class Tenant(ABC):
    """What one Workload holds quota for: a job, or some pods."""

    obj: Object
    """Whose labels configure the Workload, and who gets the events."""
    name: str
    """That of its Workload."""
    queue: str
    owners: list[Object]
    prebuilt = False
    """Someone else makes its Workload."""

    @abstractmethod
    def read_pod_sets(self) -> list[Object] | None:
        """As in a Workload's spec; None while some of its pods are still to come."""

    @abstractmethod
    def ending(self) -> Ending | None: ...

    @abstractmethod
    def is_started(self) -> bool: ...

    @abstractmethod
    def is_active(self) -> bool:
        """Whether pods of it may still run."""

    @abstractmethod
    def is_ready(self, counts: Mapping[str, int]) -> bool: ...

    @abstractmethod
    def reclaimable(self) -> Mapping[str, int]: ...

    @abstractmethod
    def start(self, grants: Callable[[], Mapping[str, Grant]], message: str) -> list[Effect]:
        """The next writes towards running; none once it runs."""

    @abstractmethod
    def stop(self, workload: Object | None, message: str) -> list[Effect]:
        """The next writes towards being stopped and restored; none once it is."""

    def annotations(self) -> dict[str, str]:
        """For its Workload."""
        return {}

    def priority_class(self) -> str:
        return ""

    @cached_property
    def pod_sets(self) -> list[Object] | None:
        return self.read_pod_sets()
