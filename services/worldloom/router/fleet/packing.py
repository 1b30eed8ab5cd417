"""Which worker a world should go to."""

from collections.abc import Iterable, Mapping

from worldloom.journal.types import Claim, Load


def choose(world: str, claims: Iterable[Claim], loads: Mapping[str, Load], avoid: str | None = None) -> Claim | None:
    """The best of the claims that the world could make, one for each healthy worker, or None if all are full.

    It stays where it has a slot, unless that worker is draining or has just failed it. Otherwise it goes to the
    fullest worker with room, so that others stay empty and can be stopped.
    """
    ranked = []
    for claim in claims:
        load = loads.get(claim.worker, Load())
        held = world in load.worlds
        fits = load.slots + claim.slots <= claim.worker_slots and load.pages + claim.pages <= claim.worker_pages
        if held or (fits and not load.closed):
            rank = (claim.worker == avoid, load.draining, not held, -load.slots / claim.worker_slots)
            ranked.append((rank, claim))
    return min(ranked, key=lambda entry: entry[0])[1] if ranked else None
