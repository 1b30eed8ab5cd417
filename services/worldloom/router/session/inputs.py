"""Where a chunk's prompt and actions come from: a live player's controls, or a list of steps."""

import asyncio
import dataclasses
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from worldloom import v1
from worldloom.journal.types import Chunk, Inputs, World
from worldloom.router import to_proto
from worldloom.router.errors import Reason, RpcError
from worldloom.router.session.status import SessionStatus
from worldloom.router.session.writer import JournalWriter
from worldloom.router.waiting import wait_for_event
from worldloom.world.action import Action, Perspective
from worldloom.world.live_controls import Controls
from worldloom.world.pose import Pose
from worldloom.world.prompt import WorldPrompt
from worldloom.world.story import StoredEntry

MAX_STEPS_AHEAD = 64
MAX_TIMED_INPUTS = 256  # in one chunk

PromptChange = WorldPrompt | Mapping[str, str]  # a whole prompt, or some parts of a structured one
Amended = tuple[Inputs, Sequence[StoredEntry]]  # new inputs, and the entries that tell of the change


def changed(inputs: Inputs, change: PromptChange | None) -> WorldPrompt:
    if change is None:
        return inputs.prompt
    described = bool(inputs.description.environment.strip())
    prompt = change if isinstance(change, WorldPrompt) else inputs.prompt.with_parts(change, described)
    return inputs.prompt if prompt == inputs.prompt else prompt.given_now()


def in_force(saved: Inputs, last: Chunk | None, stepped: bool) -> Inputs:
    """What the next chunk would be made from. A stepped world's prompt is committed with its chunk."""
    if not (stepped and last):
        return saved
    prompts = [last.prompt, *(turn.prompt for turn in last.story.untaken(saved.turns) if turn.prompt)]
    return dataclasses.replace(saved, prompt=prompts[-1], perspective=last.perspective)


@dataclass(frozen=True)
class Reading:
    """The actions of a chunk's remaining latent frames, as the player's inputs stood at one moment."""

    actions: tuple[Action, ...]
    sequence: int  # of the last input that they reflect
    time: float = 0.0


@dataclass(frozen=True)
class ChunkInputs:
    """One chunk's inputs. The prompt must be encoded beforehand, but the actions can be read at the last moment."""

    inputs: Inputs
    # It is told whether the chunk starts a shot, whose first latent frame is an image, so that nothing moves in it.
    read: Callable[[bool], Reading]
    steered: bool = False  # the controls will be read again for each latent frame
    as_if_live: bool = False  # a step asks for the revisions that steering would have made


class LiveInputs:
    """Owns what the next frames will be made from: the stored prompt and story inputs, and the live controls."""

    def __init__(self, world: World, controls: Controls, writer: JournalWriter, status: SessionStatus) -> None:
        self.saved, self.edits = world.inputs, world.edits  # The inputs take in so many of the backend's edits.
        self.story_changed = asyncio.Event()
        self.controls = controls
        self.controls_sequence = 0  # of the last Controls
        self._writer, self._status = writer, status
        self._saving = asyncio.Lock()
        self._sequence = world.inputs.last_input_id
        self._arrivals: deque[float] = deque(maxlen=MAX_TIMED_INPUTS)  # of the controls that no frame has reflected
        # The last input before the first change of prompt, and of story, since the chunk in progress began.
        self._before_wording: int | None = None
        self._before_story: int | None = None

    def steer(self, sequence: int, keys: Iterable[str], buttons: Iterable[str], yaw: float, pitch: float) -> None:
        self.controls.hold(keys, buttons, now := time.monotonic())
        self.controls.look(yaw, pitch)
        self._arrivals.append(now)
        self._sequence, self.controls_sequence = sequence or self._sequence, sequence

    async def change(self, sequence: int, prompt: PromptChange | None, perspective: Perspective | None) -> None:
        """Change the prompt or the perspective, and return once that is durable."""

        def amended() -> Amended:
            new = {"prompt": changed(self.saved, prompt), "perspective": perspective or self.saved.perspective}
            return dataclasses.replace(self.saved, **new), ()  # type: ignore[arg-type]

        before = await self._save(sequence, amended)
        if self._before_wording is None:
            self._before_wording = before

    async def amend(self, sequence: int, amended: Callable[[], Amended]) -> None:
        """As `change`, for the story. `amended` works from `saved`, and runs again if the backend has changed it."""
        before = await self._save(sequence, amended)
        if sequence and self._before_story is None:
            self._before_story = before
        self.story_changed.set()

    async def adopt(self, world: World | None) -> None:
        """Take in the backend's edits, unless later ones are known already."""
        async with self._saving:
            self._adopt(world)

    async def _save(self, sequence: int, amended: Callable[[], Amended]) -> int:
        """Give the number of the last input before this one. Later inputs may have overtaken it."""
        async with self._saving:
            while True:
                inputs, entries = amended()
                inputs = dataclasses.replace(inputs, last_input_id=max(sequence, self._sequence))
                if await self._writer.save_inputs(inputs, self.edits, entries):
                    break
                self._adopt(await self._writer.edited_since(self.edits))
            self.saved, before, self._sequence = inputs, self._sequence, max(sequence, self._sequence)
            return before

    def _adopt(self, world: World | None) -> None:
        if not world or world.edits <= self.edits:
            return
        known = max((turn.number for turn in self.saved.turns), default=0)
        self.saved, self.edits = world.inputs, world.edits
        self.story_changed.set()
        for entry in (entry for turn in self.saved.turns if turn.number > known for entry in turn.entries):
            self._status.notify(v1.Notice(told=to_proto.entry_message(entry)))

    def for_chunk(self, length: int, pose: Pose, steered: bool) -> ChunkInputs:
        """The inputs of the chunk that follows this pose."""
        self._before_wording = self._before_story = None
        inputs = self.saved

        def read(opens_shot: bool) -> Reading:
            self.controls.face(Pose() if opens_shot else pose)
            still = (Action(perspective=inputs.perspective),) if opens_shot else ()
            reading = self.read(length - len(still), 1 if steered else length - len(still), inputs)
            return dataclasses.replace(reading, actions=still + reading.actions)

        return ChunkInputs(inputs, read, steered)

    def reworded(self, used: Inputs) -> Inputs:
        """A chunk's inputs with the latest prompt and perspective. Its story can change only with the next chunk."""
        return dataclasses.replace(used, prompt=self.saved.prompt, perspective=self.saved.perspective)

    def read(self, frames: int, firm: int, used: Inputs) -> Reading:
        """Plan so many latent frames of a chunk that is made from `used`. See Controls.plan.

        Nothing is used up until it is paid for, so a chunk that fails loses no tap.
        """
        missed = (self._before_story, None if used == self.reworded(used) else self._before_wording)
        sequence, now = min((each for each in missed if each is not None), default=self._sequence), time.monotonic()
        return Reading(self.controls.plan(frames, firm, used.perspective, now), sequence, now)

    def answered(self, reading: Reading) -> list[float]:
        """When each of the controls came that this reading is the first to reflect."""
        return [self._arrivals.popleft() for arrival in list(self._arrivals) if arrival <= reading.time]

    def drop(self) -> None:
        """Forget the taps and turns that have not been played, because the world was not meant to be playing."""
        self.controls.drop(time.monotonic())
        self.forget_times()

    def forget_times(self) -> None:
        """Leave the waiting inputs out of the latency metric."""
        self._arrivals.clear()


@dataclass(frozen=True)
class StepRequest:
    """One chunk that a stepped player has asked for."""

    sequence: int
    chunk: int
    actions: tuple[Action, ...]
    perspectives: tuple[Perspective | None, ...]  # of those actions; None keeps the one before
    prompt: PromptChange | None
    as_if_live: bool = False

    def after(self, before: Inputs) -> ChunkInputs:
        """This step's inputs, given those in force before it."""
        listed, perspective = [], before.perspective
        for action, chosen in zip(self.actions, self.perspectives, strict=True):
            perspective = chosen or perspective
            listed.append(dataclasses.replace(action, perspective=perspective))
        inputs = dataclasses.replace(before, prompt=changed(before, self.prompt), perspective=perspective)

        def read(opens_shot: bool) -> Reading:
            return Reading((listed[0].idle() if opens_shot else listed[0], *listed[1:]), self.sequence)

        return ChunkInputs(inputs, read, as_if_live=self.as_if_live)

    def check_repeats(self, chunk: Chunk) -> None:
        given = self.after(Inputs(chunk.prompt, chunk.actions[0].perspective, description=chunk.description))
        actions = given.read(chunk.index == chunk.shot).actions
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
