"""From the API's messages to the SDK's types."""

import dataclasses
from datetime import UTC
from typing import Any

from worldloom import v1
from worldloom.client import story_types, types
from worldloom.v1.descriptions import description_from
from worldloom.world.action import Perspective
from worldloom.world.clock import VideoFormat
from worldloom.world.geometry import Geometry
from worldloom.world.pose import Pose
from worldloom.world.settings import Settings
from worldloom.world.spec import Variant

_PERSPECTIVES: dict[int, Perspective] = {v1.PERSPECTIVE_FIRST_PERSON: "fps", v1.PERSPECTIVE_THIRD_PERSON: "tps"}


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
        description=description_from(message.description),
        delivery=_copy(VideoFormat, message.delivery).filled(settings),
        labels=dict(message.labels),
        max_seconds=_seconds(message.max_duration) or None,
        parent=message.parent or None,
        create_time=message.create_time.ToDatetime(UTC),
        update_time=message.update_time.ToDatetime(UTC),
    )


def model(message: v1.Model) -> types.Model:
    variants = {
        variant.name: Variant(_settings(variant.defaults), frozenset(variant.fixed_settings), variant.fingerprint)
        for variant in message.variants
    }
    abilities = message.capabilities.abilities
    return _copy(
        types.Model,
        message.capabilities,
        name=message.name,
        description=message.description,
        variants=variants,
        emulation=message.emulation,
        abilities={ability.name: ability.detail for ability in abilities if ability.available},
        missing={ability.name: ability.detail for ability in abilities if not ability.available},
        voices=tuple(message.capabilities.voices),
        real_time_factor=message.real_time_factor,
        runtimes=tuple(_copy(types.Runtime, runtime) for runtime in message.runtimes),
    )


def packet(message: v1.VideoPacket) -> types.Packet:
    audio = (
        types.AudioPacket(index=one.index, timestamp=_seconds(one.timestamp), data=one.data) for one in message.audio
    )
    return _copy(
        types.Packet,
        message,
        index=message.frame,
        timestamp=_seconds(message.timestamp),
        audio=tuple(audio),
        subtitles=tuple(map(_subtitle, message.subtitles)),
    )


def world_state(message: v1.WorldState) -> story_types.WorldState:
    events = (
        _copy(story_types.WorldEvent, event, start=_seconds(event.start), seconds=_seconds(event.duration) or None)
        for event in message.events
    )
    return _copy(
        story_types.WorldState,
        message,
        timestamp=_seconds(message.timestamp),
        pose=_copy(Pose, message.pose),
        description=description_from(message.description),
        events=tuple(events),
        facts=tuple(_copy(story_types.Fact, fact) for fact in message.facts),
        subtitles=tuple(map(_subtitle, message.subtitles)),
    )


def notice(message: v1.Notice) -> story_types.Notice | None:
    """None for a kind that a later server has added."""
    if (kind := message.WhichOneof("kind")) is None:
        return None
    body = getattr(message, kind)
    lists = {name: tuple(getattr(body, name)) for name in ("facts", "recalled") if kind == "reaction"}
    return _copy(getattr(story_types, kind.title()), body, sequence=message.sequence, **lists)


def state_change(message: v1.StateChange) -> types.StateChange:
    return _copy(types.StateChange, message, state=_choice(message, "state"))


def chunk_report(message: v1.ChunkReport) -> types.ChunkReport:
    actions = (_copy(types.Action, one, perspective=_PERSPECTIVES.get(one.perspective)) for one in message.actions)
    seconds = {name: _seconds(getattr(message.timings, name)) for name in v1.ChunkTimings.DESCRIPTOR.fields_by_name}
    return _copy(types.ChunkReport, message, actions=tuple(actions), seconds=seconds)


def token(message: v1.SessionToken) -> types.Token:
    return types.Token(token=message.token, expire_time=message.expire_time.ToDatetime(UTC))


def usage_record(message: v1.UsageRecord) -> types.UsageRecord:
    start, end = message.start_time.ToDatetime(UTC), message.end_time.ToDatetime(UTC)
    return _copy(types.UsageRecord, message, labels=dict(message.labels), start_time=start, end_time=end)


def worker(message: v1.Worker) -> types.Worker:
    runtime = _copy(types.Runtime, message.runtime) if message.HasField("runtime") else None
    stage = _choice(message, "stage")
    return _copy(types.Worker, message, stage=stage, sessions=tuple(message.sessions), runtime=runtime)


def _settings(message: v1.Settings) -> Settings:
    return _copy(Settings, message, geometry=_copy(Geometry, message.geometry))


def _subtitle(message: v1.Subtitle) -> story_types.Subtitle:
    return _copy(story_types.Subtitle, message, start=_seconds(message.start), end=_seconds(message.end))


def _prompt(message: v1.StructuredPrompt) -> types.Prompt:
    return types.Prompt(**{field.name: value for field, value in message.ListFields()})


def _copy(kind: Any, message: Any, **given: Any) -> Any:
    """A dataclass with the fields given, and the rest as the message has them."""
    names = (field.name for field in dataclasses.fields(kind) if field.name not in given)
    return kind(**{name: getattr(message, name) for name in names}, **given)


def _choice(message: Any, field: str) -> str:
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    prefix = values[0].name.removesuffix("UNSPECIFIED")
    return values.get(getattr(message, field), values[0]).name.removeprefix(prefix).lower()


def _seconds(duration: Any) -> float:
    return duration.seconds + duration.nanos / 1e9
