"""The argument `accelerators.keepFree`: changes to the scores that keep whole accelerator nodes free."""

import numpy as np

from pumice.api import FloatArray, Nodes, Resources
from pumice_plugins.matching.accelerators import Accelerators

_TIE_BREAKER = 0.001
_PENALTY = 300.0
"""More than usage, images and `network-topology-aware` together can give one node over another."""
_IDLE_PENALTY = 100.0
_PREFERRED_BONUS = 2 * _PENALTY + _IDLE_PENALTY
"""Makes up for both penalties, and then for what `_PENALTY` outweighs."""


def keep_free(scores: FloatArray, request: Resources, nodes: Nodes, accelerators: Accelerators) -> FloatArray:
    """Change the scores for usage and images in place, and return them.

    For a pod with an accelerator they only break ties, so that `binpack` decides. Any other pod avoids the nodes that
    have accelerators, and most of all those where its request could keep idle ones from being used.
    """
    if accelerators.asked_for(request):
        scores *= _TIE_BREAKER
    else:
        scores -= _PENALTY * accelerators.present(nodes)
        if request:
            scores -= _IDLE_PENALTY * accelerators.idle(nodes)
    return scores


def put_preferences_first(preferred: FloatArray, nodes: Nodes, accelerators: Accelerators) -> FloatArray:
    """The scores for a pod's preferences, with a bonus for the best nodes if all of those have accelerators.

    Without the bonus, packing or the penalties would outweigh a slight preference.
    """
    feasible = nodes.feasible
    best = feasible & (preferred >= preferred.max(where=feasible, initial=-np.inf))
    if (best & ~accelerators.present(nodes)).any():
        return preferred
    return np.where(best, preferred + _PREFERRED_BONUS, preferred)
