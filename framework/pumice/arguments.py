"""Typed arguments of plugins and actions."""

from typing import ClassVar, Literal

import msgspec


class Duration(float):
    """Seconds, written in a conf as a Go duration ("90s", "1h30m") or as a number."""


class Arguments(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Subclass this as `Args` inside a plugin or action. An unknown key or a wrong type fails when the conf loads.

    `msgspec.field(name=...)` gives a key that is no Python name. A name that ends in ".*" collects all keys with
    that prefix into a dict. A field named "enableHierarchy" receives that flag of the plugin's entry.
    """


class _Tls(Arguments):
    insecure_skip_verify: bool = msgspec.field(name="insecureSkipVerify", default=False)


class Metrics(Arguments, forbid_unknown_fields=False):
    """The conf's `metrics`: where the nodes' load is read. A field of this type in a plugin's `Args` receives it."""

    ignored: ClassVar[tuple[str, ...]] = ("elasticsearch", "elasticsearch.*")
    """For the framework: Volcano's keys that have no effect."""
    type: Literal["prometheus", "prometheus_adaptor"] | None = None
    """Prometheus itself, or the custom metrics API; None if the conf names no source."""
    address: str = ""
    """The URL of Prometheus."""
    interval: Duration = Duration(30)
    """The pause between two readings."""
    tls: _Tls = msgspec.field(default_factory=_Tls)
    """For the framework: the nested spelling; see `verify`."""
    insecure_skip_verify: bool = msgspec.field(name="tls.insecureSkipVerify", default=False)
    """For the framework: the flat spelling; see `verify`."""

    def __post_init__(self) -> None:
        if self.type == "prometheus" and not self.address.startswith(("http://", "https://")):
            raise ValueError("prometheus needs an address such as http://prometheus.monitoring:9090")
        if self.interval < 1:
            raise ValueError("interval must be at least 1s")

    @property
    def verify(self) -> bool:
        """Whether the certificate of `address` is to be checked."""
        return not (self.insecure_skip_verify or self.tls.insecure_skip_verify)
