"""The job plugin `pytorch`."""

from typing import Annotated

from msgspec import Meta

from pumice.api import Arguments, hookimpl
from pumice.api.job_plugins import JobPod, VolcanoJob
from pumice_plugins.jobs import Port

_AWAIT_MASTER = """\
host=$1 port=$2 deadline=$(($(date +%s) + $3))
while ! (nc -z "$host" "$port" || : >"/dev/tcp/$host/$port") 2>/dev/null; do
  [ "$(date +%s)" -lt "$deadline" ] || { echo "$host:$port did not answer within $3 seconds"; exit 1; }
  sleep 2
done
"""


class PyTorch:
    """Set the variables that `torch.distributed` reads."""

    requires = ("svc",)

    class Args(Arguments, rename="kebab"):
        master: str = "master"
        worker: str = "worker"
        port: Port = 23456
        wait_master_enabled: bool = False
        wait_master_timeout: Annotated[int, Meta(ge=0)] = 300
        wait_master_image: str = "busybox:1.36.1"

    def __init__(self, args: Args) -> None:
        self.args = args

    @hookimpl
    def prepare_pod(self, job: VolcanoJob, pod: JobPod) -> None:
        args = self.args
        master = job.task(args.master)
        if not master or not master.replicas:
            return
        address, port = job.hosts(master)[0], str(args.port)
        world = sum(task.replicas for task in job.tasks if task.name in (args.master, args.worker))
        pod.open_port("pytorchjob-port", args.port)
        pod.add_env({"MASTER_ADDR": address, "MASTER_PORT": port, "WORLD_SIZE": str(world)})
        if pod.task.name == args.worker:
            pod.add_env({"RANK": str(pod.index + 1)})
            if args.wait_master_enabled:
                command = ["sh", "-c", _AWAIT_MASTER, "sh", address, port, str(args.wait_master_timeout)]
                pod.add_init_container({"name": "wait-for-master", "image": args.wait_master_image, "command": command})
        elif pod.task is master:
            pod.add_env({"RANK": "0"})
