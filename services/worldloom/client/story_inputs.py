"""Turns the arguments of the methods that change a story into the API's message, for a stream and for the backend."""

import asyncio
from collections.abc import Mapping

from worldloom import v1
from worldloom.client import arguments, descriptions, pictures
from worldloom.client.requests import duration, message


async def description(source: descriptions.DescriptionSource) -> v1.StoryInput:
    return v1.StoryInput(description=await asyncio.to_thread(descriptions.message, source))


def event(
    text: str, subject: str, start: float | None, seconds: float | None, lasting: bool, id: str | None
) -> v1.StoryInput:
    added = message(
        v1.Event,
        text=text,
        subject=subject,
        start=duration("start", start, may_be_zero=True),
        duration=duration("seconds", seconds),
        lasting=lasting,
        id=None if id is None else arguments.as_text("id", id),
    )
    return v1.StoryInput(event=added)


def end_event(id: str) -> v1.StoryInput:
    return v1.StoryInput(end_event=arguments.as_text("id", id))


def approach(subject: str, **line_or_deed: str) -> v1.StoryInput:
    return v1.StoryInput(approach=message(v1.Approach, subject=subject, **line_or_deed))


async def reference(image: pictures.ImageSource | None, subject: str) -> v1.StoryInput:
    data = b"" if image is None else await asyncio.to_thread(pictures.image_bytes, image)
    return v1.StoryInput(reference=message(v1.Reference, image=data, subject=subject))


async def cut(image: pictures.ImageSource, references: Mapping[str, pictures.ImageSource] | None) -> v1.StoryInput:
    file = await asyncio.to_thread(pictures.image_bytes, image)
    files = await asyncio.to_thread(pictures.reference_bytes, references)
    return v1.StoryInput(reference=message(v1.Reference, image=file, cut=True, references=files))
