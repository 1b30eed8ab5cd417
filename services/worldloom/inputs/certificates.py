"""Reading the PEM files of TLS. They are checked here, because gRPC would only report failed handshakes."""

import re
import ssl
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.utils import CryptographyDeprecationWarning

from worldloom.inputs.watched import Watched
from worldloom.world.errors import InputError

_FAULTS = (OSError, ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)
_CURVES = ("secp256r1", "secp384r1", "secp521r1")
_WHOLE_BLOCK = re.compile(rb"-----BEGIN [A-Z0-9 ]+-----.*?-----END [A-Z0-9 ]+-----", re.DOTALL)
_CUT_BLOCK = re.compile(rb"-----BEGIN|^-+B?E?G?I?\Z", re.MULTILINE)


@dataclass(frozen=True)
class KeyPair:
    """A certificate chain and the key of its first certificate."""

    chain: bytes
    key: bytes = field(repr=False)
    expiry: float  # of the certificate that ends first
    context: ssl.SSLContext  # for a server that presents them


@dataclass(frozen=True)
class Authorities:
    """The certificates by which the other side is trusted."""

    pem: bytes
    expiry: float  # of the one that ends last, because an old authority stays beside its successor for a while


class RenewingContext(ssl.SSLContext):
    """Stands in for a server's context in asyncio, and gives each new connection the current one."""

    current: Callable[[], ssl.SSLContext]

    @classmethod
    def following(cls, current: Callable[[], ssl.SSLContext]) -> "RenewingContext":
        context = cls(ssl.PROTOCOL_TLS_SERVER)
        context.current = current
        return context

    def wrap_bio(self, *arguments: Any, **named: Any) -> ssl.SSLObject:
        return self.current().wrap_bio(*arguments, **named)


def read_pair(cert: Path, key: Path) -> KeyPair:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        certificates = _certificates(cert.read_bytes())
        # The full check of an RSA key would stop the event loop, and OpenSSL reads the key again below.
        private = load_pem_private_key(key.read_bytes(), None, unsafe_skip_rsa_key_validation=True)
        if private.public_key() != certificates[0].public_key():
            raise ValueError("the key belongs to another certificate")
        if not _is_usable(private):
            raise ValueError("the key must be RSA, P-256, P-384, P-521 or Ed25519")
        context.load_cert_chain(cert, key, password="")
    except _FAULTS as error:
        raise InputError(f"{cert} and {key} are not a PEM certificate and its unencrypted key ({error})") from error
    secret = private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return KeyPair(_plain_pem(certificates), secret, min(_expiries(certificates)), context)


def read_authorities(flag: str, path: Path) -> Authorities:
    try:
        certificates = _certificates(path.read_bytes())
        return Authorities(_plain_pem(certificates), max(_expiries(certificates)))
    except _FAULTS as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{flag} {path} is not a readable PEM certificate ({reason})") from error


def served_pair(cert: str | None, key: str | None) -> Watched[KeyPair] | None:
    """Follow the files that --tls-cert and --tls-key name, if they are given."""
    if not (cert or key):
        return None
    if not (cert and key):
        raise InputError("--tls-cert and --tls-key go together")
    try:
        return Watched(read_pair, Path(cert).expanduser(), Path(key).expanduser())
    except InputError as error:
        raise InputError(
            f"--tls-cert {cert} and --tls-key {key} must be a PEM certificate chain and its unencrypted key "
            f"({error.__cause__})"
        ) from error


def _certificates(pem: bytes) -> list[x509.Certificate]:
    # The parser passes over a block with no end, and would take half of a chain for all of it.
    if _CUT_BLOCK.search(_WHOLE_BLOCK.sub(b"", pem)):
        raise ValueError("it is cut short")
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        raise ValueError("there is no certificate in PEM form")
    with warnings.catch_warnings(action="ignore", category=CryptographyDeprecationWarning):  # of old public roots
        return x509.load_pem_x509_certificates(pem)


def _is_usable(key: object) -> bool:
    """gRPC would keep its old certificate for any other kind, while we reported the new one."""
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return key.curve.name in _CURVES
    return isinstance(key, rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey)


def _plain_pem(certificates: list[x509.Certificate]) -> bytes:
    """gRPC refuses some files that OpenSSL takes, such as one with a byte order mark."""
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)


def _expiries(certificates: list[x509.Certificate]) -> list[float]:
    return [certificate.not_valid_after_utc.timestamp() for certificate in certificates]
