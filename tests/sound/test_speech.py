"""Whisper and Piper, with their real weights from the hub."""

import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from huggingface_hub import hf_hub_download, snapshot_download

from tests.media.speech import ffmpeg, noise, split_utterances, spoken, spoken_wav
from worldloom.media.audio_files import decode_audio
from worldloom.media.opus import encode_voice
from worldloom.model.sound import SOUNDS, Cue
from worldloom.stages.encoder.story.voice import MAX_LINE_CHARACTERS, PEAK, Voice, speakable
from worldloom.stages.encoder.story.whisper import Transcriber
from worldloom.stages.encoder.story.whisper_network import UtteranceDecoding
from worldloom.world.action import Action
from worldloom.world.errors import InputError, WorldloomError
from worldloom_training.sound.measure import only

RAIN = "it starts to rain"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TIME = np.arange(32_000, dtype=np.float32) / 16_000
NOTES = 220 * 2 ** (np.array([0, 4, 7, 12, 7, 4], np.float32)[(3 * TIME).astype(int)] / 12)
NOT_SPEECH = {
    "nothing": TIME[:0],
    "silence": 0 * TIME,
    "not a number": TIME * np.nan,
    "noise": noise(len(TIME), 0.1),
    "bursts": noise(len(TIME), 0.1, 0.5) * (3 * TIME % 1 < 0.4),
    "clicks": np.float32(0.9) * (np.arange(len(TIME)) % 5003 == 0),
    "tune": sum(0.2 / n * np.sin(2 * np.pi * n * NOTES * TIME) for n in (1, 2, 3)) * np.exp(-4 * (3 * TIME % 1)),
}


@pytest.fixture(scope="module")
def whisper_folder():
    return Path(snapshot_download("openai/whisper-base", allow_patterns=["*.json", "*.txt", "model.safetensors"]))


@pytest.fixture(scope="module")
def transcriber(whisper_folder):
    return Transcriber(whisper_folder)


@pytest.fixture(scope="module")
def voice():
    onnxruntime.set_seed(0)  # Piper never says a line the same way twice.
    hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")
    return Voice(Path(hf_hub_download("rhasspy/piper-voices", VOICE)))


def words(text):
    return " ".join(re.findall(r"\w+", text.casefold()))


@pytest.mark.parametrize(("accent", "form"), [("en", "-f wav"), ("en-us", "-f wav"), ("en-us", "-c:a libopus -f webm")])
def test_saying_that_it_rains_makes_the_sound_of_rain(transcriber, model, accent, form):
    recording = ffmpeg("-i", "-", *form.split(), "-", given=spoken_wav(RAIN, accent))
    (utterance,) = split_utterances(decode_audio(recording))
    text = transcriber.transcribe(utterance)
    assert words(text) == RAIN
    assert model.ambience(text)[SOUNDS.index("rain")] > 0.5


def test_faint_speech_is_heard(transcriber):
    assert words(transcriber.transcribe(0.01 * spoken("I give you a dragon"))) == "i give you a dragon"


@pytest.mark.parametrize("name", NOT_SPEECH)
def test_what_is_not_speech_has_no_words(transcriber, name):
    assert transcriber.transcribe(NOT_SPEECH[name]) == ""


@pytest.mark.parametrize(
    "cue",
    [
        *(Cue(Action(), only(sound)) for sound in ("rain", "night", "water", "fire", "day")),
        Cue(Action(forward=1), only("wind")),
        Cue(Action(jump=True), ()),
    ],
)
def test_a_microphone_that_hears_the_world_says_nothing(transcriber, model, cue):
    samples = model.render([cue] * 9, 0, 0, 96_000, 16, 0).mean(0)
    assert transcriber.transcribe(decode_audio(encode_voice(samples, 48_000))) == ""


@torch.inference_mode()
def test_with_no_silence_left_out_the_passes_are_those_of_transformers():
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    torch.manual_seed(0)
    sizes = {"d_model": 48, "encoder_layers": 2, "decoder_layers": 2, "max_source_positions": 40, "init_std": 0.2}
    network = WhisperForConditionalGeneration(WhisperConfig(**sizes)).eval()
    spectrogram, tokens = torch.randn(1, 80, 80), [5, 9, 2, 7, 3]
    expected = network(spectrogram, decoder_input_ids=torch.tensor([tokens])).logits[0]
    hearing = UtteranceDecoding(network, spectrogram, 40)
    hearing.begin([8, 8])
    found = [hearing.begin(tokens[:3]), hearing.follow(tokens[3:4]), hearing.follow(tokens[4:])]
    torch.testing.assert_close(torch.stack(found), expected[2:], atol=1e-4, rtol=1e-4)


def test_too_long_an_utterance_is_refused(transcriber):
    with pytest.raises(InputError, match="limit of 30 s"):
        transcriber.transcribe(np.zeros(30 * 16_000 + 1, np.float32))


def test_the_voice_is_understood_and_reads_out_no_markup(voice, transcriber):
    samples, rate = voice.speak("**Welcome**, my <b>friend</b>! 🐉 Where [[are]] you going?")
    assert samples.dtype == np.float32 and np.abs(samples).max() == pytest.approx(PEAK)
    assert samples[0] == samples[-1] == 0
    heard = transcriber.transcribe(decode_audio(encode_voice(samples, rate)))
    assert words(heard) == "welcome my friend where are you going"


@pytest.mark.parametrize("text", ["", " \n", "🐉❤️", "<br/>", "***", "...", "[[]]", "\0\ud800"])
def test_a_line_with_nothing_to_say_has_no_samples(voice, text):
    samples, rate = voice.speak(text)
    assert (samples.shape, samples.dtype, rate) == ((0,), np.float32, 22_050)


def test_words_and_their_punctuation_are_kept():
    assert speakable("It’s 5% of Zoe\u0308's _gold_, isn't it?") == "It’s 5% of Zoë's gold , isn't it?"


def test_too_long_a_line_is_refused(voice):
    with pytest.raises(InputError, match="limit is 600"):
        voice.speak("a" * (MAX_LINE_CHARACTERS + 1))


def test_missing_weights_and_packages_are_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cannot load Whisper from"):
        Transcriber(tmp_path)
    with pytest.raises(InputError, match="cannot load the voice"):
        Voice(tmp_path / "voice.onnx")
    monkeypatch.setitem(sys.modules, "piper", None)
    with pytest.raises(WorldloomError, match=r"worldloom\[voice\]"):
        Voice(tmp_path / "voice.onnx")
