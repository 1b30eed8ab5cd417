import pytest


@pytest.fixture(scope="session")
def model_flags(request):
    """The model that test_contract.py and test_restore.py run on."""
    if family := request.config.getoption("family"):
        return {"model": family, "threads": 1}
    small = {"height": 64, "width": 64, "cache_gib": 0.01}
    return {"model": str(request.getfixturevalue("tiny_checkpoint")), "threads": 1} | small
