"""Job plugins: what `spec.plugins` of a Volcano Job names. They are found under the entry point `pumice.job_plugins`.

A job plugin is a class with `@hookimpl` methods, made anew for each Job. It may have a nested `Args(Arguments)`, filled
from the Job's flags and passed to `__init__`; `requires`, the names of plugins that it brings along; and `creates`,
the kinds of its `JobObject`s.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
import pluggy

from pumice.errors import InputError, did_you_mean
from pumice.hooks.declaration import hookspec
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.volcano_jobs import JobTask, VolcanoJob

_TRUTH = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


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


class JobPlugins:
    """The plugins of one Job."""

    def __init__(self, job: VolcanoJob, classes: Mapping[str, Any]) -> None:
        self.warnings: list[str] = []
        self._job = job
        self._manager = pluggy.PluginManager("pumice") if job.spec.plugins else None
        self.objects: list[JobObject] = []
        self.names = list(job.spec.plugins)
        for name in self.names:  # grows as plugins bring others along
            if name not in classes:
                hint = did_you_mean(name, classes) or f"; there are {', '.join(sorted(classes))}"
                raise InputError(f"spec.plugins: Pumice has no job plugin {name!r}{hint}")
            self.names += [other for other in getattr(classes[name], "requires", ()) if other not in self.names]
        if self._manager:
            self._manager.add_hookspecs(JobHooks)
            for name in sorted(self.names, reverse=True):  # pluggy calls the last one first
                self._manager.register(self._make(name, classes[name]), name)
            self._manager.check_pending()
            self._manager.hook.check_job(job=job)
            self.objects = [obj for objects in self._manager.hook.job_objects(job=job) for obj in objects]

    def prepare(self, pod: JobPod) -> None:
        if self._manager:
            self._manager.hook.prepare_pod(job=self._job, pod=pod)

    def _make(self, name: str, cls: Any) -> object:
        place, schema = f"spec.plugins.{name}", getattr(cls, "Args", None)
        types = {field.encode_name: field.type for field in msgspec.structs.fields(schema)} if schema else {}
        flags = _read_flags(self._job.spec.plugins.get(name) or (), types)
        for flag in [flag for flag in flags if flag not in types]:
            self.warnings.append(f"{place}: the flag {flag!r} has no effect{did_you_mean(flag, types)}")
            del flags[flag]
        try:
            return cls(msgspec.convert(flags, schema, strict=False)) if schema else cls()
        except msgspec.ValidationError as error:
            problem, _, flag = str(error).partition(" - at `$.")
            raise InputError(f"{place}: --{flag.rstrip('`')}: {problem[:1].lower()}{problem[1:]}") from None


def _read_flags(words: Sequence[str], types: Mapping[str, object]) -> dict[str, object]:
    """Flags as Go reads them: one dash or two, `--name=value`, `--name value`, and a boolean's name alone."""
    flags: dict[str, object] = {}
    rest = iter(words)
    for word in rest:
        name, equals, value = word.strip().lstrip("-").partition("=")
        if types.get(name) is bool:
            flags[name] = _TRUTH.get(value.lower(), value) if equals else True
        else:
            flags[name] = next(rest, "") if name in types and not equals else value
    return flags
