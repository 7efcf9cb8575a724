"""The writes to ResourceClaims: before a pod's bind, and after a bind that has not come about.

Each write is guarded by the claim's `resourceVersion`, and is sent again until the claim shows another. So at most one
is on its way for a claim, and once the claim has changed, that one has either happened or never will. The exception is
an allocation whose pods have lost their place. That is given up, and its devices are free once it can no longer arrive.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from pumice.api import Device, Node, Object, Reason, Session, Task, Write, kinds, patch
from pumice_plugins.predicates.dra.allocations import allocation_of, consumer
from pumice_plugins.predicates.dra.fitting import Fitting
from pumice_plugins.predicates.dra.holdings import Holdings
from pumice_plugins.predicates.dra.inventory import Inventory, reaches
from pumice_plugins.predicates.dra.objects import FINALIZER, MOST_CONSUMERS, Allocation, ResourceClaim, read

RESEND_SECONDS = 5.0
_BRIEF_SECONDS = 15.0
"""For so long a write counts as being on its way. After that, its job is told to be waiting."""
RELEASE_SECONDS = 5.0
"""How long a pod that has no node keeps its devices, as it has after a restart until it is placed again."""
_ARRIVAL_SECONDS = 90.0
"""After this, a write that does not show has failed. The API server gives up on a request after a minute."""


class _Sent(NamedTuple):
    write: Write
    time: float
    first_time: float


class ClaimWriter:
    """Allocates and reserves claims for pods that are about to be bound, and releases those of pods that were not."""

    def __init__(
        self,
        session: Session,
        claims: Mapping[str, ResourceClaim],
        inventory: Inventory,
        holdings: Holdings,
        fitting: Fitting,
        assume: Callable[[str, Allocation | None], None],
    ) -> None:
        """`assume` hears of each allocation that is sent, and with None of each that is given up."""
        self._session = session
        self._claims = claims
        self._inventory = inventory
        self._holdings = holdings
        self._fitting = fitting
        self._assume = assume
        self._sent: dict[str, _Sent] = {}
        self._suspects: dict[str, float | None] = {}
        """The claims that may be reserved for a pod without a node, each with the time since which it surely is."""

    def note_change(self, key: str) -> None:
        """The claim has a new version, or is gone."""
        self._sent.pop(key, None)
        if key in self._claims:
            self.suspect(key)
        else:
            self._suspects.pop(key, None)

    def suspect(self, key: str) -> None:
        self._suspects.setdefault(key)

    def begin_cycle(self) -> None:
        now = self._session.now
        for key, sent in list(self._sent.items()):
            if self._is_abandoned(key):
                self._give_up(key, sent.time + _ARRIVAL_SECONDS)
            elif now >= sent.time + RESEND_SECONDS:
                self._sent[key] = sent._replace(time=now)
                self._session.write(sent.write)
                self._session.wake_at(now + RESEND_SECONDS)
        for key, since in list(self._suspects.items()):
            claim = self._claims.get(key)
            if not (claim and (unplaced := self._unplaced(claim))):
                del self._suspects[key]
            elif since is None:
                self._suspects[key] = now
                self._session.wake_at(now + RELEASE_SECONDS)
            elif now >= since + RELEASE_SECONDS and key not in self._sent:
                self.release(claim, unplaced)
                self._session.wake_at(now + RESEND_SECONDS)

    def release(self, claim: ResourceClaim, uids: Collection[str]) -> None:
        """Take these pods out of `reservedFor`, and with the last clear the allocation."""
        if claim.key not in self._sent:
            left = [each for each in claim.obj["status"].get("reservedFor") or () if each.get("uid") not in uids]
            cleared = {"allocation": None, "devices": None} if claim.has_finalizer and not left else {}
            self._send(claim, {"status": {"reservedFor": left or None, **cleared}})

    def prepare(self, claim: ResourceClaim, task: Task, node: Node) -> Reason | None:
        """Take the next step towards the claim being allocated and reserved for the pod; None once it is."""
        allocation = claim.status.allocation
        if claim.key in self._sent:
            pass
        elif allocation:
            if allocation.node_selector and not reaches(allocation.node_selector.reach, node.name, node.labels):
                return _lost(claim, f"is allocated where node {node.name} cannot reach it")
            if claim.is_reserved_for(task.uid):
                return self._binding_conditions(claim, allocation)
            if len(claim.status.reserved_for) >= MOST_CONSUMERS:
                return _lost(claim, f"is in use by {MOST_CONSUMERS} pods")
            self._send(claim, {"status": {"reservedFor": self._consumers(claim, task)}})
        elif obstacle := self._allocate(claim, task, node):
            return obstacle
        message = f"waiting for ResourceClaim {claim.key} to be allocated and reserved"
        is_brief = self._session.now < self._sent[claim.key].first_time + _BRIEF_SECONDS
        return Reason(message, "Writing" if is_brief else "ResourceClaims", retry_after=RESEND_SECONDS)

    def _is_abandoned(self, key: str) -> bool:
        """Whether an allocation was sent that does not show, and none of the claim's pods has a place any more."""
        claim, holdings = self._claims.get(key), self._holdings
        return bool(claim and not claim.status.allocation) and key in holdings.allocated and key not in holdings.staying

    def _give_up(self, key: str, time: float) -> None:
        if self._session.now < time:
            self._session.wake_at(time)
        else:
            del self._sent[key]
            self._assume(key, None)
            self._session.wake()

    def _binding_conditions(self, claim: ResourceClaim, allocation: Allocation) -> Reason | None:
        """What a driver has yet to report. If it reports a failure, the claim is allocated afresh."""
        for result in allocation.devices.results:
            reported = claim.status.true_conditions(result)
            if failed := sorted(reported.intersection(result.binding_failure_conditions)):
                users = (self._session.tasks.get(each.uid) for each in claim.status.reserved_for)
                if all(user and user.job and not user.state.present for user in users):
                    self._send(claim, {"status": {"allocation": None, "reservedFor": None, "devices": None}})
                message = f"device {result.device} of ResourceClaim {claim.key} reports {failed[0]}"
                return Reason(message, "ResourceClaims", retry_after=RESEND_SECONDS)
            if unmet := [name for name in result.binding_conditions if name not in reported]:
                message = f"waiting for device {result.device} of ResourceClaim {claim.key} to report {unmet[0]}"
                return Reason(message, "ResourceClaims")
        return None

    def _allocate(self, claim: ResourceClaim, task: Task, node: Node) -> Reason | None:
        devices = [device for device in task.devices if device.resource_claim == claim.key]
        if not self._serve(claim, devices, node):
            return _lost(claim, f"can no longer be served on node {node.name}")
        if not self._fitting.has_room(self._holdings.in_the_api(only_firm=True), devices):
            return _lost(claim, "has lost a device to another claim")
        if not self._fitting.has_room(self._holdings.in_the_api(), devices):
            return Reason(f"waiting for the devices of ResourceClaim {claim.key} to be released", "WaitingForVictims")
        if not claim.has_finalizer:
            self._send(
                claim, {"metadata": {"finalizers": [*(claim.obj["metadata"].get("finalizers") or ()), FINALIZER]}}
            )
            return None
        allocation = allocation_of(claim, devices, self._inventory, node.name, self._session.now)
        self._send(claim, {"status": {"allocation": allocation, "reservedFor": self._consumers(claim, task)}})
        self._assume(claim.key, read(allocation, Allocation, "allocation"))
        return None

    def _serve(self, claim: ResourceClaim, devices: Sequence[Device], node: Node) -> bool:
        """Whether the devices, which may have been chosen long ago, still are what the claim asks for."""
        on_node, asks = self._fitting.devices_of(node, self._session.nodes), dict(claim.spec.asks())
        for device in devices:
            matches = on_node.matches(asks[device.request]) if device.request in asks else ""
            if isinstance(matches, str) or not any(m.is_usable and m.offer.name == device.name for m in matches):
                return False
        return len({device.request.partition("/")[0] for device in devices}) == len(claim.spec.requests)

    def _consumers(self, claim: ResourceClaim, task: Task) -> list[Object]:
        """`reservedFor` with this pod, and with the other pods of its job that share the claim, to save writes."""
        users = dict.fromkeys((task, *self._holdings.staying.get(claim.key, ())))
        more = [consumer(each.pod) for each in users if each.job is task.job and not claim.is_reserved_for(each.uid)]
        return [*((claim.obj.get("status") or {}).get("reservedFor") or ()), *more][:MOST_CONSUMERS]

    def _unplaced(self, claim: ResourceClaim) -> set[str]:
        """The UIDs of Pumice's pods that the claim is reserved for, and that wait without a node."""
        tasks = (self._session.tasks.get(each.uid) for each in claim.status.reserved_for)
        return {task.uid for task in tasks if task and task.job and task in task.job.pending}

    def _send(self, claim: ResourceClaim, changes: Object) -> None:
        write = patch(kinds.RESOURCE_CLAIM, claim.obj, changes, unchanged=True)
        self._sent[claim.key] = _Sent(write, self._session.now, self._session.now)
        self._session.write(write)


def _lost(claim: ResourceClaim, what: str) -> Reason:
    return Reason(f"ResourceClaim {claim.key} {what}", "ResourceClaims", permanent=True)
