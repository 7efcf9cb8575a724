"""Who we are to the API server. The `kubernetes` package finds the certificates, and serves `auth-provider`."""

import base64
import math
import os
import ssl
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from yarl import URL

from pumice.cluster.kubeconfig import Context, Entry, Headers, User, read_context
from pumice.cluster.own_pod import own_namespace
from pumice.cluster.proxies import is_loopback, proxy_for
from pumice.errors import InputError
from pumice.manifests.kinds import Object

_REREAD_SECONDS = 60.0
"""Token files and certificates rotate without notice."""


@dataclass(frozen=True)
class Credentials:
    """What a request needs to reach the API server and be let in. Load them again after `stale_at`."""

    server: str
    headers: Headers
    tls: ssl.SSLContext
    proxy: URL | None
    stale_at: float
    context: str | None
    """The name of the kubeconfig's context."""
    namespace: str
    """The namespace of that context or of the pod, or "default"."""


@dataclass
class _Found:
    """What has been read so far. The `kubernetes` package fills in the fields up to `tls_server_name`."""

    host: str = ""
    api_key: dict[str, str] = field(default_factory=dict)
    verify_ssl: bool = True
    ssl_ca_cert: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    tls_server_name: str | None = None
    proxy_url: str | None = None
    impersonation: Headers = ()
    expires: float | None = None
    context: str | None = None
    namespace: str = "default"


@dataclass(frozen=True)
class Login:
    """Where credentials come from: this kubeconfig, else $KUBECONFIG, the pod's service account or ~/.kube/config."""

    kubeconfig: str | os.PathLike[str] | None = None
    context: str | None = None
    server: str | None = None
    """Overrides the address in the kubeconfig."""
    loaded: Credentials | None = field(default=None, repr=False)
    """An earlier result of `load` for each new client to start with, since an exec plugin may be slow or prompt."""

    def load(self) -> Credentials:
        """Read the credentials, or raise InputError. This blocks while an exec plugin runs."""
        found = _Found()
        paths = os.fspath(self.kubeconfig or os.environ.get("KUBECONFIG", ""))
        in_pod = not paths and not self.context and "KUBERNETES_SERVICE_HOST" in os.environ
        paths = paths or os.path.expanduser("~/.kube/config")
        try:
            if in_pod:
                _read_service_account(found)
            elif kubeconfigs := list(filter(os.path.isfile, map(os.path.expanduser, paths.split(os.pathsep)))):
                _read_kubeconfig(found, read_context(kubeconfigs, self.context), self.server)
            elif self.kubeconfig or not self.server:
                raise FileNotFoundError("no such file; name a kubeconfig with --kubeconfig or $KUBECONFIG")
            return _credentials(found, _with_scheme(self.server or found.host))
        except Exception as error:  # the loaders raise whatever a malformed file happens to cause
            problem = " ".join(str(error).split())
            raise InputError(f"{'the service account' if in_pod else paths}: {problem}") from None


def _with_scheme(server: str) -> str:
    return (server if "://" in server else f"https://{server}").rstrip("/")


def _credentials(found: _Found, server: str) -> Credentials:
    url, files = URL(server), (found.ssl_ca_cert, found.cert_file, found.key_file)
    contents = tuple(Path(file).read_bytes() for file in files if file)
    authorization = "".join(found.api_key.values()).strip() if url.scheme == "https" or is_loopback(url) else ""
    return Credentials(
        server,
        ((("Authorization", authorization),) if authorization else ()) + found.impersonation,
        _tls(*files, found.verify_ssl, found.tls_server_name, contents),
        proxy_for(url, found.proxy_url),
        time.time() + _REREAD_SECONDS if found.expires is None else found.expires - 10,
        found.context,
        found.namespace,
    )


def _read_service_account(found: _Found) -> None:
    from kubernetes.config import load_incluster_config

    load_incluster_config(found, try_refresh_token=False)
    found.namespace = own_namespace()


def _read_kubeconfig(found: _Found, context: Context, server: str | None) -> None:
    if not (server := server or context.cluster.fields.get("server")):
        raise InputError(f"{context.cluster.place}: it has no server")
    cluster = context.cluster._replace(fields=context.cluster.fields | {"server": _with_scheme(server)})
    trusted = cluster.fields.keys() & {"certificate-authority", "certificate-authority-data"}
    if trusted and cluster.fields.get("insecure-skip-tls-verify"):
        raise InputError(f"{cluster.place}: it has both a certificate authority and insecure-skip-tls-verify")
    if context.user is None and not server.startswith("http://"):
        raise InputError(f"there is no user of the name that the context {context.name!r} gives")
    entry = context.user or cluster._replace(fields={})
    user = User.read(entry)
    found.context, found.namespace, found.impersonation = context.name, context.namespace, user.impersonation()
    found.proxy_url = cluster.fields.get("proxy-url")
    authorization = user.authorization(entry.file.parent)
    # The package gets only the fields that it reads as kubectl does.
    for_package = {key: value for key, value in entry.fields.items() if key.startswith("client-")}
    if user.plugin and not (authorization or user.client_certificate or user.client_certificate_data):
        issued = user.plugin.run(entry.file.parent, cluster.fields, cluster.file.parent)
        authorization = issued.token and f"Bearer {issued.token}"
        found.expires = issued.expiration_timestamp.timestamp() if issued.expiration_timestamp else math.inf
        pair = {"client-certificate-data": issued.client_certificate_data, "client-key-data": issued.client_key_data}
        for_package = {key: base64.b64encode(text.encode()) for key, text in pair.items() if text}
    if user.auth_provider and not authorization:
        for_package["auth-provider"] = _verifying(user.auth_provider)
    _read_with_package(found, cluster, entry._replace(fields=for_package))
    if authorization:
        found.api_key = {"": authorization}
    elif user.auth_provider and not found.api_key:
        raise InputError(f"{entry.place}: its auth-provider gave no token; log in again, or use an exec plugin")


def _verifying(provider: Object) -> Object:
    """The auth-provider with the system's authorities by default, or else the package trusts any OIDC issuer."""
    paths = ssl.get_default_verify_paths()
    trusted = {"idp-certificate-authority": paths.cafile or paths.openssl_cafile}
    return provider | {"config": trusted | (provider.get("config") or {})}


def _read_with_package(found: _Found, cluster: Entry, user: Entry) -> None:
    """Have the `kubernetes` package fill in `found`, from a kubeconfig with only this cluster and this user."""
    from kubernetes.config.kube_config import ConfigNode, KubeConfigLoader

    config: Object = {"contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}]}
    for section, entry in (("cluster", cluster), ("user", user)):
        config[f"{section}s"] = [ConfigNode(entry.place, {"name": "only", section: entry.fields}, str(entry.file))]
    loader = KubeConfigLoader(ConfigNode("kubeconfig", config), active_context="only", config_base_path=None)
    loader.load_and_set(found)
    if expiry := getattr(loader, "expiry", None):
        found.expires = expiry.timestamp()


class _Tls(ssl.SSLContext):
    """A context that expects the kubeconfig's `tls-server-name`, whichever way the connection is made."""

    server_name: str | None = None

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        if self.server_name:
            kwargs["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **kwargs)


@lru_cache(maxsize=1)
def _tls(
    ca: str | None, certificate: str | None, key: str | None, verify: bool, server_name: str | None, _contents: object
) -> ssl.SSLContext:
    """Connections are pooled by context, so it stays the same until the files' contents change."""
    context = _Tls(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = server_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As for kubectl, the authority need not be a root.
    if ca:
        context.load_verify_locations(ca)
    else:
        context.load_default_certs()
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate, key)
    return context
