"""Job plugins: what `spec.plugins` of a Volcano Job names. They are found under the entry point `pumice.job_plugins`.

A job plugin is a class with `@hookimpl` methods, made anew for each Job. It may have a nested `Args(Arguments)`, filled
from the Job's flags and passed to `__init__`; `requires`, the names of plugins that it brings along; and `creates`,
the kinds of its `JobObject`s.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from pumice.hooks.declaration import hookspec
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.volcano_jobs import JobTask, VolcanoJob


@dataclass(frozen=True)
class JobObject:
    """An object in the Job's namespace that exists before the first pod does and until the Job has stopped."""

    kind: Kind
    """One of the kinds that the plugin lists in `creates`."""
    name: str
    fields: Object
    """Its top-level fields, such as `spec` or `data`. They are merged into the object whenever they change."""
    initial: Callable[[], Object] = dict
    """More fields, asked for only when the object is created. This is the place for keys and other secrets."""


@dataclass(frozen=True)
class JobPod:
    """A pod that is about to be created. Change it through these methods, or change `obj` in place."""

    task: JobTask
    """The task that the pod belongs to."""
    index: int
    """Its number within the task, from 0."""
    obj: Object
    """The Pod object."""

    def containers(self, *, init: bool = False) -> list[Object]:
        """The pod's containers; with `init`, its init containers as well."""
        spec = self.obj["spec"]
        return [*((spec.get("initContainers") or ()) if init else ()), *spec["containers"]]

    def add_env(self, values: Mapping[str, str | Object], *, init: bool = False) -> None:
        """Set variables in each container. A value is text, or what goes under `valueFrom`."""
        env = [{"name": name, "value" if isinstance(of, str) else "valueFrom": of} for name, of in values.items()]
        for container in self.containers(init=init):
            _extend(container, "env", env)

    def add_volume(self, name: str, source: Object, *mounts: Object, init: bool = False) -> None:
        """Add a volume, and give each container these mounts of it."""
        _extend(self.obj["spec"], "volumes", [{"name": name, **source}])
        for container in self.containers(init=init):
            _extend(container, "volumeMounts", [{"name": name, **mount} for mount in mounts])

    def add_init_container(self, container: Object) -> None:
        """Add an init container after the others, unless the pod has a container of this name."""
        if all(other.get("name") != container["name"] for other in self.containers(init=True)):
            _extend(self.obj["spec"], "initContainers", [container])

    def open_port(self, name: str, number: int, *, init: bool = False) -> None:
        """Declare the port in each container that does not already."""
        for container in self.containers(init=init):
            if all(port.get("containerPort") != number for port in container.get("ports") or ()):
                _extend(container, "ports", [{"name": name, "containerPort": number}])


def _extend(holder: Object, field: str, items: list[Object]) -> None:
    holder[field] = [*(holder.get(field) or ()), *items]


class JobHooks(Protocol):
    """Plugins are called in the order of their names. All may raise InputError, which the Job's status then shows."""

    @hookspec
    def check_job(self, job: VolcanoJob) -> None:
        """Called before anything is created, and again when the spec changes. Raise InputError to refuse the Job."""

    @hookspec
    def job_objects(self, job: VolcanoJob) -> Iterable[JobObject] | None:
        """Called after `check_job`: the objects that the Job's pods need."""

    @hookspec
    def prepare_pod(self, job: VolcanoJob, pod: JobPod) -> None:
        """Called for each pod before it is created."""
