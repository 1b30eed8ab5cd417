"""The Python SDK. Only the names here are public."""

from worldloom.client.aio import AsyncClient
from worldloom.client.blocking import Client, Stream
from worldloom.client.descriptions import load_description
from worldloom.client.errors import (
    AccessError,
    ApiError,
    CapacityError,
    InvalidRequestError,
    NotFoundError,
    StateError,
    UnavailableError,
)
from worldloom.client.story_types import (
    Fact,
    Heard,
    Loading,
    Notice,
    Reaction,
    Seen,
    Setback,
    Subtitle,
    WorldEvent,
    WorldState,
)
from worldloom.client.stream import AsyncStream
from worldloom.client.types import (
    Action,
    AudioPacket,
    ChunkReport,
    Event,
    Frame,
    FramesSkipped,
    Model,
    Packet,
    Prompt,
    Runtime,
    Session,
    StateChange,
    Token,
    UsageRecord,
    Worker,
)
from worldloom.world.clock import VideoFormat
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.errors import InputError, WorldloomError
from worldloom.world.settings import Settings

__all__ = [
    "AccessError",
    "Action",
    "ApiError",
    "AsyncClient",
    "AsyncStream",
    "AudioPacket",
    "CapacityError",
    "ChunkReport",
    "Client",
    "Event",
    "Fact",
    "Frame",
    "FramesSkipped",
    "Heard",
    "InputError",
    "InvalidRequestError",
    "Loading",
    "Model",
    "NotFoundError",
    "Notice",
    "Packet",
    "Prompt",
    "Reaction",
    "Runtime",
    "Seen",
    "Session",
    "Setback",
    "Settings",
    "StateChange",
    "StateError",
    "Stream",
    "Subject",
    "Subtitle",
    "Token",
    "UnavailableError",
    "UsageRecord",
    "VideoFormat",
    "Worker",
    "WorldDescription",
    "WorldEvent",
    "WorldState",
    "WorldloomError",
    "load_description",
]
