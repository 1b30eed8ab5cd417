"""Where a chunk's prompt and actions come from: a live player's controls, or a list of steps."""

import asyncio
import dataclasses
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from worldloom.journal.types import Chunk, Inputs
from worldloom.router.errors import Reason, RpcError
from worldloom.router.session.writer import JournalWriter
from worldloom.router.waiting import wait_for_event
from worldloom.world.action import Action, Perspective
from worldloom.world.controls import Controls
from worldloom.world.prompt import WorldPrompt

MAX_STEPS_AHEAD = 64
MAX_TIMED_INPUTS = 256  # in one chunk

PromptChange = WorldPrompt | Mapping[str, str]  # a whole prompt, or some parts of a structured one


def changed(inputs: Inputs, change: PromptChange | None) -> WorldPrompt:
    if change is None:
        return inputs.prompt
    described = bool(inputs.description.environment.strip())
    prompt = change if isinstance(change, WorldPrompt) else inputs.prompt.with_parts(change, described)
    return inputs.prompt if prompt == inputs.prompt else prompt.given_now()


def opening(actions: tuple[Action, ...]) -> tuple[Action, ...]:
    """A shot's first latent frame is its image, so nothing moves in it."""
    return (actions[0].idle(), *actions[1:])


@dataclass(frozen=True)
class ChunkInputs:
    """One chunk's inputs. The prompt must be encoded beforehand, but the actions can be read at the last moment."""

    inputs: Inputs
    read: Callable[[], tuple[tuple[Action, ...], int]]  # also gives the last input's sequence; the same on a retry
    input_times: list[float] = field(default_factory=list)  # once read, when each of the controls that it reflects came


class LiveInputs:
    """Owns what the next chunk will be made from: the stored prompt and story inputs, and the keys that are down."""

    def __init__(self, saved: Inputs, controls: Controls, writer: JournalWriter) -> None:
        self.saved = saved
        self.controls = controls
        self._writer = writer
        self._saving = asyncio.Lock()
        self._sequence = saved.last_input_id
        self._unread_times: list[float] = []
        self._covered_sequence: int | None = None  # the last before a change that the chunk in progress has missed

    def steer(self, sequence: int, keys: Iterable[str], buttons: Iterable[str], yaw: float, pitch: float) -> None:
        self.controls.hold(keys, buttons)
        self.controls.look(yaw, pitch)
        if len(self._unread_times) < MAX_TIMED_INPUTS:
            self._unread_times.append(time.monotonic())
        self._sequence = sequence or self._sequence

    async def change(self, sequence: int, prompt: PromptChange | None, perspective: Perspective | None) -> None:
        """Change the prompt or the perspective, and return once that is durable."""
        async with self._saving:
            inputs = dataclasses.replace(
                self.saved,
                prompt=changed(self.saved, prompt),
                perspective=perspective or self.saved.perspective,
                last_input_id=sequence or self._sequence,
            )
            await self._store(inputs)
            self._sequence = inputs.last_input_id

    async def amend(self, sequence: int, **story: Any) -> None:
        """As `change`, for the story's fields. Later inputs may have overtaken this one."""
        async with self._saving:
            await self._store(dataclasses.replace(self.saved, last_input_id=max(sequence, self._sequence), **story))
            self._sequence = max(sequence, self._sequence)

    async def _store(self, inputs: Inputs) -> None:
        await self._writer.save_inputs(inputs)
        if self._covered_sequence is None:
            self._covered_sequence = self._sequence
        self.saved = inputs

    def for_chunk(self, chunk: int) -> ChunkInputs:
        self._covered_sequence = None
        self.controls.perspective = self.saved.perspective
        taken: list[tuple[tuple[Action, ...], int]] = []
        times: list[float] = []

        def read() -> tuple[tuple[Action, ...], int]:
            if not taken:
                sequence = self._sequence if self._covered_sequence is None else self._covered_sequence
                taken.append((self.controls.take(chunk), sequence))
                times[:], self._unread_times = self._unread_times, []
            return taken[0]

        return ChunkInputs(self.saved, read, times)

    def forget_times(self) -> None:
        """Leave the waiting inputs out of the latency metric, because the world was not meant to be playing."""
        self._unread_times.clear()


@dataclass(frozen=True)
class StepRequest:
    """One chunk that a stepped player has asked for."""

    sequence: int
    chunk: int
    actions: tuple[Action, ...]
    perspectives: tuple[Perspective | None, ...]  # of those actions; None keeps the one before
    prompt: PromptChange | None

    def after(self, before: Inputs) -> ChunkInputs:
        """This step's inputs, given those in force before it."""
        listed, perspective = [], before.perspective
        for action, chosen in zip(self.actions, self.perspectives, strict=True):
            perspective = chosen or perspective
            listed.append(dataclasses.replace(action, perspective=perspective))
        inputs = dataclasses.replace(before, prompt=changed(before, self.prompt), perspective=perspective)
        return ChunkInputs(inputs, lambda: (tuple(listed), self.sequence))

    def check_repeats(self, chunk: Chunk) -> None:
        given = self.after(Inputs(chunk.prompt, chunk.actions[0].perspective, description=chunk.description))
        actions = opening(given.read()[0]) if chunk.index == chunk.shot else given.read()[0]
        if (given.inputs.prompt, actions) != (chunk.prompt, chunk.actions):
            raise RpcError(
                Reason.STEP_CONFLICT,
                f"chunk {self.chunk} was already made with other inputs; rewind or fork the session to change it",
            )


class StepQueue:
    """One stream's unanswered steps. Past a limit the stream is not read, which holds the client up."""

    def __init__(self) -> None:
        self.waiting: deque[StepRequest] = deque()
        self.complete = False  # the client will send no more
        self._taken = asyncio.Event()

    async def put(self, step: StepRequest) -> None:
        while len(self.waiting) >= MAX_STEPS_AHEAD:
            await wait_for_event(self._taken, None)
        self.waiting.append(step)

    async def all_answered(self) -> None:
        while self.waiting:
            await wait_for_event(self._taken, None)

    def pop(self) -> StepRequest:
        self._taken.set()
        return self.waiting.popleft()
