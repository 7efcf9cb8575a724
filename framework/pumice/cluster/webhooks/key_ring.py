"""The webhooks' self-signed certificates, as their Secret holds them, and when they rotate.

The API server trusts three at once: the one in use, the one before it, and the next. So a certificate is trusted for
months before any replica serves it, and for months after the last one has stopped, and no rotation needs timing.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from pumice.cluster.certificates import KeyPair
from pumice.errors import InputError

_VERSION = b"1"
_LIFETIME, _ROTATION = timedelta(days=365), timedelta(days=120)
"""A certificate is the next one for a rotation's time, and then in use for as long."""


class KeyRing(NamedTuple):
    """The certificate to serve, and the two others to trust."""

    previous: bytes
    current: KeyPair
    upcoming: KeyPair

    @classmethod
    def renewed(cls, data: Mapping[str, bytes], host: str, now: datetime) -> Self:
        """The ring in a Secret's data, rotated if that is due, and with new pairs for those that cannot be used."""
        if (version := data.get("version", _VERSION)) != _VERSION:
            shown = version[:20].decode(errors="replace")
            raise InputError(f"its version is {shown!r}, which this release does not read; empty it, or upgrade Pumice")
        current, upcoming = (_usable(data, name, host, now) for name in ("tls", "next"))
        previous = data.get("previous.crt", b"")
        if upcoming and (not current or now >= _parse(upcoming.certificate).not_valid_before_utc + _ROTATION):
            previous, current, upcoming = data.get("tls.crt", b""), upcoming, None
        current, upcoming = (pair or KeyPair.self_signed(host, now, _LIFETIME) for pair in (current, upcoming))
        return cls(previous, current, upcoming)

    @property
    def bundle(self) -> bytes:
        """What the API server is to trust."""
        return b"\n".join((self.current.certificate, self.upcoming.certificate, self.previous))

    @property
    def data(self) -> dict[str, bytes]:
        return {
            "version": _VERSION,
            "previous.crt": self.previous,
            "tls.crt": self.current.certificate,
            "tls.key": self.current.key,
            "next.crt": self.upcoming.certificate,
            "next.key": self.upcoming.key,
        }


_parse = x509.load_pem_x509_certificate


def _usable(data: Mapping[str, bytes], name: str, host: str, now: datetime) -> KeyPair | None:
    pair = KeyPair(data.get(f"{name}.crt", b""), data.get(f"{name}.key", b""), "the webhooks' Secret")
    try:
        certificate, key = _parse(pair.certificate), load_pem_private_key(pair.key, None)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, x509.ExtensionNotFound):
        return None
    fits = certificate.public_key() == key.public_key() and host in names.get_values_for_type(x509.DNSName)
    return pair if fits and now < certificate.not_valid_after_utc else None
