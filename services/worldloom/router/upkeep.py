"""What a router does every second: renew its leases, and exchange news with the others through the journal."""

import asyncio
import logging
import time
from contextlib import suppress

from worldloom import v1
from worldloom.journal.errors import Fenced, JournalError, NotFound
from worldloom.router import to_proto
from worldloom.router.manager import Router
from worldloom.router.session.diagnosis import diagnose
from worldloom.router.session.session import LiveSession

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 1.0


async def keep_up(router: Router) -> None:
    context = router.context
    published: dict[LiveSession, v1.StateChange] = {}
    while True:
        try:
            await _renew(router)
            context.fleet.note_loads(await context.journal.fleet.loads())
            published = {driver: await _publish(router, driver, published.get(driver)) for driver in router.drivers()}
        except JournalError as error:
            log.warning("leases cannot be renewed: %s", error)
        except Exception:
            log.exception("the router's upkeep failed")
        await asyncio.sleep(min(UPKEEP_SECONDS, context.options.lease_ttl / 4))


async def _renew(router: Router) -> None:
    journal, drivers, asked = router.context.journal, router.drivers(), time.monotonic()
    worlds = await journal.leases.renew([driver.lease for driver in drivers], router.context.options.lease_ttl)
    for driver in drivers:
        if driver.world.id not in worlds:
            error = await diagnose(journal, driver, Fenced("the lease is lost"))
            if driver in router.drivers():
                router.end(driver.world.id, error)
        elif router.paused_at < asked:  # or else the answer may be older than what the driver knows
            driver.set_paused(worlds[driver.world.id].paused)


async def _publish(router: Router, driver: LiveSession, published: v1.StateChange | None) -> v1.StateChange:
    state = driver.audience.state
    if not published or (state.state, state.detail) != (published.state, published.detail):
        with suppress(Fenced, NotFound):
            await router.context.journal.worlds.set_state(driver.lease, to_proto.state_name(state.state), state.detail)
    return state
