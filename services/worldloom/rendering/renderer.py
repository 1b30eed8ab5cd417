"""One job, from its session's creation to its deletion."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from worldloom.client import Action, ApiError, CapacityError, Client, Event, Session, StateChange, Stream
from worldloom.client.errors import NotFoundError, UnavailableError
from worldloom.client.types import Fit
from worldloom.rendering.video_file import video_file
from worldloom.world.jobs import Job
from worldloom.world.script import Script
from worldloom.world.settings import Settings, pixel_frames

logger = logging.getLogger(__name__)


def render_job(client: Client, job: Job, settings: Settings, fit: Fit, scale: int, path: Path, progress: tqdm) -> None:
    missing = pixel_frames(len(job.script.actions))
    session = client.create_session(
        job.read_image(),
        job.script.chunk_prompts[0],
        mode="stepped",
        lossless=True,  # so that the file is the only lossy step
        perspective=job.script.actions[0].perspective,
        fit=fit,
        labels={"command": "render"},
        max_seconds=(missing - 0.5) / settings.fps,  # A world that cannot outgrow its memory needs no spare pages.
        **dataclasses.asdict(settings),
    )
    with (
        deleting(client, session),
        video_file(path, settings.width * scale, settings.height * scale, settings.fps) as append,
        _playing(client, session, progress) as stream,
    ):
        _send_script(stream, job.script, settings.chunk_length)
        for frame in stream.frames():
            append(frame.pixels)
            progress.update()
            missing -= 1
        if missing:
            raise ApiError(f"the server ended the world {missing} frames early; ask its operator for longer sessions")


@contextlib.contextmanager
def deleting(client: Client, session: Session) -> Iterator[None]:
    """Delete the session afterwards. A failure to do so is only reported, since the work is done or has failed."""
    reachable = True
    try:
        yield
    except UnavailableError:
        reachable = False
        raise
    finally:
        if not (reachable and _delete(client, session)):
            logger.warning("The server still holds a world. Free it with `worldloom sessions delete %s`.", session.name)


def _delete(client: Client, session: Session) -> bool:
    try:
        client.delete_session(session)
    except ApiError as error:
        return isinstance(error, NotFoundError)
    return True


@contextlib.contextmanager
def _playing(client: Client, session: Session, progress: tqdm) -> Iterator[Stream]:
    def show(event: Event) -> None:
        if isinstance(event, StateChange):
            place = f" at place {event.queue_position}" if event.queue_position else ""
            progress.set_postfix_str("" if event.state in ("playing", "parked") else event.state + place)

    with contextlib.ExitStack() as stack:
        while True:
            try:
                stream = stack.enter_context(client.play(session, on_event=show))
                break
            except CapacityError as error:
                if error.retry_after is None:
                    raise
                progress.set_postfix_str("waiting for room on the server")
                time.sleep(error.retry_after)
        yield stream


def _send_script(stream: Stream, script: Script, length: int) -> None:
    prompts = script.chunk_prompts
    for chunk, prompt in enumerate(prompts):
        actions = [Action(**vars(action)) for action in script.actions[chunk * length : (chunk + 1) * length]]
        stream.send_steps(actions, prompt if chunk and prompt != prompts[chunk - 1] else None)
