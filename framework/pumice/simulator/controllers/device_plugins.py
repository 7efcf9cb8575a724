"""The part of Volcano's device plugins that a bind can wait for."""

from collections.abc import Iterable

from pumice.manifests.kinds import NODE, Kind, Object
from pumice.simulator.api import MemoryApi
from pumice.simulator.controllers.base import SimulatedController

_LOCKS = frozenset(("hamivgpu", "gpu"))
_SECONDS = 1.0


class NodeUnlocks(SimulatedController):
    """Removes a node's lock a second after a scheduler has taken it. Its keys are node names."""

    kinds = (NODE,)

    def __init__(self, api: MemoryApi) -> None:
        super().__init__(api)
        self._due: dict[str, tuple[float, list[str]]] = {}

    def affected(self, kind: Kind, old: Object | None, new: Object | None) -> Iterable[str]:
        if not (old and new):
            return ()
        before, notes = (each["metadata"].get("annotations") or {} for each in (old, new))
        if not (taken := [name for name in _LOCKS.intersection(notes) if notes[name] != before.get(name)]):
            return ()
        self._due[new["metadata"]["name"]] = self.api.now + _SECONDS, taken
        return (new["metadata"]["name"],)

    def reconcile(self, key: str) -> float | None:
        time, locks = self._due.get(key, (0.0, []))
        if self.api.now < time:
            return time
        if self._due.pop(key, None) and (node := self.api.get(NODE, key)):
            self.api.patch(NODE, node, {"metadata": {"annotations": dict.fromkeys(locks)}})
        return None
