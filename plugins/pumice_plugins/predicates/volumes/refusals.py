"""The nodes for which a provisioner could not make a claim's volume.

A provisioner says so by removing the claim's `selected-node`, which asks the scheduler for another node.
"""

from dataclasses import dataclass, field

from pumice.api import Session
from pumice_plugins.predicates.volumes.objects import Claim

_FIRST_PAUSE, _LONGEST_PAUSE = 10.0, 300.0


@dataclass
class _Refused:
    """The refusals of one claim."""

    nodes: set[str] = field(default_factory=set)
    pause: float = _FIRST_PAUSE / 2
    """It is doubled before each use."""
    until: float = 0.0


class Refusals:
    """Keeps a claim from the nodes that have refused it, until a pause has passed since the last refusal.

    The pause doubles each time. When a node refuses for the second time, the other nodes get a second try too.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_claim: dict[str, _Refused] = {}
        self._pausing: dict[str, _Refused] = {}

    def claim_changed(self, old: Claim, new: Claim | None) -> None:
        if new is None or new.uid != old.uid or new.volume_name:
            self._by_claim.pop(old.key, None)
            self._pausing.pop(old.key, None)
        elif old.selected_node and not new.selected_node:
            refused = self._pausing[old.key] = self._by_claim.setdefault(old.key, _Refused())
            if old.selected_node in refused.nodes:
                refused.nodes.clear()
            refused.nodes.add(old.selected_node)
            refused.pause = min(2 * refused.pause, _LONGEST_PAUSE)
            refused.until = self._session.now + refused.pause
            self._session.wake_at(refused.until)

    def end_pauses(self) -> None:
        """Have the waiting jobs tried again if a pause is over."""
        for key in [key for key, refused in self._pausing.items() if refused.until <= self._session.now]:
            del self._pausing[key]
            self._session.refresh()

    def nodes(self, claim: Claim) -> set[str]:
        """The names of the nodes that the claim is kept from at present."""
        return refused.nodes if (refused := self._pausing.get(claim.key)) else set()
