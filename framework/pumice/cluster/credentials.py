"""Who we are to the API server. The `kubernetes` package reads kubeconfigs and runs their exec plugins."""

import os
import ssl
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pumice.errors import InputError, did_you_mean

_REREAD_SECONDS = 60.0
"""Token files and certificates rotate without notice."""


@dataclass(frozen=True)
class Credentials:
    """What a request needs to reach the API server and be let in. Load them again after `stale_at`."""

    server: str
    headers: dict[str, str]
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    stale_at: float
    namespace: str
    """The namespace of the kubeconfig's context, or "default"."""


@dataclass(frozen=True)
class Login:
    """Where credentials come from: this kubeconfig, else $KUBECONFIG, the pod's service account or ~/.kube/config."""

    kubeconfig: str | os.PathLike[str] | None = None
    context: str | None = None
    server: str | None = None
    """Overrides the address in the kubeconfig."""

    def load(self) -> Credentials:
        """Read the credentials, or raise InputError. This blocks while an exec plugin runs."""
        found = SimpleNamespace(api_key={}, verify_ssl=True, expiry=None, namespace="default")
        found.ssl_ca_cert = found.cert_file = found.key_file = found.tls_server_name = found.proxy = None
        paths = os.fspath(self.kubeconfig or os.environ.get("KUBECONFIG", ""))
        in_pod = not paths and not self.context and "KUBERNETES_SERVICE_HOST" in os.environ
        paths = paths or os.path.expanduser("~/.kube/config")
        try:
            if in_pod:
                _read_service_account(found)
            elif kubeconfigs := list(filter(os.path.isfile, map(os.path.expanduser, paths.split(os.pathsep)))):
                _read_kubeconfig(found, kubeconfigs, self.context)
            elif self.kubeconfig or not self.server:
                raise FileNotFoundError("no such file; name a kubeconfig with --kubeconfig or $KUBECONFIG")
            server = (self.server or found.host).rstrip("/")
            files = (found.ssl_ca_cert, found.cert_file, found.key_file)
            tls = _tls(*files, found.verify_ssl, tuple(Path(file).read_bytes() for file in files if file))
        except Exception as error:  # the loaders raise whatever a malformed file happens to cause
            problem = " ".join(str(error).split())
            raise InputError(f"{'the service account' if in_pod else paths}: {problem}") from None
        return Credentials(
            server if "://" in server else f"https://{server}",
            {"Authorization": token} if (token := "".join(found.api_key.values()).strip()) else {},
            tls,
            found.tls_server_name,
            found.proxy,
            found.expiry.timestamp() - 10 if found.expiry else time.time() + _REREAD_SECONDS,
            found.namespace,
        )


def _read_service_account(found: SimpleNamespace) -> None:
    from kubernetes.config import load_incluster_config

    load_incluster_config(found, try_refresh_token=False)


def _read_kubeconfig(found: SimpleNamespace, files: list[str], context: str | None) -> None:
    """Files are merged as kubectl does it, where the first wins. The package's own merger takes the last's context."""
    import yaml
    from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

    sections: dict[str, dict[str, Any]] = {"clusters": {}, "contexts": {}, "users": {}}
    for file in files:
        with open(file, "rb") as stream:  # PyYAML tells UTF-8 from UTF-16
            config = yaml.safe_load(stream) or {}
        context = context or config.get("current-context")
        for section, entries in sections.items():
            for entry in config.get(section) or ():
                entries.setdefault(entry["name"], ConfigNode(f"{section}[{entry['name']}]", entry, file))
    if not context:
        raise InputError("no context is current; choose one with --context")
    if context not in sections["contexts"]:
        raise InputError(f"there is no context {context!r}{did_you_mean(context, sections['contexts'])}")
    merged = ConfigNode("kubeconfig", {section: [*entries.values()] for section, entries in sections.items()})
    loader = KubeConfigLoader(merged, active_context=context, config_base_path=None)
    loader.load_and_set(found)
    found.expiry = getattr(loader, "expiry", None)
    found.namespace = str(loader.current_context["context"].get("namespace") or "default")


@lru_cache(maxsize=1)
def _tls(ca: str | None, certificate: str | None, key: str | None, verify: bool, _contents: object) -> ssl.SSLContext:
    """Connections are pooled by context, so it stays the same until the files' contents change."""
    context = ssl.create_default_context(cafile=ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' authorities predate Python 3.13's stricter check
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate, key)
    return context
