"""From what a caller writes to the API's messages."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from worldloom import v1
from worldloom.client.sources import opened
from worldloom.client.types import Action, Prompt, Session
from worldloom.media.audio_files import MAX_BYTES as MAX_AUDIO_BYTES
from worldloom.v1.descriptions import description_message
from worldloom.world.clock import VideoFormat
from worldloom.world.description import WorldDescription, read_description
from worldloom.world.description_file import load_description, tidy_description
from worldloom.world.errors import InputError
from worldloom.world.keys import parse_held_keys, parse_keys
from worldloom.world.prompt import check_prompt
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings

DescriptionSource = WorldDescription | Mapping[str, Any] | str | os.PathLike[str]
Actions = str | Action | Sequence[str | Action]

MODES = {"real_time": v1.MODE_REAL_TIME, "stepped": v1.MODE_STEPPED}
ROLES = {"player": v1.ROLE_PLAYER, "spectator": v1.ROLE_SPECTATOR}
FITS = {"crop": v1.IMAGE_FIT_CROP, "stretch": v1.IMAGE_FIT_STRETCH}
PERSPECTIVES = {"fps": v1.PERSPECTIVE_FIRST_PERSON, "tps": v1.PERSPECTIVE_THIRD_PERSON}
CODECS = {False: v1.CODEC_H264, True: v1.CODEC_H264_LOSSLESS}
_KEYS = {
    "w": v1.KEY_FORWARD,
    "s": v1.KEY_BACK,
    "a": v1.KEY_LEFT,
    "d": v1.KEY_RIGHT,
    "up": v1.KEY_LOOK_UP,
    "down": v1.KEY_LOOK_DOWN,
    "left": v1.KEY_LOOK_LEFT,
    "right": v1.KEY_LOOK_RIGHT,
    "space": v1.KEY_JUMP,
}


def choose(name: str, choices: Mapping[Any, Any], value: object) -> Any:
    """None stays None, which leaves the field unset."""
    if value is not None and value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {quoted(value)}")
    return choices.get(value)


def session_name(session: Session | str) -> str:
    name = session.name if isinstance(session, Session) else session.strip()
    return resource_name("sessions", name)


def resource_name(collection: str, name: str) -> str:
    return f"{collection}/{name.removeprefix(f'{collection}/')}"


def prompt(value: str | Prompt) -> v1.Prompt:
    if isinstance(value, str):
        check_prompt(value)
        return message("prompt", v1.Prompt, text=value)
    return v1.Prompt(structured=message("prompt", v1.StructuredPrompt, **vars(value)))


def description(source: DescriptionSource) -> v1.WorldDescription:
    if isinstance(source, WorldDescription):
        return description_message(read_description(source))
    return description_message(tidy_description(source) if isinstance(source, Mapping) else load_description(source))


def recording(source: str | os.PathLike[str] | bytes) -> bytes:
    if not isinstance(source, bytes):
        with opened(source) as file:
            source = file.read(MAX_AUDIO_BYTES + 1)
    if len(source) > MAX_AUDIO_BYTES:
        raise InputError(f"the recording is over the limit of {MAX_AUDIO_BYTES // 2**20} MiB; shorten it")
    return source


def delivery(value: str | VideoFormat | None) -> v1.Delivery | None:
    return None if value is None else message("delivery", v1.Delivery, **vars(video_format(value)))


def video_format(value: str | VideoFormat) -> VideoFormat:
    if isinstance(value, VideoFormat):
        return value
    match = re.fullmatch(r"(?:([0-9]{1,5})[x×]([0-9]{1,5}))?(?:@([0-9]{1,3}))?", "".join(value.lower().split()))
    if not (match and match[0]):
        raise InputError(f"a delivery is written like 1280x720@24, 1280x720 or @24, not {quoted(value)}")
    return VideoFormat(*map(int, match.groups("0")))


def settings(chosen: Mapping[str, Any]) -> v1.Settings:
    known = v1.Settings.DESCRIPTOR.fields_by_name
    merged = v1.Settings()
    for name, value in chosen.items():
        if name not in known:
            raise InputError(f"{name!r} is not a setting; choose from: {', '.join(known)}")
        merged.MergeFrom(message(name, v1.Settings, **{name: value}))
    return merged


def duration(seconds: float | None) -> Any:
    if seconds is not None and not 0 < seconds < 10**10:
        raise InputError(f"a length of time must be a positive number of seconds, not {seconds}")
    return None if seconds is None else timedelta(seconds=seconds)


def timestamp(time: datetime | None) -> Any:
    """A time without a zone is local, as elsewhere in Python."""
    return time and time.astimezone()


def held_keys(keys: Sequence[str]) -> list[Any]:
    names = [key.strip().lower() for entry in keys for key in entry.split("+")]
    parts = [part for name in names for part in (name if name in ("wa", "wd", "sa", "sd") else [name])]
    return [choose("a key", _KEYS, part) for part in dict.fromkeys(parts) if part not in ("", "none")]


def chunks(actions: Actions, world: Settings) -> list[list[v1.Action]]:
    """One action, or keys without a count, stands for a whole chunk."""
    length = world.chunk_length
    if isinstance(actions, str) and "-" in actions:
        actions = [keys for keys, count in parse_held_keys(actions) for _ in range(count)]
    elif isinstance(actions, str | Action):
        actions = [actions] * length
    if not actions or len(actions) % length:
        raise InputError(f"{len(actions)} latent frames are not a whole number of chunks; give a multiple of {length}")
    messages = [_action(action, world) for action in actions]
    return [messages[start : start + length] for start in range(0, len(messages), length)]


def _action(action: str | Action, world: Settings) -> v1.Action:
    if isinstance(action, str):
        parsed = parse_keys(action, "fps", world.yaw_speed, world.pitch_speed)
        return message("action", v1.Action, **vars(parsed) | {"perspective": None})
    if action.forward not in (-1, 0, 1) or action.lateral not in (-1, 0, 1):
        raise InputError(f"forward and lateral must be -1, 0 or 1, not {action.forward} and {action.lateral}")
    if not (abs(action.yaw) <= 180 and abs(action.pitch) <= 180):
        raise InputError(f"yaw and pitch must be from -180 to 180 degrees, not {action.yaw} and {action.pitch}")
    perspective = choose("perspective", PERSPECTIVES, action.perspective)
    return message("action", v1.Action, **vars(action) | {"perspective": perspective})


def message(name: str, kind: Any, /, **fields: Any) -> Any:
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} has a value of the wrong type or range ({error})") from error
