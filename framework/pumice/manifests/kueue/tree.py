"""Keeps the ledger's ClusterQueues and Cohorts in step with their objects.

Webhooks may be off, so a node whose object cannot be read keeps its last good quota and parent: a mistake makes
its queues inactive, and takes nothing from their neighbours.
"""

from collections.abc import Hashable, Iterator

from pumice.errors import InputError
from pumice.manifests import kinds
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.kueue.names import COVERED, INHERITED
from pumice.manifests.kueue.provisioning import is_provisioning
from pumice.manifests.kueue.queues import parent_named, read_cluster_queue, read_cohort, read_flavor
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, is_true, key_of, labels_of, spec_of
from pumice.manifests.read_guard import ReadGuard
from pumice.manifests.store import Changes, Store
from pumice.model.ledger import Ledger
from pumice.model.quota import Fault, Flavor, QuotaQueue
from pumice.model.values import parse_time

_UNSERVED_CHECKS = {"kueue.x-k8s.io/multikueue": "MultiKueue"}
_DEEPEST = 64


def _without_status(obj: Object | None) -> object:
    """The parts of a queue's object that matter here. Its status, which changes with every admission, does not."""
    return obj and (obj["metadata"]["uid"], spec_of(obj), annotations_of(obj), labels_of(obj), is_deleting(obj))


class QuotaTreeIntake:
    """Reads ClusterQueues and Cohorts, links them into trees, and finds what makes each queue inactive."""

    def __init__(self, store: Store, ledger: Ledger, guard: ReadGuard) -> None:
        self._guard = guard
        self._store = store
        self._ledger = ledger
        self._faults: dict[QuotaQueue, Fault] = {}
        self._flavors: dict[str, Flavor | str] = {}
        """Each ResourceFlavor by name, or what is wrong with it."""

    def apply(self, changes: Changes) -> list[QuotaQueue]:
        """Read what has changed. Returns the ClusterQueues whose Workloads need another look."""
        ledger, store = self._ledger, self._store
        edited: dict[QuotaQueue, None] = {}
        for kind, node_of in (kinds.CLUSTER_QUEUE, ledger.queue), (kinds.COHORT, ledger.cohort):
            for name, old in changes.get(kind, {}).items():
                new, node = store.get(kind, name), node_of(name)
                covered = condition_of(new, COVERED) if new else None
                node.set_known_covered(covered is not None and covered.get("reason") != INHERITED)
                if _without_status(old) != _without_status(new) or node.exists != bool(new):
                    self._guard.read(kind, name, self._read, kind, node, new)
                    edited[node] = None
        others = (kinds.RESOURCE_FLAVOR, kinds.TOPOLOGY, kinds.ADMISSION_CHECK)
        if not (edited or any(changes.get(kind) for kind in others)):
            return []
        if changes.get(kinds.RESOURCE_FLAVOR) or changes.get(kinds.TOPOLOGY):
            self._flavors = {name: self._flavor(obj) for name, obj in store.all(kinds.RESOURCE_FLAVOR).items()}
        before = {queue: self._derived_state(queue) for queue in ledger.queues.values()}
        neighbours = [node for root in dict.fromkeys(each.root for each in edited) for node in root.walk()]
        misplaced = self._link()
        for node in (*ledger.queues.values(), *ledger.cohorts.values()):
            self._find_faults(node, misplaced)
        changed = [queue for queue, state in before.items() if queue in edited or state != self._derived_state(queue)]
        for root in dict.fromkeys(node.root for node in (*neighbours, *changed)):
            ledger.note_tree_edit(root)
        ledger.forget_unused_queues()
        return changed

    @staticmethod
    def _derived_state(queue: QuotaQueue) -> Hashable:
        """What objects other than its own decide about a queue."""
        return queue.inactive, tuple(queue.flavors.values()), queue.provisioned_flavors

    def _flavor(self, obj: Object) -> Flavor | str:
        try:
            return read_flavor(obj, self._store.all(kinds.TOPOLOGY))
        except InputError as error:
            return str(error)
        except Exception as error:
            self._guard.failed(kinds.RESOURCE_FLAVOR, key_of(obj), error)
            return repr(error)

    def _read(self, kind: Kind, node: QuotaQueue, obj: Object | None) -> None:
        self._faults.pop(node, None)
        if obj is None:
            node.mark_deleted()
            return
        existed, created = node.exists, parse_time(obj["metadata"].get("creationTimestamp"))
        node.set_metadata(labels_of(obj), annotations_of(obj), created, deleting=is_deleting(obj))
        if not existed and node.tally.reserving:
            self._ledger.note_adopted(node)
        try:
            spec = read_cohort(obj) if node.kind == "Cohort" else read_cluster_queue(obj)
        except Exception as error:
            self._faults[node] = Fault("Invalid", f"{node.kind} {node.name} is invalid: {error}")
            if not existed:
                node.set_parent_name(parent_named(obj))
            self._guard.failed(kind, node.name, error)
            return
        node.set_quota(spec)
        if spec.unserved:
            self._faults[node] = Fault("NotServed", f"Pumice does not serve {spec.unserved}")

    def _link(self) -> dict[QuotaQueue, Fault]:
        """Rebuild the trees, and return what is wrong with the place of each queue that is misplaced.

        A Cohort in a cycle stays under its last parent, if that is possible, so that its old tree knows of it.
        """
        ledger = self._ledger
        nodes = [*ledger.queues.values(), *ledger.cohorts.values()]
        parents = {node: ledger.cohort(node.parent_name) if node.parent_name else None for node in nodes}
        parents |= {cohort: None for cohort in ledger.cohorts.values() if cohort not in parents}
        misplaced: dict[QuotaQueue, Fault] = {}
        for cycle in _cycles(parents):
            names = " → ".join(node.name for node in (*cycle[:8], cycle[0]))
            for node in cycle:
                misplaced[node] = Fault("CohortCycle", f"its Cohorts form a cycle: {names}")
                parents[node] = node.parent
        for cycle in _cycles(parents):
            parents |= dict.fromkeys(cycle)
        for node in parents:
            ancestor, depth = parents[node], 0
            while ancestor and depth < _DEEPEST:
                ancestor, depth = parents[ancestor], depth + 1
            if ancestor:
                misplaced[node] = Fault("Invalid", f"its Cohorts are nested more than {_DEEPEST} deep")
        parents |= {node: None for node, (reason, _) in misplaced.items() if reason == "Invalid"}
        ledger.relink(parents)
        return misplaced

    def _find_faults(self, node: QuotaQueue, misplaced: dict[QuotaQueue, Fault]) -> None:
        on_path = (self._faults.get(each) or misplaced.get(each) for each in node.path)
        faults = list(dict.fromkeys(filter(None, on_path)))
        unreadable = any(fault.reason != "NotServed" for fault in faults)
        if node.kind == "ClusterQueue":
            unreadable |= not node.exists
            faults += self._resolve_references(node) if node.exists else [Fault("NotFound", "it does not exist")]
        node.set_faults(faults, unreadable=unreadable)

    def _resolve_references(self, queue: QuotaQueue) -> Iterator[Fault]:
        """Look up the queue's flavors and AdmissionChecks, and yield what is wrong with them."""
        found = {name: self._flavors.get(name) for group in queue.policy.groups for name in group.flavors}
        queue.set_flavors({name: flavor for name, flavor in found.items() if isinstance(flavor, Flavor)})
        checks = ((self._store.get(kinds.ADMISSION_CHECK, name), flavors) for name, flavors in queue.policy.checks)
        queue.set_provisioned_flavors(
            name for check, flavors in checks if check and is_provisioning(check) for name in flavors or found
        )
        if missing := [name for name, flavor in found.items() if flavor is None]:
            yield Fault("FlavorNotFound", f"references missing ResourceFlavor(s): {','.join(missing)}")
        for name, flavor in found.items():
            if isinstance(flavor, str):
                yield Fault("Invalid", f"ResourceFlavor {name} is invalid: {flavor}")
            elif flavor and flavor.topology and not flavor.levels:
                yield Fault("TopologyNotFound", f'there is no Topology "{flavor.topology}" for TAS flavor "{name}"')
        for name, _ in queue.policy.checks:
            if (check := self._store.get(kinds.ADMISSION_CHECK, name)) is None:
                yield Fault("AdmissionCheckNotFound", f"references missing AdmissionCheck(s): {name}")
            elif feature := _UNSERVED_CHECKS.get(str(spec_of(check).get("controllerName"))):
                yield Fault("NotServed", f"AdmissionCheck {name} needs {feature}, which Pumice does not serve")
            elif not is_true(check, "Active"):
                yield Fault("AdmissionCheckInactive", f"references inactive AdmissionCheck(s): {name}")


def _cycles(parents: dict[QuotaQueue, QuotaQueue | None]) -> list[list[QuotaQueue]]:
    cycles, seen = [], set()
    for start in parents:
        trail: list[QuotaQueue] = []
        node: QuotaQueue | None = start
        while node and node not in seen:
            seen.add(node)
            trail.append(node)
            node = parents.get(node)
        if node in trail:
            cycles.append(trail[trail.index(node) :])
    return cycles
