"""What to tell a player whose world was taken from under its router."""

from worldloom.contract.errors import Code, StageError
from worldloom.journal.errors import Conflict, Fenced, JournalError, NotFound, Rewound
from worldloom.journal.journal import Journal
from worldloom.router.errors import Reason, RpcError, replaced
from worldloom.router.session.session import LiveSession

REWINDING = " (rewinding)"  # ends a holder's name, so that the router that it fences can tell its player why


async def diagnose(journal: Journal, driver: LiveSession, error: BaseException) -> BaseException:
    """Why the lease was lost, if that is what the error means, or else the error."""
    stale = isinstance(error, StageError) and error.reason is Code.STALE_EPOCH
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
    return RpcError(Reason.LEASE_LOST, "the server lost its hold on the session; attach again")
