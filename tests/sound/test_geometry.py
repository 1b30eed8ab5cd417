"""Sound follows a world's own frames a latent."""

import numpy as np
import pytest

from worldloom.contract.messages import SOUND_REACH, Soundscape
from worldloom.model.sound import SAMPLE_RATE, Cue, SoundModel, first_sample
from worldloom.stages.decoder import soundtrack
from worldloom.world.action import Action
from worldloom.world.clock import FrameClock
from worldloom.world.geometry import WAN_GEOMETRY, Geometry
from worldloom.world.settings import Settings

SINGLE, TRIPLE = Geometry(1, 1, 8, 16), Geometry(3, 3, 8, 16)


@pytest.fixture(scope="module")
def shipped():
    return SoundModel.load(None)


@pytest.mark.parametrize("geometry", [SINGLE, TRIPLE])
def test_a_step_is_heard_when_its_latent_frame_shows(shipped, geometry):
    cues = [Cue(Action(forward=int(frame == 5)), ()) for frame in range(8)]
    samples = shipped.render(cues, 0, 0, first_sample(8, 12, geometry), 12, 0, geometry)
    heard = np.flatnonzero(np.abs(samples).max(0) > 0.01)[0] / SAMPLE_RATE
    assert 0 <= heard - 5 * geometry.frames_per_latent / 12 < 0.01


@pytest.mark.parametrize(("geometry", "fps"), [(SINGLE, 120), (TRIPLE, 12), (WAN_GEOMETRY, 16)])
def test_a_stream_that_starts_anywhere_has_the_samples_of_the_whole_world(shipped, monkeypatch, geometry, fps):
    settings, dice, made = Settings("", 64, 64, 1, fps=fps, geometry=geometry), np.random.default_rng(0), []
    monkeypatch.setattr(soundtrack, "with_voices", lambda samples, start, _: made.append((start, samples)) or samples)
    actions = tuple(Action(forward=int(dice.integers(2)), jump=dice.random() < 0.7) for _ in range(50))
    levels = tuple((float(dice.random()),) for _ in actions)
    for chunk in range(44, 50):
        first = chunk - SOUND_REACH
        packet = FrameClock(settings, fps).sound_packets(settings.first_frame(chunk)).start
        scape = Soundscape(first, actions[first : chunk + 1], levels[first : chunk + 1], ())
        soundtrack.Soundtrack(shipped, settings).prepare(scape, (chunk + 1) * settings.chunk_length, packet)
        start, samples = made.pop()
        whole = shipped.render(list(map(Cue, actions, levels)), 0, start, start + samples.shape[1], fps, 42, geometry)
        assert np.array_equal(samples, whole) and samples.any()
