"""What is known of a broken gang: one that started whole, and now lacks part of its minimum."""

from dataclasses import dataclass

from pumice.model.reasons import Reason


@dataclass(eq=False)
class Breakage:
    """The time from when a gang breaks until it is whole again, or has no pod on a node."""

    since: float
    """When this process first saw the gang broken. A restart counts anew, and so never evicts early."""
    heal_by: float = 0.0
    """When its `healWithin` has passed."""
    kept_because: Reason | None = None
    """Why the gang keeps its pods whatever the time; None while it only waits for `heal_by`."""

    def keep_pods(self, reason: Reason | None) -> None:
        self.kept_because = reason
