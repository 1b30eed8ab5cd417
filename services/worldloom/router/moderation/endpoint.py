"""The client of an endpoint in the form of OpenAI's moderations API."""

import asyncio
import base64
import logging
import time
from typing import Annotated

import aiohttp
import msgspec
from yarl import URL

from worldloom.router import limits, metrics
from worldloom.router.options import ModerationOptions
from worldloom.world.errors import InputError, WorldloomError

log = logging.getLogger(__name__)

MAX_ANSWER_BYTES = 2**20
MAX_CATEGORIES, MAX_CATEGORY = 16, 64


class NoVerdict(WorldloomError):
    """The endpoint failed, was too slow, or gave an answer that cannot be read."""


class _Result(msgspec.Struct):
    flagged: bool
    categories: dict[str, bool | None] = {}


class _Answer(msgspec.Struct):
    results: Annotated[list[_Result], msgspec.Meta(min_length=1)]


def endpoint_url(options: ModerationOptions) -> URL | None:
    if options.moderation_url is not None:
        return limits.http_url("--moderation-url", options.moderation_url) / "moderations"
    if options.moderation_frame_seconds:
        raise InputError("--moderation-frame-seconds needs --moderation-url")
    return None


class ModerationEndpoint:
    """Owns the connections to the endpoint. A verdict is the categories that were found, or None if all is well."""

    def __init__(self, url: URL, options: ModerationOptions) -> None:
        self._url, self._model, self._timeout = url, options.moderation_model, options.moderation_timeout
        headers = {"Authorization": f"Bearer {options.moderation_key.strip()}"} if options.moderation_key else {}
        self._http = aiohttp.ClientSession(headers=headers, trust_env=True)

    async def judge_text(self, text: str) -> tuple[str, ...] | None:
        return await self._judge(text)

    async def judge_picture(self, jpeg: bytes) -> tuple[str, ...] | None:
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        return await self._judge([{"type": "image_url", "image_url": {"url": url}}])

    async def close(self) -> None:
        await self._http.close()

    async def _judge(self, content: object) -> tuple[str, ...] | None:
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._timeout):
                answer = msgspec.json.decode(await self._post(content), type=_Answer)
        except (aiohttp.ClientError, TimeoutError, ValueError, RecursionError, NoVerdict) as error:
            metrics.MODERATIONS.labels("failed").observe(time.monotonic() - began)
            # The error itself may quote the address, whose query or user part can be a secret.
            cause = str(error) if isinstance(error, NoVerdict | msgspec.DecodeError) else type(error).__name__
            log.warning("the moderation endpoint gave no verdict: %s", cause)
            raise NoVerdict(cause) from None
        flagged = [result for result in answer.results if result.flagged]
        metrics.MODERATIONS.labels("flagged" if flagged else "passed").observe(time.monotonic() - began)
        found = {name[:MAX_CATEGORY] for result in flagged for name, holds in result.categories.items() if holds}
        return tuple(sorted(found)[:MAX_CATEGORIES]) if flagged else None

    async def _post(self, content: object) -> bytes:
        request = {"model": self._model, "input": content}
        async with self._http.post(self._url, json=request, allow_redirects=False) as response:
            if response.status != 200:
                raise NoVerdict(f"HTTP status {response.status}")
            body = bytearray()
            async for piece in response.content.iter_any():
                if len(body := body + piece) > MAX_ANSWER_BYTES:
                    raise NoVerdict("its answer is too long")
            return bytes(body)
