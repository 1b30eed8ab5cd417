import pytest

from tests.faults.deployment import WORKERS, Deployment, Stage
from tests.faults.players import undisturbed


@pytest.fixture(scope="package")
def stages(tmp_path_factory):
    """A deployment starts those that are not running."""
    folder = tmp_path_factory.mktemp("stages")
    stages = [Stage(folder, name) for name in WORKERS]
    yield stages
    for stage in stages:
        stage.kill()


@pytest.fixture
async def site(stages, tmp_path):
    site = Deployment(stages, tmp_path)
    yield site
    await site.close()


@pytest.fixture(scope="package")
def reference():
    """Gives the frames that the script's first 12 chunks have when nothing goes wrong."""
    frames = []

    async def get(client):
        if not frames:
            frames.extend(await undisturbed(client, 12))
        return frames

    return get
