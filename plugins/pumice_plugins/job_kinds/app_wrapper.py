"""CodeFlare's AppWrapper."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pumice.api.job_kinds import Ending, FieldPath, InputError, JobKind, Kind, Object, PodSet, field_at, parallel_pods
from pumice_plugins.job_kinds.fields import fields_beyond, has_condition, replicas_of, status_at, with_fields

_COMPONENTS = ("spec", "components")
_INFERRED = ("Pod", "Deployment", "StatefulSet", "Job", "JobSet", "PyTorchJob", "RayCluster", "RayJob")
"""The kinds whose pod sets the operator finds by itself. A component of any other must list its `podSets`."""


class AppWrapper(JobKind):
    """An AppWrapper: any objects, with one Workload for the pods of them all. Its admission is in `podSetInfos`."""

    kind = Kind("workload.codeflare.dev", "AppWrapper", "appwrappers", ("v1beta2",))

    def __init__(self, wrappable: Iterable[JobKind]) -> None:
        self._job_kinds = {(each.kind.api_version(), each.kind.name): each for each in wrappable}

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        pod_sets = []
        for index, place, part in self._parts(job):
            info = field_at(job, (*_COMPONENTS, index, "podSetInfos", place)) or {}
            pod_sets.append(replace(part, built_template=with_fields(part.template_in(job), info)))
        return pod_sets

    def starting(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        infos: dict[FieldPath, list[Object]] = {}
        for index, _, part in self._parts(job):
            info = fields_beyond(templates[part.name], part.template_in(job))
            infos.setdefault((*_COMPONENTS, index, "podSetInfos"), []).append(info)
        return infos

    def stopping(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        return dict.fromkeys(self.starting(job, templates))

    def finished(self, job: Object) -> Ending | None:
        phase = status_at(job, "phase")
        if phase == "Succeeded" or (phase == "Failed" and not has_condition(job, "ResourcesDeployed")):
            return Ending(phase == "Succeeded")
        return super().finished(job)

    def is_active(self, job: Object) -> bool:
        return has_condition(job, "QuotaReserved")

    def is_ready(self, job: Object) -> bool:
        return has_condition(job, "PodsReady")

    def _parts(self, job: Object) -> Iterator[tuple[int, int, PodSet]]:
        """Each pod set, after the index of its component and its own index there."""
        number = 0
        for index, component in enumerate(job["spec"]["components"]):
            for place, part in enumerate(self._pod_sets_of(component, index)):
                name = f"{job['metadata'].get('name')}-{number}"
                yield index, place, replace(part, name=name, template=(*_COMPONENTS, index, "template", *part.template))
                number += 1

    def _pod_sets_of(self, component: Object, index: int) -> list[PodSet]:
        """A component's pod sets, with paths from its template. Pods that come in an unknown order are no gang."""
        known = {part.template: part for part in self._read(component["template"])}
        if not component.get("podSets"):
            return list(known.values()) if component["template"]["kind"] in _INFERRED else []
        pod_sets = []
        for declared in component["podSets"]:
            first, *steps = re.findall(r"[^.\[\]]+", declared["path"]) or [""]
            if first != "template":
                raise InputError(f"spec.components[{index}].podSets: a path must begin with 'template'")
            path = tuple(int(step) if step.isdecimal() else step for step in steps)
            part = known.get(path) or PodSet("", path, starts_later=True)
            pod_sets.append(replace(part, count=replicas_of(declared)))
        return pod_sets

    def _read(self, obj: Object) -> list[PodSet]:
        name = obj["apiVersion"], obj["kind"]
        match name:
            case "v1", "Pod":
                return [PodSet("", ())]
            case "batch/v1", "Job":
                return [PodSet("", ("spec", "template"), parallel_pods(obj["spec"]))]
            case "apps/v1", "Deployment" | "StatefulSet":
                in_order = obj["kind"] == "StatefulSet" and obj["spec"].get("podManagementPolicy") != "Parallel"
                return [PodSet("", ("spec", "template"), replicas_of(obj["spec"]), starts_later=in_order)]
        pod_sets = self._job_kinds[name].pod_sets(obj) if name in self._job_kinds else ()
        # The operator knows nothing of a RayJob's submitter.
        return [part for part in pod_sets if part.default_template is None]
