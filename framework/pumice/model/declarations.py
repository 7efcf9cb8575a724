"""What objects declare about how long their pods run. `expected_ends` turns that into times."""

from math import inf
from weakref import WeakValueDictionary

from msgspec import Struct


class TimeLimits(Struct, frozen=True):
    """What one pod, PodGroup, Workload or job says about its end. Infinity stands for "does not say"."""

    duration: float = inf
    """The seconds that it runs at most: the least of its estimates, and of its time limits that do not count yet."""
    estimate: float = inf
    """The seconds of its `pumice.dev/estimate` alone."""
    deadline: float = inf
    """When a time limit that counts already runs out."""
    is_service: bool = False
    """Its pods never end."""
    rounds: int = 1
    """How many pods may run one after another: to reach a batch Job's `completions`, or by Volcano's `dependsOn`."""
    pod_duration: float = inf
    """For a Workload or a Volcano Job: the `duration` of the pod template that runs longest."""
    admitted_at: float = 0.0
    """For a Workload: when it passed its admission checks; 0 before that."""


NO_LIMITS = TimeLimits()


class Declaration:
    """One object's `TimeLimits`, and the declaration of the object that controls it.

    The tasks and jobs that the object concerns share this, so that an edit reaches them without their being read again.
    """

    __slots__ = ("__weakref__", "limits", "owner")

    def __init__(self, limits: TimeLimits = NO_LIMITS) -> None:
        self.limits = limits
        self.owner: Declaration | None = None

    def with_owners(self) -> list["Declaration"]:
        """This declaration, its owner's, and so on."""
        return [self, *self.owner.with_owners()] if self.owner else [self]


UNDECLARED = Declaration()
"""The declaration of a job that is not in the cluster."""


def job_address(key: str, *, is_workload: bool) -> str:
    """The address in `Declarations` of a PodGroup or a Workload, which pods know only by name."""
    return f"Workload/{key}" if is_workload else key


class Declarations:
    """The declaration of each object, by its address: a `job_address`, or else the object's UID."""

    def __init__(self) -> None:
        self.edits = 0
        """Moves when someone edits what an existing object declares."""
        self._in_use: WeakValueDictionary[str, Declaration] = WeakValueDictionary()
        self._of_objects: dict[str, Declaration] = {}
        """Those whose object exists. They are kept although nothing may refer to them yet."""

    def of(self, address: str) -> Declaration:
        """An object's declaration. It is empty until the object is seen, which may be after its pods."""
        declaration = self._of_objects.get(address) or self._in_use.get(address)
        if declaration is None:
            declaration = self._in_use[address] = Declaration()
        return declaration

    def update(self, address: str, limits: TimeLimits, owner_address: str | None) -> None:
        declaration = self._of_objects[address] = self.of(address)
        owner = self.of(owner_address) if owner_address else None
        declaration.limits = limits
        if owner is not declaration.owner:
            # Nothing keeps objects from naming each other as their owners.
            declaration.owner = None if owner and declaration in owner.with_owners() else owner

    def note_edit(self) -> None:
        self.edits += 1

    def remove(self, address: str) -> None:
        if declaration := self._of_objects.pop(address, None):
            declaration.limits, declaration.owner = NO_LIMITS, None
