"""Checks of single fields of a request. Each error names the field."""

from collections.abc import Mapping
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp
from yarl import URL

from worldloom.world.errors import InputError
from worldloom.world.story import MAX_SECONDS

Name = TypeVar("Name")

MAX_REQUEST_ID = 128
MIN_BITRATE, MAX_BITRATE = 10_000, 100_000_000


def choice(field: str, names: Mapping[Name, int], value: int) -> Name | None:
    """An enum's value by our name for it, or None if it is unspecified."""
    for name, known in names.items():
        if known == value:
            return name
    if value:
        raise InputError(f"{field} has the unknown value {value}")
    return None


def within(field: str, value: float, low: float, high: float) -> Any:
    if not low <= value <= high:  # which also refuses NaN
        raise InputError(f"{field} must be from {low:,} to {high:,}, not {value}")
    return value


def request_id(text: str) -> str:
    within("the length of request_id", len(text), 0, MAX_REQUEST_ID)
    return text


def seconds(field: str, span: Duration) -> float:
    value = as_seconds(span)
    if not 0 < value <= MAX_SECONDS:
        raise InputError(f"{field} must be positive and at most {MAX_SECONDS:,} seconds, not {value}")
    return value


def bitrate(bits_per_second: int) -> int:
    return within("the bitrate", bits_per_second, MIN_BITRATE, MAX_BITRATE)


def as_seconds(span: Duration | Timestamp) -> float:
    return span.seconds + span.nanos / 1e9


def http_url(field: str, text: str) -> URL:
    try:
        if (url := URL(text)).scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise InputError(f"{field} must be an http:// or https:// address")
