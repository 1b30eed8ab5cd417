"""A world of the family outlives the death of each kind of process, and a drain."""

from tests.faults.test_kills import (  # noqa: F401
    test_a_drain_moves_a_playing_world,
    test_an_acknowledged_prompt_survives_its_router,
    test_each_kind_of_process_is_killed,
)
