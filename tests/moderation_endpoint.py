"""A mock of OpenAI's moderations API. It flags the word "gore", and pictures that are mostly pure green."""

import asyncio
import base64
import contextlib
import io

from aiohttp import web
from PIL import Image, ImageStat

from worldloom.telemetry.admin import http_server

GREEN = (0, 255, 0)


class Moderator:
    def __init__(self):
        self.texts, self.pictures, self.keys = [], [], set()
        self.open = asyncio.Event()  # While it is clear, every call hangs.
        self.open.set()
        self.answer = None  # makes the response, in place of a verdict

    async def judge(self, request):
        content = (await request.json())["input"]
        self.keys.add(request.headers.get("Authorization"))
        if isinstance(content, str):
            self.texts.append(content)
            flagged = "gore" in content
        else:
            (part,) = content
            file = base64.b64decode(part["image_url"]["url"].removeprefix("data:image/jpeg;base64,"))
            self.pictures.append(picture := Image.open(io.BytesIO(file), formats=["JPEG"]))
            red, green, _ = ImageStat.Stat(picture).mean
            flagged = green - red > 200
        await self.open.wait()
        if self.answer:
            return self.answer()
        categories = {"violence": flagged, "hate": False, "illicit": None}
        return web.json_response({"id": "modr-1", "results": [{"flagged": flagged, "categories": categories}]})


@contextlib.asynccontextmanager
async def moderation_endpoint():
    moderator, application = Moderator(), web.Application(client_max_size=2**24)
    application.router.add_post("/v1/moderations", moderator.judge)
    async with http_server(application, "127.0.0.1", 0, "--port", grace=0.1) as port:
        moderator.url = f"http://127.0.0.1:{port}/v1"
        try:
            yield moderator
        finally:
            moderator.open.set()
