"""Makes the plugins that a Volcano Job names, from its flags, and calls their hooks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import pluggy

from pumice.controllers.volcano.job_plugins import JobHooks, JobObject, JobPod
from pumice.errors import InputError, did_you_mean
from pumice.manifests.volcano_jobs import VolcanoJob

_TRUTH = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


def with_required(named: Iterable[str], classes: Mapping[str, Any]) -> list[str]:
    """The names of these job plugins, and of those that they bring along."""
    names = list(named)
    for name in names:  # grows on the way
        if name not in classes:
            hint = did_you_mean(name, classes) or f"; there are {', '.join(sorted(classes))}"
            raise InputError(f"spec.plugins: Pumice has no job plugin {name!r}{hint}")
        names += [other for other in getattr(classes[name], "requires", ()) if other not in names]
    return names


class JobPlugins:
    """The plugins of one Volcano Job. Making it checks the Job, and collects the objects that the plugins want."""

    def __init__(self, job: VolcanoJob, classes: Mapping[str, Any]) -> None:
        self.warnings: list[str] = []
        self._job = job
        self._manager = pluggy.PluginManager("pumice") if job.spec.plugins else None
        self.objects: list[JobObject] = []
        self.names = with_required(job.spec.plugins, classes)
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
