import json
from pathlib import Path

import pytest

VECTORS = Path(__file__).parent / "vectors"


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """The synthetic checkpoint that the reference vectors belong to: base/, fast/, fast_bank/, ar/ and bi/."""
    from tests.make_checkpoint import write_checkpoint

    folder = tmp_path_factory.mktemp("checkpoint")
    write_checkpoint(json.loads((VECTORS / "manifest.json").read_text()), folder)
    return folder
