"""Keeps the ledger's ClusterQueues and Cohorts in step with their objects.

No webhook guards them, so a node whose object cannot be read keeps its last good quota and parent: a mistake makes
its queues inactive, and takes nothing from their neighbours.
"""

from collections.abc import Callable, Hashable, Iterator

from pumice.errors import InputError
from pumice.manifests import kinds
from pumice.manifests.kinds import Object
from pumice.manifests.kueue.names import COVERED, INHERITED
from pumice.manifests.kueue.queues import parent_named, read_cluster_queue, read_cohort, read_flavor
from pumice.manifests.meta import annotations_of, condition_of, is_deleting, is_true, labels_of, spec_of
from pumice.manifests.store import Changes, Store
from pumice.model.ledger import Ledger
from pumice.model.quota import Flavor, Policy, QuotaQueue
from pumice.model.values import parse_time

Warn = Callable[[Object, str, str], None]
Fault = tuple[str, str]

_UNSERVED_CHECKS = {
    "kueue.x-k8s.io/multikueue": "MultiKueue",
    "kueue.x-k8s.io/provisioning-request": "ProvisioningRequest",
}
_DEEPEST = 64


def _gist(obj: Object | None) -> object:
    """What matters of an object. Its status, which changes with every admission, does not."""
    return obj and (obj["metadata"]["uid"], spec_of(obj), annotations_of(obj), labels_of(obj), is_deleting(obj))


class Tree:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger
        self._faults: dict[QuotaQueue, Fault] = {}
        self._flavors: dict[str, Flavor | str] = {}
        """Or what is wrong with it."""

    def apply(self, changes: Changes, warn: Warn) -> list[QuotaQueue]:
        """Returns the ClusterQueues whose Workloads need another look."""
        ledger, store = self._ledger, self._store
        edited: dict[QuotaQueue, None] = {}
        for kind, node_of in (kinds.CLUSTER_QUEUE, ledger.queue), (kinds.COHORT, ledger.cohort):
            for name, old in changes.get(kind, {}).items():
                new, node = store.get(kind, name), node_of(name)
                covered = condition_of(new, COVERED) if new else None
                node.known_covered = covered is not None and covered.get("reason") != INHERITED
                if _gist(old) != _gist(new) or node.exists != bool(new):
                    self._read(node, new, warn)
                    edited[node] = None
        others = (kinds.RESOURCE_FLAVOR, kinds.TOPOLOGY, kinds.ADMISSION_CHECK)
        if not (edited or any(changes.get(kind) for kind in others)):
            return []
        if changes.get(kinds.RESOURCE_FLAVOR) or changes.get(kinds.TOPOLOGY):
            self._flavors = {name: self._flavor(obj) for name, obj in store.all(kinds.RESOURCE_FLAVOR).items()}
        before = {queue: self._face(queue) for queue in ledger.queues.values()}
        neighbours = [node for root in dict.fromkeys(each.root for each in edited) for node in root.walk()]
        misplaced = self._link()
        for node in (*ledger.queues.values(), *ledger.cohorts.values()):
            self._judge(node, misplaced)
        changed = [queue for queue, face in before.items() if queue in edited or face != self._face(queue)]
        for root in dict.fromkeys(node.root for node in (*neighbours, *changed)):
            ledger.input_changed(root, frees=True)
            ledger.edited[root] = None
            ledger.status_changed |= dict.fromkeys(root.walk())
        self._prune()
        return changed

    @staticmethod
    def _face(queue: QuotaQueue) -> Hashable:
        """What other objects decide about it."""
        return queue.inactive, tuple(queue.flavors.values())

    def _flavor(self, obj: Object) -> Flavor | str:
        try:
            return read_flavor(obj, self._store.all(kinds.TOPOLOGY))
        except InputError as error:
            return str(error)

    def _read(self, node: QuotaQueue, obj: Object | None, warn: Warn) -> None:
        self._faults.pop(node, None)
        existed, node.exists, node.open = node.exists, obj is not None, not (obj and is_deleting(obj))
        if obj is None:
            node.deserved, node.borrowing_limit, node.lending_limit = {}, {}, {}
            node.parent_name, node.policy, node.weight = "", Policy(), 1
            return
        node.labels, node.annotations = labels_of(obj), annotations_of(obj)
        node.created = parse_time(obj["metadata"].get("creationTimestamp"))
        if not existed and node.tally.reserving:
            self._ledger.adopted[node] = None
        try:
            spec = read_cohort(obj) if node.kind == "Cohort" else read_cluster_queue(obj)
        except InputError as error:
            self._faults[node] = "Invalid", f"{node.kind} {node.name} is invalid: {error}"
            node.parent_name = node.parent_name if existed else parent_named(obj)
            warn(obj, "Invalid", str(error))
            return
        node.parent_name, node.weight, node.deserved, node.borrowing_limit, node.lending_limit, node.policy, _ = spec
        if spec.unserved:
            self._faults[node] = "NotServed", f"Pumice does not serve {spec.unserved}"

    def _link(self) -> dict[QuotaQueue, Fault]:
        """A Cohort in a cycle stays under its last parent, if that is possible, so that its old tree knows of it."""
        ledger = self._ledger
        nodes = [*ledger.queues.values(), *ledger.cohorts.values()]
        parents = {node: ledger.cohort(node.parent_name) if node.parent_name else None for node in nodes}
        parents |= {cohort: None for cohort in ledger.cohorts.values() if cohort not in parents}
        misplaced: dict[QuotaQueue, Fault] = {}
        for cycle in _cycles(parents):
            names = " → ".join(node.name for node in (*cycle[:8], cycle[0]))
            for node in cycle:
                misplaced[node] = "CohortCycle", f"its Cohorts form a cycle: {names}"
                parents[node] = node.parent
        for cycle in _cycles(parents):
            parents |= dict.fromkeys(cycle)
        for node in parents:
            ancestor, depth = parents[node], 0
            while ancestor and depth < _DEEPEST:
                ancestor, depth = parents[ancestor], depth + 1
            if ancestor:
                misplaced[node] = "Invalid", f"its Cohorts are nested more than {_DEEPEST} deep"
        parents |= {node: None for node, (reason, _) in misplaced.items() if reason == "Invalid"}
        ledger.relink(parents)
        return misplaced

    def _judge(self, node: QuotaQueue, misplaced: dict[QuotaQueue, Fault]) -> None:
        faults = list(
            dict.fromkeys(filter(None, (self._faults.get(each) or misplaced.get(each) for each in node.path)))
        )
        node.unreadable = any(reason != "NotServed" for reason, _ in faults)
        if node.kind == "ClusterQueue":
            node.unreadable |= not node.exists
            faults += self._references(node) if node.exists else [("NotFound", "it does not exist")]
        node.problem = "; ".join(message for _, message in faults)
        if node.policy.stop != "None":
            faults.insert(0, ("Stopped", "is stopped"))
        if not node.open:
            faults.insert(0, ("Terminating", "is terminating"))
        node.inactive = (faults[0][0], ", ".join(message for _, message in faults)) if faults else None

    def _references(self, queue: QuotaQueue) -> Iterator[Fault]:
        found = {name: self._flavors.get(name) for group in queue.policy.groups for name in group.flavors}
        queue.flavors = {name: flavor for name, flavor in found.items() if isinstance(flavor, Flavor)}
        queue.checks_nodes = queue.policy.fits_nodes or any(flavor.topology for flavor in queue.flavors.values())
        if missing := [name for name, flavor in found.items() if flavor is None]:
            yield "FlavorNotFound", f"references missing ResourceFlavor(s): {','.join(missing)}"
        for name, flavor in found.items():
            if isinstance(flavor, str):
                yield "Invalid", f"ResourceFlavor {name} is invalid: {flavor}"
            elif flavor and flavor.topology and not flavor.levels:
                yield "TopologyNotFound", f'there is no Topology "{flavor.topology}" for TAS flavor "{name}"'
        for name, _ in queue.policy.checks:
            if (check := self._store.get(kinds.ADMISSION_CHECK, name)) is None:
                yield "AdmissionCheckNotFound", f"references missing AdmissionCheck(s): {name}"
            elif feature := _UNSERVED_CHECKS.get(str(spec_of(check).get("controllerName"))):
                yield "NotServed", f"AdmissionCheck {name} needs {feature}, which Pumice does not serve"
            elif not is_true(check, "Active"):
                yield "AdmissionCheckInactive", f"references inactive AdmissionCheck(s): {name}"

    def _prune(self) -> None:
        ledger = self._ledger
        named = {local.cluster_queue for local in ledger.local_queues.values()}
        for nodes, needed in (ledger.queues, named), (ledger.cohorts, set()):
            for name, node in list(nodes.items()):
                if not (node.exists or node.jobs or node.children or name in needed):
                    del nodes[name]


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
