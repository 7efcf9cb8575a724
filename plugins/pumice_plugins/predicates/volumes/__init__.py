"""The filters for PersistentVolumeClaims, and the binding of those that wait for their first pod.

Nothing is written until a whole gang has its nodes. From then on the API objects carry the decision: a volume's
`claimRef`, or a claim's `selected-node`. The gang keeps its nodes until every claim is bound.
"""

from collections.abc import Iterator

import numpy as np

from pumice.api import BoolArray, Kind, Node, Nodes, Object, Reason, RuledOut, Session, Task, kinds
from pumice_plugins.matching.pods import placed
from pumice_plugins.predicates.volumes.binder import RESEND_SECONDS, Binder
from pumice_plugins.predicates.volumes.catalog import Catalog
from pumice_plugins.predicates.volumes.objects import Claim, Volume
from pumice_plugins.predicates.volumes.usage import Usage, claim_keys


class Volumes:
    """kube-scheduler's volume filters. `binding`, `zones` and `limits` turn on those of the same names."""

    def __init__(self, session: Session, *, binding: bool, zones: bool, limits: bool) -> None:
        self._session = session
        self._binding, self._zones, self._limits = binding, zones, limits
        self._catalog = Catalog(session)
        self.usage = Usage(self._catalog)
        self._binder = Binder(session)
        for task, node in placed(session):
            if task.volume_claims:
                self.usage.count(task, node, 1)

    def changed(self, kind: Kind, obj: Object, *, gone: bool) -> None:
        meta = obj["metadata"]
        key = f"{meta['namespace']}/{meta['name']}" if kind.namespaced else meta["name"]
        before = self._catalog.volumes.get(key)
        self._catalog.update(kind, key, None if gone else obj)
        if kind is kinds.VOLUME_CLAIM:
            self._binder.forget(key)
            self.usage.recount([key])
        elif kind is kinds.VOLUME:
            holders = [volume.claim_key for volume in (before, self._catalog.volumes.get(key)) if volume]
            self.usage.recount([*holders, self.usage.taken.get(key, "")])
        elif kind is kinds.STORAGE_CLASS:
            self.usage.recount(list(self.usage.users))
        elif kind in (kinds.CSI_DRIVER, kinds.STORAGE_CAPACITY):
            self.usage.recount(list(self.usage.choices))

    def begin_cycle(self) -> None:
        self._catalog.refusals.end_pauses()

    def problem(self, task: Task) -> Reason | None:
        """A fault of one of the pod's claims that keeps the pod from every node."""
        for key in claim_keys(task):
            claim = self._catalog.claims.get(key)
            if claim is None:
                code, fault = "ClaimMissing", "does not exist"
            elif claim.deleting:
                code, fault = "ClaimMissing", "is being deleted"
            elif claim.lost or (claim.bound and not self._catalog.volume_of(claim)):
                code, fault = "VolumeMissing", f"is bound to the volume {claim.volume_name}, which does not exist"
            elif self._binding and not (claim.bound or self._catalog.waits_for_pod(claim)):
                code, fault = "ClaimUnbound", "is not bound yet, and its storage class does not wait for a pod"
            else:
                continue
            return Reason(f"PersistentVolumeClaim {key} {fault}", code, permanent=True)
        return None

    def ruled_out(self, task: Task, nodes: Nodes) -> Iterator[RuledOut]:
        self.usage.settle()
        claims = self._claims(task)
        for claim in claims:
            users = self.usage.users.get(claim.key, ()) if claim.one_pod else ()
            if any(other.state.stays or nodes.with_leavers for other in users):
                yield RuledOut(nodes.usable, f"ReadWriteOncePod claim {claim.key} is in use")
            yield from self._unreachable(claim, nodes)
        if self._binding:
            yield from self._without_volumes(self.usage.undecided(claims))
        if self._limits:
            yield from self._over_limits(task, nodes)

    def prepare(self, task: Task, node: Node) -> Reason | None:
        """Start binding the pod's claims; None once they are all bound to volumes that the node can reach."""
        if problem := self.problem(task) or self._foreign_claim(task):
            return problem
        self.usage.settle()
        claims, choices, nodes = self._claims(task), self.usage.choices, self._session.nodes
        for claim in claims:
            lacks_a_volume = self._binding and self._catalog.is_open(claim) and claim.key not in choices
            if lacks_a_volume or any(refusal.where[node.row] for refusal in self._unreachable(claim, nodes)):
                message = f"PersistentVolumeClaim {claim.key} can no longer be served on node {node.name}"
                return Reason(message, "VolumeBinding", permanent=True)
        waiting = [claim for claim in claims if self._binding and not claim.bound]
        if not waiting:
            return None
        chosen = [claim for claim in waiting if claim.key in choices]
        for claim in chosen:
            self._binder.send(claim, choices[claim.key])
        keys = ", ".join(claim.key for claim in waiting)
        message = f"waiting for a volume on node {node.name} for PersistentVolumeClaim {keys}"
        return Reason(message, "VolumeBinding", retry_after=RESEND_SECONDS if chosen else None)

    def _foreign_claim(self, task: Task) -> Reason | None:
        """Refuse a pod whose ephemeral volume's claim is left over from an earlier pod of the same name."""
        for volume in (task.pod.get("spec") or {}).get("volumes") or ():
            key = f"{task.key}-{volume.get('name')}"
            if volume.get("ephemeral") is not None and self._catalog.claims[key].owner_uid != task.uid:
                return Reason(f"PersistentVolumeClaim {key} was not made for this pod", "ClaimMissing")
        return None

    def _claims(self, task: Task) -> list[Claim]:
        return list(filter(None, map(self._catalog.claims.get, claim_keys(task))))

    def _unreachable(self, claim: Claim, nodes: Nodes) -> Iterator[RuledOut]:
        """The nodes that cannot reach the claim's volume, or the volume that it is about to get."""
        if volume := self._catalog.volume_of(claim):
            yield from self._out_of_reach(claim, volume)
        elif self._binding and self._catalog.waits_for_pod(claim):
            yield from self._bound_elsewhere(claim, nodes)

    def _out_of_reach(self, claim: Claim, volume: Volume) -> Iterator[RuledOut]:
        if self._binding and volume.affinity is not None:
            outside = ~self._catalog.reach(volume.affinity)
            yield RuledOut(outside, f"node affinity of the volume of claim {claim.key}", lasting=True)
        if self._zones and volume.zones:
            outside = ~self._catalog.in_zones(volume)
            yield RuledOut(outside, f"not in the zone of the volume of claim {claim.key}", lasting=True)

    def _bound_elsewhere(self, claim: Claim, nodes: Nodes) -> Iterator[RuledOut]:
        """The nodes ruled out because another pod of the claim, or an earlier attempt, chose the volume's place."""
        choice = self.usage.choices.get(claim.key)
        if not (choice or claim.selected_node):
            return
        if not claim.many_nodes:
            allowed = np.zeros(len(nodes), bool)
            if node := choice.node if choice else nodes.get(claim.selected_node):
                allowed[node.row] = True
        elif choice and choice.volume:
            allowed = self._catalog.reach(choice.volume.affinity)
        else:
            allowed = self._catalog.provisionable(claim)
        yield RuledOut(~allowed, f"claim {claim.key} is being bound elsewhere", lasting=not choice)

    def _without_volumes(self, claims: list[Claim]) -> Iterator[RuledOut]:
        """The nodes for which one of these unbound claims can neither find a free volume nor have one provisioned."""
        earlier: dict[str, list[BoolArray]] = {}
        for claim in claims:
            pool = self._catalog.pool(claim.wants.storage_class)
            suiting = pool.suiting(claim, self.usage.taken)
            earlier_masks = earlier.setdefault(claim.wants.storage_class, [])
            # Each of the pod's earlier claims may take one of the same volumes.
            found = pool.count_by_row(suiting) > sum(bool((suiting & mask).any()) for mask in earlier_masks)
            earlier_masks.append(suiting)
            for where, why in self._catalog.obstacles(claim):
                yield RuledOut(where & ~found, why, lasting=not self.usage.taken)

    def _over_limits(self, task: Task, nodes: Nodes) -> Iterator[RuledOut]:
        handles: dict[str, list[str]] = {}
        for driver, handle in self.usage.disks(task):
            handles.setdefault(driver, []).append(handle)
        for driver, wanted in handles.items():
            held, gained = self.usage.attachments(driver, wanted, nodes)
            limit = self._catalog.limit(driver)
            if self._catalog.must_be_installed(driver):
                yield RuledOut(np.isnan(limit), f"CSI driver {driver} is not installed", lasting=True)
            over = (gained > 0) & (held + gained > limit)
            yield RuledOut(over, f"no room to attach more volumes of {driver}")
