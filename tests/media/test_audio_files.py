import io
import random
import wave

import numpy as np
import pytest

from tests.media.speech import ffmpeg, likeness, spoken, spoken_wav
from worldloom.media.audio_files import MAX_BYTES, decode_audio
from worldloom.world.errors import InputError

TEXT = "it starts to rain"
PICTURE = "-f lavfi -i color=s=32x32:d=0.04"
# Those written to a pipe state no length, like a browser's.
FORMS = {
    "8 bit.wav": "-ar 8000 -c:a pcm_u8",
    "24 bit.wav": "-ar 96000 -ac 2 -c:a pcm_s24le",
    "float.wav": "-ar 44100 -c:a pcm_f32le",
    "telephone.wav": "-ar 8000 -c:a pcm_mulaw",
    "surround.wav": "-ar 48000 -ac 6",
    "eight channels.wav": "-ac 8",
    "left only.wav": "-af pan=stereo|c0=c0",
    "opposed.flac": "-af pan=stereo|c0=c0|c1=-1*c0",
    "nearly opposed.mp3": "-af pan=stereo|c0=c0|c1=-0.9*c0 -ar 44100",
    "opposed.opus": "-af pan=stereo|c0=c0|c1=-1*c0 -c:a libopus",
    "opposed pairs.wav": "-af pan=quad|c0=c0|c1=-1*c0|c2=c0|c3=-1*c0",
    "rf64.wav": "-rf64 always",
    "firefox.ogg": "-c:a libopus -ac 2",
    "messenger.opus": "-c:a libopus -ar 16000 -b:a 24k",
    "vorbis.ogg": "-c:a libvorbis",
    "chrome pipe": "-c:a libopus -live 1 -f webm",
    "chrome pcm pipe": "-c:a pcm_f32le -f matroska",
    "safari pipe": "-c:a aac -ar 48000 -movflags frag_keyframe+empty_moov -frag_duration 300000 -f mp4",
    "mp3 pipe": "-ar 11025 -f mp3",
    "cover.mp3": f"{PICTURE} -map 0 -map 1 -c:v png -ar 44100 -ac 2 -metadata title=雨",
    "voice memo.m4a": "-c:a aac -ar 44100",
    "lossless.m4a": "-c:a alac",
    "android.aac": "-c:a aac",
    "video.mp4": f"{PICTURE} -map 1 -map 0",
    "plain.flac": "-ar 32000",
}


def converted(folder, name):
    path = "-" if name.endswith("pipe") else folder / name
    data = ffmpeg("-i", "-", *FORMS[name].split(), path, given=spoken_wav(TEXT))
    return data or path.read_bytes()


def wav(seconds, rate=8000):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(2 * int(rate * seconds)))
    return data.getvalue()


@pytest.mark.parametrize("name", FORMS)
def test_every_usual_form_gives_the_same_speech(tmp_path, name):
    heard, said = decode_audio(converted(tmp_path, name)), spoken(TEXT)
    assert heard.dtype == np.float32 and heard.ndim == 1
    assert abs(len(heard) - len(said)) < 0.2 * 16_000
    assert max(likeness(heard, said), likeness(-heard, said)) > 0.9 and 0.1 < heard.std() / said.std() < 1.1


def test_joined_files_of_different_rates_are_heard_whole(tmp_path):
    heard = decode_audio(converted(tmp_path, "mp3 pipe") + converted(tmp_path, "cover.mp3"))
    assert likeness(heard[: len(heard) // 2], spoken(TEXT)) > 0.9 < likeness(heard[len(heard) // 2 :], spoken(TEXT))


@pytest.mark.parametrize("name", ["float.wav", "chrome pipe", "safari pipe", "mp3 pipe", "plain.flac"])
def test_a_recording_that_was_cut_off_gives_what_it_has(tmp_path, name):
    data = converted(tmp_path, name)
    assert likeness(decode_audio(data[: len(data) * 9 // 10 + 1]), spoken(TEXT)) > 0.85


@pytest.mark.parametrize("name", ["float.wav", "firefox.ogg", "chrome pipe", "cover.mp3", "voice memo.m4a"])
def test_a_damaged_file_gives_sound_or_a_reason(tmp_path, name):
    data, chance = converted(tmp_path, name), random.Random(0)
    for _ in range(30):
        damaged = bytearray(data[: chance.choice((len(data), chance.randrange(1, len(data))))])
        for _ in range(chance.randrange(8)):
            damaged[chance.randrange(min(len(damaged), chance.choice((60, 600, 10**6))))] = chance.randrange(256)
        try:
            assert np.abs(decode_audio(bytes(damaged))).max() <= 1
        except InputError as error:
            assert "audio" in str(error) or "sound track" in str(error) or "sample rate" in str(error)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"it starts to rain", "unknown format"),
        (wav(0), "no samples"),
        (wav(61), "limit of 60 s"),
        (wav(1, 100), "sample rate must be"),
        (bytes(MAX_BYTES + 1), "limit is 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_audio(data)


def test_a_whole_minute_is_taken():
    assert len(decode_audio(wav(60))) == 60 * 16_000


def test_a_video_without_sound_is_refused():
    with pytest.raises(InputError, match="no sound track"):
        decode_audio(ffmpeg(*PICTURE.split(), "-f", "matroska", "-"))


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile own.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{folder}/own.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_does_not_get_the_file_that_it_names(tmp_path, monkeypatch, playlist):
    (tmp_path / "own.mp3").write_bytes(converted(tmp_path, "mp3 pipe"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="unknown format"):
        decode_audio(playlist.format(folder=tmp_path).encode())
