"""Refuses text that is too long for the model and cannot be shortened safely, before it is stored."""

import asyncio
import dataclasses
from contextlib import suppress

from worldloom.contract.errors import StageError
from worldloom.journal.types import Inputs, Start
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.session.inputs import PromptChange
from worldloom.world.errors import InputError
from worldloom.world.prompt import WorldPrompt

WAIT_SECONDS = 20.0
PROMPT_CURE = (
    "Raw text is not cut, since its end may be what matters: shorten it, give its scene and event apart, "
    "or write it as 'The scene in the video is: ... The event is: ...'"
)


async def checked_start(fleet: Fleet, start: Start) -> Start:
    """The start of a new world, as it is to be stored."""
    start = dataclasses.replace(start, prompt=start.prompt.given_now())
    if not start.prompt.has_parts:
        await _check(fleet, start, "the prompt", start.prompt.text, PROMPT_CURE)
    if start.settings.guided:
        await _check(fleet, start, "negative_prompt", start.settings.negative_prompt, "Shorten it")
    return start


async def check_change(fleet: Fleet, start: Start, in_force: Inputs, change: PromptChange | None) -> None:
    """Check a new prompt. The one in force may always be sent again, as a client does when it reconnects."""
    if isinstance(change, WorldPrompt) and not change.has_parts and change != in_force.prompt:
        await _check(fleet, start, "the prompt", change.text, PROMPT_CURE)


async def _check(fleet: Fleet, start: Start, field: str, text: str, cure: str) -> None:
    """With no encoder awake nothing can be counted. The text is then accepted, and the player is told of any cut."""
    encoder = RemoteEncoder(fleet, start)
    if not (fleet.encoders_of(start.fingerprint) and (limit := encoder.choose().model.prompt_tokens)):
        return
    with suppress(StageError, TimeoutError):
        async with asyncio.timeout(WAIT_SECONDS):
            if excess := await encoder.excess_tokens(text, limit):
                raise InputError(f"{field} has {limit + excess:,} tokens and {start.model} reads {limit:,}. {cure}")
