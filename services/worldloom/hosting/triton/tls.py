"""Mutual TLS between routers and stages."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from worldloom.world.errors import InputError


@dataclass(frozen=True)
class MutualTls:
    """The PEM files with which one side proves itself and checks the other."""

    cert: Path  # this side's own
    key: Path
    ca: Path  # signs the other side's
    name: str | None = None  # the name that a stage's certificate must bear, in place of its address

    def __post_init__(self) -> None:
        """Check the files now, because gRPC would only report failed handshakes."""
        try:
            ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            raise InputError(f"--stage-tls-ca {self.ca} is not a readable PEM certificate ({error})") from error
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(self.cert, self.key, password="")
        except OSError as error:
            raise InputError(
                f"{self.cert} and {self.key} are not a PEM certificate and its unencrypted key ({error})"
            ) from error
