"""What a topology spread constraint counts, for the filter and the score alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pumice.api import BoolArray, FloatArray, IntArray, NodeRules, Nodes, Spread
from pumice_plugins.matching.nodes import by_label, unselected, untolerated
from pumice_plugins.matching.pods import SelectedPods
from pumice_plugins.matching.tally import Tally


class Layout(NamedTuple):
    """How one topology spread constraint divides all nodes into domains."""

    codes: IntArray
    """The domain of each row; 0 for a node without the label."""
    size: int
    """The number of codes."""
    labelled: BoolArray
    """The nodes that have the labels of this constraint and of all the constraints judged together with it."""
    counted: IntArray
    """`codes`, but 0 for the nodes whose pods do not count."""
    eligible: IntArray
    """The codes of the domains that have a node which counts."""

    def counts(self, tally: Tally) -> FloatArray:
        """The number of pods in each domain, by code. Pods that are leaving never count."""
        return tally.by_domain(self.counted, self.size)


def layout(nodes: Nodes, rules: NodeRules, spread: Spread, together: Sequence[Spread]) -> Layout:
    label, labels = spread.term.topology_key, tuple(other.term.topology_key for other in together)

    def lay_out(every: Nodes) -> Layout:
        codes, values = by_label(every, label)
        labelled = np.logical_and.reduce([by_label(every, other).codes > 0 for other in labels])
        counted = codes * labelled
        if spread.honor_affinity and (outside := unselected(every, rules)) is not None:
            counted[outside] = 0
        for tainted in untolerated(every, rules.tolerations).values() if spread.honor_taints else ():
            counted[tainted] = 0
        return Layout(codes, len(values), labelled, counted, np.unique(counted[counted > 0]))

    return nodes.derived(("spread", label, labels, rules, spread.honor_affinity, spread.honor_taints), lay_out)


def peers(pods: SelectedPods, spread: Spread) -> Tally:
    """The pods that count towards the skew. As in kube-scheduler, an empty selector counts none."""
    selector = spread.term.selector
    return pods.tally((spread.term,)) if selector and selector.requirements else Tally()
