"""Which nodes have devices for some claims. Answers are kept, and worked out again only for nodes that have changed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pumice.api import BoolArray, Device, IntArray, Node, Nodes, RuledOut
from pumice_plugins.predicates.dra.allocator import NodeDevices, Pick, Room, Taken, allocate
from pumice_plugins.predicates.dra.holdings import Holdings
from pumice_plugins.predicates.dra.inventory import ANY_NODE, Inventory, reaches
from pumice_plugins.predicates.dra.objects import ClaimSpec, Reach

_ANSWERS_KEPT = 256
_CAUSES_KEPT = 8
_MOST_ALTERNATIVES = 8
_LACKING = -1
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
        self._merits: dict[_Question, tuple[int, IntArray]] = {}
        """Each node's `_merit`, with the holdings' clock at the time."""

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
        possible = self._possible_for(claims, nodes)
        yield from possible.refusals
        lacking = self._find_merits(_Question(claims, beside, nodes.with_leavers), possible.where, nodes) == _LACKING
        if lacking.any():
            yield RuledOut(lacking, _IN_USE, local=local and ANY_NODE not in self._inventory.places)

    def merits(self, claims: Claims, nodes: Nodes) -> IntArray:
        """For each node, more the earlier the alternatives are that it would serve."""
        possible = self._possible_for(claims, nodes)
        return self._find_merits(_Question(claims, (), False), possible.where, nodes).clip(min=0)

    def _possible_for(self, claims: Claims, nodes: Nodes) -> _Possible:
        self._follow(nodes)
        if claims not in self._possible:
            if len(self._possible) >= _ANSWERS_KEPT:
                del self._possible[next(iter(self._possible))]
            self._possible[claims] = self._find_possible(claims, nodes)
        return self._possible[claims]

    def _follow(self, nodes: Nodes) -> None:
        if self._version != nodes.version:
            self._version, self._devices, self._possible, self._merits = nodes.version, {}, {}, {}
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
        # A selector shows that it is too costly only as it runs, which may be after it has passed other devices.
        problems = (self._inventory.problem(ask) for claim in claims for _, ask in claim.asks())
        if problem := next(filter(None, problems), ""):
            where[:], causes = False, {f"its resource claim {problem}": list(range(len(nodes)))}
        every_row = np.arange(len(nodes))
        return _Possible(where, [RuledOut(np.isin(every_row, rows), why, lasting=True) for why, rows in causes.items()])

    def _find_merits(self, question: _Question, possible: BoolArray, nodes: Nodes) -> IntArray:
        holdings, claims = self._holdings, question.claims
        known = self._merits.pop(question, None)
        clock, merits = known or (-1, np.zeros(len(nodes), np.int64))
        places = [ANY_NODE] if clock < 0 else list(holdings.changed_since(clock))
        taken = holdings.now if question.with_leavers else holdings.planned
        for node in nodes if ANY_NODE in places else filter(None, map(nodes.get, places)):
            if possible[node.row]:
                picks = allocate(claims, self.devices_of(node, nodes), self.room(taken, question.beside))
                merits[node.row] = _LACKING if picks is None else _merit(claims, picks)
        if len(self._merits) >= _ANSWERS_KEPT:
            del self._merits[next(iter(self._merits))]
        self._merits[question] = holdings.clock, merits
        return merits


def _merit(claims: Claims, picks: list[Pick]) -> int:
    """As in kube-scheduler: 8 for each request that gets its first alternative, 7 for its second, and so on."""
    served = {(pick.claim, pick.request) for pick in picks if "/" in pick.request}
    return sum(
        max(_MOST_ALTERNATIVES - rank, 0)
        for number, claim in enumerate(claims if served else ())
        for request in claim.requests
        for rank, (name, _) in enumerate(request.alternatives)
        if (number, name) in served
    )


def out_of_reach(reach: Reach, nodes: Nodes) -> BoolArray:
    if not isinstance(reach, str):
        return ~nodes.column(("device reach", reach), lambda node: reaches(reach, node.name, node.labels), np.bool_)
    outside = np.ones(len(nodes), np.bool_)
    if node := nodes.get(reach):
        outside[node.row] = False
    return outside
