"""The filters that depend on other pods: host ports, pod affinity and anti-affinity, and topology spread."""

from collections.abc import Iterator

import numpy as np

from pumice.api import BoolArray, HostPort, Node, Nodes, PodTerm, RuledOut, Session, Spread, Task
from pumice_plugins.matching.nodes import by_label
from pumice_plugins.matching.pods import CarriedTerms, SelectedPods, Terms, placed, selects
from pumice_plugins.matching.spread import layouts, peers
from pumice_plugins.matching.tally import Tally

_ANY_ADDRESS = "0.0.0.0"


class Neighbours:
    """Where pods are that others want or avoid, and which host ports they use.

    Reserved room keeps pods away, as real pods do. It satisfies no affinity and counts in no spread, since the pod that
    it is reserved for may never run there.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.pods = SelectedPods(session)
        self._reserved = SelectedPods(session, reserved=True)
        self._reserved_count = 0
        self.repelling = CarriedTerms(session)
        self._ports: dict[tuple[int, str], dict[str, Tally]] = {}
        for task, node in placed(session):
            self.count(task, node, 1)

    def count(self, task: Task, node: Node, sign: int) -> None:
        if task.reserved:
            self._reserved_count += sign
            self._reserved.count(task, node, sign)
        elif self.pods.in_use:
            self.pods.count(task, node, sign)
        if task.pod_rules:
            for term in task.pod_rules.anti_affinity:
                self.repelling.count(term, node.row, sign, task.state.stays)
        for port in task.host_ports:
            by_address = self._ports.setdefault((port.port, port.protocol), {})
            tally = by_address.setdefault(port.ip, Tally())
            tally.add(node.row, sign, task.state.stays)
            if not tally:
                del by_address[port.ip]
                if not by_address:
                    del self._ports[port.port, port.protocol]

    def namespaces_changed(self) -> None:
        self.pods.namespaces_changed()
        self._reserved.namespaces_changed()

    def ports_taken(self, ports: tuple[HostPort, ...], nodes: Nodes) -> Iterator[RuledOut]:
        for port in ports:
            for address, tally in self._ports.get((port.port, port.protocol), {}).items():
                if address == port.ip or _ANY_ADDRESS in (address, port.ip):
                    taken = tally.by_row(len(nodes), nodes.with_leavers) > 0
                    yield RuledOut(taken, f"host port {port.port}/{port.protocol} in use")

    def repelled(self, task: Task, nodes: Nodes) -> Iterator[RuledOut]:
        """Where the anti-affinity of pods that are there already keeps this one out."""
        for (term,), tally in self.repelling.selecting(task):
            yield RuledOut(_near(tally, term, nodes), "anti-affinity of a pod that is there")

    def avoided(self, terms: Terms, nodes: Nodes) -> Iterator[RuledOut]:
        for term in terms:
            for pods in (self.pods, self._reserved) if self._reserved_count else (self.pods,):
                if tally := pods.tally((term,)):
                    yield RuledOut(_near(tally, term, nodes), "pod anti-affinity")

    def unattractive(self, task: Task, terms: Terms, nodes: Nodes) -> Iterator[RuledOut]:
        """Where required affinity fails. Only pods that match all of the terms count."""
        tally = self.pods.tally(terms)
        near = [_near(tally, term, nodes) for term in terms]
        for term in terms:
            yield _unlabelled(nodes, term.topology_key, "pod affinity")
        # The first of a group of pods that want each other may go anywhere.
        if any(mask.any() for mask in near) or not selects(self._session, terms, task):
            yield RuledOut(~np.logical_and.reduce(near), "pod affinity")

    def skewed(self, task: Task, spreads: list[Spread], nodes: Nodes) -> Iterator[RuledOut]:
        for spread, domains in zip(spreads, layouts(nodes, task.node_rules, spreads), strict=True):
            label = spread.term.topology_key
            counts = domains.counts(peers(self.pods, spread))
            eligible = counts.take(domains.eligible)
            fewest = eligible[eligible.argmin()] if len(eligible) >= spread.min_domains else 0
            most = fewest + spread.max_skew - selects(self._session, (spread.term,), task)
            yield _unlabelled(nodes, label, "topology spread")
            yield RuledOut((counts > most).take(domains.codes), f"topology spread over {label}")


def _near(tally: Tally, term: PodTerm, nodes: Nodes) -> BoolArray:
    return by_label(nodes, term.topology_key).around(tally.occupied_rows(nodes.with_leavers))


def _unlabelled(nodes: Nodes, label: str, rule: str) -> RuledOut:
    return RuledOut(by_label(nodes, label).missing, f"no label {label} for {rule}", lasting=True)
