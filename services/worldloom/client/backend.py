"""The calls that a backend makes beside the player: steering, watching, ejecting, updating and erasing."""

import math
from collections.abc import AsyncIterator, Mapping
from typing import Any

from worldloom import v1
from worldloom.client import arguments, descriptions, pictures, replies, requests, story_inputs
from worldloom.client.connection import Connection
from worldloom.client.requests import message, session_name
from worldloom.client.story_types import StoryEntry
from worldloom.client.types import Erasure, Prompt, Session, Thumbnail
from worldloom.client.watching import AsyncEventWatch
from worldloom.world.errors import InputError


class BackendCalls:
    """The methods of AsyncClient that work on a world without attaching to it, whether it is playing or parked.

    Each change returns once it would survive any crash. A repeat with the same `request_id` does nothing more. Without
    one the SDK makes its own, so that its retries take effect once.
    """

    _connection: Connection

    async def set_prompt(self, session: Session | str, prompt: str | Prompt, *, request_id: str | None = None) -> None:
        """Change the prompt, by the next chunk at the latest."""
        await self._steer(session, request_id, prompt=requests.prompt(prompt))

    async def describe(
        self, session: Session | str, description: descriptions.DescriptionSource, *, request_id: str | None = None
    ) -> None:
        """Replace the world's description. References that it leaves empty are kept."""
        await self._steer(session, request_id, story=await story_inputs.description(description))

    async def send_event(
        self,
        session: Session | str,
        text: str,
        subject: str = "",
        *,
        start: float | None = None,
        seconds: float | None = None,
        lasting: bool = False,
        id: str | None = None,
        request_id: str | None = None,
    ) -> str:
        """Add an event that the player cannot end, and return its id. `start` is in seconds from the world's start."""
        story = story_inputs.event(text, subject, start, seconds, lasting, id)
        return (await self._steer(session, request_id, story=story)).event_id

    async def end_event(self, session: Session | str, id: str, *, request_id: str | None = None) -> None:
        await self._steer(session, request_id, story=story_inputs.end_event(id))

    async def say(self, session: Session | str, subject: str, line: str, *, request_id: str | None = None) -> int:
        """Speak to a character as the player. Return the turn, which its answer names in `StoryEntry.answers`."""
        return (await self._steer(session, request_id, story=story_inputs.approach(subject, line=line))).turn

    async def act(self, session: Session | str, subject: str, deed: str, *, request_id: str | None = None) -> int:
        """Do something near a character, and return the turn. `deed` continues "The player"."""
        return (await self._steer(session, request_id, story=story_inputs.approach(subject, deed=deed))).turn

    async def send_reference(
        self,
        session: Session | str,
        image: pictures.ImageSource | None,
        subject: str = "",
        *,
        request_id: str | None = None,
    ) -> str:
        """Add what the vision model sees in a picture to the description, and return it. None removes it again."""
        seen = (await self._steer(session, request_id, story=await story_inputs.reference(image, subject))).seen
        if seen or image is None:
            return seen
        # The answer to a repeat leaves the text out, and the caller cannot know that the SDK had to retry.
        stored = replies.session(await self._call("GetSession", v1.GetSessionRequest(name=session_name(session))))
        holder = stored.description.find(subject) if subject else stored.description
        return holder.reference if holder else ""

    async def cut(
        self,
        session: Session | str,
        image: pictures.ImageSource,
        references: Mapping[str, pictures.ImageSource] | None = None,
        *,
        request_id: str | None = None,
    ) -> None:
        """Start a new shot from this image, and from `references` as in `create_session`. The story goes on."""
        await self._steer(session, request_id, story=await story_inputs.cut(image, references))

    def watch_events(
        self,
        session: Session | str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        cursor: str | None = None,
        tenant: str = "",
    ) -> AsyncEventWatch:
        """Follow one session, those that have all of these labels, or else the whole tenant.

        Without a `cursor` the watch starts with the present state. "0" starts with the oldest event that is kept.
        """
        request = message(
            v1.WatchEventsRequest,
            name=None if session is None else session_name(session),
            labels=requests.labels(labels),
            cursor=None if cursor is None else arguments.as_text("cursor", cursor),
            tenant=tenant,
        )
        return AsyncEventWatch(self._connection, request)

    async def list_story(self, session: Session | str, *, newest_first: bool = False) -> AsyncIterator[StoryEntry]:
        """Yield what has happened and been said in a world."""
        request = message(v1.ListStoryEntriesRequest, name=session_name(session), newest_first=newest_first)
        async for page in self._connection.pages(v1.SessionServiceStub, "ListStoryEntries", request):
            for entry in page.story_entries:
                yield replies.story_entry(entry)

    async def eject(self, session: Session | str, *, request_id: str | None = None) -> Session:
        """End the player's stream with EjectedError, and void the player tokens that have been issued so far."""
        request = v1.EjectPlayerRequest(name=session_name(session), request_id=requests.request_id(request_id))
        return replies.session(await self._call("EjectPlayer", request))

    async def update_session(
        self,
        session: Session | str,
        *,
        labels: Mapping[str, str] | None = None,
        title: str | None = None,
        max_seconds: float | None = None,
        request_id: str | None = None,
    ) -> Session:
        """Change what is given, and keep the rest. `labels` replace all earlier ones. `math.inf` removes the cap."""
        changes = {"labels": labels, "title": title, "max_duration": max_seconds}
        if not (paths := [path for path, value in changes.items() if value is not None]):
            raise InputError("there is nothing to update; give labels, title or max_seconds (math.inf for no cap)")
        uncapped = isinstance(max_seconds, float) and max_seconds == math.inf
        changed = message(
            v1.Session,
            name=session_name(session),
            labels=requests.labels(labels),
            title=title,
            max_duration=None if uncapped else requests.duration("max_seconds", max_seconds),
        )
        request = v1.UpdateSessionRequest(session=changed, request_id=requests.request_id(request_id))
        request.update_mask.paths.extend(paths)
        return replies.session(await self._call("UpdateSession", request))

    async def get_thumbnail(
        self,
        session: Session | str,
        frame: int | None = None,
        *,
        start_image: bool = False,
        max_side: int | None = None,
    ) -> Thumbnail:
        """Return a JPEG of a frame or of the start image. By default it is the latest frame, if there is one."""
        start_image = arguments.flag("start_image", start_image)
        if start_image and frame is not None:
            raise InputError("a thumbnail is of a frame or of the start image; give only one of them")
        name = session_name(session)
        request = message(
            v1.GetThumbnailRequest, name=name, frame=frame, start_image=start_image or None, max_side=max_side
        )
        return replies.thumbnail(await self._call("GetThumbnail", request))

    async def erase(self, *, labels: Mapping[str, str], tenant: str = "", request_id: str | None = None) -> Erasure:
        """Delete the worlds that have all of these labels. Their usage keeps its seconds, and loses its labels."""
        if not (wanted := requests.labels(labels)):
            raise InputError("erase needs at least one label, since none would match every world")
        request_id = requests.request_id(request_id)
        request = message(v1.EraseSessionsRequest, labels=wanted, tenant=tenant, request_id=request_id)
        return replies.erasure(await self._call("EraseSessions", request))

    async def _steer(self, session: Session | str, request_id: str | None, **input_: Any) -> v1.SteerSessionResponse:
        request_id = requests.request_id(request_id)
        request = v1.SteerSessionRequest(name=session_name(session), request_id=request_id, **input_)
        return await self._call("SteerSession", request)

    async def _call(self, method: str, request: object) -> Any:
        return await self._connection.call(v1.SessionServiceStub, method, request)
