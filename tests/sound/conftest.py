import pytest

from worldloom.model.sound import SoundModel


@pytest.fixture(scope="session")
def model():
    return SoundModel.load(None)
