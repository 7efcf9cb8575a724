"""The pod in which Pumice runs, as far as its environment and its service account's files tell."""

import os
import socket
from pathlib import Path

from pumice.manifests.kinds import Object

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def pod_namespace() -> str:
    """Empty outside a pod."""
    return os.environ.get("POD_NAMESPACE") or (_NAMESPACE_FILE.read_text().strip() if _NAMESPACE_FILE.is_file() else "")


def own_namespace() -> str:
    """The pod's namespace, or "default" outside a pod."""
    return pod_namespace() or "default"


def own_pod() -> Object:
    """Enough of the pod to attach an event to it."""
    name = os.environ.get("POD_NAME") or socket.gethostname().lower()
    metadata = {"namespace": own_namespace(), "name": name, "uid": os.environ.get("POD_UID", "")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
