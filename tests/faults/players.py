"""Players that record what they get. They keep to the controls and the settings that the model has."""

import asyncio
import contextlib
import math
import random
import time

import numpy as np

from tests.end_to_end.servers import IMAGE
from tests.faults.deployment import until
from worldloom.client import ChunkReport, Prompt, Setback, StateChange, Told

KEYS = ("w", "w", "w+left", "w+right", "left", "right", "s", "a", "d", "none")
EVENTS = ("the sun goes down", "night falls", "it starts to rain", "snow begins to fall", "the sun rises")
SCENE = Prompt(scene="a sunny meadow with a lighthouse")
MIN_PSNR = 50


def usable(model, choices):
    """Those of these keys that the model has, and its own buttons."""
    known = [keys for keys in choices if {*keys.split("+")} <= {*model.keys, "none"}]
    return known + [button.name for button in model.buttons]


async def model_of(client):
    return (await client.list_models())[0]


async def free_settings(client, **settings):
    """Those of these settings that the model lets a user choose. A size that needs a GPU is made small."""
    variant, *_ = (await model_of(client)).variants.values()
    if variant.defaults.width > 512:
        settings |= {"height": 64, "width": 128, "reference_size": min(variant.defaults.reference_size, 64)}
    return {name: value for name, value in settings.items() if name not in variant.fixed}


def step(chunk, keys=KEYS):
    """The same for every world. No prompt comes twice, so each needs the encoder."""
    rng = random.Random(chunk)
    return rng.choice(keys), Prompt(event=f"{rng.choice(EVENTS)} on day {chunk}") if chunk % 3 == 2 else None


class Recorder:
    def __init__(self):
        self.states, self.reports = [], []
        self.noted = asyncio.Event()
        self.allowed_setbacks = set()  # by reason

    def note(self, event):
        self.noted.set()
        if isinstance(event, StateChange):
            self.states.append(event)
        elif isinstance(event, ChunkReport):
            self.reports.append(event)
        elif isinstance(event, Setback):
            assert event.reason in self.allowed_setbacks, event
        elif not isinstance(event, Told):
            raise AssertionError(event)

    def told(self, state, detail=""):
        return any(change.state == state and detail in change.detail for change in self.states)


class Stepper(Recorder):
    """Plays `step`'s script on lossless frames."""

    def __init__(self, session, keys=KEYS):
        super().__init__()
        self.session = session
        self.keys = keys
        self.sent = session.chunk_count
        self.frames = []
        self.stream = None
        self._next_frame = session.frame_count

    async def send(self, chunks):
        for chunk in range(self.sent, self.sent + chunks):
            await self.stream.send_steps(*step(chunk, self.keys))
        self.sent += chunks

    async def receive(self):
        async for frame in self.stream.frames():
            assert frame.index == self._next_frame, "a frame was skipped or repeated"
            self._next_frame += 1
            self.frames.append(frame.pixels)
        assert self._next_frame == self.session.settings.first_frame(self.sent)

    async def play(self, chunks):
        await self.send(chunks)
        await self.receive()

    async def reported(self):
        """Until the server has done all its work for the last step."""
        while not (self.reports and self.reports[-1].chunk == self.sent - 1):
            self.noted.clear()
            await self.noted.wait()


async def new_world(client, budget=4, exact=True):
    settings = await free_settings(client, seed=1, memory_budget=budget, exact_restore=exact)
    return await client.create_session(IMAGE, SCENE, mode="stepped", lossless=True, **settings)


@contextlib.asynccontextmanager
async def stepping(client, session):
    player = Stepper(await client.get_session(session), usable(await model_of(client), KEYS))
    async with client.play(session, on_event=player.note) as player.stream:
        yield player


async def undisturbed(client, chunks, budget=4):
    async with stepping(client, await new_world(client, budget)) as player:
        await player.play(chunks)
    assert not player.told("recovering") and not player.told("reconnecting")
    await client.delete_session(player.session)
    return player.frames


def worst_psnr(frames, reference):
    """Of the worst frame, against as many from the start of the reference. Infinite if all are the same."""
    pairs = zip(frames, reference[: len(frames)], strict=True)
    error = max(np.mean((one.astype(np.float32) - other) ** 2) for one, other in pairs)
    return 10 * math.log10(255**2 / error) if error else math.inf


class Watcher(Recorder):
    """Walks in real time, and plays each frame as early as it can without ever speeding up."""

    def __init__(self, session):
        super().__init__()
        self.session = session
        self.stream = None
        self.delay = -math.inf  # from a frame's timestamp to its showing; it grows by the length of each stall
        self.reader = None

    async def read(self):
        expected = 0
        async for packet in self.stream.packets():
            assert packet.index == expected, "a frame was skipped or repeated"
            expected += 1
            self.delay = max(self.delay, time.monotonic() - packet.timestamp)

    async def wait(self, chunks):
        count = len(self.reports) + chunks
        await until(lambda: len(self.reports) >= count or self.reader.done())
        assert not self.reader.done(), self.reader.result()


@contextlib.asynccontextmanager
async def walking(client, **settings):
    player = Watcher(await client.create_session(IMAGE, SCENE, **await free_settings(client, seed=1, **settings)))
    async with client.play(player.session, on_event=player.note) as player.stream:
        player.reader = asyncio.create_task(player.read())
        await player.stream.hold(*usable(await model_of(client), ["w", "right"]))
        try:
            yield player
        finally:
            player.reader.cancel()
