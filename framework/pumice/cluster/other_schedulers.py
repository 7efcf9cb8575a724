"""What a running Pumice notices of other schedulers: one that does its work too, and one that is missing."""

from collections.abc import Iterator
from typing import NamedTuple

from pumice.manifests.kinds import POD, Object
from pumice.manifests.meta import key_of, spec_of
from pumice.manifests.pod_status import is_ready
from pumice.manifests.programs import programs_in
from pumice.manifests.store import Store
from pumice.manifests.unserved_pods import NO_SCHEDULER, advice, foreign_scheduler, is_untouched, unserved
from pumice.manifests.writes import Event
from pumice.options import Options

_ADMINS_NAMESPACES = ("volcano-system", "kueue-system", "kube-system")
_RIVALS, _UNTOUCHED = "rivals", "untouched"
"""Groups of the index of pods. It also has a group "scheduler/NAME" for each other scheduler."""
_REPEAT_AFTER = 1800.0
"""The API server keeps an event for an hour."""


class Rival(NamedTuple):
    """A pod of Volcano or Kueue that does what this Pumice does, so that each would undo the other's decisions."""

    pod: Object
    work: str

    @property
    def stops_pumice(self) -> bool:
        """Only a rival in an administrator's namespace does, since any tenant can name an image `kueue`."""
        return self.pod["metadata"]["namespace"] in _ADMINS_NAMESPACES

    @property
    def message(self) -> str:
        outcome = "Pumice decides nothing while it runs" if self.stops_pumice else "stop one of the two"
        return f"pod {key_of(self.pod)} {self.work}, as Pumice does; {outcome}. See `pumice migrate`"


class OtherSchedulers:
    """Reads the store's pods for rivals and for unserved scheduler names. Use it in the engine's thread."""

    def __init__(self, store: Store, options: Options) -> None:
        self._options = options
        self._pods = store.index(POD, self._groups_of)
        self._suspects: set[str] = set()
        """The UIDs of the pods that were unserved at the last look."""
        self._warned_at: dict[tuple[str, str], float] = {}
        """By the pod's UID and the event's reason."""

    def rivals(self) -> list[Rival]:
        return [Rival(pod, self._shared_work(pod)) for pod in self._pods[_RIVALS].values()]

    def new_warnings(self, now: float) -> list[Event]:
        """The warnings that have not been given lately."""
        events = [Event(rival.pod, "RivalRunning", rival.message, warning=True) for rival in self.rivals()]
        events += self._unserved(now)
        current = {(event.about["metadata"]["uid"], event.reason): event for event in events}
        recent = {key: time for key, time in self._warned_at.items() if key in current and now < time + _REPEAT_AFTER}
        self._warned_at = dict.fromkeys(current, now) | recent
        return [event for key, event in current.items() if key not in recent]

    def _unserved(self, now: float) -> Iterator[Event]:
        """A pod has to be found twice in a row, since an old one may only just have lost its scheduling gate."""
        names = sorted({spec_of(pod)["schedulerName"] for pod in self._pods[_UNTOUCHED].values()})
        pods = [pod for name in names for pod in unserved(self._pods[f"scheduler/{name}"].values(), now)]
        before, self._suspects = self._suspects, {pod["metadata"]["uid"] for pod in pods}
        for pod in pods:
            if pod["metadata"]["uid"] in before:
                yield Event(pod, NO_SCHEDULER, advice(pod, self._options.scheduler_names), warning=True)

    def _groups_of(self, pod: Object) -> Iterator[str]:
        if name := foreign_scheduler(pod, self._options.scheduler_names):
            yield f"scheduler/{name}"
            if is_untouched(pod):
                yield _UNTOUCHED
        if is_ready(pod) and self._shared_work(pod):
            yield _RIVALS

    def _shared_work(self, pod: Object) -> str:
        return next(filter(None, (program.shared_work(self._options) for program in programs_in(spec_of(pod)))), "")
