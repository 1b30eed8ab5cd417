"""Page sizes and tokens. A token names the last item, so writes between two pages skip and repeat nothing."""

import base64
from typing import TypeVar

from worldloom.journal.envelope import seal, unseal
from worldloom.journal.errors import JournalError
from worldloom.world.errors import InputError

DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 50, 500
Position = TypeVar("Position")


def clamp(page_size: int) -> int:
    if page_size < 0:
        raise InputError(f"page_size must not be negative, not {page_size}")
    return min(page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)


def write_token(position: object, query: object) -> str:
    return base64.urlsafe_b64encode(seal(position, repr(query))).decode()


def read_token(token: str, query: object, kind: type[Position]) -> Position:
    try:
        return unseal(base64.urlsafe_b64decode(token), repr(query), kind)
    except (ValueError, JournalError) as error:
        raise InputError("page_token is not from this listing; start again without one") from error
