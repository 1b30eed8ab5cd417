"""The sound model's figures: `python -m worldloom_training.sound.measure [FOLDER]`."""

import random
import sys
import time
from pathlib import Path

import numpy as np

from worldloom.model.sound import REACH, SAMPLE_RATE, SOUNDS, Cue, SoundModel, first_sample
from worldloom.model.sound.controls import HOP, controls
from worldloom.model.sound.synthesiser import synthesise
from worldloom.world.action import Action
from worldloom_training.sound.clauses import random_clause
from worldloom_training.sound.simulator import simulate

AUDIBLE = 0.01  # -40 dB of full scale
FPS, SEED = 16, 2**40  # a seed that training does not take
MOVES = {"steps": Action(forward=1), "jumps": Action(jump=True)}


def only(*sounds: str) -> tuple[float, ...]:
    return tuple(float(sound in sounds) for sound in SOUNDS)


def agreement(model: SoundModel, cue: Cue, seconds: int) -> float:
    """The simulator's waveform over the model's error, in decibels."""
    cues, grains = [cue] * (seconds * FPS // 4 + 1), np.arange(-1, seconds * SAMPLE_RATE // HOP)
    given = controls(cues, 0, grains, FPS, SEED)
    truth = synthesise(simulate(given), given, grains, SEED)
    error = model.render(cues, 0, 0, seconds * SAMPLE_RATE, FPS, SEED) - truth
    return float(10 * np.log10(np.mean(truth**2) / np.mean(error**2)))


def onset(model: SoundModel, action: Action, latent_frame: int, fps: int) -> int:
    """Samples from the start of an action's first video frame to its first audible one; negative if it is early."""
    before, own, after = (first_sample(latent_frame + offset, fps) for offset in (-1, 0, 1))
    samples = model.render([Cue(Action(), ()), Cue(action, ())], latent_frame - 1, before, after, fps, SEED)
    return before + int(np.flatnonzero(np.abs(samples).max(0) > AUDIBLE)[0]) - own


def clauses_read(model: SoundModel, count: int) -> float:
    """The share of fresh random clauses in which every kind and manner is read right."""
    chance = random.Random(SEED)
    clauses = [random_clause(chance) for _ in range(count)]
    readings = model.reader.read([text for text, _ in clauses])
    return sum(reading == named for reading, (_, named) in zip(readings, clauses, strict=True)) / count


def cost(model: SoundModel, cue: Cue, latent_frames: int) -> float:
    """Milliseconds of a core for each second of sound, an hour in, at so many latent frames a call."""
    cues, frames, began = [cue] * (REACH + latent_frames), range(14_400, 14_800, latent_frames), time.process_time()
    for frame in frames:
        model.render(cues, frame - REACH, first_sample(frame, FPS), first_sample(frame + latent_frames, FPS), FPS, SEED)
    return 1000 * (time.process_time() - began) / (len(frames) * latent_frames * 4 / FPS)


def main(folder: Path | None) -> None:
    model = SoundModel.load(folder)
    cues = {sound: Cue(Action(), only(sound)) for sound in SOUNDS} | {name: Cue(MOVES[name], ()) for name in MOVES}
    for name, cue in cues.items():
        print(f"agreement with the simulator, {name}: {agreement(model, cue, 30):.1f} dB")
    print(f"clauses read right: {clauses_read(model, 5000):.1%}")
    for name, action in MOVES.items():
        delays = [onset(model, action, frame, fps) for fps in range(1, 121) for frame in (1, 2, 3, 900 * fps + 1)]
        print(f"onset of {name}: {1000 * min(delays) / SAMPLE_RATE:.1f} to {1000 * max(delays) / SAMPLE_RATE:.1f} ms")
    for name, sounds in (("rain", ["rain"]), ("rain, wind, water and fire", ["rain", "wind", "water", "fire"])):
        chunk, frame = (cost(model, Cue(MOVES["steps"], only(*sounds)), frames) for frames in (4, 1))
        print(f"cost of steps with {name}: {chunk:.1f} ms a second by chunks, {frame:.1f} by latent frames")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
