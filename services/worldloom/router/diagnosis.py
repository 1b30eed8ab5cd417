"""What to tell a player whose world was taken from under its router."""

from worldloom.contract.errors import Reason as StageReason
from worldloom.contract.errors import StageError
from worldloom.journal.errors import Conflict, Fenced, JournalError, NotFound, Rewound
from worldloom.journal.journal import Journal
from worldloom.router.driver import Driver
from worldloom.router.errors import ApiError, Reason, replaced

REWINDING = " (rewinding)"  # ends a holder's name, so that the router that it fences can tell its player why


async def diagnose(journal: Journal, driver: Driver, error: BaseException) -> BaseException:
    """Why the lease was lost, if that is what the error means, or else the error."""
    stale = isinstance(error, StageError) and error.reason is StageReason.STALE_EPOCH
    if not (stale or isinstance(error, Fenced | NotFound | Conflict)):
        return error
    try:
        world = await journal.worlds.get(driver.world.id)
    except JournalError as failure:
        return failure
    if world.timeline != driver.world.timeline or (world.holder or "").endswith(REWINDING):
        return Rewound()
    if world.epoch != driver.lease.epoch:
        return replaced()
    return ApiError(Reason.LEASE_LOST, "the server lost its hold on the session; attach again")
