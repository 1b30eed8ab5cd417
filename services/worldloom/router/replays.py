"""A bound on the decoder streams that take no slot: exports, and viewers who start in the past."""

import asyncio
from typing import Self

from worldloom.router.errors import ApiError, Reason


class Ticket:
    def __init__(self, places: asyncio.Semaphore, waits: bool) -> None:
        self._places = places
        self._waits = waits
        self._held = False

    async def take(self) -> None:
        if self._held:
            return
        if self._places.locked() and not self._waits:
            raise ApiError(Reason.FLEET_FULL, "this server is at its limit of exports and replays; try again")
        await self._places.acquire()
        self._held = True

    def give_back(self) -> None:
        if self._held:
            self._held = False
            self._places.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.give_back()


class Replays:
    """Players that resume have places of their own and wait for one, so that exports cannot lock them out."""

    def __init__(self, limit: int) -> None:
        self._players = asyncio.Semaphore(limit)
        self._others = asyncio.Semaphore(limit)

    def ticket(self, player: bool) -> Ticket:
        return Ticket(self._players if player else self._others, waits=player)
