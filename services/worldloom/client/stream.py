"""Inputs to a world, and its video."""

import itertools
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Self

from worldloom import v1
from worldloom.client import arguments, replies, requests
from worldloom.client.connection import Connection
from worldloom.client.errors import AccessError, ApiError, StateError
from worldloom.client.extras import needs_extra
from worldloom.client.ledger import Ledger
from worldloom.client.link import Link
from worldloom.client.story_types import Setback
from worldloom.client.telling import Telling
from worldloom.client.types import Event, Frame, Mode, Model, Packet, Prompt, Role, Scope, Session, StateChange
from worldloom.world.action import Perspective
from worldloom.world.clock import FrameClock
from worldloom.world.controls import ControlSpec
from worldloom.world.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from worldloom.client.decoding import FrameDecoder

log = logging.getLogger(__name__)


class AsyncStream(Telling):
    """One world's video and inputs, as `play` or `watch` returns them. Use it in a `with` statement.

    Each input returns its sequence number, which Frame.input_sequence reaches once the input shows. An input is checked
    against the model's controls before it is sent, because the server would end the stream over a wrong one.
    """

    def __init__(
        self,
        connection: Connection,
        name: str,
        role: Role,
        from_frame: int | None,
        on_event: Callable[[Event], None] | None,
    ) -> None:
        self._connection = connection
        self._role = role
        from_frame = None if from_frame is None else arguments.count("from_frame", from_frame)
        self._ledger = Ledger(name, requests.ROLES[role], from_frame)
        self._on_event = arguments.callback("on_event", on_event, "event")
        self._opened: Link | None = None
        self._decoder: FrameDecoder | None = None
        self._controls: ControlSpec | None = None  # the model's, for a player whose model the server lists
        self._position = 0  # the next frame that the caller gets

    async def __aenter__(self) -> Self:
        if self._opened:
            raise InputError("a stream opens once; call play or watch again")
        self._opened = link = Link(self._connection, self._ledger, self._on_event or _log_setbacks)
        try:
            await link.wait_for(lambda: link.session)
            self._position = self._ledger.first_frame
            if self._role == "player" and link.session:
                models = await list_models(self._connection)
                self._controls = next((model.controls for model in models if model.name == link.session.model), None)
        except BaseException:
            await link.close()
            raise
        self._warn_if_slow()
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._link.is_here():  # Otherwise it is another process's to close, or has ended with its loop.
            await self._link.close()

    @property
    def session(self) -> Session:
        """The session as it was when the stream last attached."""
        if self._link.session is None:
            raise ApiError("the server ended the stream without attaching it")
        return self._link.session

    @property
    def state(self) -> StateChange:
        return self._link.state

    @property
    def scopes(self) -> tuple[str, ...]:
        """What this stream may send: all scopes for an API key, a token's own, and none for a spectator."""
        return self._link.scopes

    async def packets(self, count: int | None = None) -> AsyncIterator[Packet]:
        """Yield encoded frames, until `count`, the world's end, or the answer to a stepped player's last step."""
        for _ in _times(count):
            if not (packet := await self._next_packet()):
                return
            self._decoder = None
            yield packet

    async def frames(self, count: int | None = None) -> AsyncIterator[Frame]:
        """Yield decoded frames, until `packets` would stop."""
        decoding = _decoding()
        for _ in _times(count):
            if not (packet := await self._next_packet()):
                return
            if self._decoder is None and not packet.key_frame:
                raise InputError("frames cannot follow packets on one stream, as each builds on the last; use only one")
            self._decoder = self._decoder or decoding.FrameDecoder()
            yield self._decoder.decode(packet)

    async def step(
        self, actions: requests.Actions = "none", prompt: str | Prompt | None = None, *, as_if_live: bool = False
    ) -> "NDArray[np.uint8]":
        """Send steps and return their frames, after any not yet taken, as (frame, row, column, RGB)."""
        decoding = _decoding()  # first, so that a missing extra leaves the world as it is
        await self.send_steps(actions, prompt, as_if_live=as_if_live)
        pixels = [frame.pixels async for frame in self.frames()]
        if not pixels:
            raise StateError("the stream has ended", "SESSION_FINISHED")
        return decoding.stacked(pixels)

    async def send_steps(
        self, actions: requests.Actions = "none", prompt: str | Prompt | None = None, *, as_if_live: bool = False
    ) -> int:
        """Queue whole chunks, whose video then comes from `frames` or `packets`. The prompt applies from the first.

        `as_if_live` is for evaluation: the model learns each action only when it is due, as in real-time steering.
        """
        await self._require("stepped", "controls")
        if prompt is not None:
            self._require_scope("prompts")
        as_if_live = arguments.flag("as_if_live", as_if_live)
        first, *rest = requests.chunks(actions, self.session.settings, self._controls)
        sequence = self._ledger.add_step(first, None if prompt is None else requests.prompt(prompt), as_if_live)
        for chunk in rest:
            sequence = self._ledger.add_step(chunk, None, as_if_live)
        return self._sent(sequence)

    async def hold(self, *keys: str) -> int:
        """Hold these keys and release all others. Their names are those of Model.keys and Model.buttons."""
        await self._require("real_time", "controls")
        return self._sent(self._ledger.add_controls(keys=requests.held_keys(keys, self._controls)))

    async def look(self, yaw: float = 0, pitch: float = 0) -> int:
        """Turn by so many degrees, as a mouse does. Right and up are positive."""
        await self._require("real_time", "controls")
        yaw, pitch = arguments.number("yaw", yaw, -360, 360), arguments.number("pitch", pitch, -360, 360)
        return self._sent(self._ledger.add_controls(yaw=yaw, pitch=pitch))

    async def set_perspective(self, perspective: Perspective) -> int:
        await self._require("real_time", "controls")
        return self._sent(self._ledger.add_controls(perspective=requests.perspective(perspective, self._controls)))

    async def set_prompt(self, prompt: str | Prompt) -> int:
        """Change the prompt, by the next chunk at the latest. This returns once the change would survive any crash.

        A refusal raises, and the stream goes on. Controls that are sent meanwhile do not wait for the answer.
        """
        await self._require("real_time")
        return await self._answered(self._ledger.add(prompt=requests.prompt(prompt)))

    async def request_key_frame(self) -> int:
        await self._require()
        return self._sent(self._ledger.add(key_frame=v1.KeyFrameRequest()))

    async def set_bitrate(self, bits_per_second: int) -> int:
        await self._require()
        bitrate = int(arguments.number("bits_per_second", bits_per_second, 10**4, 10**8))
        return self._sent(self._ledger.add(bitrate=v1.BitrateRequest(bits_per_second=bitrate)))

    @property
    def _link(self) -> Link:
        if self._opened is None:
            raise InputError("the stream is not open; use it in a `with` statement")
        return self._opened

    def _warn_if_slow(self) -> None:
        session = self._link.session
        if session and session.mode == "real_time" and session.real_time_factor > 1 and not self._connection.warned:
            self._connection.warned = True
            log.warning(
                "%s will run slow: the server needs about %.2f s for each second of its video",
                session.name,
                session.real_time_factor,
            )

    async def _require(self, mode: Mode | None = None, scope: Scope | None = None) -> None:
        self._link.require_here()
        if self._link.ended:
            await self._link.wait_for(lambda: False)
            raise StateError("the stream has ended", "SESSION_FINISHED")
        if mode:
            await self._require_player()
        if mode and self.session.mode != mode:
            raise InputError(f"this needs a session with mode={mode!r}, and {self.session.name} is {self.session.mode}")
        if scope:
            self._require_scope(scope)

    def _require_scope(self, scope: Scope) -> None:
        """Nobody waits for the server's answer to controls, and it would end the stream over a forbidden step."""
        if self.scopes and scope not in self.scopes:
            raise AccessError(
                f"this needs the scope {scope!r}, and the token has {', '.join(self.scopes)}", "FORBIDDEN"
            )

    async def _require_player(self) -> None:
        await self._require()
        if self._role != "player":
            raise InputError("a spectator cannot steer; use play in place of watch")

    def _sent(self, sequence: int) -> int:
        self._link.notify()
        return sequence

    async def _next_packet(self) -> Packet | None:
        link, session, settings = self._link, self.session, self.session.settings
        link.require_here()
        clock = FrameClock(settings, session.delivery.fps)
        stepping = self._role == "player" and session.mode == "stepped"
        if stepping and self._position >= clock.first_frame(self._ledger.next_chunk):
            if self._on_event:  # The last chunk's report follows its frames, and the caller may now close the stream.
                await link.wait_for(lambda: not link.report_is_due or link.ended)
            return None
        if not await link.wait_for(lambda: link.packets):
            return None
        packet = link.packets.popleft()
        self._position = packet.index + 1
        # The server waits once a chunk's frames are unacknowledged, so acknowledge about once for each latent frame.
        if packet.index % max(1, clock.fps * settings.geometry.frames_per_latent // settings.fps) == 0:
            self._ledger.taken(packet.index)
        link.notify()
        return packet


async def list_models(connection: Connection) -> list[Model]:
    pages = connection.pages(v1.SessionServiceStub, "ListModels", v1.ListModelsRequest())
    return [replies.model(model) async for page in pages for model in page.models]


def _decoding() -> ModuleType:
    with needs_extra("video", "decoding frames, unlike reading `packets`,"):
        from worldloom.client import decoding
    return decoding


def _log_setbacks(event: Event) -> None:
    """Without this, a caller who gave no `on_event` would never learn that, say, its prompt was shortened."""
    if isinstance(event, Setback) and event.reason != "DIRECTOR_SLOW":
        log.warning("%s (%s)", event.message, event.reason)


def _times(count: int | None) -> Iterable[int]:
    return itertools.count() if count is None else range(arguments.count("count", count))
