"""The certificates with which Pumice serves HTTPS: from files that may be renewed, or made on the spot."""

import asyncio
import logging
import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pumice.errors import InputError

_log = logging.getLogger(__name__)
_POLL_SECONDS = 2.0
_CLOCK_SKEW = timedelta(hours=1)


class KeyPair(NamedTuple):
    """A certificate chain and its private key, both in PEM."""

    certificate: bytes
    key: bytes
    source: str
    """Where they come from, for messages."""

    @classmethod
    def read(cls, certificate: Path, key: Path) -> Self:
        try:
            return cls(certificate.read_bytes(), key.read_bytes(), f"{certificate} and {key}")
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}; HTTPS needs a certificate and its key") from None

    @classmethod
    def self_signed(cls, host: str, now: datetime, lifetime: timedelta) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "pumice")])
        serial = x509.random_serial_number()
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), serial, now - _CLOCK_SKEW, now + lifetime)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return cls(certificate.public_bytes(pem), private, "the self-signed certificate and its key")


class ServingCertificate:
    """A server's TLS context, whose certificate can be replaced while the server listens.

    `read` gives the present pair, or raises InputError.
    """

    def __init__(self, read: Callable[[], KeyPair]) -> None:
        self._read = read
        self._pair = read()
        self.context = self._latest = _context_of(self._pair)
        self.context.sni_callback = self._use_latest  # called for every handshake, also one that names no server

    async def follow(self) -> None:
        """Give new connections each renewed pair. One that is broken, or half written, leaves the old one in use."""
        problem = ""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if (pair := await asyncio.to_thread(self._read)) != self._pair:
                    self._latest, self._pair = _context_of(pair), pair
                    _log.info("loaded a new certificate", extra={"fields": {"source": pair.source}})
                problem = ""
            except InputError as error:
                if problem != (problem := str(error)):
                    _log.warning("keeping the old certificate", extra={"fields": {"why": problem}})

    def _use_latest(self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, first: object) -> None:
        connection.context = self._latest


def _context_of(pair: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        with _as_file(pair.certificate) as certificate, _as_file(pair.key) as key:
            context.load_cert_chain(certificate, key, password="")  # or else OpenSSL asks the terminal for one
    except OSError:
        raise InputError(f"{pair.source} must be a matching pair in PEM, without a password") from None
    return context


@contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    """The path of a pipe that holds the data. `ssl` loads only from paths, and the root may be read-only."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    written = os.write(writer, data)
    os.close(writer)
    try:
        if written < len(data):
            raise InputError(f"{len(data):,} bytes are too many for a certificate or a key; is this the right file?")
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
