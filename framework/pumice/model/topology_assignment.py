"""A Workload's `topologyAssignment`: where each pod must go that another scheduler binds."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from pumice.model.node import Node

HOSTNAME = "kubernetes.io/hostname"
Place = tuple[str, ...]
"""The values of an assignment's node labels that name one topology domain."""


class TopologyAssignment(Struct, frozen=True):
    """The place of each pod of one pod set. An empty one is delayed: it is to be made once the nodes are there."""

    levels: tuple[str, ...] = ()
    """The node labels that the pods get as their node selector."""
    places: tuple[Place, ...] = ()
    """One for each pod, by its rank."""

    def place_in(self, selector: Mapping[str, str]) -> Place:
        """The place that a pod's node selector names."""
        return tuple(selector.get(level, "") for level in self.levels)

    def vacant_ranks(self, taken: Iterable[tuple[int | None, Place]]) -> list[int]:
        """The ranks that are left by pods of these ranks in these places. A pod that strayed takes another's rank."""
        vacant, strays = dict(enumerate(self.places)), Counter[Place]()
        for rank, place in taken:
            if rank is not None and vacant.get(rank) == place:
                del vacant[rank]
            else:
                strays[place] += 1
        for rank, place in list(vacant.items()) if strays else ():
            if strays[place]:
                strays[place] -= 1
                del vacant[rank]
        return list(vacant)


DELAYED = TopologyAssignment()


def place_of(node: Node, levels: Iterable[str]) -> Place:
    """A node's domain. Its name stands in for a missing hostname label."""
    return tuple(node.labels.get(level, node.name if level == HOSTNAME else "") for level in levels)
