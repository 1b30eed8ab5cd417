"""The Python client's speech methods pass on what an utterance is to become."""

import io
import wave

import pytest

from tests.end_to_end.servers import IMAGE
from worldloom.client import WorldloomError


def test_speech_can_last_and_a_senseless_mode_is_refused(client, spoken):
    recording = spoken("it starts to snow")
    with wave.open(io.BytesIO(recording)) as file:
        samples, rate = file.readframes(file.getnframes()), file.getframerate()
    with client.play(session := client.create_session(IMAGE, "a meadow", mode="stepped")) as stream:
        stream.send_speech(samples, rate, lasting=True)
        heard = [*stream.end_speech(), *stream.send_recording(recording, lasting=True)]
        with pytest.raises(WorldloomError, match="a deed needs a subject"):
            stream.send_recording(recording, deed=True)
        stream.send_speech(samples, rate, deed=True)
        with pytest.raises(WorldloomError, match="a deed needs a subject"):
            stream.end_speech()
    assert [each.lasting for each in heard] == [entry.lasting for entry in client.list_story(session)] == [True, True]
