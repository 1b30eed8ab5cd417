"""The unary calls that the page may make with the gateway's API key, and the fields that it may set in them."""

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from worldloom import v1
from worldloom.client import ApiError
from worldloom.player.errors import M, parse
from worldloom.player.users import Owner

SPECTATOR_TIME = Duration(seconds=24 * 3600)  # the longest that the API gives
ON_ONE_WORLD = (
    "DeleteSession",
    "GetThumbnail",
    "GetWorldState",
    "ListStoryEntries",
    "PauseSession",
    "ResumeSession",
    "RewindSession",
)


async def answer(user: Owner, method: str, body: bytes, settings: v1.Settings) -> Message:
    """Make one call for the page. A call about a world first checks that the world is this user's."""
    match method:
        case "ListModels":
            return await user.call(method, parse(v1.ListModelsRequest, body))
        case "ListSessions":
            return await user.worlds(parse(v1.ListSessionsRequest, body))
        case "GetSession":
            return await user.world(parse(v1.GetSessionRequest, body).name)
        case "CreateSession":
            return await user.make(method, _creation(user, parse(v1.CreateSessionRequest, body), settings))
        case "ForkSession":
            fork = parse(v1.ForkSessionRequest, body)
            await user.world(fork.name)
            return await user.make(method, _fork(user, fork))
        case "UpdateSession":
            renaming = _renaming(parse(v1.UpdateSessionRequest, body))
            await user.world(renaming.session.name)
            return await user.call(method, renaming)
        case "SteerSession":
            edit = _edit(parse(v1.SteerSessionRequest, body))
            await user.world(edit.name)
            return await user.call(method, edit)
        case "CreateSessionToken":
            asked = parse(v1.CreateSessionTokenRequest, body)
            await user.world(asked.name)
            ttl = SPECTATOR_TIME if asked.role == v1.ROLE_SPECTATOR else None
            return await user.call(method, v1.CreateSessionTokenRequest(name=asked.name, role=asked.role, ttl=ttl))
    if method not in ON_ONE_WORLD:
        raise ApiError("the player does not offer this method", "FORBIDDEN")
    request = parse(getattr(v1, f"{method}Request"), body)
    await user.world(request.name)
    return await user.call(method, request)


def _creation(user: Owner, asked: v1.CreateSessionRequest, settings: v1.Settings) -> v1.CreateSessionRequest:
    """Build the request from the fields that the page may choose.

    Settings and mode decide what a world costs, and labels outlive it, so the gateway sets those.
    """
    session = v1.Session(settings=settings, labels=user.labels)
    chosen = _only(asked.session, "image", "title", "prompt", "description", "perspective", "sound", "delivery")
    session.MergeFrom(chosen)
    return v1.CreateSessionRequest(session=session, request_id=asked.request_id)


def _fork(user: Owner, asked: v1.ForkSessionRequest) -> v1.ForkSessionRequest:
    request = v1.ForkSessionRequest(mode=v1.MODE_REAL_TIME, codec=v1.CODEC_H264, labels=user.labels)
    request.MergeFrom(_only(asked, "name", "chunk_count", "title", "request_id", "sound", "delivery", "seed"))
    return request


def _renaming(asked: v1.UpdateSessionRequest) -> v1.UpdateSessionRequest:
    """Labels say whose a world is, and max_duration what it may cost, so only the title may change."""
    if asked.update_mask.paths != ["title"]:
        raise ApiError("the page may change only a world's title", "FORBIDDEN")
    return v1.UpdateSessionRequest(session=_only(asked.session, "name", "title"), update_mask=asked.update_mask)


def _edit(asked: v1.SteerSessionRequest) -> v1.SteerSessionRequest:
    """The page sends all else on its stream, where it counts as the player's and not as the backend's.

    An edit can safely be repeated, so it goes without its request id, which could meet another visitor's.
    """
    if not asked.story.HasField("description"):
        raise ApiError("the page may steer a world only by editing its description", "FORBIDDEN")
    return v1.SteerSessionRequest(name=asked.name, story=_only(asked.story, "description"))


def _only(message: M, *names: str) -> M:
    return type(message)(**{field.name: value for field, value in message.ListFields() if field.name in names})
