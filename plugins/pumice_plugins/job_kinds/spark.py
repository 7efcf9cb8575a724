"""The Spark operator's SparkApplication."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pumice.api.job_kinds import Ending, FieldPath, InputError, JobKind, Kind, Object, PodSet, field_at, merged
from pumice_plugins.job_kinds.fields import fields_beyond, role_label, status_at, with_fields

_ROLE_FIELDS = ("labels", "annotations", "nodeSelector", "tolerations")
_SIZE = re.compile(r"(\d{1,18})(?:([kmgtp])b?|(b))?")
_MEBIBYTE = 2**20
_LEAST_OVERHEAD = 384
"""In MiB."""


class SparkApplication(JobKind):
    """A SparkApplication: a driver, and the executors that it makes once it runs."""

    kind = Kind("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", ("v1beta2",))
    job_label = "sparkoperator.k8s.io/app-name"

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        spec = job["spec"]
        if (spec.get("mode") or "cluster") != "cluster":
            raise InputError("spec.mode: only an application in cluster mode can wait for quota")
        if field_at(spec, ("dynamicAllocation", "enabled")) or _is_set(spec, "spark.dynamicAllocation.enabled"):
            raise InputError("spec.dynamicAllocation: the application could outgrow its quota; turn it off")
        instances = _Role(spec, "executor").setting("instances", "spark.executor.instances", 1)
        return [_Role(spec, "driver").pod_set(1), _Role(spec, "executor").pod_set(int(instances))]

    def pod_set_of(self, job: Object, pod: Object) -> str:
        return role_label(pod, "spark-role")

    def starting(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        """The operator refuses a node selector of the whole application beside a role's, so it moves to the roles."""
        edits: dict[FieldPath, Any] = {("spec", "nodeSelector"): None}
        for name, template in templates.items():
            own = _Role(job["spec"], name).template
            beyond = fields_beyond(template, own)
            edits |= {("spec", name, field): beyond.get(field) for field in _ROLE_FIELDS}
            if (gates := template["spec"].get("schedulingGates")) != own["spec"].get("schedulingGates"):
                edits["spec", name, "template"] = merged(own, {"spec": {"schedulingGates": gates}})
        return edits

    def finished(self, job: Object) -> Ending | None:
        if (state := status_at(job, "applicationState", "state")) in ("COMPLETED", "FAILED"):
            return Ending(state == "COMPLETED", status_at(job, "applicationState", "errorMessage") or "")
        return super().finished(job)

    def is_active(self, job: Object) -> bool:
        return status_at(job, "applicationState", "state") in ("SUBMITTED", "RUNNING", "SUSPENDING")


class _Role:
    """The driver or the executors, whose pods Spark builds from the role's fields, its template and `sparkConf`."""

    def __init__(self, spec: Object, name: str) -> None:
        self._spec, self._name = spec, name
        self._fields: Object = spec.get(name) or {}
        self._main = f"spark-kubernetes-{name}"
        self.template = merged({"spec": {"containers": [{"name": self._main}]}}, self._fields.get("template"))

    def setting(self, field: str, conf_key: str, default: Any = None) -> Any:
        """A field of the role or, failing that, the entry of `sparkConf` that it stands for."""
        values = self._fields.get(field), field_at(self._spec, ("sparkConf", conf_key))
        return next((value for value in values if value not in (None, "")), default)

    def pod_set(self, count: int) -> PodSet:
        """The template has what Kueue charges. The rest of what the pods request is in added containers."""
        fields, name = self._fields, self._name
        containers = self.template["spec"]["containers"] or [{}]
        main = next((each for each in containers if each.get("name") == self._main), containers[0])
        memory = self._mebibytes("memory", f"spark.{name}.memory", "1g")
        cpu = self.setting("coreRequest", f"spark.kubernetes.{name}.request.cores")
        rest = {"cpu": str(cpu or self.setting("cores", f"spark.{name}.cores", 1))}
        requests = {"cpu": rest.pop("cpu")} if fields.get("coreRequest") else {}
        requests |= {"memory": f"{memory}Mi"} if fields.get("memory") else {}
        rest["memory"] = f"{self._overhead(memory) + (0 if fields.get('memory') else memory)}Mi"
        gpu = fields.get("gpu") or {}
        limits = {gpu["name"]: str(gpu["quantity"])} if gpu.get("name") and gpu.get("quantity", 0) > 0 else {}
        resources = main.get("resources") or {}
        devices = (resources.get("limits") or {}) | (resources.get("requests") or {})
        rest |= {key: amount for key, amount in devices.items() if key not in ("cpu", "memory", *limits)}
        own = {"name": self._main, "resources": {"requests": requests | limits, "limits": limits}}
        given = {
            "containers": [own, *(fields.get("sidecars") or ())],
            "initContainers": [*(self.template["spec"].get("initContainers") or ()), *fields.get("initContainers", ())],
            "schedulerName": self._spec.get("batchScheduler") or fields.get("schedulerName"),
            "priorityClassName": fields.get("priorityClassName"),
            "affinity": fields.get("affinity"),
            "nodeSelector": self._spec.get("nodeSelector"),
        }
        template = merged(self.template, {"spec": {key: value for key, value in given.items() if value}})
        overhead = {"name": "spark-overhead", "resources": {"requests": rest, "limits": rest}}
        return PodSet(
            name,
            ("spec", name, "template"),
            count,
            starts_later=name == "executor",
            added_containers=(overhead, *(each for each in containers if each is not main)),
            built_template=with_fields(template, {field: fields.get(field) for field in _ROLE_FIELDS}),
        )

    def _overhead(self, memory: int) -> int:
        """The MiB that a pod requests besides its heap."""
        spec, name = self._spec, self._name
        conf, is_python = spec.get("sparkConf") or {}, spec.get("type") == "Python"
        factor = (
            conf.get(f"spark.{name}.memoryOverheadFactor")
            or spec.get("memoryOverheadFactor")
            or conf.get("spark.kubernetes.memoryOverheadFactor")
            or (0.4 if is_python or spec.get("type") == "R" else 0.1)
        )
        if not re.fullmatch(r"\d{0,3}\.?\d+", str(factor)):
            raise InputError(f"spec.memoryOverheadFactor: {str(factor)[:40]!r} is not a number such as 0.1")
        by_factor = max(_LEAST_OVERHEAD, int(float(factor) * memory))
        overhead = self._mebibytes("memoryOverhead", f"spark.{name}.memoryOverhead", by_factor)
        if name == "executor" and is_python:
            overhead += self._mebibytes("", "spark.executor.pyspark.memory", 0)
        if name == "executor" and _is_set(spec, "spark.memory.offHeap.enabled"):
            overhead += self._mebibytes("", "spark.memory.offHeap.size", 0, unit=1)
        return overhead

    def _mebibytes(self, field: str, conf_key: str, default: object, unit: int = _MEBIBYTE) -> int:
        """A setting that is a size as Java writes it. `unit` is for a bare number."""
        text = str(self.setting(field, conf_key, default))
        if not (size := _SIZE.fullmatch(text.strip().lower())):
            place = f"{self._name}.{field}" if self._fields.get(field) else f"sparkConf[{conf_key}]"
            raise InputError(f"spec.{place}: {text[:40]!r} is not a size such as 512m or 2g")
        number, prefix, in_bytes = size.groups()
        scale: int = 1024 ** ("kmgtp".index(prefix) + 1) if prefix else 1 if in_bytes else unit
        return int(number) * scale // _MEBIBYTE


def _is_set(spec: Object, conf_key: str) -> bool:
    return str(field_at(spec, ("sparkConf", conf_key))).lower() == "true"
