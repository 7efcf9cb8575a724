"""Runs a kubeconfig's credential plugin. The `kubernetes` package would go on as nobody when one fails."""

import base64
import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pumice.errors import InputError
from pumice.manifests.kinds import Object

_CLUSTER_INFO = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")


class Issued(Struct, rename="camel"):
    """The credentials that a plugin prints."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _Answer(Struct, rename="camel"):
    api_version: str
    status: Issued


class _Variable(Struct):
    name: str
    value: str = ""


class ExecPlugin(Struct, rename="camel"):
    """The `exec` field of a kubeconfig's user."""

    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str = ""
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"
    provide_cluster_info: bool = False

    def run(self, folder: Path, cluster: Object, cluster_folder: Path) -> Issued:
        """Raises InputError unless it gives credentials. The folders are those of the user's and the cluster's file."""
        interactive = self.interactive_mode != "Never" and os.isatty(0)
        if self.interactive_mode == "Always" and not interactive:
            raise self._failure("needs a terminal")
        spec: Object = {"interactive": interactive}
        if self.provide_cluster_info:
            spec["cluster"] = _cluster_info(cluster, cluster_folder)
        env = {**os.environ, **{each.name: each.value for each in self.env or ()}}
        env["KUBERNETES_EXEC_INFO"] = json.dumps(
            {"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec}
        )
        try:
            done = subprocess.run(
                [folder / self.command if os.sep in self.command else self.command, *(self.args or ())],
                env=env,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if sys.stderr.isatty() else subprocess.PIPE,  # It may ask the user to log in.
                check=False,
            )
        except OSError as error:
            raise self._failure(f"cannot be run: {error.strerror}. {self.install_hint}") from None
        if done.returncode:
            said = (done.stderr or b"")[-500:].decode(errors="replace")
            raise self._failure(f"failed with exit code {done.returncode}. {said}")
        return self._read(done.stdout)

    def _read(self, output: bytes) -> Issued:
        try:
            answer = msgspec.json.decode(output, type=_Answer)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._failure(f"printed no ExecCredential: {error}") from None
        issued = answer.status
        if answer.api_version != self.api_version:
            raise self._failure(f"answered in {answer.api_version}, not in {self.api_version}")
        if bool(issued.client_certificate_data) != bool(issued.client_key_data):
            raise self._failure("gave only one of a certificate and its key")
        if not (issued.token or issued.client_key_data):
            raise self._failure("gave neither a token nor a certificate")
        return issued

    def _failure(self, what: str) -> InputError:
        return InputError(f"the credential plugin {self.command} {what}")


def _cluster_info(cluster: Object, folder: Path) -> Object:
    info = {field: cluster[field] for field in _CLUSTER_INFO if field in cluster}
    if file := cluster.get("certificate-authority"):
        info.setdefault("certificate-authority-data", base64.b64encode((folder / file).read_bytes()).decode())
    for extension in cluster.get("extensions") or ():
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info
