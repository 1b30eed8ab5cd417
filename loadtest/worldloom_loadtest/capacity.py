"""The search for the most players that a deployment holds."""

from collections.abc import Callable


def find_capacity(holds: Callable[[int], bool], first: int, limit: int) -> int:
    """Return the most players for which `holds` is true, or 0 if it fails even for one.

    The count doubles from `first` until a run fails, and is then bisected.
    """
    good, bad, players = 0, limit + 1, min(first, limit)
    while bad - good > 1:
        good, bad = (players, bad) if holds(players) else (good, players)
        players = min(2 * good, limit) if bad > limit else (good + bad) // 2
    return good
