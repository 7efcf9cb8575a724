"""The defaults of a Volcano Job, why one or a PodGroup is refused, and which edits Volcano forbids."""

from collections.abc import Iterator

from pumice.controllers.volcano.job_plugin_runner import with_required
from pumice.controllers.volcano.job_templates import checked_plugins, default_scheduler, pod_defaults
from pumice.controllers.volcano.queues import NOT_LEAF, submission_obstacle
from pumice.errors import InputError
from pumice.hooks.conf import Conf
from pumice.manifests.fields import dig, merged
from pumice.manifests.intake.groups import read_group
from pumice.manifests.job_kinds import edited
from pumice.manifests.kinds import Object
from pumice.manifests.meta import annotations_of, spec_of
from pumice.manifests.problems import problems_of
from pumice.manifests.store import Store
from pumice.manifests.volcano_jobs import DEFAULT_MINIMUM, DEFAULT_RETRIES, JobTask, VolcanoJob
from pumice.model.queue import Queue
from pumice.options import Options
from pumice.webhooks.edits import frozen

_FIXED = "it cannot change; only replicas, minAvailable and priorityClassName can"


def with_defaults(conf: Conf, options: Options, obj: Object) -> Object:
    """The Job with the values that its controller would assume. An invalid one is left for validation to refuse."""
    try:
        # A new Job may have no name yet, and has no uid.
        job = VolcanoJob(merged(obj, {"metadata": {"name": obj["metadata"].get("name", "job"), "uid": ""}}))
        plugins = with_required(job.spec.plugins, conf.job_plugins)
    except InputError:
        return obj
    written = spec_of(obj)
    defaults = {"queue": "default", "schedulerName": default_scheduler(options), "maxRetry": DEFAULT_RETRIES}
    spec = written | {name: value for name, value in defaults.items() if written.get(name) in (None, "")}
    spec["tasks"] = list(map(_task_with_defaults, written["tasks"], job.tasks))
    spec["minAvailable"] = job.min_available
    if plugins:
        spec["plugins"] = {name: written["plugins"].get(name) or [] for name in plugins}
    annotations = {key: text for key, text in annotations_of(obj).items() if key != DEFAULT_MINIMUM}
    if not job.spec.min_available:
        annotations[DEFAULT_MINIMUM] = str(job.min_available)
    if annotations != annotations_of(obj):
        obj = edited(obj, {("metadata", "annotations"): annotations})
    return obj | {"spec": spec}


def _task_with_defaults(written: Object, task: JobTask) -> Object:
    defaults: Object = {"name": task.name, "minAvailable": task.min_available, "maxRetry": task.max_retry}
    if pod := pod_defaults(task.template["spec"]):
        defaults["template"] = {"spec": pod}
    return merged(written, defaults)


def job_problems(conf: Conf, obj: Object) -> Iterator[str]:
    try:
        job = VolcanoJob(obj)
    except InputError:
        yield from problems_of(VolcanoJob, obj)
        yield from problems_of(with_required, spec_of(obj).get("plugins") or (), conf.job_plugins)
    else:
        yield from problems_of(checked_plugins, obj, job, conf.job_plugins)


def job_edit_problems(conf: Conf, options: Options, old: Object, new: Object) -> Iterator[str]:
    """A Job that was invalid may be mended in any way."""
    if spec_of(old) != spec_of(new) and not any(job_problems(conf, old)) and not any(job_problems(conf, new)):
        before, after = (_fixed_part(with_defaults(conf, options, each)) for each in (old, new))
        yield from frozen(before, after, "spec", _FIXED)


def _fixed_part(obj: Object) -> Object:
    spec = spec_of(obj)
    return spec | {
        "minAvailable": None,
        "priorityClassName": None,
        "tasks": [task | {"replicas": None, "minAvailable": None} for task in spec["tasks"]],
        # Volcano's controller wrote the name of the claim that it made.
        "volumes": [
            volume | {"volumeClaimName": None} if "volumeClaim" in volume else volume
            for volume in spec.get("volumes") or ()
        ],
    }


def group_problems(group: Object) -> Iterator[str]:
    yield from problems_of(read_group, group, {}, Queue, 0.0)
    spec = spec_of(group)
    subgroups = enumerate(spec.get("subGroupPolicy") or ())
    for place, part in ("spec", spec), *((f"spec.subGroupPolicy[{index}]", each) for index, each in subgroups):
        by_tier = dig(part, "networkTopology", "highestTierAllowed") is not None
        if by_tier and dig(part, "networkTopology", "highestTierName"):
            yield f"{place}.networkTopology: give highestTierAllowed or highestTierName, not both"


def submission_problems(store: Store, obj: Object, *, needs_leaf: bool) -> Iterator[str]:
    """What is wrong with the Queue of a new Job or PodGroup."""
    obstacle = submission_obstacle(store, spec_of(obj).get("queue") or "default")
    if obstacle and (needs_leaf or obstacle[0] != NOT_LEAF):
        yield f"spec.queue: {obstacle[1]}"
