"""The job plugin `mpi`."""

from pumice.api import Arguments, InputError, hookimpl
from pumice.api.job_plugins import JobPod, VolcanoJob
from pumice_plugins.jobs import Port


class Mpi:
    """Tell the master its workers, in `MPI_HOST`."""

    requires = ("svc", "ssh")

    class Args(Arguments):
        master: str = "master"
        worker: str = "worker"
        port: Port = 22

    def __init__(self, args: Args) -> None:
        self.args = args

    @hookimpl
    def check_job(self, job: VolcanoJob) -> None:
        if not job.task(self.args.master):
            raise InputError(f"spec.plugins.mpi: there is no task {self.args.master!r}; name the master with --master")

    @hookimpl
    def prepare_pod(self, job: VolcanoJob, pod: JobPod) -> None:
        pod.open_port("mpijob-port", self.args.port, init=True)
        if pod.task.name == self.args.master and (workers := job.task(self.args.worker)):
            pod.add_env({"MPI_HOST": ",".join(job.hosts(workers))}, init=True)
