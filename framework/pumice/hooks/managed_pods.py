"""Lets a plugin say which pods it cares about, and spares it the calls about all others."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields
from typing import Any, cast

from pumice.errors import InputError
from pumice.hooks.conf import BuiltIn
from pumice.hooks.declaration import HookSpec
from pumice.model.job import Job
from pumice.model.task import Task


@dataclass(frozen=True)
class ManagedPods:
    """The pods that a plugin cares about: those that have any one of these. If nothing is named, it is all pods.

    Put it in the plugin's attribute `managed_pods`; see [plugins.md](plugins.md#only-some-pods).
    """

    resources: Collection[str] = ()
    """Names of resources that the pod requests."""
    labels: Collection[str] = ()
    """Keys of the pod's labels."""
    annotations: Collection[str] = ()
    """Keys of the pod's annotations."""

    def __post_init__(self) -> None:
        for field in fields(self):
            names: object = getattr(self, field.name)
            if isinstance(names, str) or not (isinstance(names, Collection) and all(isinstance(n, str) for n in names)):
                raise InputError(f"ManagedPods: {field.name} must be a list of names, not {names!r:.60}")


class PodGate:
    """Answers None in place of one plugin's hooks, where they are about pods that the plugin does not manage."""

    def __init__(self, name: str, plugin: Any, note_read: Callable[[str], None]) -> None:
        """`note_read` is told what is read of tasks here, as jobs that differ in that are not equivalent."""
        if not isinstance(plugin.managed_pods, ManagedPods):
            raise InputError(f"plugin {name!r}: managed_pods must be a ManagedPods, not {plugin.managed_pods!r:.60}")
        self._plugin, self._note_read = plugin, note_read
        self._managed: ManagedPods | None = None
        """None if the plugin cares about all pods."""
        self._jobs: dict[Job, bool] | None = None
        """Which jobs have a managed pod. It is kept only during a cycle, when no pod comes or is edited."""
        self._use(plugin.managed_pods)

    def begin_cycle(self) -> None:
        self._jobs = {}
        if isinstance(self._plugin, BuiltIn):  # The server of `grpc` may have come back as another plugin.
            self._use(cast("Any", self._plugin).managed_pods)

    def end_cycle(self) -> None:
        self._jobs = None

    def around(self, spec: HookSpec, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, which takes the hook's arguments, behind the gate."""
        tests: dict[str, Callable[[Any], bool]] = {
            "task": self._manages,
            "tasks": self._manages_any,
            "job": self._manages_job,
            "victim": lambda victim: self._manages_job(victim.job),
        }
        checks = [(place, tests[name]) for place, name in enumerate(spec.arguments) if name in tests]
        if not checks or spec.name == "task_counted":  # Totals need the -1 of a pod that has since lost its annotation.
            return function

        def gated(*args: Any) -> Any:
            if self._managed is None:
                return function(*args)
            for place, is_managed in checks:
                if is_managed(args[place]):
                    return function(*args)
            return None

        return gated

    def _use(self, managed: ManagedPods) -> None:
        self._managed = managed if managed.resources or managed.labels or managed.annotations else None
        for key in managed.labels:
            self._note_read(f"labels[{key}]")
        for key in managed.annotations:
            self._note_read(f"annotations[{key}]")

    def _manages(self, task: Task) -> bool:
        managed = self._managed
        return managed is None or (
            any(name in task.request for name in managed.resources)
            or any(key in task.labels for key in managed.labels)
            or any(key in task.annotations for key in managed.annotations)
        )

    def _manages_any(self, tasks: Iterable[Task]) -> bool:
        return any(map(self._manages, tasks))

    def _manages_job(self, job: Job) -> bool:
        """A job whose minimum of pods does not exist yet may still get a managed one."""
        known = {} if self._jobs is None else self._jobs
        if job not in known:
            known[job] = len(job.tasks) < max(job.min_member, 1) or self._manages_any(job.tasks.values())
        return known[job]
