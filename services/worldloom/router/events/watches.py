"""WatchEvents streams. However many are open, a router reads each of a tenant's new events once."""

import asyncio
import math
import time
import weakref
from collections.abc import AsyncGenerator, Iterator
from contextlib import AbstractAsyncContextManager, suppress

from worldloom import v1
from worldloom.journal.errors import JournalError
from worldloom.journal.event_log import BATCH, EventLog, Interest, StoredEvent, Stretch
from worldloom.router.budgets import Budgets
from worldloom.router.errors import stopping
from worldloom.router.events.messages import event_message

POLL_SECONDS = 0.1
EVENTS_IN_A_RESPONSE = 32  # With the longest words and labels, these stay under gRPC's usual limit of 4 MiB.


class TenantFeed:
    """A tenant's newest events, shared by its watchers. It lasts as long as they do."""

    def __init__(self) -> None:
        self.latest: Stretch | None = None
        self.changed = asyncio.Event()  # Each is set once, and then replaced.

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


class Watches:
    """Owns the feeds of the tenants that are being watched. A watcher that is behind reads the journal by itself."""

    def __init__(self, log: EventLog, budgets: Budgets, heartbeat: float) -> None:
        self._log, self._budgets, self._heartbeat = log, budgets, heartbeat
        self._feeds: weakref.WeakValueDictionary[str, TenantFeed] = weakref.WeakValueDictionary()
        self._stopping = False

    async def run(self) -> None:
        """Fill the feeds, until cancelled."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._feeds:
                with suppress(JournalError):  # The events wait in the journal.
                    await self._poll(dict(self._feeds))

    def stop(self) -> None:
        self._stopping = True
        for feed in self._feeds.values():
            feed.wake()

    async def watch(self, interest: Interest, cursor: int | None) -> AsyncGenerator[v1.WatchEventsResponse, None]:
        feed = self._feeds.setdefault(interest.tenant, TenantFeed())
        if cursor is None:
            after = 0
            while cursor is None or after:
                async with self._turn(interest):
                    last, page, after = await self._log.present(interest, after)
                cursor = last if cursor is None else cursor
                for response in self._responses(page, None if after else cursor):
                    yield response
        stretch, written = await self._read(interest, cursor), -math.inf
        while not self._stopping:
            if stretch.events or time.monotonic() >= written + self._heartbeat:
                for response in self._responses(stretch.events, stretch.last):
                    yield response
                written = time.monotonic()
            stretch = await self._next(feed, interest, stretch.last, written + self._heartbeat)
        raise stopping()

    async def _next(self, feed: TenantFeed, interest: Interest, cursor: int, deadline: float) -> Stretch:
        """The wanted events after the cursor, or none if none come in time."""
        if not (self._stopping or (feed.latest and feed.latest.last > cursor)):
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    await feed.changed.wait()
        if not (latest := feed.latest) or latest.last <= cursor:
            return Stretch(cursor, cursor, [])
        if latest.after > cursor:
            return await self._read(interest, cursor)
        return Stretch(cursor, latest.last, interest.matching([each for each in latest.events if each.number > cursor]))

    async def _read(self, interest: Interest, cursor: int) -> Stretch:
        async with self._turn(interest):
            return await self._log.read(interest, cursor)

    async def _poll(self, feeds: dict[str, TenantFeed]) -> None:
        for tenant, last in (await self._log.last_numbers(list(feeds))).items():
            feed = feeds[tenant]
            if feed.latest and feed.latest.last == last:
                continue
            if feed.latest and 0 < last - feed.latest.last <= BATCH:
                feed.latest = await self._log.read(Interest(tenant), feed.latest.last)
            else:  # Each watcher reads up to here by itself.
                feed.latest = Stretch(last, last, [])
            feed.wake()

    def _turn(self, interest: Interest) -> AbstractAsyncContextManager[object]:
        return self._budgets.calls.hold((interest.tenant, "watching"))

    def _responses(self, events: list[StoredEvent], last: int | None) -> Iterator[v1.WatchEventsResponse]:
        """At least one. The last of them has this cursor, if there is one yet."""
        for first in range(0, len(events) or 1, EVENTS_IN_A_RESPONSE):
            messages = [event_message(event) for event in events[first : first + EVENTS_IN_A_RESPONSE]]
            more = first + EVENTS_IN_A_RESPONSE < len(events)
            cursor = messages[-1].cursor if more else "" if last is None else str(last)
            yield v1.WatchEventsResponse(events=messages, cursor=cursor, heartbeat_seconds=self._heartbeat)
