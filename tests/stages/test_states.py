from types import SimpleNamespace

from worldloom.stages.states import StageSessions


def test_only_silent_sessions_expire_and_are_released():
    clock, released = SimpleNamespace(now=0.0), []
    states = StageSessions(ttl=10, clock=lambda: clock.now)
    for name in ("silent", "kept"):
        states.open(name, 1, lambda name=name: SimpleNamespace(release=lambda: released.append(name)))
    clock.now = 9
    states.touch(["kept", "unknown"])
    clock.now = 11
    states.expire()
    assert (states.sessions(), released) == (("kept",), ["silent"])
    clock.now = 111
    states.excuse(100)
    states.expire()
    assert states.sessions() == ("kept",)
