"""Keeps other sites away from the gateway, and the page away from other sites."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from worldloom.player.options import is_loopback

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old modules with new ones
}
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


def same_origin_only(public: URL | None) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not public and any(name in request.headers for name in PROXY_HEADERS):
            raise web.HTTPForbidden(text="Behind a proxy, start `worldloom play` with --public-url.\n")
        # A site that points its own name at this machine passes the browser's checks, but cannot change this header.
        own = _origin(f"{request.scheme}://{request.headers.get('Host', '')}")
        local = own if own and is_loopback(own.host or "") else None
        if not (local or (own and public and own.host == public.host)):
            raise web.HTTPMisdirectedRequest(text="This is not the player's address. See its --public-url.\n")
        origin = _origin(request.headers.get("Origin", ""))
        if request.path.startswith("/api/") and not (origin and str(origin) in (str(local), str(public))):
            raise web.HTTPForbidden(text=f"Only the player's own page may call this. Open {public or local}.\n")
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _origin(text: str) -> URL | None:
    try:
        return URL(text).origin()
    except ValueError:
        return None
