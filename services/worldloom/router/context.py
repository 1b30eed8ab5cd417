"""The parts that all of a router's worlds share."""

import asyncio
from dataclasses import dataclass, field

from worldloom.access.access import Access
from worldloom.contract.messages import Codec
from worldloom.journal.errors import OverQuota
from worldloom.journal.journal import Journal
from worldloom.journal.types import World
from worldloom.router.admission import Admission
from worldloom.router.fleet import Fleet
from worldloom.router.material import Material
from worldloom.router.options import RouterOptions
from worldloom.router.playback import Playback


@dataclass(frozen=True)
class Context:
    options: RouterOptions
    journal: Journal
    access: Access
    fleet: Fleet
    admission: Admission
    # Held to decode a client's image, since a large photo takes hundreds of megabytes.
    decoding: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))

    def playback(self, world: World, codec: Codec | None = None) -> Playback:
        material = Material(world, self.journal, self.fleet)
        return Playback(material, self.fleet, codec or world.start.codec, self.options.journal_timeout)

    def finished(self, world: World) -> bool:
        limit = self.admission.chunk_limit(world.tenant, world.start)
        return limit is not None and world.chunks >= limit

    async def storage_left(self, tenant: str) -> int | None:
        """Bytes, or None without a quota. Refuses if there are none."""
        quota = self.access.quota(tenant).storage_bytes
        if quota is None:
            return None
        left = quota - await self.journal.storage.tenant_bytes(tenant)
        if left <= 0:
            raise OverQuota(f"tenant {tenant} is at its limit of {quota:,} bytes of storage; delete a session")
        return left
