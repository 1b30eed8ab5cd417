"""The sound model: a small causal audio decoder that hears only prompts and actions, so it serves any video model."""

from worldloom.model.sound.cues import REACH, SAMPLE_RATE, SOUNDS, Cue, first_sample
from worldloom.model.sound.model import SoundModel

__all__ = ["REACH", "SAMPLE_RATE", "SOUNDS", "Cue", "SoundModel", "first_sample"]
