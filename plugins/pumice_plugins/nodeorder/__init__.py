"""The `nodeorder` plugin: kube-scheduler's scores."""

from typing import NamedTuple

from msgspec import field

from pumice.api import Arguments, FloatArray, Kind, Node, Nodes, Session, Task, hookimpl, kinds
from pumice_plugins.matching.accelerators import Accelerators
from pumice_plugins.matching.devices import unrequested
from pumice_plugins.matching.pods import CarriedTerms, SelectedPods, placed
from pumice_plugins.nodeorder import accelerator_nodes, preferences
from pumice_plugins.nodeorder.usage import usage_score


class _PodCounts(NamedTuple):
    """Where pods are, for the scores of pod affinity and topology spread."""

    selected: SelectedPods
    carried: CarriedTerms


class NodeOrder:
    """Prefer the nodes that kube-scheduler would: empty, evenly used, and as the pod's preferences ask."""

    class Args(Arguments):
        least_requested: float = field(name="leastrequested.weight", default=1)
        most_requested: float = field(name="mostrequested.weight", default=0)
        balanced: float = field(name="balancedresource.weight", default=1)
        node_affinity: float = field(name="nodeaffinity.weight", default=2)
        pod_affinity: float = field(name="podaffinity.weight", default=2)
        taints: float = field(name="tainttoleration.weight", default=3)
        images: float = field(name="imagelocality.weight", default=1)
        spread: float = field(name="podtopologyspread.weight", default=2)
        alternatives: float = field(name="dynamicresources.weight", default=2)
        keep_accelerators_free: bool = field(name="accelerators.keepFree", default=False)

    watches = (kinds.NAMESPACE,)
    treats_alike = True

    def __init__(self, args: Args) -> None:
        self._args = args
        self._pod_counts: _PodCounts | None = None
        self._node_version = -1
        self._soft_taints = self._images = False
        self._accelerators = Accelerators()

    @hookimpl
    def session_open(self, session: Session) -> None:
        if self._args.keep_accelerators_free:
            self._accelerators.update(session)
        nodes = session.nodes
        if self._node_version != nodes.version:
            had_images, self._node_version = self._images, nodes.version
            self._soft_taints = bool(self._args.taints) and preferences.has_soft_taints(nodes)
            self._images = bool(self._args.images) and any(node.exists and node.images for node in nodes)
            if had_images or self._images:
                session.refresh()  # An image's worth on one node depends on how many others have it.

    @hookimpl
    def task_counted(self, task: Task, node: Node, sign: int) -> None:
        if self._pod_counts:
            pods, carried = self._pod_counts
            if pods.in_use:
                pods.count(task, node, sign)
            if task.pod_rules:
                for weight, term in task.pod_rules.preferred:
                    carried.count(term, node.row, sign * weight, task.state.stays)

    @hookimpl
    def object_changed(self, kind: Kind) -> None:
        if kind is kinds.NAMESPACE and self._pod_counts:
            self._pod_counts.selected.namespaces_changed()

    @hookimpl(specname="score_nodes")
    def score_each(self, task: Task, nodes: Nodes) -> FloatArray:
        args = self._args
        scores = usage_score(nodes, task.request, args.least_requested, args.most_requested, args.balanced)
        if self._images and (local := preferences.image_locality(task.images, nodes)) is not None:
            scores += args.images * local
        if self._accelerators.names:
            request = {**dict.fromkeys(unrequested(task), 1), **task.request} if task.device_needs else task.request
            return accelerator_nodes.keep_free(scores, request, nodes, self._accelerators)
        return scores

    @hookimpl(specname="score_nodes")
    def score_against_the_others(self, session: Session, task: Task, nodes: Nodes) -> FloatArray | None:
        """The scores that are scaled to the best feasible node, so that no node can be judged by itself."""
        pods, carried = self._pod_counts or self._count_pods(session)
        rules, pod_rules = task.node_rules, task.pod_rules
        if not (rules.preferred or pod_rules or carried.tallies or self._soft_taints or task.device_needs):
            return None
        args = self._args
        parts = []
        if args.node_affinity and rules.preferred:
            parts.append((args.node_affinity, preferences.node_affinity(rules, nodes)))
        if self._soft_taints:
            parts.append((args.taints, preferences.taint_toleration(rules, nodes)))
        if args.pod_affinity and (carried.tallies or (pod_rules and pod_rules.preferred)):
            parts.append((args.pod_affinity, preferences.pod_affinity(task, pods, carried, nodes)))
        if args.spread and pod_rules and (soft := [spread for spread in pod_rules.spread if not spread.hard]):
            parts.append((args.spread, preferences.topology_spread(rules, soft, pods, nodes)))
        if args.alternatives and task.device_needs:
            parts.append((args.alternatives, preferences.device_alternatives(task, nodes)))
        weighted = [weight * scores for weight, scores in parts if scores is not None]
        if not weighted:
            return None
        total = sum(weighted[1:], weighted[0])
        if self._accelerators.names:
            return accelerator_nodes.put_preferences_first(total, nodes, self._accelerators)
        return total

    def _count_pods(self, session: Session) -> _PodCounts:
        self._pod_counts = _PodCounts(SelectedPods(session), CarriedTerms(session))
        for task, node in placed(session):
            self.task_counted(task, node, 1)
        return self._pod_counts
