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


def layouts(nodes: Nodes, rules: NodeRules, spreads: Sequence[Spread]) -> list[Layout]:
    """The layout of each of these constraints, which are judged together."""
    # Selectors are left out, so that the pods of different jobs share layouts.
    divisions = tuple([(each.term.topology_key, each.honor_affinity, each.honor_taints) for each in spreads])

    def lay_out(every: Nodes) -> list[Layout]:
        labelled = ~np.logical_or.reduce([by_label(every, label).missing for label, _, _ in divisions])
        outside, tainted = unselected(every, rules), list(untolerated(every, rules.tolerations).values())
        nowhere, made = np.zeros(len(every), np.int64), []
        for label, honor_affinity, honor_taints in divisions:
            codes, values, *_ = by_label(every, label)
            counted = codes * labelled if labelled.any() else nowhere
            if honor_affinity and outside is not None:
                counted[outside] = 0
            for where in tainted if honor_taints else ():
                counted[where] = 0
            made.append(Layout(codes, len(values), labelled, counted, np.unique(counted[counted > 0])))
        return made

    return nodes.derived(("spread", divisions, rules), lay_out) if spreads else []


def peers(pods: SelectedPods, spread: Spread) -> Tally:
    """The pods that count towards the skew. As in kube-scheduler, an empty selector counts none."""
    selector = spread.term.selector
    return pods.tally((spread.term,)) if selector and selector.requirements else Tally()
