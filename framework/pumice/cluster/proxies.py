"""Which proxy leads to the API server, by the rules of Go's programs, kubectl among them."""

import contextlib
import os
from ipaddress import ip_address, ip_network

from yarl import URL

from pumice.errors import InputError

SOCKS = ("socks5", "socks5h")


def proxy_for(server: URL, configured: str | None) -> URL | None:
    """The kubeconfig's `proxy-url`, or else the proxy that the environment names for this server."""
    source, text = "proxy-url", configured
    if not text:
        source = f"{server.scheme.upper()}_PROXY"
        text = _variable(source)
        if (
            not text
            or is_loopback(server)
            or any(_exempts(entry, server) for entry in _variable("NO_PROXY").split(","))
        ):
            return None
    with contextlib.suppress(ValueError):
        proxy = URL(text if "://" in text else f"http://{text}")
        if proxy.host and proxy.scheme in ("http", "https", *SOCKS):
            return proxy
    raise InputError(f"{source} must be a URL with the scheme http, https or socks5")  # It may hold a password.


def is_loopback(server: URL) -> bool:
    with contextlib.suppress(ValueError):
        return ip_address(server.host or "").is_loopback
    return server.host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _exempts(entry: str, server: URL) -> bool:
    """Whether an entry of NO_PROXY matches: "*", a network, or an address or a domain with or without a port."""
    entry, host = entry.strip().lower(), server.host or ""
    name, _, port = entry.rpartition(":")
    if not port.isdecimal() or not name or (":" in name and not name.endswith("]")):
        name, port = entry, ""
    if not name or (port and int(port) != server.port):
        return False
    try:
        address = ip_address(host)
    except ValueError:
        domain = name.removeprefix("*")
        return name == "*" or host == domain or host.endswith("." + domain.removeprefix("."))
    with contextlib.suppress(ValueError):
        return address in ip_network(name.strip("[]"), strict=False)
    return name == "*"
