"""What each node offers of each DeviceClass, in sums."""

from collections import Counter
from collections.abc import Mapping

from pumice.api import (
    Session,
)
from pumice_plugins.predicates.dra.inventory import ANY_NODE, Inventory
from pumice_plugins.predicates.dra.needs import resource_of

_SHARES_OFFERED = 1024
"""What a device with `allowMultipleAllocations` counts as in a node's sums."""


class Offering:
    """Keeps the model's sums in line with the inventory."""

    def __init__(self, session: Session, inventory: Inventory) -> None:
        self._session = session
        self._inventory = inventory
        self._outdated: set[str] = set()
        """The places whose offers have to be made again."""
        self._offered_on: set[str] = set()
        self._nodes_version = -1

    def note_change(self, places: set[str]) -> None:
        self._outdated |= places

    def make(self, extended: Mapping[str, str]) -> None:
        """Tell the model how many devices of each class each node reaches.

        `extended` has the class behind each extended resource.
        """
        nodes, inventory, outdated = self._session.nodes, self._inventory, self._outdated
        if ANY_NODE in inventory.places and nodes.version != self._nodes_version:
            outdated.add(ANY_NODE)
        if ANY_NODE in outdated:
            outdated |= {*self._offered_on, *inventory.places, *(node.name for node in nodes if node.exists)}
        for name in sorted(outdated - {ANY_NODE}):
            amounts: Counter[str] = Counter()
            for offer in inventory.on(name, node.labels if (node := nodes.get(name)) else {}):
                for class_name in inventory.classes:
                    if inventory.may_be_in(offer.name, class_name):
                        amounts[resource_of(class_name)] += (
                            _SHARES_OFFERED if offer.spec.allow_multiple_allocations else 1
                        )
            for resource, class_name in extended.items():
                if count := amounts[resource_of(class_name)]:
                    amounts[resource] = count
            is_offered = amounts and (node or name in inventory.places)
            self._session.offer_devices(name, dict(amounts) if is_offered else {})
            (self._offered_on.add if is_offered else self._offered_on.discard)(name)
        self._outdated, self._nodes_version = set(), nodes.version
