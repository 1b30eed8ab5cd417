"""The check that words and pictures pass on their way into a world. Without an endpoint, everything passes."""

import dataclasses
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Self

from google.protobuf.message import Message
from PIL import Image

from worldloom.inputs.shots import unpack_shot
from worldloom.inputs.stills import fitted, jpeg
from worldloom.journal.errors import JournalError
from worldloom.journal.event_log import EventLog
from worldloom.journal.events import Occurrence, Verdict
from worldloom.journal.types import World
from worldloom.router.budgets import Budgets
from worldloom.router.errors import Reason, RpcError
from worldloom.router.moderation.endpoint import ModerationEndpoint, NoVerdict, endpoint_url
from worldloom.router.options import ModerationOptions
from worldloom.router.waiting import together
from worldloom.world.story import Author

PICTURE_SIDE = 1024
MAX_CHARACTERS = 32_000  # in one call. The longest description and prompt fit in it together

Judging = Awaitable[tuple[str, ...] | None]


@dataclasses.dataclass(frozen=True)
class Sender:
    """Who has sent something, and to which world. One that does not exist yet has only its labels."""

    tenant: str
    author: Author
    world: str = ""
    labels: Mapping[str, str] | None = None

    @classmethod
    def of(cls, world: World, author: Author) -> Self:
        return cls(world.tenant, author, world.id)


class Moderation:
    """Owns the endpoint's client. It fails closed: whatever gets no verdict is refused, like whatever is flagged."""

    def __init__(self, options: ModerationOptions, events: EventLog, budgets: Budgets) -> None:
        url = endpoint_url(options)
        self.enabled, self.frame_seconds = url is not None, options.moderation_frame_seconds
        self._endpoint = ModerationEndpoint(url, options) if url else None
        self._events, self._budgets = events, budgets

    async def check(self, sender: Sender, content: str, words: object = "", shot: bytes = b"") -> None:
        """Refuse unless every text within `words` passes, and every picture of a stored `shot`.

        `content` says what they are, for the refusal and for the backend's event.
        """
        if not (endpoint := self._endpoint):
            return
        files = [(pictures := unpack_shot(shot)).image, *pictures.references.values()] if shot else []
        small = [await self._budgets.convert_picture(sender.tenant, file, _small_jpeg) for file in files]
        judging = [*map(endpoint.judge_text, _batches(words)), *map(endpoint.judge_picture, small)]
        await self.enforce(sender, await _verdict(content, sender.author, judging))

    async def judge_frame(self, tenant: str, picture: Image.Image, content: str = "frame") -> Verdict | None:
        assert self._endpoint
        file = await self._budgets.compute(tenant, 0, partial(jpeg, picture))
        return await _verdict(
            content, "model" if content == "frame" else "backend", [self._endpoint.judge_picture(file)]
        )

    async def enforce(self, sender: Sender, verdict: Verdict | None) -> None:
        if verdict is None:
            return
        await self.report(sender, verdict)
        if not verdict.flagged:
            raise RpcError(Reason.MODERATION_UNAVAILABLE, f"the {verdict.content} could not be moderated; try again")
        categories = ",".join(verdict.categories)
        found = f" ({categories.replace(',', ', ')})" if categories else ""
        raise RpcError(
            Reason.MODERATION_REFUSED, f"moderation refused the {verdict.content}{found}", categories=categories
        )

    async def report(self, sender: Sender, verdict: Verdict, chunk: int = 0) -> None:
        """Tell the backend. The verdict stands even if that fails."""
        occurrence = Occurrence("moderation", chunk=chunk, verdict=verdict)
        with suppress(JournalError, RpcError):
            async with self._budgets.calls.hold((sender.tenant, "verdicts")):
                await self._events.add(sender.tenant, sender.world, sender.labels or {}, occurrence)

    async def close(self) -> None:
        if self._endpoint:
            await self._endpoint.close()


def texts_in(value: object) -> Iterator[str]:
    """Every text within a message, a dataclass or a collection, so that no field can be forgotten."""
    if isinstance(value, str):
        yield from filter(None, [value.strip()])
    elif isinstance(value, Message):
        yield from texts_in([part for _, part in value.ListFields()])
    elif isinstance(value, Mapping):
        yield from texts_in(value.items())
    elif dataclasses.is_dataclass(value):
        yield from texts_in(vars(value).values())
    elif isinstance(value, Iterable) and not isinstance(value, bytes):
        for part in value:
            yield from texts_in(part)


def _batches(words: object) -> Iterator[str]:
    """The texts go together, since what is harmless in parts may not be as a whole."""
    batch = ""
    for text in texts_in(words):
        if batch and len(batch) + len(text) >= MAX_CHARACTERS:
            yield batch
            batch = ""
        batch = f"{batch}\n{text}" if batch else text
    yield from filter(None, [batch])


def _small_jpeg(file: bytes) -> bytes:
    return jpeg(fitted(file, PICTURE_SIDE, PICTURE_SIDE, "within"))


async def _verdict(content: str, author: Author, judging: Iterable[Judging]) -> Verdict | None:
    try:
        flagged = [categories for categories in await together(*judging) if categories is not None]
    except NoVerdict:
        return Verdict(content, author, flagged=False)
    return Verdict(content, author, True, tuple(sorted(set().union(*flagged)))) if flagged else None
