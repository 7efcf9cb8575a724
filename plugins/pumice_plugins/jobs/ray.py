"""The job plugin `ray`."""

import shlex
from collections.abc import Iterator

from pumice.api import Arguments, InputError, hookimpl, kinds
from pumice.api.job_plugins import JobObject, JobPod, JobTask, VolcanoJob
from pumice_plugins.jobs import Port


class Ray:
    """Start a Ray cluster: its head, a Service for that, and workers that join it."""

    requires = ("svc",)
    creates = (kinds.SERVICE,)

    class Args(Arguments, rename="camel"):
        head: str = "head"
        head_container: str = "head"
        worker: str = "worker"
        worker_container: str = "worker"
        port: Port = 6379
        dashboard_port: Port = 8265
        client_port: Port = 10001

    def __init__(self, args: Args) -> None:
        self.args = args
        self._ports = {"gcs": args.port, "dashboard": args.dashboard_port, "client-server": args.client_port}

    @hookimpl
    def check_job(self, job: VolcanoJob) -> None:
        self._head(job)

    @hookimpl
    def job_objects(self, job: VolcanoJob) -> Iterator[JobObject]:
        head = {"job-name": job.name, "job-namespace": job.namespace, "task-spec": self.args.head}
        ports = [{"name": name, "port": n, "targetPort": n, "protocol": "TCP"} for name, n in self._ports.items()]
        spec = {"selector": {f"volcano.sh/{key}": value for key, value in head.items()}, "ports": ports}
        yield JobObject(kinds.SERVICE, f"{job.name}-head-svc", {"spec": spec})

    @hookimpl
    def prepare_pod(self, job: VolcanoJob, pod: JobPod) -> None:
        args = self.args
        for container in pod.containers():
            place = pod.task.name, container.get("name")
            if place == (args.head, args.head_container):
                flags = ["--head", "--dashboard-host=0.0.0.0", f"--port={args.port}"]
                flags += [f"--dashboard-port={args.dashboard_port}", f"--ray-client-server-port={args.client_port}"]
                declared = container.get("ports") or []
                numbers = {each.get("containerPort") for each in declared}
                missing = [{"name": name, "containerPort": n} for name, n in self._ports.items() if n not in numbers]
                container["ports"] = declared + missing
            elif place == (args.worker, args.worker_container):
                flags = [f"--address={job.hosts(self._head(job))[0]}:{args.port}"]
            else:
                continue
            container["command"] = ["sh", "-c", shlex.join(["ray", "start", "--block", *flags])]

    def _head(self, job: VolcanoJob) -> JobTask:
        head = job.task(self.args.head)
        if not (head and head.replicas):
            raise InputError(f"spec.plugins.ray: no task {self.args.head!r} has a pod; name the head with --head")
        return head
