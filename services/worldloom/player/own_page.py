"""worldloom's own page: its files, and the calls that it makes with the gateway's API key."""

from collections.abc import Sequence
from pathlib import Path
from string import Template

from aiohttp import web
from yarl import URL

from worldloom import v1
from worldloom.client.connection import Connection
from worldloom.player import calls, relay
from worldloom.player.errors import reply_with
from worldloom.player.examples import Example
from worldloom.player.users import Locks, Owner, Visitor

STATIC = Path(__file__).parent / "static"
PARTS = Path(__file__).parent / "parts"  # A page includes NAME.html where it says $NAME.
PAGES = {"/": "gallery.html", "/play": "play.html"}


class OwnPage:
    """Serves the gallery and the play page. With a `public` address, each visitor reaches only its own worlds."""

    def __init__(
        self, public: URL | None, connection: Connection, examples: Sequence[Example], settings: v1.Settings
    ) -> None:
        self._public = public
        self._connection = connection
        self._images = {example.id: example.image for example in examples}
        self._settings = settings
        self._creation_locks = Locks()
        parts = {part.stem: part.read_text("utf-8") for part in PARTS.glob("*.html")}
        self._pages = {
            path: Template((STATIC / name).read_text("utf-8")).substitute(parts) for path, name in PAGES.items()
        }
        self._setup = {"examples": [example.for_page() for example in examples], "publicUrl": str(public or "")}

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_routes(web.get(path, self._page) for path in PAGES)
        router.add_static("/static", STATIC)
        router.add_get("/examples/{id}", self._image)
        router.add_get("/api/ExportVideo", self._export)
        router.add_post("/api/setup", self._set_up)
        router.add_post("/api/{method}", self._call)

    def _user(self, request: web.Request) -> Owner:
        if not self._public:
            return Owner(self._connection)
        return Visitor(self._connection, request, self._creation_locks)

    async def _page(self, request: web.Request) -> web.Response:
        return web.Response(text=self._pages[request.path], content_type="text/html")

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
        method, body = request.match_info["method"], await request.read()
        return await reply_with(calls.answer(self._user(request), method, body, self._settings))

    async def _export(self, request: web.Request) -> web.WebSocketResponse:
        async with relay.accepted(request) as socket:
            await relay.export_video(socket, self._connection, self._user(request))
        return socket
