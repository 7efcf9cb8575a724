"""For teaching Pumice a kind of job: implement the hook `job_kinds`, and name its module in `pumice.job_kinds`."""

from pumice.errors import InputError
from pumice.hooks.declaration import hookimpl
from pumice.manifests.batch_job import parallel_pods
from pumice.manifests.fields import merged
from pumice.manifests.job_kinds import Ending, FieldPath, Find, GroupedJobKind, JobKind, PodSet, field_at
from pumice.manifests.kinds import Kind, Object

__all__ = [
    "Ending",
    "FieldPath",
    "Find",
    "GroupedJobKind",
    "InputError",
    "JobKind",
    "Kind",
    "Object",
    "PodSet",
    "field_at",
    "hookimpl",
    "merged",
    "parallel_pods",
]
