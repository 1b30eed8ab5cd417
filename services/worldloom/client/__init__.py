"""The Python SDK. Only the names here are public."""

from worldloom.client.aio import AsyncClient
from worldloom.client.blocking import Client, Stream
from worldloom.client.errors import (
    AccessError,
    ApiError,
    CapacityError,
    InvalidRequestError,
    NotFoundError,
    StateError,
    UnavailableError,
)
from worldloom.client.stream import AsyncStream
from worldloom.client.types import (
    Action,
    ChunkReport,
    Event,
    Frame,
    FramesSkipped,
    Model,
    Packet,
    Prompt,
    Session,
    StateChange,
    Token,
    UsageRecord,
    Worker,
)
from worldloom.world.errors import InputError, WorldloomError
from worldloom.world.settings import Settings

__all__ = [
    "AccessError",
    "Action",
    "ApiError",
    "AsyncClient",
    "AsyncStream",
    "CapacityError",
    "ChunkReport",
    "Client",
    "Event",
    "Frame",
    "FramesSkipped",
    "InputError",
    "InvalidRequestError",
    "Model",
    "NotFoundError",
    "Packet",
    "Prompt",
    "Session",
    "Settings",
    "StateChange",
    "StateError",
    "Stream",
    "Token",
    "UnavailableError",
    "UsageRecord",
    "Worker",
    "WorldloomError",
]
