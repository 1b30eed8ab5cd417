"""Text to speech, by Piper."""

import json
import re
import textwrap
import unicodedata
from pathlib import Path

import numpy as np

from worldloom.world.errors import InputError, WorldloomError

MAX_LINE_CHARACTERS = 600
MAX_LINE_SECONDS = 45  # Numbers take far longer to say than to write.
LONGEST_BREATH = 300  # phonemes made at once; the cost grows faster than their number
PEAK = 0.6  # leaves room for the world's own sound
PAUSE_SECONDS = 0.15
FADE_SAMPLES = 100
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")
_SPOKEN_MARKS = frozenset(".,;:!?'’\"-–—…()%&+=/$€£°。，！？")


class Voice:
    """One Piper voice. It owns the ONNX Runtime session that speaks with it."""

    def __init__(self, model_file: Path) -> None:
        """The voice's configuration must lie beside `model_file`, under the same name with `.json` added."""
        try:
            from piper import PiperConfig, PiperVoice
        except ImportError as error:
            raise WorldloomError("speaking needs Piper: pip install 'worldloom[voice]'") from error
        import onnxruntime

        # Piper's own loader takes every core, and spins on them.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            config = PiperConfig.from_dict(json.loads(Path(f"{model_file}.json").read_bytes()))
            session = onnxruntime.InferenceSession(str(model_file), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            cause = " ".join(str(error).split())[:300]
            raise InputError(f"cannot load the voice {model_file} ({cause}); give a Piper .onnx file") from error
        self._piper = PiperVoice(session, config)

    def speak(self, text: str) -> tuple[np.ndarray, int]:
        """Return float32 mono samples and their rate. There are none if nothing in the text can be said."""
        if len(text) > MAX_LINE_CHARACTERS:
            raise InputError(f"the line has {len(text):,} characters and the limit is {MAX_LINE_CHARACTERS}")
        rate, pieces = self._piper.config.sample_rate, list[np.ndarray]()
        for breath in self._breaths(speakable(text)):
            if pieces:
                pieces.append(np.zeros(int(PAUSE_SECONDS * rate), np.float32))
            pieces.append(self._said(breath))
            if sum(map(len, pieces)) > MAX_LINE_SECONDS * rate:
                raise InputError(f"the line takes more than the limit of {MAX_LINE_SECONDS} s to say")
        samples = np.concatenate(pieces or [np.zeros(0, np.float32)])
        return samples * np.float32(PEAK / np.abs(samples).max(initial=1e-3)), rate

    def _said(self, phonemes: list[str]) -> np.ndarray:
        """Synthesise the phonemes, and fade both ends. Piper may start or stop in mid-wave, which would click."""
        samples = np.asarray(self._piper.phoneme_ids_to_audio(self._piper.phonemes_to_ids(phonemes))).ravel()
        rise = np.minimum(np.arange(len(samples), dtype=np.float32) / FADE_SAMPLES, 1)
        return samples * rise * rise[::-1]

    def _breaths(self, text: str) -> list[list[str]]:
        """Return each sentence's phonemes. A long sentence is cut between words."""
        sentences = self._piper.phonemize(text) if text else []
        return [list(breath) for each in sentences for breath in textwrap.wrap("".join(each), LONGEST_BREATH)]


def speakable(text: str) -> str:
    """Remove tags, emoji and markup, which Piper would read out by name or, in double brackets, take for phonemes."""
    text = _TAG.sub(" ", unicodedata.normalize("NFC", text))
    kept = "".join(each if _is_spoken(each) else " " for each in text)
    return " ".join(kept.split()) if any(each.isalnum() for each in kept) else ""


def _is_spoken(character: str) -> bool:
    is_accent = unicodedata.category(character) in ("Mn", "Mc") and not "\ufe00" <= character <= "\ufe0f"
    return character.isalnum() or is_accent or character in _SPOKEN_MARKS
