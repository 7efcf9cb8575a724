"""The job plugin `ssh`."""

import base64
from collections.abc import Iterator

from pumice.api import Arguments, InputError, Object, hookimpl, kinds
from pumice.api.job_plugins import JobObject, JobPod, VolcanoJob
from pumice_plugins.jobs import Port

_ROOTS_FOLDER = "/root/.ssh"
_FILES = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")


class Ssh:
    """Let the pods of a Job log in to each other, with a key pair of the Job's own."""

    creates = (kinds.SECRET,)

    class Args(Arguments, rename="kebab"):
        ssh_key_file_path: str = _ROOTS_FOLDER
        ssh_private_key: str = ""
        ssh_public_key: str = ""
        ssh_port: Port = 22

    def __init__(self, args: Args) -> None:
        self.args = args

    @hookimpl
    def check_job(self) -> None:
        if self.args.ssh_private_key and not self.args.ssh_public_key:
            raise InputError("spec.plugins.ssh: --ssh-private-key needs --ssh-public-key")

    @hookimpl
    def job_objects(self, job: VolcanoJob) -> Iterator[JobObject]:
        config = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n" + "".join(
            f"Host {host.rpartition('.')[0]}\n  HostName {host}\n  Port {self.args.ssh_port}\n"
            for task in job.tasks
            for host in job.hosts(task)
        )
        yield JobObject(kinds.SECRET, f"{job.name}-ssh", _data({"config": config}), initial=self._keys)

    @hookimpl
    def prepare_pod(self, job: VolcanoJob, pod: JobPod) -> None:
        name, folder = f"{job.name}-ssh", self.args.ssh_key_file_path
        items = [{"key": file, "path": f".ssh/{file}"} for file in _FILES]
        mode = 0o600 if folder == _ROOTS_FOLDER else 0o644  # the files are root's, so other users need the right
        source = {"secret": {"secretName": name, "items": items, "defaultMode": mode}}
        pod.add_volume(name, source, {"mountPath": folder, "subPath": ".ssh"}, init=True)

    def _keys(self) -> Object:
        given = self.args.ssh_private_key, self.args.ssh_public_key
        private, public = given if all(given) else _new_key_pair()
        return _data({"id_rsa": private, "id_rsa.pub": public, "authorized_keys": public})


def _data(files: dict[str, str]) -> Object:
    return {"data": {name: base64.b64encode(text.encode()).decode() for name, text in files.items()}}


def _new_key_pair() -> tuple[str, str]:
    # Imported late: every conf load imports this module, and few Jobs need a key.
    from cryptography.hazmat.primitives.asymmetric import rsa
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode() + "\n"
