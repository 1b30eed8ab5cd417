"""How the API refuses: a status code, a stable reason, and perhaps a time to come back."""

import enum
import errno
import logging
from datetime import timedelta
from typing import NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc import StatusCode

from worldloom.access import errors as access
from worldloom.contract.errors import Code, StageError
from worldloom.journal import errors as journal
from worldloom.router import metrics
from worldloom.v1.limits import ERROR_DOMAIN
from worldloom.world.errors import InputError, WorldloomError

log = logging.getLogger(__name__)


class Reason(enum.Enum):
    """Why a call was refused. Each has a status code and, if a retry can help, the seconds to wait.

    The names are part of the API.
    """

    INVALID_ARGUMENT = enum.auto(), StatusCode.INVALID_ARGUMENT
    OUT_OF_RANGE = enum.auto(), StatusCode.OUT_OF_RANGE
    SESSION_NOT_FOUND = enum.auto(), StatusCode.NOT_FOUND
    MODEL_NOT_FOUND = enum.auto(), StatusCode.NOT_FOUND
    WORKER_NOT_FOUND = enum.auto(), StatusCode.NOT_FOUND
    UNAUTHENTICATED = enum.auto(), StatusCode.UNAUTHENTICATED
    FORBIDDEN = enum.auto(), StatusCode.PERMISSION_DENIED
    EJECTED = enum.auto(), StatusCode.PERMISSION_DENIED
    MODERATION_REFUSED = enum.auto(), StatusCode.INVALID_ARGUMENT
    CURSOR_EXPIRED = enum.auto(), StatusCode.OUT_OF_RANGE
    REPLACED = enum.auto(), StatusCode.ABORTED
    REWOUND = enum.auto(), StatusCode.ABORTED
    STEP_CONFLICT = enum.auto(), StatusCode.FAILED_PRECONDITION
    SESSION_FINISHED = enum.auto(), StatusCode.FAILED_PRECONDITION
    NO_MATCHING_WORKER = enum.auto(), StatusCode.FAILED_PRECONDITION
    ABILITY_MISSING = enum.auto(), StatusCode.FAILED_PRECONDITION
    STORY_FULL = enum.auto(), StatusCode.RESOURCE_EXHAUSTED, 1
    NEWER_FORMAT = enum.auto(), StatusCode.FAILED_PRECONDITION
    FLEET_FULL = enum.auto(), StatusCode.RESOURCE_EXHAUSTED, 5
    ADMISSION_STOPPED = enum.auto(), StatusCode.RESOURCE_EXHAUSTED, 30
    OVER_QUOTA = enum.auto(), StatusCode.RESOURCE_EXHAUSTED, 10
    OUT_OF_MEMORY = enum.auto(), StatusCode.RESOURCE_EXHAUSTED, 10
    STORAGE_FULL = enum.auto(), StatusCode.RESOURCE_EXHAUSTED, 30
    SERVER_STOPPING = enum.auto(), StatusCode.UNAVAILABLE, 0
    SLOW_READER = enum.auto(), StatusCode.UNAVAILABLE, 1
    LEASE_LOST = enum.auto(), StatusCode.UNAVAILABLE, 0
    NO_WORKERS = enum.auto(), StatusCode.UNAVAILABLE, 1
    JOURNAL_UNAVAILABLE = enum.auto(), StatusCode.UNAVAILABLE, 1
    MODERATION_UNAVAILABLE = enum.auto(), StatusCode.UNAVAILABLE, 1
    CORRUPT_RECORD = enum.auto(), StatusCode.DATA_LOSS
    STAGE_FAILED = enum.auto(), StatusCode.INTERNAL
    INTERNAL = enum.auto(), StatusCode.INTERNAL

    def __init__(self, _: object, code: StatusCode, retry_seconds: float | None = None) -> None:
        self.code = code
        self.retry_seconds = retry_seconds


for _reason in Reason:  # A series that appears with its first event has no rate.
    metrics.ERRORS.labels(_reason.name)


class WorkerHung(StageError):
    """A worker was silent for longer than the call's timeout."""


class WorkerAbsent(StageError):
    """The worker was already known to be away, so nothing was asked of it."""


class RpcError(WorldloomError):
    """A refusal as the caller gets it."""

    def __init__(self, reason: Reason, message: str, **metadata: object) -> None:
        super().__init__(message)
        self.reason = reason
        self.metadata = {key: str(value) for key, value in metadata.items()}


_REASONS: dict[type[Exception], Reason] = {
    InputError: Reason.INVALID_ARGUMENT,
    access.Unauthenticated: Reason.UNAUTHENTICATED,
    access.Forbidden: Reason.FORBIDDEN,
    access.Ejected: Reason.EJECTED,
    journal.Flagged: Reason.MODERATION_REFUSED,
    journal.CursorExpired: Reason.CURSOR_EXPIRED,
    journal.NotFound: Reason.SESSION_NOT_FOUND,
    journal.Fenced: Reason.REPLACED,
    journal.Conflict: Reason.REPLACED,
    journal.Rewound: Reason.REWOUND,
    journal.OverQuota: Reason.OVER_QUOTA,
    journal.QueueFull: Reason.FLEET_FULL,
    journal.Full: Reason.STORAGE_FULL,
    journal.NewerFormat: Reason.NEWER_FORMAT,
}
_STAGE_REASONS = {
    Code.INVALID: Reason.INVALID_ARGUMENT,
    Code.MISSING: Reason.ABILITY_MISSING,
    Code.OUT_OF_MEMORY: Reason.OUT_OF_MEMORY,
    Code.UNAVAILABLE: Reason.NO_WORKERS,
}


def explain(error: BaseException) -> RpcError:
    """What the caller is told. Details of the installation go to the log instead."""
    match error:
        case RpcError():
            return error
        case journal.Corrupt(chunk=int(chunk)):
            cure = f"rewind or fork the session to a chunk_count of at most {chunk}"
            return RpcError(Reason.CORRUPT_RECORD, f"the record of chunk {chunk} is damaged; {cure}", chunk=chunk)
        case journal.Corrupt():
            return RpcError(Reason.CORRUPT_RECORD, str(error))
        case journal.Unavailable():
            log.warning("the journal is unavailable: %s", error)
            return RpcError(Reason.JOURNAL_UNAVAILABLE, "the server cannot reach its journal; try again")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return RpcError(Reason.STORAGE_FULL, "the server's disk is full")
        case StageError():
            return RpcError(_STAGE_REASONS.get(error.reason, Reason.STAGE_FAILED), str(error))
    for kind, reason in _REASONS.items():
        if isinstance(error, kind):
            return RpcError(reason, str(error))
    log.error("unexpected error", exc_info=error)
    return RpcError(Reason.INTERNAL, "the server failed unexpectedly; its log has the cause")


async def refuse(context: grpc.aio.ServicerContext, error: BaseException) -> NoReturn:
    refusal = explain(error)
    reason, message = refusal.reason, str(refusal)[:1000]  # trailers have a small limit
    metrics.ERRORS.labels(reason.name).inc()
    status = status_pb2.Status(code=reason.code.value[0], message=message)
    info = error_details_pb2.ErrorInfo(reason=reason.name, domain=ERROR_DOMAIN, metadata=refusal.metadata)
    status.details.add().Pack(info)
    if reason.retry_seconds is not None:
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=timedelta(seconds=reason.retry_seconds)))
    await context.abort(reason.code, message, (("grpc-status-details-bin", status.SerializeToString()),))
    raise AssertionError("abort returned")


def setback_reason(refusal: RpcError, otherwise: str) -> str:
    """The reason of the Setback for work that has failed. What moderation has held back is told apart."""
    moderated = refusal.reason in (Reason.MODERATION_REFUSED, Reason.MODERATION_UNAVAILABLE)
    return refusal.reason.name if moderated else otherwise


def stopping() -> RpcError:
    return RpcError(Reason.SERVER_STOPPING, "this server is stopping; connect again, to any replica")


def replaced() -> RpcError:
    return RpcError(Reason.REPLACED, "another player has attached to the session")


def drop_tracebacks(error: BaseException | None) -> None:
    """Tracebacks hold whatever file was being read, in cycles that would stay until the next full collection."""
    while error:
        error.__traceback__ = None
        error = error.__cause__ or error.__context__
