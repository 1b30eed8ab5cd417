"""The scenarios, which say how many players there are at each moment and whether faults are injected."""

from collections.abc import Callable
from dataclasses import dataclass


def _constant(players: int, progress: float) -> int:
    return players


def _spike(players: int, progress: float) -> int:
    return players if 1 / 3 <= progress < 2 / 3 else max(1, players // 4)


@dataclass(frozen=True)
class Scenario:
    """The shape of a run: its length, how players arrive and how long they stay, and whether faults are injected."""

    seconds: float
    # How many players there should be, given the number asked for and the share of the run that has passed.
    player_count: Callable[[int, float], int] = _constant
    arrivals_per_second: float = 2.0
    visit_seconds: float = 60.0
    disturbed: bool = False
    chaos_command: str | None = None  # Without one, each disturbance drains a busy worker.
    chaos_interval: float = 30.0  # seconds between two disturbances


SCENARIOS = {
    "steady": Scenario(120),
    "spike": Scenario(180, _spike, arrivals_per_second=50),
    "soak": Scenario(3600, visit_seconds=900),  # long enough for worlds to outgrow their memory
    "chaos": Scenario(180, visit_seconds=20, disturbed=True),
}
