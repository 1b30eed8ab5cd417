"""Checks of what a caller passes, so that a wrong type or value is an InputError that names the argument."""

import inspect
import math
import numbers
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeVar

from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

Function = TypeVar("Function", bound=Callable[..., object])


def wrong(name: str, wanted: str, value: object) -> InputError:
    return InputError(f"{name} must be {wanted}, not {quoted(value)}")


def is_bool(value: Any) -> bool:
    """Whether a value is Python's or NumPy's True or False."""
    return isinstance(value, bool) or (str(getattr(value, "dtype", "")) == "bool" and value.ndim == 0)


def text(name: str, value: object) -> str:
    """Check that a value is text. Two surrogates that make a pair, as JSON writes an emoji, become one character."""
    if not isinstance(value, str):
        raise wrong(name, "text", value)
    try:
        return value.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise InputError(
            f"{name} holds half of a character (a lone surrogate): {quoted(value)}; it was probably cut inside an "
            "emoji, or read with the wrong encoding"
        ) from None


def as_text(name: str, value: object) -> str:
    """Take a number, a UUID or a path as text too, since labels and ids often are one."""
    printable = isinstance(value, numbers.Real | uuid.UUID | PurePath) or is_bool(value)
    return text(name, str(value) if printable else value)


def number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    """Check that a value is a number in range: Python's, NumPy's or any other that `float` takes, but not text."""
    try:
        result = float(value) if hasattr(value, "__float__") and getattr(value, "ndim", 0) == 0 else math.nan
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not least <= result <= most:
        limits = f" from {least:g} to {most:g}" if most < math.inf else f" from {least:g}" if least > -math.inf else ""
        raise wrong(name, f"a number{limits}", value)
    return result


def count(name: str, value: Any, most: float = 2**62) -> int:
    if not (result := number(name, value)).is_integer() or not 0 <= result <= most:
        raise wrong(name, "a whole number from 0", value)
    return int(value if isinstance(value, numbers.Integral) else result)


def flag(name: str, value: object) -> bool:
    if not (value is None or ((isinstance(value, numbers.Real) or is_bool(value)) and value in (0, 1))):
        raise wrong(name, "True or False", value)
    return bool(value)


def items(name: str, wanted: str, value: Any) -> list[Any]:
    if not isinstance(value, Iterable) or isinstance(value, Mapping) or getattr(value, "ndim", 1) == 0:
        raise wrong(name, wanted, value)
    return list(value)


def path(name: str, value: Any) -> Path:
    try:
        if b"\0" not in (encoded := os.fsencode(value)):
            return Path(os.fsdecode(encoded)).expanduser()
    except (TypeError, ValueError, RuntimeError):
        pass
    raise wrong(name, "a file's path", value)


def callback(name: str, function: Function | None, *parameters: str) -> Function | None:
    if function is None:
        return None
    try:
        if not inspect.iscoroutinefunction(function):
            inspect.signature(function).bind(*parameters)
            return function
    except ValueError:  # Some built-in functions have no signature to check.
        return function
    except TypeError:
        pass
    raise wrong(name, f"a plain function of ({', '.join(parameters)})", function)
