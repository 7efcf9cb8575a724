"""A throwaway certificate authority for one control plane."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "e2e")])
        signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
        self.file = folder / "ca.crt"
        self._sign(self.file, self._name, self._key, [x509.BasicConstraints(True, None), signs_certificates])

    def issue(self, name, group="e2e"):
        """The files of a certificate and its key, good for a server on loopback and for the user `name`."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = [x509.NameAttribute(NameOID.COMMON_NAME, name), x509.NameAttribute(NameOID.ORGANIZATION_NAME, group)]
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate, key_file = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        self._sign(certificate, x509.Name(subject), key, [loopback, issuer])
        key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()))
        return str(certificate), str(key_file)

    def _sign(self, file, subject, key, extensions):
        start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
        end = start + datetime.timedelta(days=30)
        draft = x509.CertificateBuilder(self._name, subject, key.public_key(), x509.random_serial_number(), start, end)
        for extension in [*extensions, x509.SubjectKeyIdentifier.from_public_key(key.public_key())]:
            draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        file.write_bytes(draft.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM))
