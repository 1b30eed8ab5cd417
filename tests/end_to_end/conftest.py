import pytest

from tests.end_to_end.servers import Server, router
from tests.media.marks import signing_flags
from worldloom.client import Client
from worldloom.stage_options import STAGES


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """With its stages in its own process. It signs its exports."""
    folder = tmp_path_factory.mktemp("server")
    server = router(folder, *signing_flags(folder)).start()
    yield server
    server.stop()


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client
        for session in list(client.list_sessions()):
            client.delete_session(session)


@pytest.fixture(scope="package")
def stages(tmp_path_factory):
    """Each in its own Triton server."""
    folder = tmp_path_factory.mktemp("stages")
    stages = {name: Server(folder, "stage", name).launch() for name in STAGES}
    try:
        yield {name: stage.wait_ready() for name, stage in stages.items()}
    finally:
        for stage in stages.values():
            stage.kill()


@pytest.fixture
def start_router(stages, tmp_path):
    """Starts replicas in front of the Triton stages. They load no model, and so restart quickly."""
    routers = []

    def start(*flags):
        routers.append(router(tmp_path, *flags, stages=stages))
        return routers[-1].start()

    yield start
    for one in routers:
        one.kill()
