"""Chooses the devices of one pod on one node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice, zip_longest

from pumice.api import Device, Job, Node, Nodes, Reason, Task
from pumice_plugins.predicates.dra.allocator import Match, NodeDevices, Pick, Room, allocate
from pumice_plugins.predicates.dra.extended import claim_key
from pumice_plugins.predicates.dra.fitting import Claims, Fitting
from pumice_plugins.predicates.dra.holdings import Holdings
from pumice_plugins.predicates.dra.needs import Need, Needs, classes_of, least_devices, resource_of, with_charges
from pumice_plugins.predicates.dra.objects import claims_of

_MOST_MATES = 8


class Assigner:
    """Chooses the devices for a pod's resource claims as it is put on a node.

    A claim that has devices keeps them. The pod's other claims are solved together, and with its gang in mind.
    """

    def __init__(self, holdings: Holdings, fitting: Fitting) -> None:
        self._holdings = holdings
        self._fitting = fitting
        self._mates: dict[Job, dict[Claims, list[Task]]] = {}
        """For this cycle: each gang's unbound pods, by the claims of their own that have no devices."""

    def begin_cycle(self) -> None:
        self._mates.clear()

    def assign(
        self, task: Task, needs: Needs, node: Node, nodes: Nodes, preferred: Sequence[Device]
    ) -> list[Device] | Reason:
        if needs.problem:
            return Reason(needs.problem, "ResourceClaims")
        holdings, on_node = self._holdings, self._fitting.devices_of(node, nodes)
        keys = (key for key, _ in claims_of(task.pod)) if task.pod else (f"{task.uid}/{n}" for n in count())
        claims = dict(zip(keys, needs.claims, strict=False))
        if extended := needs.extended_on(node):
            claims[claim_key(task, extended[1].spec)] = extended[1]
        if task.reserved:
            return self._reserve(
                task, needs, {key: need for key, need in claims.items() if key not in holdings.of}, on_node
            )
        devices = {key: list(holdings.of[key].devices) if key in holdings.of else [] for key in claims}
        beside = [
            each for key in claims if key in holdings.of and not holdings.of[key].is_firm for each in devices[key]
        ]
        if unmet := [key for key in claims if key not in holdings.of]:
            specs = tuple(claims[key].spec for key in unmet)
            picks = self._solve(task, specs, on_node, self._fitting.room(holdings.planned, beside), preferred)
            if picks is None:
                return Reason(f"node {node.name} lacks devices for the claims of pod {task.key}", "ResourceClaims")
            for pick in picks:
                devices[unmet[pick.claim]].append(
                    Device(pick.offer.name, pick.request, pick.amounts, unmet[pick.claim])
                )
        return with_charges(((need, devices[key]) for key, need in claims.items()), task.request)

    def _solve(
        self, task: Task, specs: Claims, on_node: NodeDevices, room: Room, preferred: Sequence[Device]
    ) -> list[Pick] | None:
        claimed, room_now = {(device.request, device.name) for device in preferred}, Room(self._holdings.now)

        def order(request: str, match: Match) -> tuple[float, ...]:
            """Those that it has claimed, then those for which it need not wait, and of those the fullest."""
            offer = match.offer
            return (
                (request, offer.name) not in claimed,
                not room_now.fits(offer, match.amounts),
                bool(offer.spec.binding_conditions),
                room.spare(offer),
            )

        picks = allocate(specs, on_node, room, order)
        if picks is None or claimed == {(pick.request, pick.offer.name) for pick in picks}:
            return picks
        # A pod that takes any GPU must not take the only one that a later pod of its gang could use.
        together = specs
        for mate in islice(self._mates_of(task, specs), _MOST_MATES):
            if (more := allocate(together + mate, on_node, room, order)) is not None:
                together, picks = together + mate, more
        return [pick for pick in picks if pick.claim < len(specs)]

    def _mates_of(self, task: Task, specs: Claims) -> Iterator[Claims]:
        """The claims of the pods that have yet to be placed with this one: one of each kind in turn, its own last."""
        job = task.job
        if job is None or job.min_member < 2:
            return iter(())
        if job not in self._mates:
            self._mates[job] = {}
            for mate in job.tasks.values():
                needs = Needs.of(mate)
                if needs and (own := tuple(need.spec for need in needs.claims if not need.key)):
                    self._mates[job].setdefault(own, []).append(mate)
        kinds = self._mates[job]
        is_plain = len(specs) == 1 and len(list(specs[0].asks())) == 1 and not specs[0].constraints
        if is_plain and kinds.keys() <= {specs}:
            return iter(())
        turns = [
            [claims]
            * len(list(islice((m for m in reversed(mates) if m is not task and m in job.pending), _MOST_MATES)))
            for claims, mates in sorted(kinds.items(), key=lambda kind: kind[0] == specs)
        ]
        return filter(None, chain.from_iterable(zip_longest(*turns)))

    def _reserve(self, task: Task, needs: Needs, claims: dict[str, Need], on_node: NodeDevices) -> list[Device]:
        """The devices to keep for a waiting pod: free ones first, then those of pods that it waits for.

        Its request leaves out the devices that will come back in time, so as many are left out here.
        """
        holdings = self._holdings
        names = {key: f"{task.uid}/{key}" if need.is_own else f"{key}/reserved" for key, need in claims.items()}
        unmet = [key for key in claims if names[key] not in holdings.of]
        free = Room(holdings.planned)
        specs = [claims[key].spec for key in unmet]
        picks = allocate(specs, on_node, Room(holdings.unyielding), lambda _, m: not free.fits(m.offer, m.amounts))
        coming = sum((least_devices(need.spec) for need in claims.values() if need.is_own), Counter[str]())
        coming.subtract({name: task.request.get(resource_of(name), 0) for name in coming})
        coming.subtract({name: task.request.get(resource, 0) for resource, name in needs.backed})
        devices = []
        for pick in sorted(picks or (), key=lambda pick: free.fits(pick.offer, pick.amounts)):
            class_name = classes_of(specs[pick.claim]).get(pick.request, "")
            if coming[class_name] > 0:
                coming[class_name] -= 1
            else:
                devices.append(Device(pick.offer.name, pick.request, pick.amounts, names[unmet[pick.claim]]))
        return devices
