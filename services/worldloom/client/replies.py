"""Turns the API's messages into the SDK's types."""

import dataclasses
from collections.abc import Container, Iterable, Mapping, MutableSequence
from datetime import UTC
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from worldloom import v1
from worldloom.client import event_types, requests, story_types, types
from worldloom.v1.descriptions import description_from
from worldloom.world.clock import VideoFormat
from worldloom.world.controls import Button
from worldloom.world.description import WorldDescription
from worldloom.world.geometry import Geometry
from worldloom.world.keys import KEY_NAMES
from worldloom.world.pose import Pose
from worldloom.world.settings import Settings
from worldloom.world.spec import Variant

_PERSPECTIVES = {value: name for name, value in requests.PERSPECTIVES.items()}


def session(message: v1.Session) -> types.Session:
    settings = _settings(message.settings)
    return _copy(
        types.Session,
        message,
        state=_choice(message, "state"),
        mode=_choice(message, "mode"),
        lossless=message.codec == v1.CODEC_H264_LOSSLESS,
        prompt=message.prompt.text or _prompt(message.prompt.structured),
        settings=settings,
        description=_description(message.description),
        delivery=_copy(VideoFormat, message.delivery).filled(settings),
        max_seconds=_seconds(message.max_duration) or None,
        parent=message.parent or None,
        play_time=_plain(message.play_time) if message.HasField("play_time") else None,
        flagged_chunk=message.flagged_chunk if message.HasField("flagged_chunk") else None,
    )


def model(message: v1.Model) -> types.Model:
    variants = {
        variant.name: Variant(_settings(variant.defaults), frozenset(variant.fixed_settings), variant.fingerprint)
        for variant in message.variants
    }
    capabilities, abilities = message.capabilities, message.capabilities.abilities
    return _copy(
        types.Model,
        capabilities,
        name=message.name,
        description=message.description,
        variants=variants,
        emulation=message.emulation,
        abilities={ability.name: ability.detail for ability in abilities if ability.available},
        missing={ability.name: ability.detail for ability in abilities if not ability.available},
        real_time_factor=message.real_time_factor,
        runtimes=_copies(types.Runtime, message.runtimes),
        keys=tuple(name for name, key in KEY_NAMES.items() if requests.KEYS[key] in capabilities.keys),
        perspectives=tuple(_PERSPECTIVES[one] for one in capabilities.perspectives if one in _PERSPECTIVES),
        buttons=_copies(Button, capabilities.buttons),
    )


def packet(message: v1.VideoPacket) -> types.Packet:
    audio, subtitles = _copies(types.AudioPacket, message.audio), _copies(story_types.Subtitle, message.subtitles)
    action, pose = _action(message.action), _copy(Pose, message.pose)
    return _copy(types.Packet, message, index=message.frame, audio=audio, subtitles=subtitles, action=action, pose=pose)


def world_state(message: v1.WorldState) -> story_types.WorldState:
    return _copy(
        story_types.WorldState,
        message,
        pose=_copy(Pose, message.pose),
        description=_description(message.description),
        events=tuple(map(_world_event, message.events)),
        facts=_copies(story_types.Fact, message.facts),
        subtitles=_copies(story_types.Subtitle, message.subtitles),
    )


def notice(message: v1.Notice) -> story_types.Notice | None:
    """Return None for a kind of notice that a later server has added."""
    if (kind := message.WhichOneof("kind")) is None:
        return None
    if kind == "told":
        return story_types.Told(sequence=message.sequence, entry=story_entry(message.told))
    return _copy(getattr(story_types, kind.title()), getattr(message, kind), sequence=message.sequence)


def story_entry(message: v1.StoryEntry) -> story_types.StoryEntry:
    return _copy(story_types.StoryEntry, message, kind=_choice(message, "kind"), author=_choice(message, "author"))


def session_event(message: v1.SessionEvent) -> event_types.SessionEvent | None:
    """Return None for a kind of event that a later server has added."""
    if (kind := message.WhichOneof("kind")) is None:
        return None
    details, given = getattr(message, kind), dict(vars(_copy(event_types.SessionEvent, message, kind=kind)))
    if kind == "story":
        return event_types.StoryChanged(entry=story_entry(details), **given)
    if kind == "created":
        given |= {"parent": details.parent or None}
    choices = {field.name: _choice(details, field.name) for field in details.DESCRIPTOR.fields if field.enum_type}
    return _copy(event_types.BY_KIND[kind], details, **given, **choices)


def state_change(message: v1.StateChange) -> types.StateChange:
    return _copy(types.StateChange, message, state=_choice(message, "state"))


def chunk_report(message: v1.ChunkReport) -> types.ChunkReport:
    seconds = {name: _seconds(getattr(message.timings, name)) for name in v1.ChunkTimings.DESCRIPTOR.fields_by_name}
    return _copy(types.ChunkReport, message, actions=tuple(map(_action, message.actions)), seconds=seconds)


def token(message: v1.SessionToken) -> types.Token:
    return _copy(types.Token, message, scopes=scopes(message.scopes))


def scopes(values: Container[int]) -> tuple[str, ...]:
    return tuple(name for name, value in requests.SCOPES.items() if value in values)


def thumbnail(message: v1.Thumbnail) -> types.Thumbnail:
    result = types.Thumbnail(message.jpeg)
    result.width, result.height = message.width, message.height
    result.frame = message.frame if message.HasField("frame") else None
    return result


def erasure(message: v1.EraseSessionsResponse) -> types.Erasure:
    return _copy(types.Erasure, message)


def usage_record(message: v1.UsageRecord) -> types.UsageRecord:
    return _copy(types.UsageRecord, message)


def worker(message: v1.Worker) -> types.Worker:
    runtime = _copy(types.Runtime, message.runtime) if message.HasField("runtime") else None
    return _copy(types.Worker, message, stage=_choice(message, "stage"), runtime=runtime)


def _description(message: v1.WorldDescription) -> WorldDescription:
    description = description_from(message)
    subjects = (
        story_types.SecretCharacter(**vars(subject)) if sent.has_persona and not sent.persona else subject
        for subject, sent in zip(description.subjects, message.subjects, strict=True)
    )
    return dataclasses.replace(description, subjects=tuple(subjects))


def _world_event(message: v1.Event) -> story_types.WorldEvent:
    seconds = _seconds(message.duration) or None
    return _copy(story_types.WorldEvent, message, seconds=seconds, author=_choice(message, "author"))


def _action(message: v1.Action) -> types.Action:
    return _copy(types.Action, message, perspective=_PERSPECTIVES.get(message.perspective))


def _settings(message: v1.Settings) -> Settings:
    return _copy(Settings, message, geometry=_copy(Geometry, message.geometry))


def _prompt(message: v1.StructuredPrompt) -> types.Prompt:
    return types.Prompt(**{field.name: value for field, value in message.ListFields()})


def _copy(kind: Any, message: Any, /, **given: Any) -> Any:
    """Make a dataclass with the fields given, and the rest as the message has them, converted to Python's types."""
    names = (field.name for field in dataclasses.fields(kind) if field.name not in given)
    return kind(**{name: _plain(getattr(message, name)) for name in names}, **given)


def _copies(kind: Any, messages: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(_copy(kind, message) for message in messages)


def _plain(value: Any) -> Any:
    if isinstance(value, Duration):
        return _seconds(value)
    if isinstance(value, Timestamp):
        return value.ToDatetime(UTC)
    return dict(value) if isinstance(value, Mapping) else tuple(value) if isinstance(value, MutableSequence) else value


def _choice(message: Any, field: str) -> str:
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    prefix = values[0].name.removesuffix("UNSPECIFIED")
    return values.get(getattr(message, field), values[0]).name.removeprefix(prefix).lower()


def _seconds(duration: Duration) -> float:
    return duration.seconds + duration.nanos / 1e9
