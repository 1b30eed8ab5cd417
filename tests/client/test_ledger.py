import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom import v1
from worldloom.client import ApiError
from worldloom.client.ledger import STEPS_IN_FLIGHT, Ledger


def attach(ledger, **session):
    request = ledger.attach().attach
    ledger.attached(v1.Attached(session=v1.Session(**session), input_sequence=100))
    return request


def drain(ledger):
    while ledger.has_request:
        yield ledger.next_request()


@pytest.fixture
def ledger():
    ledger = Ledger("sessions/a", v1.ROLE_PLAYER, None)
    assert not attach(ledger, frame_count=13, chunk_count=1, rewind_count=2).HasField("from_frame")
    return ledger


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(["add", "add", "send", "commit", "commit unheard", "cut"]), max_size=80))
def test_every_step_is_committed_once_and_in_order_whatever_is_lost(happenings):
    ledger, wire, committed, added = Ledger("sessions/a", v1.ROLE_PLAYER, None), [], [], []
    attach(ledger)
    for happening in happenings + ["cut"] + ["send", "commit"] * len(happenings):
        if happening == "add":
            added.append(ledger.add_step([], None))
        elif happening == "send":
            wire += drain(ledger)
            assert len(wire) <= STEPS_IN_FLIGHT
        elif happening == "cut":
            wire.clear()
            attach(ledger, chunk_count=len(committed))
        elif wire:
            request = wire.pop(0)
            assert request.step.chunk <= len(committed)
            if request.step.chunk == len(committed):
                committed.append(request.sequence)
            if happening == "commit":
                ledger.acknowledged(request.sequence)
    assert committed == added
    assert not any(map(ledger.is_pending, added))


def test_a_stream_lost_before_its_first_frame_resumes_where_it_would_have_begun(ledger):
    request = attach(ledger, frame_count=45, chunk_count=3, rewind_count=2)
    assert (request.from_frame, request.rewind_count) == (13, 2)


@pytest.mark.parametrize("frame", [13, 15])
def test_a_repeated_or_missing_frame_is_an_error(ledger, frame):
    ledger.received(13)
    with pytest.raises(ApiError, match="frame 14 was due"):
        ledger.received(frame)


def test_held_keys_and_bitrate_are_sent_again_but_a_turn_is_not(ledger):
    ledger.add(bitrate=v1.BitrateRequest(bits_per_second=50_000))
    ledger.add_controls(keys=[v1.KEY_FORWARD])
    ledger.add_controls(yaw=30)
    list(drain(ledger))
    attach(ledger)
    bitrate, controls = drain(ledger)
    assert bitrate.bitrate.bits_per_second == 50_000
    assert controls == v1.PlayRequest(sequence=103, controls=v1.Controls(keys=[v1.KEY_FORWARD]))


def test_buttons_are_held_through_a_reconnect_and_a_tap_on_one_is_kept(ledger):
    for keys in ([v1.KEY_FORWARD, "dash"], [v1.KEY_FORWARD], [v1.KEY_FORWARD, "crouch"]):
        ledger.add_controls(keys=keys)
    ledger.add_controls(yaw=30)
    assert [request.controls.buttons for request in drain(ledger)] == [["dash"], [], ["crouch"]]
    attach(ledger)
    assert [request.controls for request in drain(ledger)] == [v1.Controls(keys=[v1.KEY_FORWARD], buttons=["crouch"])]


def test_turns_during_an_outage_add_up_and_a_tap_is_kept(ledger):
    for _ in range(1000):
        ledger.add_controls(yaw=0.5)
    ledger.add_controls(keys=[v1.KEY_JUMP])
    ledger.add_controls(keys=[])
    sent = [(list(request.controls.keys), request.controls.yaw_delta) for request in drain(ledger)]
    assert sent == [([], 360), ([], 140), ([v1.KEY_JUMP], 0), ([], 0)]
