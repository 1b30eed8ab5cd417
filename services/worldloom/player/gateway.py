"""The HTTP server. It keeps no state, so a page goes on through its restart or with another replica."""

import asyncio
import weakref
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import WSCloseCode, web
from yarl import URL

from worldloom import v1
from worldloom.client import ApiError, NotFoundError, UnavailableError
from worldloom.client.connection import Connection
from worldloom.player import calls, guard, relay
from worldloom.player.errors import refusal
from worldloom.player.examples import Example
from worldloom.player.options import PlayerOptions
from worldloom.player.schema import schema
from worldloom.player.users import Locks, Owner, Visitor
from worldloom.telemetry.admin import http_server

STATIC = Path(__file__).parent / "static"
PAGES = {"/": "gallery.html", "/play": "play.html"}


class Gateway:
    """Serves the page's files and relays its calls to the API. It owns the open WebSockets."""

    def __init__(
        self, options: PlayerOptions, connection: Connection, examples: Sequence[Example], settings: v1.Settings
    ) -> None:
        self._public = options.public_origin
        self._connection = connection
        self._images = {example.id: example.image for example in examples}
        self._settings = settings
        self._sockets: weakref.WeakSet[web.WebSocketResponse] = weakref.WeakSet()
        self._creation_locks = Locks()
        self._setup = {
            "schema": schema(),
            "examples": [example.for_page() for example in examples],
            "publicUrl": str(self._public or ""),
        }

    def application(self) -> web.Application:
        application = web.Application(
            middlewares=[guard.same_origin_only(self._public)], client_max_size=relay.MAX_MESSAGE_BYTES
        )
        application.on_response_prepare.append(guard.add_headers)
        application.on_shutdown.append(self._close_sockets)
        application.add_routes(web.get(path, self._page) for path in PAGES)
        application.router.add_static("/static", STATIC)
        application.router.add_get("/examples/{id}", self._image)
        application.router.add_get("/api/{method:Play|ExportVideo}", self._stream)
        application.router.add_post("/api/setup", self._set_up)
        application.router.add_post("/api/{method}", self._call)
        return application

    def _user(self, request: web.Request) -> Owner:
        if not self._public:
            return Owner(self._connection)
        return Visitor(self._connection, request, self._creation_locks)

    async def _page(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(STATIC / PAGES[request.path])

    async def _image(self, request: web.Request) -> web.Response:
        if not (image := self._images.get(request.match_info["id"])):
            raise web.HTTPNotFound
        kind = "png" if image.startswith(b"\x89PNG") else "webp" if image.startswith(b"RIFF") else "jpeg"
        return web.Response(body=image, content_type=f"image/{kind}")

    async def _set_up(self, request: web.Request) -> web.Response:
        response = web.json_response(self._setup)
        self._user(request).remember(response)
        return response

    async def _call(self, request: web.Request) -> web.Response:
        user = self._user(request)
        try:
            reply = await calls.answer(user, request.match_info["method"], await request.read(), self._settings)
        except ApiError as error:
            status = 503 if isinstance(error, UnavailableError) else 404 if isinstance(error, NotFoundError) else 400
            return web.json_response(refusal(error), status=status)
        return web.Response(body=reply.SerializeToString(), content_type="application/protobuf")

    async def _stream(self, request: web.Request) -> web.WebSocketResponse:
        async with relay.accepted(request) as socket:
            self._sockets.add(socket)
            if request.match_info["method"] == "Play":
                await relay.play(socket, self._connection, relay.offered_token(request))
            else:
                await relay.export_video(socket, self._connection, self._user(request))
        return socket

    async def _close_sockets(self, _: web.Application) -> None:
        closing = [socket.close(code=WSCloseCode.SERVICE_RESTART, drain=False) for socket in self._sockets]
        await asyncio.gather(*closing)


@asynccontextmanager
async def listening(options: PlayerOptions, gateway: Gateway) -> AsyncIterator[str]:
    """Serve the gateway until the block ends, and yield the address to open."""
    host = options.host.strip("[]")
    async with http_server(gateway.application(), host, options.port, "--port", grace=2, tls=options.tls()) as port:
        own = URL.build(scheme="https" if options.tls_cert else "http", host=host, port=port)
        yield f"{options.public_origin or own}/"
