import itertools
from dataclasses import replace

import pytest

from worldloom import v1
from worldloom.contract.errors import Code, StageError
from worldloom.journal.errors import Unavailable
from worldloom.router import retry
from worldloom.router.errors import WorkerAbsent
from worldloom.router.retry import MAX_FAILURES, RetryPolicy
from worldloom.router.session.phase import Phase, Presence, Slots, Snapshot, Step, next_step

# The phase, the slots, the player, and the flags that are set; then the next step.
TABLE = """
STARTING    NONE       READY        -                     TAKE_SLOTS
STARTING    NONE       WAITING      -                     TAKE_SLOTS
QUEUED      REQUESTED  READY        -                     TAKE_SLOTS
STARTING    BEHIND     READY        -                     RESTORE
STARTING    READY      WAITING      -                     AWAIT_PLAYER
PLAYING     READY      READY        -                     PLAY
PLAYING     MOVING     READY        -                     MOVE
PLAYING     FAILED     READY        -                     REPLACE_WORKERS
RECOVERING  BEHIND     READY        -                     RESTORE
RECOVERING  READY      READY        -                     PLAY

PLAYING     READY      AWAY         -                     LINGER
PLAYING     READY      GONE         -                     END
QUEUED      REQUESTED  AWAY         -                     END
PLAYING     FAILED     GONE         owes_frames           END

PLAYING     READY      READY        paused                REST
PAUSED      MOVING     READY        paused                MOVE
PAUSED      FAILED     READY        paused                REST
PAUSED      READY      READY        paused,idle           RELEASE_SLOTS
PAUSED      NONE       READY        paused,idle           REST
QUEUED      REQUESTED  READY        paused                RELEASE_SLOTS
PAUSED      NONE       READY        -                     TAKE_SLOTS
PLAYING     MOVING     READY        idle                  RELEASE_SLOTS
PARKED      NONE       READY        idle                  REST
PARKED      NONE       WAITING      -                     TAKE_SLOTS
YIELDED     NONE       WAITING      -                     REST
YIELDED     NONE       READY        -                     TAKE_SLOTS

PLAYING     READY      OUT_OF_TURN  -                     ANSWER_REPEAT
FINISHED    NONE       OUT_OF_TURN  at_limit              ANSWER_REPEAT
PAUSED      NONE       OUT_OF_TURN  paused                ANSWER_REPEAT
PLAYING     READY      DONE         -                     DISMISS
PLAYING     READY      READY        at_limit              RELEASE_SLOTS
PLAYING     NONE       DONE         at_limit              FINISH

RECOVERING  FAILED     DONE         owes_frames           REPLACE_WORKERS
RECOVERING  BEHIND     READY        owes_frames,paused    RESTORE
RECOVERING  REQUESTED  READY        owes_frames,at_limit  TAKE_SLOTS
"""
EVERY = [Snapshot(*values) for values in itertools.product(Phase, Slots, Presence, *[(False, True)] * 4)]
# What a step leaves the session with, if it succeeds and nothing else happens.
EFFECTS = {
    Step.TAKE_SLOTS: {"slots": Slots.BEHIND, "phase": Phase.STARTING},
    Step.REPLACE_WORKERS: {"slots": Slots.BEHIND},
    Step.RESTORE: {"slots": Slots.READY, "owes_frames": False},
    Step.MOVE: {"slots": Slots.READY},
    Step.RELEASE_SLOTS: {"slots": Slots.NONE},
    Step.ANSWER_REPEAT: {"player": Presence.WAITING},
}


@pytest.mark.parametrize("row", [" ".join(row.split()) for row in TABLE.split("\n") if row])
def test_the_next_step(row):
    phase, slots, player, flags, step = row.split()
    set_flags = dict.fromkeys(flags.split(",") if flags != "-" else (), True)
    assert next_step(Snapshot(Phase[phase], Slots[slots], Presence[player], **set_flags)) is Step[step]


def test_the_table_has_every_step_and_the_api_every_phase():
    assert {row.split()[-1] for row in TABLE.split("\n") if row} == {step.name for step in Step}
    assert all(f"SESSION_STATE_{phase.name}" in v1.SessionState.keys() for phase in set(Phase) - {Phase.YIELDED})  # noqa: SIM118


def test_a_chunk_is_made_only_when_nothing_stands_against_it():
    playing = [now for now in EVERY if next_step(now) is Step.PLAY]
    assert {replace(now, phase=Phase.PLAYING) for now in playing} == {
        Snapshot(Phase.PLAYING, Slots.READY, Presence.READY)
    }


def test_every_snapshot_settles_within_a_few_steps_with_no_frames_owed_and_no_slots_wasted():
    for now in EVERY:
        for _ in range(5):
            now = replace(now, **EFFECTS.get(next_step(now), {}))
        assert next_step(now) not in EFFECTS, now
        if now.player not in (Presence.GONE, Presence.AWAY):
            assert not now.owes_frames
            assert now.slots is Slots.NONE or now.player is Presence.DONE or not (now.idle or now.at_limit)


def tries(policy, error, monkeypatch, most=1000):
    """How often work that always fails like this is tried, on a clock that only the pauses move."""
    now = [1.0]
    with monkeypatch.context() as patch:
        patch.setattr(retry, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
        for count in range(1, most):
            try:
                now[0] += policy.pause_after(error)
            except (StageError, Unavailable):
                return count
    return most


@pytest.mark.parametrize(
    ("error", "live", "other"),
    [
        (Unavailable(), 10, 10),
        (WorkerAbsent(Code.UNAVAILABLE, ""), 1000, 22),
        (StageError(Code.NO_STATE, ""), MAX_FAILURES, 8),
        (StageError(Code.INTERNAL, ""), 3, 3),
        (StageError(Code.INVALID, ""), 1, 1),
        (StageError(Code.STALE_EPOCH, ""), 1, 1),
    ],
)
def test_how_often_a_failure_is_tried(error, live, other, monkeypatch):
    assert tries(RetryPolicy(2.05, outwaits_workers=True), error, monkeypatch) == live
    assert tries(RetryPolicy(2.05), error, monkeypatch) == other
