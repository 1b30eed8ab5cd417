import itertools
import random

import numpy as np
import pytest
import torch

from worldloom.model.sound import REACH, SAMPLE_RATE, SOUNDS, Cue, first_sample
from worldloom.world.action import Action, take_offs
from worldloom.world.settings import MAX_SEED
from worldloom_training.simulator import play, start_scene
from worldloom_training.sound.measure import AUDIBLE, MOVES, agreement, only, onset

IDLE, WALK, JUMP = Action(), Action(forward=1), Action(jump=True)


def whole(model, cues, first=0, fps=16, seed=5):
    return model.render(cues, first, first_sample(first, fps), first_sample(first + len(cues), fps), fps, seed)


def random_cues(chance, count):
    cues = []
    while len(cues) < count:
        action = Action(forward=chance.randint(-1, 1), lateral=chance.randint(-1, 1), jump=chance.random() < 0.5)
        levels = tuple(chance.choice((0, 0, 0, 0.55, 1)) for _ in SOUNDS)
        cues += [Cue(action, levels)] * chance.choice((1, 1, 2, 3, 7, 20))
    return cues[:count]


def loud_frames(samples, count, fps=16):
    """The latent frames that are loud in their first video frame."""
    starts = [first_sample(frame, fps) for frame in range(count)]
    return [frame for frame, at in enumerate(starts) if np.abs(samples[:, at : at + SAMPLE_RATE // fps]).max() > 0.17]


@pytest.mark.parametrize(
    ("fps", "first"), [(16, 0), (7, 0), (24, 0), (30, 10**9), (59, 3), (120, 0), (120, 10**6), (119, 77)]
)
def test_the_same_samples_come_out_however_the_range_is_cut(model, fps, first):
    chance = random.Random(fps + first)
    cues = random_cues(chance, 60 if fps < 50 else 300)
    expected, origin = whole(model, cues, first, fps), first_sample(first, fps)
    starts = [first_sample(first + index, fps) for index in range(len(cues) + 1)]
    cuts = sorted({*starts, *(chance.randrange(origin, starts[-1]) for _ in range(20))})
    pieces = []
    for start, end in itertools.pairwise(cuts):
        own = np.searchsorted(starts, start, "right") - 1
        oldest = max(0, own - REACH)  # No later cue is given, so this also shows that the model is causal.
        pieces.append(model.render(cues[oldest : own + 1], first + oldest, start, end, fps, 5))
    assert expected.dtype == np.float32 and 0.05 < np.abs(expected).max() < 1
    np.testing.assert_allclose(np.concatenate(pieces, 1), expected, atol=1e-5)


@pytest.mark.parametrize("fps", [1, 7, 16, 24, 30, 60, 119, 120])
@pytest.mark.parametrize("action", [WALK, Action(forward=-1), Action(lateral=1), JUMP])
def test_an_action_sounds_within_its_first_video_frame_even_after_hours(model, action, fps):
    for latent_frame in (1, 2, 7, 900 * fps + 1, 90_000 * fps + 2):
        assert 0 <= onset(model, action, latent_frame, fps) < SAMPLE_RATE // fps


def test_looking_about_with_nothing_named_is_silent_and_so_is_frame_zero(model):
    assert not whole(model, [Cue(JUMP, ()), *[Cue(Action(yaw=3, pitch=1), only())] * 8]).any()


def test_feet_sound_on_the_ground_and_a_held_key_jumps_again(model):
    actions = [IDLE, WALK, WALK, *[Action(forward=1, jump=True)] * 6, *[WALK] * 4, IDLE, IDLE]
    samples = whole(model, [Cue(action, ()) for action in actions])
    assert loud_frames(samples, len(actions)) == [1, 2, 3, 7, 11, 12]
    for video_frame in (4 * 6, 4 * 10):
        before, landing = np.abs(samples[:, (video_frame - 1) * 3000 :][:, :6000]).reshape(2, 2, -1).max((0, 2))
        assert before < AUDIBLE and landing > 0.2


def test_take_offs_are_those_of_the_picture_however_long_the_key_is_held(model):
    keys = [False, False, *[True] * 30, False, True, False, False, False, False, False]
    rows = torch.tensor([[Action(jump=key).row() for key in keys]])
    unnamed = torch.zeros(1, len(keys), dtype=torch.long)
    lift = play(start_scene(1), rows, unnamed, unnamed).lift[0]
    pictured = [frame for frame in range(1, len(keys)) if lift[frame] > 0 == lift[frame - 1]]
    assert [frame for frame, start in enumerate(take_offs(keys)) if start] == pictured
    samples = whole(model, [Cue(Action(jump=start), ()) for start in take_offs(keys)])
    third_pictures = samples[0, 3000:].reshape(-1, 4, 3000)[:, 2]  # The rush of a jump is loudest there.
    assert list(1 + np.flatnonzero(third_pictures.std(1) > 0.03)) == pictured


def test_sidesteps_are_heard_on_their_side(model):
    left, right = whole(model, [Cue(Action(lateral=1), ())] * 9).std(1)
    assert right > 1.5 * left


@pytest.mark.parametrize(
    "cue", [*(Cue(IDLE, only(sound)) for sound in SOUNDS), *(Cue(move, ()) for move in MOVES.values())]
)
def test_the_model_agrees_with_the_simulator(model, cue):
    assert agreement(model, cue, 5) > 30


@pytest.mark.parametrize(
    ("sound", "low", "high"),
    [("rain", 1000, 8000), ("wind", 0, 800), ("night", 4000, 5200), ("water", 400, 2500), ("fire", 0, 400)],
)
def test_each_sound_has_its_own_spectrum_and_does_not_loop(model, sound, low, high):
    samples = whole(model, [Cue(IDLE, tuple(0.8 * level for level in only(sound)))] * 81)[0, -(2**19) :]
    power = np.abs(np.fft.rfft(samples)) ** 2
    hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    assert power[(low <= hertz) & (hertz < high)].sum() > 0.25 * power.sum()
    likeness = np.fft.irfft(power)
    assert np.abs(likeness[SAMPLE_RATE // 4 : len(samples) // 2]).max() < 0.2 * likeness[0]


def test_weather_fades_in_and_out(model):
    cues = [*[Cue(IDLE, ())] * 5, *[Cue(IDLE, only("water"))] * 8, *[Cue(IDLE, ())] * 8]
    loudness = whole(model, cues)[0, 3000:].reshape(20, -1).std(1)
    assert not loudness[:4].any() and not loudness[17:].any()
    assert 0 < loudness[4] < 0.3 * loudness[10] > loudness[15] > 0


def test_the_seed_changes_the_sound(model):
    cues = [Cue(WALK, only("rain"))] * 3
    assert np.array_equal(whole(model, cues, seed=MAX_SEED), whole(model, cues, seed=MAX_SEED))
    assert not np.allclose(whole(model, cues, seed=0), whole(model, cues, seed=MAX_SEED), atol=0.01)


@pytest.mark.parametrize(("start", "end"), [(2999, 4000), (3000, 15_001), (5000, 4000)])
def test_a_range_outside_the_cues_is_refused(model, start, end):
    with pytest.raises(ValueError, match="cover samples 3000 to 15000"):
        model.render([Cue(IDLE, ())], 1, start, end, 16, 0)
