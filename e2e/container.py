"""Runs `pumice` as a kubelet would: with a mounted service account, no kubeconfig, and a root that is read-only.

A confined container makes that real, as a non-root user in namespaces of its own. Where the machine allows none, this
file is the program instead: it points Pumice at the account's folder, and fails every write to a file.
"""

import errno
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import mock

_USER = 65532
_CONFINE = f"""
account=$1 && shift
mount -t tmpfs none /var/run
mkdir -p /var/run/secrets/kubernetes.io/serviceaccount
mount --bind "$account" /var/run/secrets/kubernetes.io/serviceaccount
mount --bind /tmp /tmp
for place in / /tmp /var/run; do mount -o remount,bind,ro $place; done
cd /
exec unshare --map-user={_USER} --map-group={_USER} "$@"
"""


def project(folder, files):
    """Fill a folder as the kubelet does a volume: all files change at once, by the swap of one link."""
    folder.mkdir(exist_ok=True)
    (version := folder / f"..{len(list(folder.iterdir()))}").mkdir()
    for name, text in files.items():
        (version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").replace(folder / "..data")


class Container:
    def __init__(self, plane, account, namespace="default"):
        self._plane, self._account, self._namespace = plane, account, namespace

    def mount_token(self, token):
        authority = self._plane.authority.file.read_text()
        project(self._account, {"token": token, "ca.crt": authority, "namespace": self._namespace})

    def start(self, *arguments, confined):
        if confined:
            command = _confined(self._account, Path(sys.executable).with_name("pumice"))
        else:
            command = [sys.executable, "-P", __file__, self._account]
        host, port = self._plane.url.removeprefix("https://").split(":")
        env = {"KUBECONFIG": "", "POD_NAMESPACE": "", "KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
        return self._plane.spawn("pumice", [*command, *arguments], env)


@cache
def confinement_refused():
    """Why this machine runs no confined container; empty if it does."""
    check = f'[ "$(id -u)" = {_USER} ] && [ ! -w /tmp ]'
    try:
        done = subprocess.run(_confined(Path(__file__).parent, "sh", "-c", check), capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return f"status {done.returncode}: {done.stderr}" if done.returncode else ""


def _confined(account, *command):
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", _CONFINE, "sh", account, *command]


def _refuse_writes(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), arguments[0])


if __name__ == "__main__":
    from pumice.cli import main

    mounted = Path(sys.argv.pop(1))
    paths = {"SERVICE_TOKEN_FILENAME": str(mounted / "token"), "SERVICE_CERT_FILENAME": str(mounted / "ca.crt")}
    mock.patch.multiple("kubernetes.config.incluster_config", **paths).start()
    mock.patch("pumice.cluster.own_pod._NAMESPACE_FILE", mounted / "namespace").start()
    sys.addaudithook(_refuse_writes)
    main()
