from fractions import Fraction

import av
import numpy as np
import pytest

from tests.media.marks import PROVENANCE
from worldloom.media.files import whole_file
from worldloom.media.mp4 import Mp4Muxer
from worldloom.world.errors import InputError


def test_packets_become_a_seekable_mp4_with_the_same_frames(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (24, 64, 128, 3), dtype=np.uint8)
    encoder = av.CodecContext.create("libx264rgb", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 128, 64, "rgb24", Fraction(1, 16)
    encoder.options = {"tune": "zerolatency", "qp": "0", "g": "8", "sc_threshold": "0"}
    path = tmp_path / "a:b 森.mp4"
    with Mp4Muxer(path, 128, 64, 16, PROVENANCE) as muxer:
        for frame in frames:
            (packet,) = encoder.encode(av.VideoFrame.from_ndarray(frame))
            muxer.add(bytes(packet), packet.is_keyframe)

    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    with av.open(path) as video:
        assert (video.duration / av.time_base, video.streams.video[0].average_rate) == (1.5, 16)
        assert np.array_equal([frame.to_ndarray(format="rgb24") for frame in video.decode()], frames)
        video.seek(int(1.2 * av.time_base))
        assert np.array_equal(next(video.decode()).to_ndarray(format="rgb24"), frames[16])


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "clip.mp4"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", [".", "missing/clip.mp4"])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(tmp_path, name):
    with pytest.raises(InputError), whole_file(tmp_path / name):
        pytest.fail("the block ran")


def test_an_error_on_the_muxers_thread_reaches_the_caller(tmp_path):
    with (
        pytest.raises(InputError, match="Opus"),
        Mp4Muxer(tmp_path / "clip.mp4", 64, 64, 16, PROVENANCE, sound=True) as muxer,
    ):
        muxer.add_sound(b"")
