"""The job plugin `env`."""

from pumice.api import hookimpl
from pumice.api.job_plugins import JobPod


class Env:
    """Tell each pod its index within its task."""

    @hookimpl
    def prepare_pod(self, pod: JobPod) -> None:
        pod.add_env({"VK_TASK_INDEX": str(pod.index), "VC_TASK_INDEX": str(pod.index)}, init=True)
