"""The token that routers and stages share. Triton checks it itself, as the header of a restricted protocol."""

import os
import re

from worldloom.world.errors import InputError

VARIABLE = "WORLDLOOM_STAGE_TOKEN"
KEY = "worldloom-token"
HEADER = f"triton-grpc-protocol-{KEY}"
# Triton lets a protocol have one key only. Health stays open for probes.
PROTOCOLS = "inference,metadata,model-config,statistics"


def stage_token() -> str | None:
    """Return the token, or None if its variable is unset.

    An empty variable is an error, so that a secret which was left blank does not open the stage to everyone.
    """
    if VARIABLE not in os.environ:
        return None
    token = os.environ[VARIABLE].strip()
    if not re.fullmatch(r"[!-~]{32,512}", token):
        raise InputError(
            f"{VARIABLE} must be 32 to 512 ASCII characters without spaces; `openssl rand -hex 32` makes one"
        )
    return token
