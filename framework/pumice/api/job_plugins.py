"""What a job plugin may use, besides `pumice.api`. `JobHooks` is the reference."""

from pumice.controllers.volcano.job_plugins import JobHooks, JobObject, JobPod
from pumice.manifests.volcano_jobs import JobTask, VolcanoJob

__all__ = ["JobHooks", "JobObject", "JobPod", "JobTask", "VolcanoJob"]
