import grpc
import pytest

from worldloom import v1
from worldloom.client import AsyncClient


@pytest.fixture
async def serve():
    server = grpc.aio.server()
    async with AsyncClient(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", reconnect_seconds=60) as client:

        async def start(*handlers):
            servicer = v1.SessionServiceServicer()
            for handler in (ListModels, *handlers):
                setattr(servicer, handler.__name__, handler)
            v1.add_SessionServiceServicer_to_server(servicer, server)
            await server.start()
            return client

        yield start
    await server.stop(0)


async def ListModels(request, context):
    return v1.ListModelsResponse()
