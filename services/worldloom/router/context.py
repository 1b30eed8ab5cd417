"""The parts that all of a router's worlds share."""

import asyncio
import time
from dataclasses import dataclass, field

from worldloom.access.access import Access
from worldloom.contract.messages import Codec
from worldloom.journal.errors import Unavailable
from worldloom.journal.journal import Journal
from worldloom.journal.sharing import over_quota
from worldloom.journal.types import World
from worldloom.router.budgets import Budgets
from worldloom.router.fleet.admission import Admission
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.options import RouterOptions
from worldloom.router.session.stalls import Stalls
from worldloom.router.stream.playback import Playback


@dataclass(frozen=True)
class Context:
    options: RouterOptions
    journal: Journal
    access: Access
    fleet: Fleet
    admission: Admission
    budgets: Budgets
    stalls: Stalls = field(default_factory=Stalls)

    def playback(self, world: World, codec: Codec | None = None) -> Playback:
        material = ConditioningCache(world, self.journal, self.fleet)
        return Playback(material, self.fleet, codec or world.start.codec, self.options.journal_timeout)

    def finished(self, world: World) -> bool:
        limit = self.admission.chunk_limit(world.tenant, world.start)
        return limit is not None and world.chunks >= limit

    async def refresh(self, world: World) -> World:
        """The world as it is now, once the journal answers. Raises Rewound."""
        give_up = time.monotonic() + self.options.journal_timeout
        while True:
            try:
                return await self.journal.worlds.refresh(world)
            except Unavailable:
                if time.monotonic() > give_up:
                    raise
                await asyncio.sleep(1)

    async def require_storage(self, tenant: str) -> int | None:
        """Refuse early a tenant that has none left. Gives its quota, for the transaction that stores something."""
        quota = self.access.quota(tenant).storage_bytes
        if quota is not None and await self.journal.storage.tenant_bytes(tenant) >= quota:
            raise over_quota(tenant, quota)
        return quota
