"""The simulator that the sound model learns from, its training and its evaluation."""

from worldloom_training.sound.fit import fit_sound

__all__ = ["fit_sound"]
