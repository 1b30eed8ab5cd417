"""Whose worlds are whose. The gateway's API key reaches all of a tenant's, and a visitor must not."""

import asyncio
import hashlib
import re
import secrets
from typing import Any

from aiohttp import web

from worldloom import v1
from worldloom.client import ApiError, NotFoundError
from worldloom.client.connection import Connection

VISITOR_LABEL = "player-visitor"
MAX_WORLDS = 50  # of one visitor
COOKIE_SECONDS = 400 * 86400  # the longest that browsers keep one


class Owner:
    """The user of this machine, who gave the key and has all its worlds."""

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
        pass


class Visitor(Owner):
    """A browser, known by a secret in a cookie. Its worlds carry the secret's hash as a label.

    A second cookie lists them, so that a gallery does not have to read every world of the tenant. It proves nothing.
    """

    def __init__(self, connection: Connection, request: web.Request, secure: bool) -> None:
        super().__init__(connection)
        self._secure = secure
        self._prefix = "__Host-worldloom-" if secure else "worldloom-"  # no sibling domain can set the former
        secret = request.cookies.get(self._prefix + "visitor", "")
        self._known = bool(re.fullmatch(r"[0-9a-f]{64}", secret))
        self._secret = secret if self._known else secrets.token_hex(32)
        self._names = [
            f"sessions/{world}"
            for world in re.findall(r"[\w-]{1,64}", request.cookies.get(self._prefix + "worlds", ""), re.ASCII)
        ][:MAX_WORLDS]
        self._listed = False
        self.labels = {VISITOR_LABEL: self._hashed("label")}

    async def world(self, name: str) -> v1.Session:
        if session := await self._own(name):
            return session
        raise NotFoundError("there is no such world, or it was started in another browser", "SESSION_NOT_FOUND")

    async def worlds(self, request: v1.ListSessionsRequest) -> v1.ListSessionsResponse:
        sessions = [session for session in await asyncio.gather(*map(self._own, self._names)) if session]
        self._names, self._listed = [session.name for session in sessions], True
        return v1.ListSessionsResponse(sessions=sessions)

    async def make(self, method: str, request: v1.CreateSessionRequest | v1.ForkSessionRequest) -> v1.Session:
        if not self._known:
            raise ApiError("allow cookies for this site and reload it, so that your worlds stay yours", "NO_COOKIE")
        if len((await self.worlds(v1.ListSessionsRequest())).sessions) >= MAX_WORLDS:
            raise ApiError(f"you have {MAX_WORLDS} saved worlds, which is the limit; delete one", "TOO_MANY_WORLDS")
        # The API answers a repeated id with the first one's world, whoever made that.
        request.request_id = self._hashed("request " + (request.request_id or secrets.token_hex(16)))
        session = await self.call(method, request)
        self._names = list(dict.fromkeys([session.name, *self._names]))
        return session

    def remember(self, response: web.StreamResponse) -> None:
        cookies = {"visitor": self._secret}
        if self._listed:
            cookies["worlds"] = ".".join(name.removeprefix("sessions/") for name in self._names)
        for name, value in cookies.items():
            response.set_cookie(
                self._prefix + name,
                value,
                max_age=COOKIE_SECONDS,
                secure=self._secure,
                httponly=True,
                samesite="Strict",
            )

    async def _own(self, name: str) -> v1.Session | None:
        try:
            session = await super().world(name)
        except NotFoundError:
            return None
        return session if session.labels.get(VISITOR_LABEL) == self.labels[VISITOR_LABEL] else None

    def _hashed(self, purpose: str) -> str:
        return hashlib.sha256(f"{self._secret} {purpose}".encode()).hexdigest()[:32]
