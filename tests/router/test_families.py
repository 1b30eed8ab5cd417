"""The router follows the model's spec, and knows no model of its own."""

import asyncio
import dataclasses

import msgspec
import pytest

from tests.router.fakes import DEFAULTS
from tests.router.harness import eventually, refused, step
from worldloom import v1
from worldloom.contract import messages as m
from worldloom.world.controls import Button, ControlSpec
from worldloom.world.prompt import PromptTemplate


def serve(site, **spec):
    for worker in (*site.encoders, *site.denoisers, *site.decoders):
        worker.model = dataclasses.replace(worker.model, **spec)
    return site.router()


async def test_without_feedback_a_chunk_is_remembered_while_it_is_decoded_and_nothing_is_derived(site):
    api = await serve(site, decoder_feedback=False)
    stream = api.play(name := await api.create())
    await stream.until_state(v1.SESSION_STATE_PLAYING)
    for decoder in site.decoders:
        decoder.awake.clear()
    stream.send_steps([0])
    await eventually(lambda: any(denoiser.count(m.Remember) for denoiser in site.denoisers))
    assert not any(decoder.count(m.Decode) for decoder in site.decoders)
    for decoder in site.decoders:
        decoder.awake.set()
    await stream.finish()
    assert await site.journal.records.derived(name.removeprefix("sessions/"), 0) is None


@pytest.mark.parametrize("kind", [m.Generate, m.Decode, m.Remember, m.PlanRestore])
async def test_without_feedback_a_world_survives_a_worker_that_dies_at_any_request(site, kind):
    api = await serve(site, decoder_feedback=False)
    expected, name, killed = await api.undisturbed(14), await api.create(), []
    frames = await api.run(name, range(11))
    for worker in (*site.denoisers, *site.decoders):

        def die(request, worker=worker):
            if isinstance(request, kind) and not getattr(request, "replay", False) and not killed:
                killed.append(worker.kill())

        worker.before = die
    assert frames + await api.run(name, range(11, 14)) == expected and killed


async def test_the_models_own_controls_and_template_reach_its_stages(site):
    controls = ControlSpec(("forward", "yaw"), ("fps",), (Button("dash", "Dash", "KeyE"),))
    api = await serve(site, controls=controls, prompt_template=PromptTemplate("Where:"), restore="continuous")
    offered = (await api.call("ListModels")).models[0].capabilities
    assert set(offered.keys) == {v1.KEY_FORWARD, v1.KEY_BACK, v1.KEY_LOOK_LEFT, v1.KEY_LOOK_RIGHT}
    assert (offered.buttons[0].label, offered.exact_restore) == ("Dash", False)

    name = await api.create(v1.MODE_REAL_TIME, prompt=v1.Prompt(structured=v1.StructuredPrompt(scene="a lake")))
    assert (await api.call("GetWorldState", name=name)).prompt == "Where: a lake."
    stream = api.play(name)
    stream.send(controls=v1.Controls(keys=[v1.KEY_JUMP], buttons=["dash"]))
    report = await stream.until("chunk", lambda report: report.actions[-1].buttons == ["dash"])
    assert not any(action.jump for action in report.actions)
    assert (await api.call("GetWorldState", name=name)).prompt == "Where: a lake."
    with refused("INVALID_ARGUMENT", "no control 'fly'; it has forward, yaw, dash"):
        stream.send(controls=v1.Controls(buttons=["fly"]))
        await stream.until(None)

    with refused("INVALID_ARGUMENT", "no perspective 'tps'"):
        await api.create(perspective=v1.PERSPECTIVE_THIRD_PERSON)
    stream = api.play(await api.create())
    with refused("INVALID_ARGUMENT", "no control 'jump'"):
        stream.send(step=v1.Step(actions=[v1.Action(jump=True)] * DEFAULTS.chunk_length))
        await stream.until(None)


async def test_the_family_judges_an_imported_memory_at_once_or_else_at_the_restore(site, monkeypatch):
    api, commit = await site.router(), site.journal.records.commit
    impossible = msgspec.Raw(msgspec.msgpack.encode({"kept": [7]}))
    with monkeypatch.context() as patch:
        patch.setattr(
            site.journal.records,
            "commit",
            lambda lease, chunk, *rest: commit(lease, dataclasses.replace(chunk, memory=impossible), *rest),
        )
        await api.run(name := await api.create(), range(1))
    file = [v1.ImportSessionRequest(data=piece.data) async for piece in api.call("ExportSession", name=name)]
    with refused("INVALID_ARGUMENT", "chunk 0 of the world file cannot be played: that is an impossible memory"):
        await api.sessions.ImportSession(iter(file))
    assert len((await api.call("ListSessions")).sessions) == 1

    for encoder in site.encoders:
        encoder.kill()
    imported = await api.sessions.ImportSession(iter(file))
    for encoder in site.encoders:
        encoder.alive = True
    stream = api.play(imported.name)
    with refused("INVALID_ARGUMENT", "impossible memory"):
        stream.send(step=step(1))
        await asyncio.wait_for(stream.until(None), 60)
