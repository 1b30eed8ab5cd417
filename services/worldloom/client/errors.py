"""The errors that a call can raise, and how they are read from a gRPC status."""

import grpc
from google.rpc import error_details_pb2, status_pb2

from worldloom.world.errors import InputError, WorldloomError


class ApiError(WorldloomError):
    """The server refused or did not answer. `reason` is stable, and `retry_after` is in seconds."""

    def __init__(self, message: str, reason: str = "", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry_after = retry_after


class InvalidRequestError(ApiError, InputError):
    """The request is wrong or out of range."""


class NotFoundError(ApiError):
    """There is no such session or model for this tenant."""


class AccessError(ApiError):
    """The key or token is missing, has expired, or does not allow this."""


class StateError(ApiError):
    """The session's state does not allow this, it was rewound, or another player took over."""


class CapacityError(ApiError):
    """The fleet is full or a quota is used up."""


class UnavailableError(ApiError):
    """No address could serve the call in time."""


class EjectedError(AccessError):
    """The backend has ejected the player. Only a token that is issued afterwards can play again."""


class ModerationError(InvalidRequestError):
    """Moderation has flagged an input or a frame."""

    categories: tuple[str, ...] = ()  # the endpoint's names for what it found; empty for an input on a stream


class ModerationUnavailableError(UnavailableError):
    """The moderation endpoint gave no usable answer, so the input was not taken. It may pass later."""


class CursorExpiredError(InvalidRequestError):
    """The events after this cursor are no longer kept. Watch again without one, to get the present state."""


_BY_CODE: dict[grpc.StatusCode, type[ApiError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequestError,
    grpc.StatusCode.OUT_OF_RANGE: InvalidRequestError,
    grpc.StatusCode.NOT_FOUND: NotFoundError,
    grpc.StatusCode.UNAUTHENTICATED: AccessError,
    grpc.StatusCode.PERMISSION_DENIED: AccessError,
    grpc.StatusCode.FAILED_PRECONDITION: StateError,
    grpc.StatusCode.ABORTED: StateError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: CapacityError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: UnavailableError,
}
_BY_REASON: dict[str, type[ApiError]] = {
    "INVALID_ARGUMENT": InvalidRequestError,
    "FORBIDDEN": AccessError,
    "ABILITY_MISSING": StateError,
    "STORY_FULL": CapacityError,
    "OUT_OF_MEMORY": CapacityError,
    "NO_WORKERS": UnavailableError,
    "EJECTED": EjectedError,
    "MODERATION_REFUSED": ModerationError,
    "MODERATION_UNAVAILABLE": ModerationUnavailableError,
    "CURSOR_EXPIRED": CursorExpiredError,
}
# How a cut connection shows when a proxy resets the stream or a write meets the cut.
_TRANSPORT_CODES = (grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL)


def api_error(error: grpc.RpcError) -> ApiError:
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                detail.Unpack(info)
                detail.Unpack(retry)
    kind = _BY_REASON.get(info.reason) or _BY_CODE.get(error.code(), ApiError)
    if not info.reason and error.code() in _TRANSPORT_CODES:
        kind = UnavailableError
    retry_after = retry.retry_delay.ToTimedelta().total_seconds() if retry.HasField("retry_delay") else None
    result = kind(error.details() or error.code().name, info.reason, retry_after)
    if isinstance(result, ModerationError):
        result.categories = tuple(filter(None, info.metadata.get("categories", "").split(",")))
    return result


def is_outage(error: Exception) -> bool:
    """Whether the SDK tries again. It does not wait for moderation, since an input that comes minutes late is wrong."""
    return isinstance(error, UnavailableError) and not isinstance(error, ModerationUnavailableError)


def refusal(reason: str, message: str) -> ApiError:
    """Return the error for one refused input, on a stream that goes on."""
    return _BY_REASON.get(reason, ApiError)(message, reason)
