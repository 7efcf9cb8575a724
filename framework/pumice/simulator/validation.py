"""What the API server would refuse or warn of, with the place in the user's file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pumice.errors import InputError
from pumice.manifests import kinds
from pumice.manifests.fields import dig
from pumice.manifests.job_kinds import FieldPath, GroupedJobKind, JobKind, field_at, spell
from pumice.manifests.kinds import KNOWN, Object, known_kind
from pumice.manifests.meta import spec_of
from pumice.simulator.manifest import Manifest
from pumice.simulator.schema import Mismatch, SchemaChecker, check_string, likely_meant, types
from pumice.simulator.timing import ARRIVAL, RUN_TIME, annotations_in, is_timed, parse_seconds

MAX_PODS = 500_000
"""How many pods the objects of one step may ask for, all told."""

_MOST_WARNINGS = 10
_LONGEST_POD_DEADLINE = 2**31 - 1
_ANY_KIND = {"metadata": "V1ObjectMeta", "*": "any"}
_CONDITIONS = {"conditions": [{"*": "any"}], "*": "any"}
_ANY_JOB = {"spec": {"*": "any"}, "status": _CONDITIONS, "*": "any"}
_HEAD = ("apiVersion", "kind", "metadata")
_WORD = re.compile(r"[A-Za-z0-9./-]{1,320}")
_GROUPS = {group for group, _ in KNOWN}


class Validator:
    """Checks the objects of one step, and limits the pods that they ask for and the warnings that they cause."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._warned: set[tuple[str | int, ...]] = set()
        self._pods = 0
        self._schema_checker = SchemaChecker()

    def check(self, manifest: Manifest) -> Manifest | None:
        """The manifest without its nulls; None if it is no object of a cluster."""
        obj = manifest.obj
        self._schema_checker.unknown.clear()
        if str(obj.get("apiVersion")).partition("/")[0].endswith("config.k8s.io") or obj.get("kind") == "Kustomization":
            return None
        try:
            deletes = "$patch" in obj
            is_saved = self._schema_checker.is_saved = _is_saved(obj)
            schema = _schema_of(obj)
            checked = self._schema_checker.conform(obj, _ANY_KIND if deletes else schema)
            _check_identity(checked, deletes)
            if not is_saved:
                _check_times(checked)
            if not (deletes or is_saved):
                _check_deadlines(checked)
                self._count_pods(checked)
        except Mismatch as fault:
            raise InputError(_message(manifest, fault)) from None
        for mismatch in self._schema_checker.unknown:
            field = (obj["kind"], *(step for step in mismatch.path if isinstance(step, str)))
            if field not in self._warned and mismatch.path[0] != "status" and len(self._warned) < _MOST_WARNINGS:
                self._warned.add(field)
                self._warn(_message(manifest, mismatch))
        return manifest if checked is obj else replace(manifest, obj=checked)

    def _count_pods(self, obj: Object) -> None:
        kind = known_kind(obj["apiVersion"], obj["kind"])
        if kind is kinds.VOLCANO_JOB:
            self._pods += sum(task.get("replicas", 1) for task in spec_of(obj).get("tasks", ()))
        elif kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.REPLICA_SET, kinds.BATCH_JOB):
            self._pods += spec_of(obj).get("replicas") or spec_of(obj).get("parallelism", 1)
            self._pods += spec_of(obj).get("completions", 0) if is_timed(obj) else 0
        if self._pods > MAX_PODS:
            raise Mismatch(f"with this, the step asks for more than the limit of {MAX_PODS:,} pods", "spec")


def check_job(job_kind: JobKind, manifest: Manifest) -> None:
    """Check a job whose kind has no schema here, by way of its pod sets."""
    checker = SchemaChecker()
    checker.is_saved = _is_saved(manifest.obj)
    try:
        checker.conform(manifest.obj, _ANY_JOB)
        groups = job_kind.groups(manifest.obj) if isinstance(job_kind, GroupedJobKind) else 1
        for pod_set in job_kind.pod_sets(manifest.obj):
            checker.conform(pod_set.count * groups, "count", ("spec",))
            if template := pod_set.built_template or field_at(manifest.obj, pod_set.template):
                checker.conform(template, "V1PodTemplateSpec", pod_set.template)
    except Mismatch as fault:
        raise InputError(_message(manifest, fault)) from None
    except InputError:
        pass  # such a job waits, with this as its reason
    except (LookupError, TypeError, AttributeError, ValueError):
        raise InputError(f"{manifest.place('spec')}: spec: its pods cannot be read; check it against its CRD") from None


def _is_saved(obj: Object) -> bool:
    return bool(dig(obj, "metadata", "uid"))


def check_labels(manifest: Manifest) -> None:
    """Refuse labels and annotations that are not strings, in an object and in its templates."""
    try:
        _check_metadata(manifest.obj, ())
        _check_templates(manifest.obj.get("spec"), ("spec",), is_template=False)
    except Mismatch as fault:
        raise InputError(_message(manifest, fault)) from None


def _check_templates(value: Any, path: FieldPath, *, is_template: bool) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check_templates(item, (*path, index), is_template=is_template)
    elif isinstance(value, dict):
        if is_template:
            _check_metadata(value, path)
        for key, item in value.items():
            _check_templates(item, (*path, key), is_template=str(key).lower().endswith(("template", "templates")))


def _check_metadata(obj: Object, path: FieldPath) -> None:
    for field in ("labels", "annotations"):
        pairs, place = dig(obj, "metadata", field) or {}, (*path, "metadata", field)
        if not isinstance(pairs, Mapping):
            raise Mismatch("expected a mapping of strings", *place)
        for key, value in pairs.items():
            check_string(key, *place)
            check_string(value, *place, key)


def _message(manifest: Manifest, mismatch: Mismatch) -> str:
    return ": ".join(filter(None, (manifest.place(*mismatch.path), spell(mismatch.path)[:300], str(mismatch))))


def _schema_of(obj: Object) -> Any:
    for field in _HEAD:
        if not obj.get(field):
            if misspelt := next((key for key in obj if key != field and likely_meant(key, [field])), None):
                raise Mismatch(f"unknown field; did you mean {field!r}?", misspelt)
            hint = "; a scheduler conf goes after --scheduler-conf" if "tiers" in obj or "actions" in obj else ""
            raise Mismatch(f"{field!r} is missing{hint or '; every object needs apiVersion, kind and metadata'}")
    for field in ("apiVersion", "kind"):
        if not isinstance(obj[field], str) or not _WORD.fullmatch(obj[field]):
            raise Mismatch(f"{str(obj[field])[:60]!r} is not valid here; write it like apps/v1 and Deployment", field)
    name = f"{obj['apiVersion']} {obj['kind']}"
    if name in types():
        return name
    group, _, version = obj["apiVersion"].rpartition("/")
    if kind := KNOWN.get((group, obj["kind"])):
        if version not in kind.versions:
            raise Mismatch(f"this version is not served; use {kind.api_version()}", "apiVersion")
    elif group in _GROUPS and (meant := likely_meant(obj["kind"], (name for of, name in KNOWN if of == group))):
        raise Mismatch(f"unknown kind; did you mean {meant!r}?", "kind")
    else:
        _check_group(group, obj)
    return _ANY_KIND


def _check_group(group: str, obj: Object) -> None:
    """Refuse a known kind's name in the wrong group, if that group is built in or nearly right.

    In any other group it is taken to be another project's kind of the same name.
    """
    namesakes = [kind for kind in KNOWN.values() if kind.name == obj["kind"]]
    near = [kind for kind in namesakes if likely_meant(group, [kind.group])]
    if namesakes and (near or group in _GROUPS or "." not in group):
        raise Mismatch(
            f"no such kind in this group; did you mean {(near or namesakes)[0].api_version()!r}?", "apiVersion"
        )


def _check_identity(obj: Object, deletes: bool) -> None:
    meta = obj["metadata"]
    if deletes and obj.get("$patch") != "delete":
        raise Mismatch("only 'delete' is known", "$patch")
    if not meta.get("name") and (deletes or not meta.get("generateName")):
        raise Mismatch("it needs a name" if deletes else "it needs a name or a generateName", "metadata")
    for index, owner in enumerate(meta.get("ownerReferences", ())):
        if missing := next((field for field in ("apiVersion", "kind", "name", "uid") if not owner.get(field)), None):
            raise Mismatch(f"{missing!r} is missing", "metadata", "ownerReferences", index)
    for field in ("name", "generateName", "namespace"):
        if "/" in (text := meta.get(field, "")) or len(text) > 253:
            raise Mismatch("a name has no '/' and at most 253 characters", "metadata", field)


def _check_deadlines(obj: Object) -> None:
    kind, field = known_kind(obj["apiVersion"], obj["kind"]), "activeDeadlineSeconds"
    in_template = ("spec", "template", "spec", field)
    if kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET) and dig(obj, *in_template) is not None:
        raise Mismatch(f"the pods of a {obj['kind']} cannot have a deadline; use a Job", *in_template)
    if kind is kinds.POD:
        _check_range(obj, ("spec", field), 1, _LONGEST_POD_DEADLINE)
    elif kind is kinds.BATCH_JOB:
        _check_range(obj, ("spec", field), 0, 2**63 - 1)
        _check_range(obj, in_template, 1, _LONGEST_POD_DEADLINE)


def _check_range(obj: Object, path: tuple[str, ...], least: int, most: int) -> None:
    if (seconds := dig(obj, *path)) is not None and not least <= seconds <= most:
        raise Mismatch(f"expected a number of seconds from {least} to {most:,}", *path)


def _check_times(obj: Object) -> None:
    for path, annotations in annotations_in(obj):
        for name in (ARRIVAL, RUN_TIME):
            try:
                if name in annotations:
                    parse_seconds(annotations[name])
            except InputError as error:
                raise Mismatch(str(error), *path, "metadata", "annotations", name) from None
