"""The job plugin `tensorflow`."""

import json

from pumice.api import Arguments, InputError, hookimpl
from pumice.api.job_plugins import JobPod, VolcanoJob
from pumice_plugins.jobs import Port

_LONGEST_VARIABLE = 128_000  # Linux starts no process with a longer one


class TensorFlow:
    """Describe the cluster and the pod's place in it, in `TF_CONFIG`."""

    requires = ("svc",)

    class Args(Arguments):
        ps: str = "ps"
        worker: str = "worker"
        chief: str = "chief"
        evaluator: str = "evaluator"
        port: Port = 2222

    def __init__(self, args: Args) -> None:
        self.roles = {args.ps: "ps", args.worker: "worker", args.chief: "chief", args.evaluator: "evaluator"}
        self.port = args.port

    @hookimpl
    def check_job(self, job: VolcanoJob) -> None:
        if len(json.dumps(self._cluster(job))) > _LONGEST_VARIABLE:
            raise InputError(f"spec.plugins.tensorflow: TF_CONFIG would be over the limit of {_LONGEST_VARIABLE} bytes")

    @hookimpl
    def prepare_pod(self, job: VolcanoJob, pod: JobPod) -> None:
        if len(job.tasks) > 1 or job.replicas > 1:
            place = {"type": self.roles.get(pod.task.name, pod.task.name), "index": pod.index}
            pod.add_env(
                {"TF_CONFIG": json.dumps({"cluster": self._cluster(job), "task": place}, separators=(",", ":"))}
            )

    def _cluster(self, job: VolcanoJob) -> dict[str, list[str]]:
        tasks = ((role, job.task(name)) for name, role in self.roles.items())
        return {
            role: [f"{host}:{self.port}" for host in job.hosts(task)] for role, task in tasks if task and task.replicas
        }
