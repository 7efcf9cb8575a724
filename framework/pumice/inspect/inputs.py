"""The objects and the conf that a command looks at."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pumice.controllers.integrations.workloads import MAX_SECONDS
from pumice.hooks.conf import Conf
from pumice.inspect.scheduler import Scheduler
from pumice.manifests.kinds import EVENT, POD, Object
from pumice.manifests.meta import annotations_of, labels_of
from pumice.manifests.time_limits import ESTIMATE
from pumice.simulator import Manifest
from pumice.simulator.api import EPOCH
from pumice.simulator.timing import RUN_TIME

_DEADLINE = "activeDeadlineSeconds"
_LIMITS = (_DEADLINE, "maximumExecutionTimeSeconds", "runningEstimate")


@dataclass
class Inputs:
    """The objects and the conf that a command looks at, from files or from a live cluster."""

    steps: list[list[Manifest]]
    """The objects of each step. Steps are applied one after the other, as by `pumice simulate`."""
    conf: Conf
    source: str
    """Where the objects come from, for people."""
    conf_source: str
    now: float = EPOCH
    namespace: str | None = None
    """The namespace of the kubeconfig's context; None for files."""
    scheduler: Scheduler = field(default_factory=Scheduler)
    warnings: list[str] = field(default_factory=list)

    @property
    def conf_errors(self) -> list[str]:
        """What keeps the cluster's scheduler from using its latest conf."""
        why = self.scheduler.rejection
        return [f"the scheduler rejects its latest conf and stays on the last good one: {why}"] if why else []

    def __post_init__(self) -> None:
        objects = [manifest.obj for step in self.steps for manifest in step]
        self.is_saved = bool(self.steps) and any(each.obj["metadata"].get("uid") for each in self.steps[-1])
        """The objects come from a real cluster, and show its state. Plain manifests must first be simulated."""
        self.has_run_times = any(map(_has_run_time, objects))
        self.events: Sequence[Object] = [obj for obj in objects if obj["kind"] == EVENT.name]


def _has_run_time(obj: Object) -> bool:
    """Whether the object says how long it runs, or is expected to. Without any such object the clock means nothing."""
    spec = obj.get("spec")
    if MAX_SECONDS in labels_of(obj) or any(name in annotations_of(obj) for name in (RUN_TIME, ESTIMATE)):
        return True
    if isinstance(spec, dict) and any(name in spec for name in _LIMITS):
        return True
    with_templates = "" if obj["kind"] == POD.name else str(spec)
    return any(name in with_templates for name in (RUN_TIME, ESTIMATE, _DEADLINE))
