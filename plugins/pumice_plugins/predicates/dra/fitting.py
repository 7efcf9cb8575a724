"""Which nodes have devices for some claims. Answers are kept, and worked out again only for nodes that have changed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pumice.api import BoolArray, Device, Node, Nodes, RuledOut
from pumice_plugins.predicates.dra.allocator import NodeDevices, Room, Taken, allocate
from pumice_plugins.predicates.dra.holdings import Holdings
from pumice_plugins.predicates.dra.inventory import ANY_NODE, Inventory, reaches
from pumice_plugins.predicates.dra.objects import ClaimSpec, Reach

_ANSWERS_KEPT = 256
_CAUSES_KEPT = 8
_NO_MATCH = "no devices that meet its resource claims"
_IN_USE = "no free devices for its resource claims"

Claims = tuple[ClaimSpec, ...]


class _Possible(NamedTuple):
    """The nodes that could serve some claims if no device were taken, and why the others could not."""

    where: BoolArray
    refusals: list[RuledOut]


class _Question(NamedTuple):
    claims: Claims
    beside: tuple[Device, ...]
    with_leavers: bool


class Fitting:
    """Judges all nodes for claims that have no devices yet."""

    def __init__(self, inventory: Inventory, holdings: Holdings) -> None:
        self._inventory = inventory
        self._holdings = holdings
        self._version = -1
        self._devices: dict[str, NodeDevices] = {}
        self._possible: dict[Claims, _Possible] = {}
        self._lacking: dict[_Question, tuple[int, BoolArray]] = {}
        """With the holdings' clock at the time."""

    def forget(self) -> None:
        """Call this when the inventory has changed."""
        self._version = -1

    def devices_of(self, node: Node, nodes: Nodes) -> NodeDevices:
        self._follow(nodes)
        if node.name not in self._devices:
            self._devices[node.name] = NodeDevices(self._inventory, node.name, node.labels)
        return self._devices[node.name]

    def room(self, taken: Taken, beside: Iterable[Device] = ()) -> Room:
        """What is left once these devices are taken too."""
        room = Room(taken)
        for device in beside:
            if offer := self._inventory.by_name.get(device.name):
                room.add(offer, device.amounts)
        return room

    def has_room(self, taken: Taken, devices: Iterable[Device]) -> bool:
        """Whether these very devices can be had. One that no slice lists any more only has to be unused."""
        room = Room(taken)
        for device in devices:
            if offer := self._inventory.by_name.get(device.name):
                if not room.fits(offer, device.amounts):
                    return False
                room.add(offer, device.amounts)
            elif not device.amounts and () in taken(device.name):
                return False
        return True

    def ruled_out(self, claims: Claims, beside: tuple[Device, ...], nodes: Nodes, *, local: bool) -> Iterator[RuledOut]:
        """Where the claims cannot be met. `beside` are devices that the same pod is to keep from being freed."""
        self._follow(nodes)
        if claims not in self._possible:
            if len(self._possible) >= _ANSWERS_KEPT:
                del self._possible[next(iter(self._possible))]
            self._possible[claims] = self._find_possible(claims, nodes)
        possible = self._possible[claims]
        yield from possible.refusals
        lacking = self._find_lacking(_Question(claims, beside, nodes.with_leavers), possible.where, nodes)
        if lacking.any():
            yield RuledOut(lacking.copy(), _IN_USE, local=local and ANY_NODE not in self._inventory.places)

    def _follow(self, nodes: Nodes) -> None:
        if self._version != nodes.version:
            self._version, self._devices, self._possible, self._lacking = nodes.version, {}, {}, {}
            self._holdings.forget_changes()

    def _find_possible(self, claims: Claims, nodes: Nodes) -> _Possible:
        where, causes = np.zeros(len(nodes), np.bool_), dict[str, list[int]]()
        for node in (node for node in nodes if node.exists):
            devices = self.devices_of(node, nodes)
            if allocate(claims, devices, Room(lambda name: ())) is not None:
                where[node.row] = True
            else:
                cause = devices.problem(claims) or _NO_MATCH
                causes.setdefault(cause if cause in causes or len(causes) < _CAUSES_KEPT else _NO_MATCH, []).append(
                    node.row
                )
        every_row = np.arange(len(nodes))
        return _Possible(where, [RuledOut(np.isin(every_row, rows), why, lasting=True) for why, rows in causes.items()])

    def _find_lacking(self, question: _Question, possible: BoolArray, nodes: Nodes) -> BoolArray:
        holdings = self._holdings
        clock, lacking = self._lacking.pop(question, None) or (-1, np.zeros(len(nodes), np.bool_))
        places = [ANY_NODE] if clock < 0 else list(holdings.changed_since(clock))
        taken = holdings.now if question.with_leavers else holdings.planned
        for node in nodes if ANY_NODE in places else filter(None, map(nodes.get, places)):
            if possible[node.row]:
                room = self.room(taken, question.beside)
                lacking[node.row] = allocate(question.claims, self.devices_of(node, nodes), room) is None
        if len(self._lacking) >= _ANSWERS_KEPT:
            del self._lacking[next(iter(self._lacking))]
        self._lacking[question] = holdings.clock, lacking
        return lacking


def out_of_reach(reach: Reach, nodes: Nodes) -> BoolArray:
    if not isinstance(reach, str):
        return ~nodes.column(("device reach", reach), lambda node: reaches(reach, node.name, node.labels), np.bool_)
    outside = np.ones(len(nodes), np.bool_)
    if node := nodes.get(reach):
        outside[node.row] = False
    return outside
