import pytest

from tests.conftest import VECTORS

ABOT_VECTORS = VECTORS / "abot-world"
SMALL = {"height": 64, "width": 96, "reference_size": 32}


@pytest.fixture(scope="package")
def model_flags(abot_checkpoint):
    return {"model": str(abot_checkpoint), "threads": 1, "backend": "torch", "cache_gib": 0.06}
