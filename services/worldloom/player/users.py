"""Which worlds a page may reach. The gateway's API key reaches all of a tenant's worlds, and a visitor must not."""

import asyncio
import contextlib
import hashlib
import re
import secrets
import weakref
from typing import Any

from aiohttp import web

from worldloom import v1
from worldloom.client import ApiError, NotFoundError
from worldloom.client.connection import Connection

VISITOR_LABEL = "player-visitor"
MAX_WORLDS = 50  # of one visitor
COOKIE_SECONDS = 400 * 86400  # the longest that browsers keep one

Locks = weakref.WeakValueDictionary[str, asyncio.Lock]


class Owner:
    """The user of this machine, who gave the API key and may reach all of its worlds. `Visitor` narrows these calls."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.labels: dict[str, str] = {}

    async def call(self, method: str, request: object) -> Any:
        return await self._connection.call(v1.SessionServiceStub, method, request)

    async def world(self, name: str) -> v1.Session:
        return await self.call("GetSession", v1.GetSessionRequest(name=name))

    async def worlds(self, request: v1.ListSessionsRequest) -> v1.ListSessionsResponse:
        return await self.call("ListSessions", request)

    async def make(self, method: str, request: v1.CreateSessionRequest | v1.ForkSessionRequest) -> v1.Session:
        return await self.call(method, request)

    def remember(self, response: web.StreamResponse) -> None:
        """The owner needs no cookie."""


class Visitor(Owner):
    """A browser, known by a secret in a cookie. Its worlds carry the secret's hash as a label, and are found by it."""

    def __init__(self, connection: Connection, request: web.Request, creation_locks: Locks) -> None:
        super().__init__(connection)
        self._secure = request.headers["Origin"].startswith("https:")
        self._creation_locks = creation_locks  # by visitor, held while this gateway makes a world for it
        # Browsers let no sibling domain set a cookie whose name starts with __Host-.
        self._cookie = "__Host-worldloom-visitor" if self._secure else "worldloom-visitor"
        secret = request.cookies.get(self._cookie, "")
        self._known = bool(re.fullmatch(r"[0-9a-f]{64}", secret))
        self._secret = secret if self._known else secrets.token_hex(32)
        self.labels = {VISITOR_LABEL: self._hashed("label")}

    async def world(self, name: str) -> v1.Session:
        with contextlib.suppress(NotFoundError):
            if self._owns(session := await super().world(name)):
                return session
        raise NotFoundError("there is no such world, or it was started in another browser", "SESSION_NOT_FOUND")

    async def worlds(self, request: v1.ListSessionsRequest) -> v1.ListSessionsResponse:
        own = v1.ListSessionsRequest(
            page_size=request.page_size, page_token=request.page_token, order=request.order, labels=self.labels
        )
        page = await super().worlds(own)
        # A router that is older than the gateway ignores the filter, and must not show a stranger's worlds.
        return v1.ListSessionsResponse(sessions=filter(self._owns, page.sessions), next_page_token=page.next_page_token)

    async def make(self, method: str, request: v1.CreateSessionRequest | v1.ForkSessionRequest) -> v1.Session:
        if not self._known:
            raise ApiError("allow cookies for this site and reload it, so that your worlds stay yours", "NO_COOKIE")
        # Request ids are the tenant's, so one visitor's must not meet another's.
        request.request_id = self._hashed("request " + (request.request_id or secrets.token_hex(16)))
        full = ApiError(f"you can keep at most {MAX_WORLDS} worlds; delete one first", "TOO_MANY_WORLDS")
        async with self._creation_locks.setdefault(self._secret, asyncio.Lock()):
            if len(before := await self._names()) >= MAX_WORLDS:
                raise full
            session = await self.call(method, request)
            # Another replica may have taken the last place meanwhile. Nobody has been given this world yet.
            if session.name not in before and len(await self._names()) > MAX_WORLDS:
                await self.call("DeleteSession", v1.DeleteSessionRequest(name=session.name))
                raise full
        return session

    def remember(self, response: web.StreamResponse) -> None:
        """Give the browser its cookie, or renew it."""
        response.set_cookie(
            self._cookie, self._secret, max_age=COOKIE_SECONDS, secure=self._secure, httponly=True, samesite="Strict"
        )

    async def _names(self) -> set[str]:
        request = v1.ListSessionsRequest(labels=self.labels)
        pages = self._connection.pages(v1.SessionServiceStub, "ListSessions", request)
        return {session.name async for page in pages for session in page.sessions if self._owns(session)}

    def _owns(self, session: v1.Session) -> bool:
        return session.labels.get(VISITOR_LABEL) == self.labels[VISITOR_LABEL]

    def _hashed(self, purpose: str) -> str:
        return hashlib.sha256(f"{self._secret} {purpose}".encode()).hexdigest()[:32]
