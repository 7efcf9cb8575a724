"""NoExecute taints: the controller that puts them on nodes that are not ready, and the one that evicts for them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pumice.manifests.fields import dig
from pumice.manifests.kinds import NODE, POD, Kind, Object
from pumice.manifests.meta import condition_of, is_deleting, spec_of, status_of, typed
from pumice.manifests.tolerations import NOT_READY_TAINTS, tolerated_seconds
from pumice.model.selectors import Taint
from pumice.model.values import parse_time
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import SimulatedController, changed_key, disrupt
from pumice.simulator.status import exact_time, node_of

_SHORTEST_LIFE = 1.0
"""A pod is evicted no sooner than this long after it was created. Its replacement may land on the same node, and the
clock has to move between the two."""


def _no_execute(node: Object | None) -> list[Object]:
    taints = spec_of(node).get("taints") if node else None
    return [taint for taint in taints or () if taint.get("effect") == "NoExecute"]


class UnreadyNodes(SimulatedController):
    """Gives a node that is not ready, or unreachable, its NoExecute taint, as the node lifecycle controller does."""

    kinds = (NODE,)

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        return (changed_key(old, new),) if new and self._missing_taint(new) else ()

    def reconcile(self, key: str) -> None:
        if (node := self.api.get(NODE, key)) and (missing := self._missing_taint(node)):
            taint = {"key": missing, "effect": "NoExecute", "timeAdded": exact_time(self.api.now)}
            self.api.patch(NODE, node, {"spec": {"taints": [*spec_of(node)["taints"], taint]}})

    @staticmethod
    def _missing_taint(node: Object) -> str | None:
        key = NOT_READY_TAINTS.get(dig(condition_of(node, "Ready"), "status"))
        return key if key and all(taint.get("key") != key for taint in _no_execute(node)) else None


class _Countdown(NamedTuple):
    """The time in which a pod tolerates its node's taints."""

    start: float
    end: float


class TaintEvictions(SimulatedController):
    """The taint eviction controller: deletes the pods that do not, or no longer, tolerate a node's NoExecute taints.

    Its keys are the uids of pods. It heeds neither gangs nor PodDisruptionBudgets.
    """

    kinds = (NODE, POD)

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._pods_on: defaultdict[str, dict[str, None]] | None = None
        """The uids of each node's pods. Kept only from the first NoExecute taint, so other inputs pay nothing."""
        self._countdowns: dict[str, _Countdown] = {}

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if kind is NODE:
            return list(self._index()[changed_key(old, new)]) if _no_execute(old) != _no_execute(new) else ()
        if self._pods_on is None or not (node := node_of(pod := new or old or {})):
            return ()
        uid = pod["metadata"]["uid"]
        if new:
            self._pods_on[node][uid] = None
        else:
            self._pods_on[node].pop(uid, None)
        return (uid,) if uid in self._countdowns or _no_execute(self.api.get(NODE, node)) else ()

    def _index(self) -> defaultdict[str, dict[str, None]]:
        if self._pods_on is None:
            self._pods_on = defaultdict(dict)
            for pod in filter(node_of, self.api.all(POD).values()):
                self._pods_on[node_of(pod)][pod["metadata"]["uid"]] = None
        return self._pods_on

    def reconcile(self, key: str) -> float | None:
        countdown, now = self._countdowns.pop(key, None), self.api.now
        if not (pod := self.api.by_uid(key)) or is_deleting(pod):
            return None
        taints = _no_execute(self.api.get(NODE, node_of(pod)))
        seconds = tolerated_seconds(spec_of(pod), typed(taints, list[Taint], "spec.taints"))
        if seconds == math.inf:
            return None
        # A countdown that has begun keeps its end, though other taints that the pod tolerates for a while come or go.
        if not countdown or countdown.start == now or not seconds:
            start = self._first_tainted(pod, taints)
            created = parse_time(pod["metadata"]["creationTimestamp"])
            countdown = _Countdown(start, max(start + seconds, math.floor(created) + _SHORTEST_LIFE))
        if countdown.end > now:
            self._countdowns[key] = countdown
            return countdown.end
        disrupt(self.api, pod, "DeletionByTaintManager", f"It does not tolerate a NoExecute taint of {node_of(pod)}")
        return None

    def _first_tainted(self, pod: Object, taints: list[Object]) -> float:
        """When the pod met the newest of these taints. That is now, unless a saved cluster records an earlier time."""
        times = (status_of(pod).get("startTime"), *(taint.get("timeAdded") for taint in taints))
        return min(self.api.now, max(map(parse_time, times))) if all(times) else self.api.now
