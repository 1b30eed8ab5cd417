"""Checks what a caller passes, and turns it into the API's messages."""

import dataclasses
import numbers
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from worldloom import v1
from worldloom.client import arguments
from worldloom.client.arguments import wrong
from worldloom.client.sources import FileSource, opened, read_at_most
from worldloom.client.types import Action, Prompt, Session
from worldloom.inputs.limits import MAX_RECORDING_BYTES
from worldloom.world.action import Action as WorldAction
from worldloom.world.clock import VideoFormat
from worldloom.world.controls import ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.keys import keys_and_buttons, parse_held_keys, parse_keys
from worldloom.world.prompt import check_prompt
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings

Actions = str | Action | Sequence[str | Action]

MODES = {"real_time": v1.MODE_REAL_TIME, "stepped": v1.MODE_STEPPED}
ROLES = {"player": v1.ROLE_PLAYER, "spectator": v1.ROLE_SPECTATOR}
FITS = {"crop": v1.IMAGE_FIT_CROP, "stretch": v1.IMAGE_FIT_STRETCH}
PERSPECTIVES = {"fps": v1.PERSPECTIVE_FIRST_PERSON, "tps": v1.PERSPECTIVE_THIRD_PERSON}
ORDERS = {"last_created": v1.SESSION_ORDER_LAST_CREATED, "last_played": v1.SESSION_ORDER_LAST_PLAYED}
SCOPES = {name.removeprefix("TOKEN_SCOPE_").lower(): value for name, value in v1.TokenScope.items() if value}
KEYS = {name.removeprefix("KEY_").lower(): value for name, value in v1.Key.items()}


def choose(name: str, choices: Mapping[Any, Any], value: object) -> Any:
    """Return the API's value for a choice. None stays None, which leaves the field unset."""
    if value is not None and not (isinstance(value, str | int) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {quoted(value)}")
    return choices.get(value)


def session_name(session: Session | str) -> str:
    if not isinstance(session, Session | str):
        raise wrong("session", "a Session or its name", session)
    return resource_name("sessions", session.name if isinstance(session, Session) else session.strip())


def resource_name(collection: str, name: str) -> str:
    name = arguments.text(f"a {collection.removesuffix('s')}'s name", name)
    return f"{collection}/{name.removeprefix(f'{collection}/')}"


def request_id(value: object) -> str:
    return ("" if value is None else arguments.as_text("request_id", value)) or str(uuid.uuid4())


def labels(value: Mapping[str, Any] | None) -> dict[str, str]:
    if not isinstance(value, Mapping | None):
        raise wrong("labels", "a dict", value)
    return {
        arguments.as_text("a label's key", key): arguments.as_text(f"the label {quoted(key)}", label)
        for key, label in (value or {}).items()
    }


def scopes(names: Iterable[str] | None) -> list[Any]:
    if names is None:
        return []
    listed = [names] if isinstance(names, str) else arguments.items("scopes", "a list of names", names)
    if not listed:  # The API reads no scopes as all of them.
        raise InputError("scopes is empty; name at least one, leave it out for all, or make a spectator's token")
    return [choose("a scope", SCOPES, arguments.text("a scope", name)) for name in listed]


def codec(lossless: object) -> Any:
    return v1.CODEC_H264_LOSSLESS if arguments.flag("lossless", lossless) else v1.CODEC_H264


def prompt(value: str | Prompt) -> v1.Prompt:
    if isinstance(value, str):
        check_prompt(value)
        return message(v1.Prompt, text=value)
    if not isinstance(value, Prompt):
        raise wrong("prompt", "text or a Prompt", value)
    return v1.Prompt(structured=message(v1.StructuredPrompt, **vars(value)))


def recording(source: FileSource) -> bytes:
    with opened(source) as file:
        data = read_at_most(file, MAX_RECORDING_BYTES + 1)
    if len(data) > MAX_RECORDING_BYTES:
        raise InputError(f"the recording is over the limit of {MAX_RECORDING_BYTES // 2**20} MiB; shorten it")
    return data


def delivery(value: str | VideoFormat | None) -> v1.Delivery | None:
    return None if value is None else message(v1.Delivery, **vars(video_format(value)))


def video_format(value: str | VideoFormat) -> VideoFormat:
    if isinstance(value, VideoFormat):
        return value
    written = "".join(value.lower().split()) if isinstance(value, str) else ""
    match = re.fullmatch(r"(?:([0-9]{1,5})[x×]([0-9]{1,5}))?(?:@([0-9]{1,3}))?", written)
    if not (match and match[0]):
        raise InputError(f"a delivery is written like 1280x720@24, 1280x720 or @24, not {quoted(value)}")
    return VideoFormat(*map(int, match.groups("0")))


def settings(chosen: Mapping[str, Any]) -> v1.Settings:
    known = v1.Settings.DESCRIPTOR.fields_by_name
    for name in chosen:
        if name not in known:
            raise InputError(f"{name!r} is not a setting; choose from: {', '.join(known)}")
    return message(v1.Settings, **{**chosen, "geometry": None})  # The geometry is the model's to choose.


def duration(name: str, value: float | timedelta | None, may_be_zero: bool = False) -> Duration | None:
    if value is None:
        return None
    seconds = value.total_seconds() if isinstance(value, timedelta) else arguments.number(name, value)
    if not (0 < seconds < 10**10 or (may_be_zero and seconds == 0)):
        raise wrong(name, "a positive number of seconds", value)
    if not seconds:
        return None
    (result := Duration()).FromTimedelta(timedelta(seconds=seconds))  # Early protobuf 5 takes no timedelta in a field.
    return result


def timestamp(name: str, time: date | None) -> Timestamp | None:
    """A time without a zone is local, as elsewhere in Python. A date is its first moment."""
    if time is None:
        return None
    if not (isinstance(time, date) and 1 < time.year < 9999):
        raise wrong(name, "a datetime in the years 2 to 9998", time)
    moment = time if isinstance(time, datetime) else datetime(time.year, time.month, time.day)
    (result := Timestamp()).FromDatetime(moment.astimezone(UTC))
    return result


def held_keys(keys: Sequence[str], controls: ControlSpec | None = None) -> list[Any]:
    """Return the API's value for each key, followed by the names of the model's own buttons."""
    names = [key.strip().lower() for entry in keys for key in arguments.text("a key", entry).split("+")]
    held, buttons = keys_and_buttons([name for name in names if name not in ("", "none")], controls)
    return [*(KEYS[key] for key in held), *buttons]


def perspective(value: object, controls: ControlSpec | None) -> Any:
    return choose("perspective", {name: PERSPECTIVES[name] for name in (controls or ControlSpec()).perspectives}, value)


def chunks(actions: Actions, world: Settings, controls: ControlSpec | None) -> list[list[v1.Action]]:
    """Split actions into whole chunks. One action, or keys without a count, stands for a whole chunk."""
    length = world.chunk_length
    if isinstance(actions, str) and "-" in actions:
        actions = [keys for keys, count in parse_held_keys(actions) for _ in range(count)]
    elif isinstance(actions, str | Action):
        actions = [actions] * length
    actions = arguments.items("actions", "keys such as 'w+right-8', an Action, or a list of those", actions)
    if not actions or len(actions) % length:
        raise InputError(f"{len(actions)} latent frames are not a whole number of chunks; give a multiple of {length}")
    messages = [_action(action, world, controls) for action in actions]
    return [messages[start : start + length] for start in range(0, len(messages), length)]


def _action(action: str | Action, world: Settings, controls: ControlSpec | None) -> v1.Action:
    if isinstance(action, str):
        parsed = vars(parse_keys(action, "fps", world.yaw_speed, world.pitch_speed, controls))
        return v1.Action(**{**parsed, "perspective": v1.PERSPECTIVE_UNSPECIFIED})
    if not isinstance(action, Action):
        raise wrong("an action", "keys such as 'w+right', or an Action", action)
    buttons = [action.buttons] if isinstance(action.buttons, str) else action.buttons
    checked = WorldAction(
        forward=_direction("forward", action.forward),
        lateral=_direction("lateral", action.lateral),
        yaw=arguments.number("yaw", action.yaw, -180, 180),
        pitch=arguments.number("pitch", action.pitch, -180, 180),
        jump=arguments.flag("jump", action.jump),
        buttons=tuple(arguments.text("a button", name) for name in arguments.items("buttons", "names", buttons)),
    )
    if controls:
        controls.check(dataclasses.replace(checked, perspective=controls.perspectives[0]))
    return v1.Action(**vars(checked) | {"perspective": perspective(action.perspective, controls)})


def _direction(name: str, value: object) -> int:
    if (direction := arguments.number(name, value)) not in (-1, 0, 1):
        raise wrong(name, "-1, 0 or 1", value)
    return int(direction)


def message(kind: Any, /, **fields: Any) -> Any:
    """Make a message of this kind, or raise an InputError that names the field at fault. None leaves a field unset."""
    result = kind()
    for name, value in fields.items():
        if value is not None:
            result.MergeFrom(_with_field(kind, name, value))
    return result


def _is_whole_float(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, numbers.Rational) and float(value).is_integer()


def _with_field(kind: Any, name: str, value: Any) -> Any:
    field = kind.DESCRIPTOR.fields_by_name[name]
    if field.type == field.TYPE_STRING:
        value = arguments.text(name, value)
    elif field.type == field.TYPE_BOOL:
        value = arguments.flag(name, value)
    elif arguments.is_bool(value):
        raise wrong(name, "a number", value)
    elif _is_whole_float(value) and field.type != field.TYPE_DOUBLE:
        value = int(value)
    try:
        return kind(**{name: value})
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} has a value of the wrong type or range: {quoted(value)} ({error})") from error
