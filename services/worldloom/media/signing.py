"""Signs MP4 files with a C2PA manifest. It needs the `signing` extra."""

import io
import json
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import c2pa
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from PIL import Image

from worldloom.inputs.text_files import read_text
from worldloom.inputs.watched import Watched
from worldloom.media.marking import SOURCE_TYPE, VERSION, Provenance, SigningError
from worldloom.telemetry.expiry import report_expiry
from worldloom.world.errors import InputError

_CURVES = {"secp256r1": "es256", "secp384r1": "es384", "secp521r1": "es512"}
_SETTINGS = {
    "builder": {"thumbnail": {"enabled": False}},
    # Whether the certificate is trusted is for each viewer to decide. Nothing here uses the network.
    "verify": {"verify_trust": False, "ocsp_fetch": False, "remote_manifest_fetch": False},
}
_PROFILE = (
    "C2PA needs a current certificate that an authority has issued, with the key usage digitalSignature and an "
    "extended key usage such as emailProtection"
)


class RenewingSigner:
    """Signs with the newest good version of a certificate's files, and reports when that one ends."""

    def __init__(self, cert_path: str, key_path: str) -> None:
        self._current = Watched(C2paSigner, Path(cert_path).expanduser(), Path(key_path).expanduser())
        report_expiry("signing", lambda: self._current().expiry)

    def sign(self, path: Path, provenance: Provenance) -> None:
        self._current().sign(path, provenance)


class C2paSigner:
    """A certificate chain and its key. Any number of threads may sign with it at once."""

    def __init__(self, cert_path: Path, key_path: Path) -> None:
        chain, key = _read_chain(cert_path), _read_key(key_path)
        if chain[0].public_key() != key.public_key():
            raise InputError(
                f"--signing-key {key_path} is not the key of the first certificate in {cert_path}; the signer's own "
                "certificate comes first, and its issuers follow"
            )
        self._certificate, self._algorithm = chain[0], _algorithm(key)
        self.expiry = min(certificate.not_valid_after_utc for certificate in chain).timestamp()
        self._chain = b"".join(certificate.public_bytes(Encoding.PEM) for certificate in chain)
        self._key = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        try:
            self._try_out()
        except (SigningError, c2pa.C2paError) as error:
            raise InputError(f"--signing-cert {cert_path} cannot be used: {error}. {_PROFILE}") from error

    def sign(self, path: Path, provenance: Provenance) -> None:
        with path.open("r+b") as file, tempfile.TemporaryFile(dir=path.parent) as signed:
            self._sign("video/mp4", file, signed, provenance)
            file.seek(0)
            signed.seek(0)
            shutil.copyfileobj(signed, file)
            file.truncate()

    def _sign(self, media_type: str, source: IO[bytes], signed: IO[bytes], provenance: Provenance) -> None:
        start, end = self._certificate.not_valid_before_utc, self._certificate.not_valid_after_utc
        if not start <= datetime.now(UTC) <= end:
            raise SigningError(f"the signing certificate is valid only from {start} to {end}")
        details = c2pa.C2paSignerInfo(self._algorithm.encode(), self._chain, self._key, None)
        try:
            with (
                c2pa.Context.from_dict(_SETTINGS) as context,
                c2pa.Signer.from_info(details) as signer,
                c2pa.Builder(_manifest(provenance), context) as builder,
            ):
                builder.sign(signer, media_type, source, signed)
        except c2pa.C2paError as error:
            raise SigningError(f"the c2pa library could not sign ({error})") from error

    def _try_out(self) -> None:
        """Sign one pixel and validate it, because the library signs with some certificates that no viewer accepts."""
        Image.new("RGB", (1, 1)).save(picture := io.BytesIO(), "PNG")
        picture.seek(0)
        self._sign("image/png", picture, signed := io.BytesIO(), Provenance("none", "none", "none"))
        with c2pa.Context.from_dict(_SETTINGS) as context, c2pa.Reader("image/png", signed, context=context) as reader:
            faults = json.loads(reader.json()).get("validation_status", [])
        if faults:
            raise SigningError("; ".join(fault.get("explanation", fault["code"]) for fault in faults))


def _manifest(provenance: Provenance) -> dict[str, Any]:
    created = {
        "action": "c2pa.created",
        "digitalSourceType": SOURCE_TYPE,
        "softwareAgent": {"name": provenance.model, "version": provenance.fingerprint},
        "description": provenance.tags["comment"],
    }
    return {
        "claim_generator_info": [{"name": "worldloom", "version": VERSION}],
        "assertions": [{"label": "c2pa.actions", "data": {"actions": [created]}, "created": True}],
    }


def _algorithm(key: object) -> str:
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return _CURVES[key.curve.name]
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        return "ps256"
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return "ed25519"
    raise InputError("--signing-key must be a P-256, P-384, P-521 or Ed25519 key, or RSA of at least 2048 bits")


def _read_chain(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(_read_pem("--signing-cert", path))
    except ValueError as error:
        raise InputError(f"--signing-cert {path} holds no whole certificate in PEM form") from error


def _read_key(path: Path) -> Any:
    try:
        return load_pem_private_key(_read_pem("--signing-key", path), password=None)
    except TypeError as error:
        raise InputError(f"--signing-key {path} is encrypted; give a copy without a password") from error
    except (ValueError, UnsupportedAlgorithm) as error:
        raise InputError(f"--signing-key {path} holds no whole private key in PEM form") from error


def _read_pem(flag: str, path: Path) -> bytes:
    try:
        return read_text(path.read_bytes()).encode()
    except OSError as error:
        raise InputError(f"{flag} {path} cannot be read: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{flag} {path} must be in PEM form, not DER or PKCS #12 ({error})") from error
