import subprocess

import pytest

from tests.end_to_end.servers import router
from tests.stores import program
from worldloom.client import Client


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """With pocket and the default pretrained models."""
    server = router(tmp_path_factory.mktemp("server")).start()
    yield server
    server.stop()


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture
def spoken(tmp_path):
    def speak(text):
        subprocess.run([program("espeak-ng"), "-s", "150", "-w", tmp_path / "spoken.wav", text], check=True)
        return (tmp_path / "spoken.wav").read_bytes()

    return speak
