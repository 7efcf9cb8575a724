"""Everything that the command line decides about `pumice run`."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pumice.cluster.confs import ConfLocation
from pumice.cluster.credentials import Login
from pumice.cluster.lease import LeaseTerms
from pumice.options import Options


class Address(NamedTuple):
    host: str
    """Empty for every interface."""
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class WebhookSettings(NamedTuple):
    """Where the admission webhooks listen, and the Service through which the API server calls them."""

    address: Address
    namespace: str
    service: str
    """It is also the name of the Secret in which Pumice keeps their certificates."""
    cert_dir: Path | None
    """Holds tls.crt and tls.key, if someone else makes them and fills in the `caBundle`."""

    @property
    def configuration(self) -> str:
        """The name of both the mutating and the validating configuration."""
        return f"{self.service}.{self.namespace}"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `pumice run`, parsed and checked."""

    login: Login
    conf: ConfLocation
    options: Options
    component: str
    """The source of events."""
    states: tuple[str, str]
    """The namespace and the name of the ConfigMap for the plugins' lasting states."""
    qps: float
    burst: int
    sync_timeout: float
    """How long to go on trying at the start if the cluster cannot be read; 0 is for ever."""
    lease: LeaseTerms | None
    health_address: Address | None
    health_tls: tuple[Path, Path] | None
    """The files of a certificate and its key."""
    metrics_address: Address | None
    metrics_secure: bool
    """Metrics are served over HTTPS, and only for a token that RBAC allows."""
    metrics_tls: tuple[Path, Path] | None
    """The files of their certificate and its key, if it is not to be self-signed."""
    webhooks: WebhookSettings | None
