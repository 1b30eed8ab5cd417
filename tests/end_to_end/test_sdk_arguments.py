"""Whatever is passed to the SDK, the call works or raises a WorldloomError."""

import contextlib
import dataclasses
import inspect
import io
import uuid
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from tests.end_to_end.servers import IMAGE
from worldloom.client import (
    Action,
    Client,
    EventWatch,
    InputError,
    Prompt,
    Settings,
    Stream,
    Subject,
    VideoFormat,
    WorldDescription,
    WorldloomError,
    load_description,
)
from worldloom.client.gym import WorldEnv

HALF = "cut \ud83d"
ODD = [
    *(None, True, -1, 2**70, 10**400, 1.5, float("nan"), float("inf"), 1j, Decimal(1), np.float32(1), np.bool_(True)),
    *("", "x", HALF, "a\0b", "~nobody-at-all/x", "x" * 300, b"\xff", bytearray(b"x"), Path(), io.StringIO("x")),
    *([], [[1]], [HALF] * 4, {"x": None}, {None: "x"}, {HALF: HALF}, {"environment": HALF}, {"environment": object()}),
    *(np.zeros(2), np.array(1), object(), int, datetime.min, timedelta(-1)),
]
# What each required parameter gets while another one is odd.
FINE = {"image": IMAGE, "prompt": "a meadow", "path": "out.mp4", "role": "player", "chunk_count": 0, "name": "none"}
FINE |= {"text": "rain", "id": "a", "subject": "", "line": "hello", "deed": "waves", "sequence": 1, "timeout": 0}
FINE |= {"samples": b"\0\0", "sample_rate": 16000, "recording": b"x", "perspective": "fps", "bits_per_second": 10**5}
FINE |= {"description": {"environment": "a meadow"}, "count": 0, "stopped": False, "labels": {"user": "nobody"}}


def methods(kind):
    return [name for name, member in vars(kind).items() if callable(member) and not name.startswith("_")]


def assert_no_raw_error(calls):
    found = []
    for label, call in calls:
        try:
            result = call()
            if isinstance(result, EventWatch):
                result.close()
            elif isinstance(result, Iterator):
                next(result, None)
            elif isinstance(result, Stream):
                with result:
                    pass
        except WorldloomError:
            pass
        except Exception as error:
            found.append(f"{label}: {error!r}"[:300])
    assert not found, "\n".join(found)


def odd_calls(function, **fine):
    """One call for each parameter and each odd value."""
    parameters = inspect.signature(function).parameters
    given = {name: value for name, value in (FINE | fine).items() if name in parameters}
    for name, parameter in parameters.items():
        for value in ODD:
            label = f"{function.__name__}({name}={value!r:.40})"
            if parameter.kind is parameter.VAR_POSITIONAL:
                yield label, lambda value=value: function(value)
            elif parameter.kind is parameter.VAR_KEYWORD:
                yield label, lambda value=value: function(**given, seed=value)
            else:
                yield label, lambda name=name, value=value: function(**given | {name: value})


def odd_objects(kind, **fine):
    return [kind(**fine | {field.name: value}) for field in dataclasses.fields(kind) for value in ODD]


def test_no_argument_of_a_client_gives_a_raw_exception(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = client.create_session(IMAGE, "a meadow", mode="stepped")
    names = [name for name in methods(Client) if name != "delete_session"] + ["delete_session"]
    fine = {name: {"session": world, "mode": "stepped"} for name in names}
    fine["send_reference"]["image"] = None  # A picture would wait for a model.
    calls = [call for name in names for call in odd_calls(getattr(client, name), **fine[name])]
    try:
        assert_no_raw_error([*calls, *odd_calls(Client), *odd_calls(load_description)])
    finally:
        client.set_admission_stopped(False)


def test_no_field_of_an_argument_gives_a_raw_exception(client):
    subjects = [WorldDescription(subjects=(subject,)) for subject in odd_objects(Subject, name="troll")]
    options = [
        *({"prompt": prompt} for prompt in odd_objects(Prompt)),
        *({"delivery": delivery} for delivery in odd_objects(VideoFormat)),
        *({"description": description} for description in [*odd_objects(WorldDescription), *subjects]),
        *({field.name: value} for field in dataclasses.fields(Settings) for value in ODD),
    ]
    image = np.zeros((8, 8, 3), np.uint8)
    assert_no_raw_error((one, lambda one=one: client.create_session(image, model="none", **one)) for one in options)


@pytest.mark.parametrize("mode", ["stepped", "real_time"])
def test_no_argument_of_a_stream_gives_a_raw_exception(client, mode):
    """The world is paused, so that steps which are fine cost nothing."""
    world = client.pause_session(client.create_session(IMAGE, "a meadow", mode=mode))
    steering = ["hold", "look", "set_perspective", "set_prompt"]
    names = steering if mode == "real_time" else [name for name in methods(Stream) if name not in [*steering, "step"]]
    for name in names:
        with client.play(world) as stream:
            calls = odd_calls(getattr(stream, name))
            if name == "send_steps":
                calls = [*calls, *((repr(one), lambda one=one: stream.send_steps(one)) for one in odd_objects(Action))]
            # With these two, a value that is fine would wait for a model.
            assert_no_raw_error(call for call in calls if not call[0].startswith(("reaction(timeout", "send_ref")))
            if name == "send_reference":
                assert_no_raw_error(odd_calls(stream.send_reference, image=None))


def test_no_argument_of_the_environment_gives_a_raw_exception(server, client):
    world = client.create_session(IMAGE, "a meadow", mode="stepped")
    calls = [call for call in odd_calls(WorldEnv, session=world, server=server.address) if "(server" not in call[0]]
    with contextlib.closing(WorldEnv(world, server.address)) as env:
        env.reset()
        steps = [(value, lambda value=value: env.step(value)) for value in [*ODD, [1, [2], 0, 0, 0]]]
        resets = [(seed, lambda seed=seed: env.reset(seed=seed)) for seed in ODD[2:]]
        assert_no_raw_error([*calls, *steps, *resets])


def test_values_with_one_meaning_are_taken(client):
    run, key = uuid.uuid4(), uuid.uuid4()
    labels = {"episode": 7, "rate": np.float32(0.5), "run": run, 3: True}
    options = {"seed": np.int64(4), "max_seconds": timedelta(minutes=1), "lossless": np.bool_(True), "request_id": key}
    world = client.create_session(IMAGE, "a \ud83c\udf3c meadow", mode="stepped", labels=labels, **options)
    assert world.labels == {"episode": "7", "rate": "0.5", "run": str(run), "3": "True"}
    assert (world.prompt, world.settings.seed, world.max_seconds, world.lossless) == ("a 🌼 meadow", 4, 60, True)
    with client.play(world) as stream:
        assert len(stream.step(np.array(["w"] * 4))) == 13
        assert len(stream.step(Action(forward=np.float64(1), yaw=np.float32(2), jump=np.bool_(True)))) == 16
    assert list(client.list_usage(end_time=date(2001, 1, 1))) == []


def test_descriptions_and_worlds_come_from_open_files_and_bytes(client, tmp_path):
    for description in (io.BytesIO(b"environment: a bay"), b'{"environment": "a bay"}'):
        world = client.create_session(IMAGE, description=description)
        assert world.description == WorldDescription(environment="a bay")
    given = {"environment": "a \ud83c\udf3c bay", "subjects": (Subject(name="troll"),)}
    assert client.create_session(IMAGE, description=given).description.environment == "a 🌼 bay"
    client.export_session(world, tmp_path / "bay.world")
    with (tmp_path / "bay.world").open("rb") as file:
        assert client.import_session(file).description == world.description


def test_a_wrong_value_is_named(client):
    mistakes = {
        "text holds half of a character": {"prompt": HALF},
        "the label 'run' must be text": {"labels": {"run": None}},
        "lossless must be True or False": {"lossless": "no"},
        "max_seconds must be a number": {"max_seconds": "60"},
    }
    for message, options in mistakes.items():
        with pytest.raises(InputError, match=message):
            client.create_session(IMAGE, **{"prompt": "a meadow"} | options)

    async def on_event(event):
        pass

    with pytest.raises(InputError, match="on_event must be a plain function"):
        client.play("a", on_event=on_event)
