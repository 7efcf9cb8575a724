"""What Pumice must know about a kind of job to make it wait for quota."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pumice.errors import InputError
from pumice.manifests.fields import dig, merged
from pumice.manifests.kinds import Kind, Object
from pumice.manifests.meta import status_of

FieldPath = tuple[str | int, ...]
"""The keys and list indexes that lead from the top of an object to a field."""
Find = Callable[[Kind, str], Object | None]
"""Looks an object up by its kind and its key: "namespace/name", or the name alone if it is cluster-scoped."""


def field_at(obj: Object, path: FieldPath) -> Any:
    """The value at a path in an object; None if there is none."""
    return dig(obj, *path)


def edited(obj: Object, edits: Mapping[FieldPath, Any]) -> Object:
    """A copy with new values at these paths, sharing all that is not on the way to one. None removes a field."""
    result = dict(obj)
    for (*steps, last), value in edits.items():
        parent: Any = result
        for step in steps:
            parent[step] = copy.copy(field_at(parent, (step,)) or {})
            parent = parent[step]
        if value is None:
            parent.pop(last, None)
        else:
            parent[last] = value
    return result


def spell(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


@dataclass(frozen=True)
class PodSet:
    """Pods of a job that come from one template."""

    name: str
    """A name that is unique in the job."""
    template: FieldPath
    """Where the pod template is in the job."""
    count: int = 1
    """How many pods run at once."""
    min_count: int | None = None
    """The job may start with this few of the pods, if quota is short. The kind must then implement `resize`."""
    starts_later: bool = False
    """Its pods appear only once others of the job run, so the gang does not wait for them."""
    default_template: Object | None = None
    """What the operator uses if the job has no template here."""
    added_containers: tuple[Object, ...] = ()
    """What the operator adds to each pod."""
    leaders: int | None = None
    """If only this many of its pods are made at first, and the others once those have nodes. The gang is then these."""
    built_template: Object | None = None
    """The template, if the operator builds it from more than what is at `template`. The kind must then implement
    `starting`."""
    index_label: str = ""
    """The label in which the operator numbers the set's pods from 0, for their places in a topology. It is Kueue's
    `podIndexLabel`. The index labels of Kubernetes' own kinds and of the built-in ones need no mention."""

    def template_in(self, job: Object) -> Object:
        """The set's pod template in this job. Raises InputError if there is none."""
        template = self.built_template or field_at(job, self.template) or self.default_template
        if not isinstance(template, dict) or not isinstance(field_at(template, ("spec", "containers")), list):
            raise InputError(f"{spell(self.template)}: expected a pod template with spec.containers")
        return template

    def pod_in(self, job: Object) -> Object:
        """The set's pod template in this job, with what the operator adds to each pod."""
        template = self.template_in(job)
        containers = [*template["spec"]["containers"], *self.added_containers]
        return merged(template, {"spec": {"containers": containers}}) if self.added_containers else template


@dataclass(frozen=True)
class Ending:
    """How a job has finished."""

    succeeded: bool
    message: str = ""
    """What the Workload's condition Finished is to say."""


class JobKind:
    """Tells Pumice how to read and suspend one kind of job, so that such jobs can wait for quota.

    In a subclass, set `kind` and write `pod_sets`; the rest has defaults. Methods read the job and never change it.
    """

    kind: Kind
    """The kind of the job objects."""
    suspend: FieldPath = ("spec", "suspend")
    """The field that tells the job's operator to run no pods."""
    resizable: bool = False
    """The operator follows a change of the pod sets' counts while the job runs, so the job can be elastic."""
    related_kinds: tuple[Kind, ...] = ()
    """The kinds that `resolve` looks up."""
    job_label: str = ""
    """The label with which the job's pods name it, if some of them are owned by other pods."""
    child_kind: "JobKind | None" = None
    """The kind of the jobs that the operator makes of this one, if it does not pass `suspend` on to them. Pumice then
    suspends and resumes them too."""

    def resolve(self, job: Object, find: Find) -> Object:
        """A copy of the job with what other objects say about its pods, such as a template that it names.

        `pod_sets`, `is_ready`, `reclaimable`, `starting` and `stopping` get the result. It is never stored.
        """
        return job

    def pod_sets(self, job: Object) -> Sequence[PodSet]:
        """The pods that the job will run.

        Raise InputError for a job that cannot be served; it stays suspended, with an event.
        """
        raise NotImplementedError

    def finished(self, job: Object) -> Ending | None:
        """How the job has ended; None if it has not.

        The default reads the usual conditions, such as Complete and Failed.
        """
        for condition in status_of(job).get("conditions") or ():
            if condition.get("status") == "True" and condition.get("type") in _ENDINGS:
                return Ending(_ENDINGS[condition["type"]], condition.get("message", ""))
        return None

    def is_active(self, job: Object) -> bool:
        """Whether the job's status says that it still runs. It also counts as active while it has pods."""
        return False

    def is_ready(self, job: Object) -> bool:
        """Whether the job's status says that all its pods are ready. It also counts as ready if the pods say so."""
        return False

    def reclaimable(self, job: Object) -> Mapping[str, int]:
        """How many pods of each set the job will never need again, by the set's name."""
        return {}

    def priority_class(self, job: Object) -> str:
        """The name of a PriorityClass that the job itself gives, which goes before those of the pod templates."""
        return ""

    def ignores(self, job: Object) -> bool:
        """Whether the job needs no quota although it names a queue."""
        return False

    def resize(self, job: Object, counts: Mapping[str, int]) -> Object:
        """The merge patch that gives the pod sets with a `min_count` these sizes."""
        return {}

    def pod_set_of(self, job: Object, pod: Object) -> str:
        """The name of the pod set of a pod that lacks the labels of its admission; empty if it is of none.

        Some operators make pods from a copy of the template that is older than the admission. The default answers for
        a job with one pod set.
        """
        pod_sets = self.pod_sets(job)
        return pod_sets[0].name if len(pod_sets) == 1 else ""

    def starting(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        """The values to write, by their paths, so that the pods get these templates, by the names of their sets.

        They differ from the present ones only in labels, annotations, node selector, tolerations and scheduling gates.
        """
        return {part.template: templates[part.name] for part in self.pod_sets(job)}

    def stopping(self, job: Object, templates: Mapping[str, Object]) -> Mapping[FieldPath, Any]:
        """Like `starting`, for the templates as they were before the admission. It is asked until they are."""
        return self.starting(job, templates)

    def suspension(self, job: Object) -> Mapping[FieldPath, Any]:
        """The values to write, by their paths, that suspend the job. Raise InputError if it cannot be suspended."""
        return {self.suspend: True}

    def is_suspended(self, job: Object) -> bool:
        """Whether the job's operator is told to run no pods."""
        return bool(field_at(job, self.suspend))


class GroupedJobKind(JobKind):
    """A kind of job that is equal groups of pods, and that cannot be suspended.

    Each group has a Workload of its own. Its pods wait as plain pods do, and are deleted to stop it. In a subclass, set
    `kind`, `job_label` and `group_label`, and write `groups`, and `pod_sets` for one group.
    """

    group_label: str
    """The label with which a pod gives the index of its group, from 0."""

    def groups(self, job: Object) -> int:
        """How many groups the job is to have."""
        raise NotImplementedError

    def is_suspended(self, job: Object) -> bool:
        """Never: the operator always keeps the pods."""
        return False


def read_job(job_kind: JobKind, job: Object, find: Find) -> tuple[Object, Sequence[PodSet]]:
    """A job as `resolve` gives it, and its pod sets. Raises InputError if it has the wrong shape."""
    try:
        resolved = job_kind.resolve(job, find)
        return resolved, job_kind.pod_sets(resolved)
    except InputError:
        raise
    except KeyError as missing:
        raise InputError(f"this {job_kind.kind.name} lacks the field {missing}") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"the pods of this {job_kind.kind.name} cannot be read: {error}") from None


_ENDINGS = {"Complete": True, "Completed": True, "Succeeded": True, "Failed": False}
