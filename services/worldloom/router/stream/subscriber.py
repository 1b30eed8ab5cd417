"""One open stream's outgoing messages. Nothing here waits for the client, so a slow one delays nobody else."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

from worldloom import v1
from worldloom.contract.messages import EncodedFrame
from worldloom.journal.types import Chunk, World
from worldloom.media.opus import PRE_SKIP
from worldloom.router import story_wire
from worldloom.router.errors import Reason, RpcError
from worldloom.router.waiting import wait_for_event
from worldloom.world.clock import PACKET_SAMPLES, SAMPLE_RATE

MAX_NOTICES = 1000  # messages other than video that may wait to be sent


class Subscriber:
    def __init__(self, world: World, next_frame: int, may_skip: bool, sends_acks: bool, max_lag: float) -> None:
        self.next_frame = next_frame  # the first that it has not been given
        self.wants_key_frame = False
        self.live = False  # it is given new chunks as they are decoded
        self.ended = asyncio.Event()
        self.error: BaseException | None = None
        self.on_change: Callable[[], None] = lambda: None  # it has gone live, or made room
        self._clock = clock = world.start.clock
        self._chunk_frames = clock.first_frame(2) - clock.first_frame(1)
        self._max_backlog = max(2 * self._chunk_frames, int(max_lag * clock.fps))
        self._may_skip = may_skip
        self._skipping = False
        self._outbox: deque[v1.PlayResponse] = deque()
        self._unsent = 0  # frames in the outbox
        self._unacked: deque[int] | None = deque() if sends_acks and may_skip else None
        self._filled = asyncio.Event()
        self._drained = asyncio.Event()
        self._subtitled = -1.0  # the start of the last line that it was given
        self._state: v1.StateChange | None = None

    @property
    def has_room(self) -> bool:
        return self._backlog <= self._chunk_frames

    @property
    def _backlog(self) -> int:
        return max(self._unsent, len(self._unacked or ()))

    def take_key_frame_request(self) -> bool:
        wanted, self.wants_key_frame = self.wants_key_frame, False
        return wanted or (self._skipping and self.has_room)

    def show(self, chunk: Chunk, packets: Iterable[EncodedFrame]) -> None:
        for packet in packets:
            if packet.frame < self.next_frame or self.ended.is_set():
                continue
            if self._skipping:
                self._skipping = not (packet.key_frame and self.has_room)
            elif self.live and self._may_skip:
                self._skipping = self._backlog >= self._max_backlog
            if not self._skipping:
                self._put_frame(chunk, packet)

    def report(self, report: v1.ChunkReport) -> None:
        if not self._skipping:
            self.tell(v1.PlayResponse(chunk=report))

    def set_state(self, state: v1.StateChange) -> None:
        if state != self._state:
            self._state = state
            self.tell(v1.PlayResponse(state=state))

    def tell(self, message: v1.PlayResponse) -> None:
        if len(self._outbox) - self._unsent >= MAX_NOTICES:
            self.end(RpcError(Reason.SLOW_READER, "the stream was not being read"))
        if not self.ended.is_set():
            self._outbox.append(message)
            self._filled.set()

    def acknowledge(self, frame: int) -> None:
        while self._unacked and self._unacked[0] <= frame:
            self._unacked.popleft()
        self._made_room()

    def end(self, error: BaseException | None = None) -> None:
        """What is waiting is still sent. The first cause stands."""
        if not self.ended.is_set():
            self.error = error
            self.ended.set()
            self._filled.set()

    async def room(self) -> None:
        while not self.has_room:
            await wait_for_event(self._drained, None)

    async def next_message(self, heartbeat_interval: float) -> v1.PlayResponse | None:
        """None once the stream has ended."""
        if not self._outbox and not self.ended.is_set():
            self._filled.clear()
            await wait_for_event(self._filled, heartbeat_interval)
        if not self._outbox:
            return None if self.ended.is_set() else v1.PlayResponse(heartbeat=v1.Heartbeat())
        message = self._outbox.popleft()
        if message.HasField("video"):
            self._unsent -= 1
            self._made_room()
        return message

    def _made_room(self) -> None:
        if self.has_room:
            self._drained.set()
            if not self._may_skip:
                self.on_change()

    def _put_frame(self, chunk: Chunk, packet: EncodedFrame) -> None:
        if packet.frame > self.next_frame:
            self.tell(v1.PlayResponse(skipped=v1.FramesSkipped(start_frame=self.next_frame, end_frame=packet.frame)))
        message = v1.PlayResponse()
        video = message.video
        video.data, video.frame, video.key_frame = packet.data, packet.frame, packet.key_frame
        video.chunk, video.input_sequence = chunk.index, chunk.last_input_id
        shown = packet.frame / self._clock.fps
        video.timestamp.FromNanoseconds(round(shown * 1e9))
        for index, data in enumerate(packet.sound, self._clock.sound_packets(packet.frame).start):
            audio = video.audio.add(data=data, index=index)
            audio.timestamp.FromMicroseconds((index * PACKET_SAMPLES - PRE_SKIP) * 10**6 // SAMPLE_RATE)
        for line in chunk.story.lines:
            if self._subtitled < line.start < shown + 1 / self._clock.fps and line.end > shown:
                video.subtitles.append(story_wire.subtitle_message(line))
                self._subtitled = line.start
        self.next_frame = packet.frame + 1
        self._unsent += 1
        if self._unacked is not None:
            self._unacked.append(packet.frame)
        self._outbox.append(message)
        self._filled.set()
