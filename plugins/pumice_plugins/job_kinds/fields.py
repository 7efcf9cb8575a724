"""Reading the fields that many kinds of job have alike."""

from typing import Any

from pumice.api.job_kinds import Object, field_at, merged


def replicas_of(spec: Object) -> int:
    return 1 if spec.get("replicas") is None else int(spec["replicas"])


def status_at(job: Object, *path: str) -> Any:
    return field_at(job, ("status", *path))


def role_label(pod: Object, key: str) -> str:
    """A label with which an operator names a pod's role, spelt as a pod set's name."""
    return str(field_at(pod, ("metadata", "labels", key)) or "").lower()


def has_condition(job: Object, name: str) -> bool:
    return any(each["type"] == name and each["status"] == "True" for each in status_at(job, "conditions") or ())


def admission_fields(template: Object) -> Object:
    """The parts of a pod template that an admission adds to, side by side. Empty ones are left out."""
    meta, spec = template.get("metadata") or {}, template.get("spec") or {}
    fields = {name: meta.get(name) for name in ("labels", "annotations")}
    fields |= {name: spec.get(name) for name in ("nodeSelector", "tolerations", "schedulingGates")}
    return {name: value for name, value in fields.items() if value}


def as_template(fields: Object) -> Object:
    """The reverse of `admission_fields`."""
    meta = {name: fields[name] for name in ("labels", "annotations") if fields.get(name)}
    spec = {name: fields[name] for name in ("nodeSelector", "tolerations", "schedulingGates") if fields.get(name)}
    return {"metadata": meta, "spec": spec}


def with_fields(template: Object, fields: Object) -> Object:
    """A pod template with these `admission_fields` besides its own."""
    own = admission_fields(template)
    lists = {name: [*own.get(name, ()), *fields[name]] for name in fields if isinstance(fields[name], list)}
    return merged(template, as_template(fields | lists))


def fields_beyond(template: Object, base: Object) -> Object:
    """What `with_fields` must add to `base` to give the `admission_fields` of `template`."""
    given = admission_fields(base)
    beyond: Object = {}
    for name, value in admission_fields(template).items():
        if isinstance(value, list):
            beyond[name] = [item for item in value if item not in given.get(name, ())]
        else:
            beyond[name] = {key: text for key, text in value.items() if given.get(name, {}).get(key) != text}
    return {name: value for name, value in beyond.items() if value}
