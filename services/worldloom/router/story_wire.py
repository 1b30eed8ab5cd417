"""Between a story's types and the API's messages."""

from collections.abc import Iterable

from google.protobuf.duration_pb2 import Duration

from worldloom import v1
from worldloom.journal.types import Chunk, Start
from worldloom.router import to_proto
from worldloom.router.api import from_proto
from worldloom.v1.descriptions import description_message
from worldloom.world.description import MAX_NAME, WorldDescription
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings
from worldloom.world.story import MAX_SECONDS, PASSING_SECONDS, Approach, Event, Line, StoryFact, words


def read_event(message: v1.Event, description: WorldDescription) -> Event:
    if message.lasting and message.HasField("duration"):
        raise InputError("a lasting event has no duration; end it by its id")
    from_proto.within("the length of an event's id", len(message.id), 0, MAX_NAME)
    return Event(
        text=words("the event", message.text),
        subject=description.subject(message.subject).name if message.subject else "",
        start=from_proto.within("an event's start", _seconds(message.start), 0, MAX_SECONDS),
        duration=from_proto.seconds("duration", message.duration) if message.HasField("duration") else PASSING_SECONDS,
        lasting=message.lasting,
        id=message.id,
    )


def read_approach(message: v1.Approach, description: WorldDescription, sequence: int) -> Approach:
    deed = message.HasField("deed")
    text = words("the deed", message.deed) if deed else words("the line", message.line)
    return Approach(description.character(message.subject).name, text, deed, sequence=sequence)


def subtitle_message(line: Line) -> v1.Subtitle:
    start, end = to_proto.duration(line.start), to_proto.duration(line.end)
    return v1.Subtitle(subject=line.subject, text=line.text, start=start, end=end)


def state_message(chunk: Chunk, settings: Settings, facts: Iterable[tuple[int, StoryFact]]) -> v1.WorldState:
    start, end = settings.span(chunk.index)
    return v1.WorldState(
        chunk=chunk.index,
        timestamp=to_proto.duration(start),
        pose=v1.Pose(**vars(chunk.memory.pose)),
        description=description_message(chunk.description),
        events=map(_event_message, chunk.story.active(end)),
        facts=(v1.Fact(text=fact.text, subject=fact.subject, chunk=index) for index, fact in facts),
        fact_count=chunk.story.fact_count,
        prompt=chunk.prompt_text,
        shot_start_chunk=chunk.shot,
        subtitles=(subtitle_message(line) for line in chunk.story.lines if line.end > start),
    )


def start_state_message(start: Start) -> v1.WorldState:
    """The state before the first chunk. No text has been fitted to the model yet, so the prompt is the one given."""
    return v1.WorldState(
        chunk=-1,
        timestamp=to_proto.duration(0),
        pose=v1.Pose(),
        description=description_message(start.description),
        prompt=start.prompt.render(start.perspective, start.template),
    )


def _event_message(event: Event) -> v1.Event:
    return v1.Event(
        text=event.text,
        subject=event.subject,
        start=to_proto.duration(event.start),
        duration=None if event.lasting else to_proto.duration(event.duration),
        lasting=event.lasting,
        id=event.id,
    )


def _seconds(span: Duration) -> float:
    return span.seconds + span.nanos / 1e9
