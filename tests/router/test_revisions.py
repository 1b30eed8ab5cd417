"""Steering inside a chunk: what leaves never changes, whoever reads it and whatever fails."""

import asyncio
import dataclasses
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.router.fakes import DEFAULTS, Denoiser
from tests.router.harness import eventually, first_frame, refused, step
from worldloom import v1
from worldloom.contract import messages as m
from worldloom.contract.errors import Code, StageError
from worldloom.contract.roster import Pool
from worldloom.journal.types import Inputs
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.router.session.conditioning import Shot
from worldloom.router.session.draft import Draft
from worldloom.router.session.inputs import Reading
from worldloom.router.session.pacing import Pacer
from worldloom.router.session.planner import Plan
from worldloom.router.to_proto import frame_messages
from worldloom.world.action import Action, live_versions
from worldloom.world.clock import FrameClock
from worldloom.world.pose import Pose
from worldloom.world.prompt import WorldPrompt
from worldloom.world.story import Story

KEYS = (v1.KEY_FORWARD, v1.KEY_BACK, v1.KEY_LEFT, v1.KEY_JUMP, v1.KEY_LOOK_RIGHT)


@pytest.fixture(autouse=True)
def always_in_time(monkeypatch):
    """However slow this machine is, a revision seems to take no time and to be wanted a moment before it is due."""
    monkeypatch.setattr(Pacer, "usual_lead", -60.0)


def serve(site, support="measured", **options):
    for worker in (*site.encoders, *site.denoisers, *site.decoders):
        worker.model = dataclasses.replace(worker.model, revisions=support)
    return site.router(**options)


async def live(api, **fields):
    stream = api.play(name := await api.create(v1.MODE_REAL_TIME, **fields))
    await stream.until("chunk")
    return name, stream


class Hold:
    """Stops a world once the first latent frame of a steered chunk has been decoded, until the block ends."""

    def __init__(self, site, stream):
        self._decoders, self._stream, self._go = site.decoders, stream, asyncio.Event()

    async def __aenter__(self):
        for decoder in self._decoders:
            decoder.after_call = self._wait
        self.chunk = None
        await eventually(lambda: self.chunk is not None)
        await self._stream.until("video", lambda packet: packet.frame == first_frame(self.chunk) + 3)
        return self

    async def __aexit__(self, *_):
        self._go.set()

    async def _wait(self, request):
        if self.chunk is None and isinstance(request, m.Decode) and request.stop == 1:
            self.chunk = request.chunk
            await self._go.wait()

    async def press(self, *keys):
        """Return once the router has the keys, which the Aim shows."""
        sequence = self._stream.send(controls=v1.Controls(keys=keys, pitch_delta=1e-9))
        await self._stream.until("aim", lambda aim: aim.sequence == sequence)
        return sequence

    async def report(self):
        return await self._stream.until("chunk", lambda report: report.chunk == self.chunk)


async def replayed(api, name, chunk):
    replay = api.watch(name, from_frame=0)
    await replay.until_chunk(chunk)
    replay.call.cancel()
    return replay


def seen(stream):
    return [
        (packet.frame, packet.data, packet.action, packet.pose, packet.input_sequence) for packet in stream.of("video")
    ]


async def test_a_key_and_a_prompt_show_from_the_next_latent_frame(site):
    name, stream = await live(api := await serve(site), sound=True)
    async with Hold(site, stream) as hold:
        await hold.press(v1.KEY_FORWARD)
        sequence = stream.send(prompt=v1.Prompt(text="night falls"))
        await stream.until("input_ack")
        await eventually(lambda: any(each.count(m.ReadAmbience) > 1 for each in site.encoders))
    report = await hold.report()
    assert ([action.forward for action in report.actions], report.revision_count) == ([0, 1, 1, 1], 1)
    assert [packet.input_sequence for packet in stream.of("video")[-16:]] == [0] * 4 + [sequence] * 12
    await stream.until_chunk(hold.chunk + 1)
    before, revised, after = await site.journal.records.chunks(
        name.split("/")[1], range(hold.chunk - 1, hold.chunk + 2)
    )
    assert revised.prompt_text == "night falls" and before.ambience == revised.ambience != after.ambience
    assert seen(await replayed(api, name, hold.chunk + 1)) == seen(stream)


@pytest.mark.parametrize(
    ("support", "flag", "steered"),
    [
        ("unmeasured", "auto", False),
        ("unmeasured", "on", True),
        ("measured", "off", False),
        ("unsupported", "on", False),
    ],
)
async def test_the_setting_and_the_model_decide_whether_chunks_are_steered(site, support, flag, steered):
    _, stream = await live(await serve(site, support, revisions=flag))
    await stream.until("chunk")
    requests = [request for decoder in site.decoders for request in decoder.requests]
    assert any(isinstance(request, m.Decode) and request.start for request in requests) == steered


@pytest.mark.parametrize("reader", ["fork", "export"])
async def test_a_fork_or_an_export_makes_the_chunk_final_and_the_key_waits_for_the_next(site, reader):
    name, stream = await live(api := await serve(site))
    async with Hold(site, stream) as hold:
        await hold.press(v1.KEY_JUMP)
        await hold.press()
        if reader == "fork":
            copy = await api.call("ForkSession", name=name)
        else:
            pieces = [v1.ImportSessionRequest(data=each.data) async for each in api.call("ExportSession", name=name)]
            copy = await api.sessions.ImportSession(iter(pieces))
    assert not any(action.jump for action in (await hold.report()).actions)
    assert seen(await replayed(api, copy.name, hold.chunk)) == seen(stream)
    following = await stream.until("chunk")
    assert following.actions[0].jump
    # The denoiser had made the refused version. The world must go on from the stored one all the same.
    twin = await api.call("ForkSession", name=copy.name, mode=v1.MODE_STEPPED)
    stepper = api.play(twin.name)
    stepper.send(step=v1.Step(chunk=following.chunk, actions=following.actions))
    assert (await stepper.finish()).frames == stream.frames[-16:]


async def test_a_revision_does_not_wait_for_a_busy_worker(site):
    _, stream = await live(await serve(site, spares=False))
    async with Hold(site, stream) as hold:
        await hold.press(v1.KEY_FORWARD)
        site.denoisers[0].awake.clear()  # The next probe keeps it busy.
        await eventually(lambda: site.denoisers[0].waiting)
    await stream.until_chunk(hold.chunk)
    site.denoisers[0].awake.set()
    assert not any(action.forward for action in (await hold.report()).actions)
    assert (await stream.until("chunk")).actions[0].forward == 1


async def test_worlds_that_fill_a_worker_are_not_steered(site):
    api = await serve(site, spares=False, slots=2, lease_ttl=0.4)
    (_, first), (_, second) = await live(api), await live(api)

    def whole():
        return all(request.stop == 4 for request in site.decoders[0].requests[-12:] if isinstance(request, m.Decode))

    await eventually(whole)
    for key in KEYS:
        first.send(controls=v1.Controls(keys=[key]))
        await second.until("chunk")
    assert whole()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in (1, 2))])
async def test_seeded_kills_during_revisions_change_no_frame_for_anyone(site, seed):
    chance, api = random.Random(seed), await serve(site)
    other = await site.router()
    name, stream = await live(api)
    spectators, frames, kills = [api.watch(name, from_frame=0), other.watch(name, from_frame=0)], [], []

    async def mash():
        while True:
            stream.send(controls=v1.Controls(keys=chance.sample(KEYS, 2)))
            await asyncio.sleep(0.01)

    def doom(worker, after_reply):
        def strike(message):
            revising = getattr(message, "shown", 0) or getattr(message, "start", 0)
            if (isinstance(message, m.Frames | m.Latents) if after_reply else revising) and chance.random() < 0.5:
                worker.before = worker.after_reply = lambda _: None
                worker.states.clear()
                kills.append(worker)
                raise StageError(Code.NO_STATE, "it has restarted")

        setattr(worker, "after_reply" if after_reply else "before", strike)

    mashing = asyncio.create_task(mash())
    for victim in chance.sample(["denoiser", "decoder", "router"] * 2, 6):
        await stream.until("chunk")
        if victim == "router":  # Another router fences this one, at a random frame of a chunk.
            for _ in range(chance.randrange(1, 16)):
                await stream.until("video")
            frames += seen(stream)
            api, other, stream = other, api, other.play(name, from_frame=len(frames))
            continue
        count, holders = len(kills), await api.holders(name)
        for worker in (*site.denoisers, *site.decoders):
            if worker.name.startswith(victim) and f"workers/{worker.name}" in holders:
                doom(worker, chance.random() < 0.5)
        await stream.until("video", lambda _, count=count: len(kills) > count)
    last = (await stream.until("chunk", lambda report: report.revision_count)).chunk
    mashing.cancel()
    frames = [frame[:4] for frame in frames + seen(stream)]
    assert [frame[0] for frame in frames] == list(range(first_frame(last + 1)))
    for spectator in (*spectators, await replayed(other, name, last)):
        if len(spectator.frames) < len(frames):
            await spectator.until_chunk(last)
        assert [frame[:4] for frame in seen(spectator)] == frames


async def test_a_spectator_from_the_past_comes_to_share_the_live_decoder(site):
    name, stream = await live(api := await serve(site))
    spectator = api.watch(name, from_frame=0)
    report = await spectator.until("chunk")  # Only live video has reports.
    await stream.until("chunk", lambda own: own.chunk == report.chunk)
    assert spectator.frames == stream.frames


async def test_a_step_as_if_live_makes_the_revisions_and_needs_a_model_that_can(site):
    actions = [v1.Action(), v1.Action(forward=1), v1.Action(forward=1), v1.Action(forward=1, yaw=3)]
    stream = (api := await serve(site)).play(await api.create())
    stream.send(step=v1.Step(actions=actions, as_if_live=True))
    await stream.finish()
    assert [each.shown for each in site.denoisers[0].requests if isinstance(each, m.Generate)] == [0, 1, 3]
    stream = (api := await serve(site, "unsupported")).play(await api.create())
    stream.send(step=v1.Step(actions=step(0).actions, as_if_live=True))
    with refused("INVALID_ARGUMENT", "cannot revise"):
        await stream.finish()


def test_a_worker_is_spare_only_outside_other_worlds_bookings():
    worker = WorkerHandle(Pool("denoiser", "denoiser"), Denoiser("one"), 1, asyncio.Event())
    for session in ("mine", "theirs"):
        worker.keep(session, 1)
    worker.book("mine", 0, 9)
    worker.book("theirs", 2, 3)
    assert [worker.is_spare("mine", start, start + 1) for start in (0.9, 1.1, 2.9, 3.1)] == [True, False, False, True]
    worker.worlds = ("mine", "theirs")
    assert not worker.crowded
    worker.close("theirs", 1)  # It now looks like another router's.
    assert worker.is_spare("mine", 2, 3) and worker.crowded


actions = st.builds(Action, yaw=st.sampled_from([0.0, 3.0]), forward=st.integers(-1, 1), jump=st.booleans())


@settings(derandomize=True, deadline=None)
@given(st.lists(actions, min_size=4, max_size=4), st.lists(st.integers(0, 9), min_size=4, max_size=4))
def test_no_version_of_a_chunk_changes_what_was_shown_and_the_last_has_every_action(wanted, sequences):
    tensor, inputs = m.Tensor("float32", (), b""), Inputs(WorldPrompt(text="a"))
    plan, made = Plan(Story(), Shot(), b"", m.Conditioning(()), "a", tensor, ()), m.Latents(tensor, b"\x80")
    (_, first), *later = live_versions(wanted)
    draft = Draft.first(None, plan, inputs, Reading(first, sequences[0]), made, DEFAULTS)

    def tags(count):
        frames = range(DEFAULTS.geometry.frames(count))
        return list(frame_messages(draft.chunk, frames, FrameClock(DEFAULTS, DEFAULTS.fps)))

    for shown, version in later:
        before, draft = tags(shown), draft.reflecting(Reading(version[shown:], sequences[shown]), plan, inputs)
        assert tags(shown) == before
    numbers = [tag.input_sequence for tag in tags(4)]
    assert draft.chunk.actions == tuple(wanted) and draft.chunk.pose == Pose().after(wanted)
    assert numbers == sorted(numbers) and numbers[-1] == draft.chunk.last_input_id
