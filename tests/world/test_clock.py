import dataclasses

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.router.fakes import DEFAULTS
from worldloom.world.action import airborne_after, take_offs
from worldloom.world.clock import PACKET_SAMPLES, SAMPLE_RATE, FrameClock


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 96), st.integers(1, 24), st.sampled_from([2, 4, 32]), st.sampled_from([0, 1, 7, 3600, 10**7]))
def test_frames_and_sound_follow_on_and_never_drift(generated, fps, length, chunk):
    world = dataclasses.replace(DEFAULTS, fps=generated, chunk_length=length)
    clock = FrameClock(world, max(fps, -(-generated // 4)))
    frames = range(clock.first_frame(chunk), clock.first_frame(chunk + 1))
    assert frames and {clock.chunk_of(frame) for frame in frames} == {chunk}
    for frame in frames:
        packets = clock.sound_packets(frame)
        assert packets.stop == clock.sound_packets(frame + 1).start >= packets.start
        heard = packets.stop * PACKET_SAMPLES / SAMPLE_RATE
        assert frame / clock.fps - 0.02 < heard <= min((frame + 1) / clock.fps, world.span(chunk)[1]) + 1e-6
    assert FrameClock(world, generated).first_frame(chunk) == world.first_frame(chunk)


@settings(derandomize=True)
@given(st.lists(st.booleans(), max_size=40), st.sampled_from([2, 4, 6]))
def test_jumps_keep_their_rhythm_across_chunks(keys, length):
    found, airborne = [], 0
    for start in range(0, len(keys), length):
        found += take_offs(keys[start : start + length], airborne)
        airborne = airborne_after(keys[start : start + length], airborne)
    assert found == take_offs(keys)
