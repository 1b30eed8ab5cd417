"""Reading a stored memory, and asking the family what a restore needs."""

from typing import Any

import msgspec

from worldloom.contract.messages import RestorePlan
from worldloom.families.base import Family
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings

MAX_MEMORY_BYTES = 2**18  # A memory may come from any file, and each of its bytes can decode to an object.


def read_memory(family: Family, settings: Settings, chunk: int, stored: bytes) -> tuple[Any, RestorePlan]:
    """Return the memory as the family's type, and the plan. Refuse one that cannot follow this chunk."""
    try:
        if chunk < 0 or len(stored) > MAX_MEMORY_BYTES:
            raise InputError(f"its chunk must be from 0, and its size at most {MAX_MEMORY_BYTES} bytes")
        memory = msgspec.msgpack.decode(stored, type=family.memory_type)
        needed = family.plan_restore(settings, chunk, memory)
    except (InputError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"chunk {chunk} has an impossible memory: {str(error)[:200]}") from error
    whole = {*needed.with_latents, chunk}
    chunks = sorted(whole.union(needed.without_latents))
    return memory, RestorePlan(tuple(chunks), tuple(sorted(whole)), family.feature_reach(settings))
