"""What the groups of SessionService's calls share."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from worldloom import v1
from worldloom.access.access import Access
from worldloom.journal.journal import Journal
from worldloom.journal.types import World
from worldloom.media.marking import VideoSigner
from worldloom.router.api.servicer import Call, Servicer
from worldloom.router.budgets import Budgets
from worldloom.router.events.watches import Watches
from worldloom.router.fleet.admission import Admission
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.manager import SessionManager
from worldloom.router.moderation.moderation import Moderation
from worldloom.router.options import RouterOptions
from worldloom.router.stream.hub import StreamHub
from worldloom.router.stream.thumbnails import Thumbnails


@dataclass(frozen=True)
class RouterParts:
    admission: Admission
    manager: SessionManager
    streams: StreamHub
    budgets: Budgets
    moderation: Moderation
    watches: Watches
    thumbnails: Thumbnails
    signer: VideoSigner | None
    options: RouterOptions


class SessionCalls(Servicer):
    """The base of each group of calls."""

    def __init__(self, access: Access, journal: Journal, fleet: Fleet, parts: RouterParts) -> None:
        super().__init__(access, journal, fleet)
        self.parts = parts

    def session_message(self, world: World, call: Call) -> v1.Session:
        return self.parts.manager.describe(world, self.caller(call))

    def database_turn(self, call: Call) -> AbstractAsyncContextManager[object]:
        """A place in the budget for calls, for a slow call while it uses the database. A quick one holds its own."""
        return self.parts.budgets.calls.hold((self.caller(call).tenant, "slow calls"))
