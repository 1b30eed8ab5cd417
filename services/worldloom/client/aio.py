"""The asyncio client."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

import grpc

from worldloom import v1
from worldloom.client import arguments, descriptions, pictures, replies, requests, transfers
from worldloom.client.backend import BackendCalls
from worldloom.client.connection import CALL_SECONDS, Connection
from worldloom.client.errors import NotFoundError, StateError
from worldloom.client.requests import choose, message, resource_name, session_name
from worldloom.client.sources import FileSource
from worldloom.client.story_types import WorldState
from worldloom.client.stream import AsyncStream, list_models
from worldloom.client.types import (
    Event,
    Fit,
    Mode,
    Model,
    Order,
    Prompt,
    Role,
    Scope,
    Session,
    Token,
    UsageRecord,
    Worker,
)
from worldloom.world.action import Perspective
from worldloom.world.clock import VideoFormat
from worldloom.world.errors import InputError

DEFAULT_SERVER = "localhost:50051"


class AsyncClient(BackendCalls):
    """A client of one server, or of its replicas. It owns the connections to them.

    A call that fails on the way is repeated on each address in turn, for up to `reconnect_seconds`.
    """

    def __init__(
        self,
        server: str | Sequence[str] | None = None,
        *,
        api_key: str | None = None,
        tls: bool = False,
        server_ca: str | os.PathLike[str] | None = None,
        reconnect_seconds: float = 120,
    ) -> None:
        server = os.environ.get("WORLDLOOM_SERVER") or DEFAULT_SERVER if server is None else server
        listed = server.split(",") if isinstance(server, str) else arguments.items("server", "HOST:PORT", server)
        addresses = (arguments.text("server", address).strip() for address in listed)
        api_key = os.environ.get("WORLDLOOM_API_KEY", "") if api_key is None else api_key
        if not isinstance(api_key, str):  # The value stays out of the message, since it may be the key.
            raise InputError(f"api_key must be text, not {type(api_key).__name__}")
        self._connection = Connection(
            list(dict.fromkeys(filter(None, addresses))),
            api_key.strip(),
            arguments.flag("tls", tls),
            None if server_ca is None or str(server_ca) == "" else arguments.path("server_ca", server_ca),
            arguments.number("reconnect_seconds", reconnect_seconds, 0),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    async def server_version(self) -> str:
        """Return the release of worldloom that answers, such as "0.2.0"."""
        return (await self._call("ListModels", v1.ListModelsRequest(page_size=1))).server_version

    async def list_models(self) -> list[Model]:
        """Return the models that the server offers. The first is the default."""
        return await list_models(self._connection)

    async def create_session(
        self,
        image: pictures.ImageSource,
        prompt: str | Prompt | None = None,
        *,
        references: Mapping[str, pictures.ImageSource] | None = None,
        description: descriptions.DescriptionSource | None = None,
        sound: bool | None = None,
        delivery: str | VideoFormat | None = None,
        mode: Mode = "real_time",
        lossless: bool = False,
        perspective: Perspective | None = None,
        fit: Fit = "crop",
        model: str | None = None,
        title: str = "",
        labels: Mapping[str, str] | None = None,
        max_seconds: float | None = None,
        request_id: str | None = None,
        **settings: Any,
    ) -> Session:
        """Store a new world. `settings` are the fields of Settings, such as seed, variant and memory_budget.

        `perspective` and `sound` are by default the model's. `references` go by the names in `Model.references`.
        """
        session = message(
            v1.Session,
            model=None if model is None or str(model) == "" else resource_name("models", model),
            image=await asyncio.to_thread(pictures.image_bytes, image),
            references=await asyncio.to_thread(pictures.reference_bytes, references),
            image_fit=choose("fit", requests.FITS, fit),
            prompt=None if prompt is None else requests.prompt(prompt),
            description=None if description is None else await asyncio.to_thread(descriptions.message, description),
            sound=sound,
            delivery=requests.delivery(delivery),
            settings=requests.settings(settings),
            mode=choose("mode", requests.MODES, mode),
            codec=requests.codec(lossless),
            perspective=choose("perspective", requests.PERSPECTIVES, perspective),
            title=title,
            labels=requests.labels(labels),
            max_duration=requests.duration("max_seconds", max_seconds),
        )
        request = v1.CreateSessionRequest(session=session, request_id=requests.request_id(request_id))
        return replies.session(await self._call("CreateSession", request))

    async def get_session(self, session: Session | str) -> Session:
        return replies.session(await self._call("GetSession", v1.GetSessionRequest(name=session_name(session))))

    async def get_world_state(self, session: Session | str, chunk: int | None = None) -> WorldState:
        """Return the world's state after this chunk, by default the last. A new world gives its start, as chunk -1."""
        request = message(v1.GetWorldStateRequest, name=session_name(session), chunk=chunk)
        return replies.world_state(await self._call("GetWorldState", request))

    async def list_sessions(
        self, *, labels: Mapping[str, str] | None = None, order: Order = "last_created"
    ) -> AsyncIterator[Session]:
        """Yield every session, or only those that have all of these labels. The latest comes first."""
        request = v1.ListSessionsRequest(labels=requests.labels(labels), order=choose("order", requests.ORDERS, order))
        async for page in self._connection.pages(v1.SessionServiceStub, "ListSessions", request):
            for session in page.sessions:
                yield replies.session(session)

    async def delete_session(self, session: Session | str) -> None:
        request, attempts = v1.DeleteSessionRequest(name=session_name(session)), 0

        async def attempt(channel: grpc.aio.Channel) -> None:
            nonlocal attempts
            attempts += 1
            stub = v1.SessionServiceStub(channel)
            await stub.DeleteSession(request, metadata=self._connection.metadata, timeout=CALL_SECONDS)

        try:
            await self._connection.retrying(attempt)
        except NotFoundError:
            if attempts == 1:  # Otherwise it may be only the answer that was lost.
                raise

    def play(
        self, session: Session | str, *, from_frame: int | None = None, on_event: Callable[[Event], None] | None = None
    ) -> AsyncStream:
        """Steer a world, in place of any other player. Video starts at `from_frame`, or with the next new chunk."""
        return AsyncStream(self._connection, session_name(session), "player", from_frame, on_event)

    def watch(
        self, session: Session | str, *, from_frame: int | None = None, on_event: Callable[[Event], None] | None = None
    ) -> AsyncStream:
        """Watch a world without steering it. Video starts as it does for `play`."""
        return AsyncStream(self._connection, session_name(session), "spectator", from_frame, on_event)

    async def pause_session(self, session: Session | str) -> Session:
        return replies.session(await self._call("PauseSession", v1.PauseSessionRequest(name=session_name(session))))

    async def resume_session(self, session: Session | str) -> Session:
        return replies.session(await self._call("ResumeSession", v1.ResumeSessionRequest(name=session_name(session))))

    async def fork_session(
        self,
        session: Session | str,
        chunk_count: int | None = None,
        *,
        mode: Mode | None = None,
        lossless: bool | None = None,
        sound: bool | None = None,
        delivery: str | VideoFormat | None = None,
        seed: int | None = None,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        request_id: str | None = None,
    ) -> Session:
        """Make a new world that starts with the first `chunk_count` chunks of this one, or all of them."""
        request = message(
            v1.ForkSessionRequest,
            name=session_name(session),
            chunk_count=chunk_count,
            mode=choose("mode", requests.MODES, mode),
            codec=None if lossless is None else requests.codec(lossless),
            sound=sound,
            delivery=requests.delivery(delivery),
            seed=seed,
            title=title,
            labels=requests.labels(labels),
            request_id=requests.request_id(request_id),
        )
        return replies.session(await self._call("ForkSession", request))

    async def rewind_session(self, session: Session | str, chunk_count: int) -> Session:
        """Keep the first `chunk_count` chunks and delete the rest. Open streams end with the reason REWOUND."""
        request = message(v1.RewindSessionRequest, name=session_name(session), chunk_count=chunk_count)
        before = await self.get_session(session)
        request.rewind_count = before.rewind_count
        try:
            return replies.session(await self._call("RewindSession", request))
        except StateError:
            after = await self.get_session(session)
            if (after.rewind_count, after.chunk_count) != (before.rewind_count + 1, chunk_count):
                raise
            return after  # Only the first answer was lost.

    async def export_video(
        self,
        session: Session | str,
        path: str | os.PathLike[str],
        *,
        start_frame: int = 0,
        end_frame: int | None = None,
        lossless: bool = False,
        bitrate: int | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Write frames from `start_frame` up to, and without, `end_frame` as an MP4 file."""
        progress = arguments.callback("on_progress", on_progress, "done", "total") or (lambda done, total: None)
        request = message(
            v1.ExportVideoRequest,
            name=session_name(session),
            start_frame=start_frame,
            end_frame=end_frame,
            codec=requests.codec(lossless),
            bitrate=bitrate,
        )
        await transfers.download(
            self._connection, "ExportVideo", request, path, lambda p: progress(p.frames_done, p.frame_count)
        )

    async def export_session(self, session: Session | str, path: str | os.PathLike[str]) -> None:
        """Write the whole world to a file that `import_session` reads."""
        request = v1.ExportSessionRequest(name=session_name(session))
        await transfers.download(self._connection, "ExportSession", request, path, lambda piece: None)

    async def import_session(self, path: FileSource, *, request_id: str | None = None) -> Session:
        return replies.session(await transfers.upload_session(self._connection, path, requests.request_id(request_id)))

    async def create_token(
        self, session: Session | str, role: Role, *, seconds: float | None = None, scopes: Iterable[Scope] | None = None
    ) -> Token:
        """Make a short-lived stand-in for the API key, for one session and one role. `scopes` narrow a player's."""
        request = v1.CreateSessionTokenRequest(
            name=session_name(session),
            role=choose("role", requests.ROLES, role),
            ttl=requests.duration("seconds", seconds),
            scopes=requests.scopes(scopes),
        )
        return replies.token(await self._call("CreateSessionToken", request))

    async def list_usage(
        self,
        session: Session | str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        tenant: str = "",
        start_time: datetime | None = None,
        end_time: datetime | None = None,
    ) -> AsyncIterator[UsageRecord]:
        """Yield the records of generated video: all, one session's, or those that have all of these labels."""
        request = message(
            v1.ListUsageRecordsRequest,
            session=None if session is None else session_name(session),
            labels=requests.labels(labels),
            tenant=tenant,
            start_time=requests.timestamp("start_time", start_time),
            end_time=requests.timestamp("end_time", end_time),
        )
        async for page in self._connection.pages(v1.SessionServiceStub, "ListUsageRecords", request):
            for record in page.usage_records:
                yield replies.usage_record(record)

    async def list_workers(self) -> list[Worker]:
        pages = self._connection.pages(v1.WorkerServiceStub, "ListWorkers", v1.ListWorkersRequest())
        return [replies.worker(worker) async for page in pages for worker in page.workers]

    async def drain_worker(self, name: str) -> Worker:
        """Move the worker's worlds elsewhere. It can be stopped once its `sessions` is empty."""
        return await self._mark_worker("DrainWorker", name)

    async def undrain_worker(self, name: str) -> Worker:
        return await self._mark_worker("UndrainWorker", name)

    async def cordon_worker(self, name: str) -> Worker:
        """Give the worker no new worlds. It keeps those that it has."""
        return await self._mark_worker("CordonWorker", name)

    async def uncordon_worker(self, name: str) -> Worker:
        return await self._mark_worker("UncordonWorker", name)

    async def admission_stopped(self) -> bool:
        return (await self._connection.call(v1.WorkerServiceStub, "GetAdmission", v1.GetAdmissionRequest())).stopped

    async def set_admission_stopped(self, stopped: bool) -> None:
        """Stop or resume the starting of worlds. Those that play or queue already go on."""
        request = v1.UpdateAdmissionRequest(admission=message(v1.Admission, stopped=stopped))
        await self._connection.call(v1.WorkerServiceStub, "UpdateAdmission", request)

    async def _mark_worker(self, method: str, name: str) -> Worker:
        request = getattr(v1, f"{method}Request")(name=resource_name("workers", name))
        return replies.worker(await self._connection.call(v1.WorkerServiceStub, method, request))
