"""How long a pod may stay on a node that has NoExecute taints, and the tolerations that every pod has by default."""

import math
from collections.abc import Iterable

from pumice.manifests.kinds import Object
from pumice.manifests.meta import typed
from pumice.model.selectors import Taint, Toleration

NOT_READY_TAINTS = {"False": "node.kubernetes.io/not-ready", "Unknown": "node.kubernetes.io/unreachable"}
"""The key of the taint that a node gets, by the status of its Ready condition."""

_DEFAULT_SECONDS = 300
_FOR_EVER = 100 * 365 * 86400


def with_default_tolerations(spec: Object) -> list[Object]:
    """A pod's tolerations, and those that the API server adds: five minutes on a not-ready or unreachable node."""
    given = spec.get("tolerations") or ()
    covered = {each.get("key") or "" for each in given if each.get("effect") in (None, "", "NoExecute")}
    defaults = (
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": _DEFAULT_SECONDS}
        for key in NOT_READY_TAINTS.values()
        if covered.isdisjoint((key, ""))
    )
    return [*given, *defaults]


def may_tolerate_unready_nodes(spec: Object) -> bool:
    """Whether the default tolerations could change where a pod is placed.

    A node that is not ready has a NoSchedule taint too, so they matter only to a pod that tolerates that one.
    """
    return any(each.get("key") in (None, "", *NOT_READY_TAINTS.values()) for each in spec.get("tolerations") or ())


def tolerated_seconds(spec: Object, taints: Iterable[Taint]) -> float:
    """How long a pod tolerates all these taints: 0 if not at all, and infinity if for ever.

    For each taint only the first toleration that matches counts, even if a later one would last longer.
    """
    given = with_default_tolerations(spec)
    tolerations = typed(given, list[Toleration], "spec.tolerations")
    limits = [each.get("tolerationSeconds", math.inf) for each in given]
    shortest = math.inf
    for taint in taints:
        matching = (limit for each, limit in zip(tolerations, limits, strict=True) if taint.tolerated_by([each]))
        shortest = min(shortest, next(matching, 0))
    return max(0, shortest) if shortest <= _FOR_EVER else math.inf
