"""Renders one job: creates a stepped session, sends its script, writes the frames, and deletes the session."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Generator, Iterator
from pathlib import Path

from tqdm import tqdm

from worldloom.client import Action, Client, Event, Frame, Session, Setback, StateChange, Stream
from worldloom.client.errors import ApiError, CapacityError, NotFoundError, UnavailableError, is_outage
from worldloom.client.types import Fit
from worldloom.inputs.jobs import Job
from worldloom.inputs.script import Script
from worldloom.media.marking import Provenance, VideoSigner
from worldloom.rendering.video_file import video_file
from worldloom.world.clock import FrameClock, VideoFormat
from worldloom.world.settings import Settings

logger = logging.getLogger(__name__)

_UNREMARKABLE = ("parked", "starting", "playing", "finished")


@dataclasses.dataclass(frozen=True)
class Output:
    """The choices that are the same for the video of every job."""

    fit: Fit
    scale: int
    delivery: VideoFormat  # with every field set
    sound: bool | None  # None is the model's default
    signer: VideoSigner | None

    def frames(self, job: Job, settings: Settings) -> int:
        return FrameClock(settings, self.delivery.fps).delivered(settings.geometry.frames(len(job.script.actions)))


def render_job(client: Client, job: Job, settings: Settings, output: Output, path: Path, progress: tqdm) -> None:
    missing, video = output.frames(job, settings), output.delivery
    session = client.create_session(
        job.read_image(),
        job.script.chunk_prompts[0],
        mode="stepped",
        lossless=True,  # so that the file is the only lossy step
        perspective=job.script.actions[0].perspective,
        fit=output.fit,
        sound=output.sound,
        delivery=video,
        labels={"command": "render"},
        # A world that cannot outgrow its memory needs no spare pages.
        max_seconds=(settings.geometry.frames(len(job.script.actions)) - 0.5) / settings.fps,
        **vars(settings),
    )
    provenance = Provenance(session.model.removeprefix("models/"), session.settings.variant, session.fingerprint)
    size = video.width * output.scale, video.height * output.scale
    with (
        deleting(client, session),
        video_file(path, *size, video.fps, session.sound, provenance, output.signer) as append,
        contextlib.closing(_frames(client, session, job, progress)) as frames,
    ):
        cap = session.max_seconds or math.inf
        if cap * settings.fps <= settings.first_frame(len(job.script.chunk_prompt_names) - 1):
            raise ApiError(f"the server caps a session at {cap:g} s of video; shorten the job")
        for frame in frames:
            if missing:  # The last chunk may be longer than the job.
                append(frame)
                progress.update()
                missing -= 1
        if missing:
            raise ApiError(f"the server ended the world {missing} frames early")


@contextlib.contextmanager
def deleting(client: Client, session: Session) -> Iterator[None]:
    """Delete the session afterwards. A failure to do so is only reported, since the work is done or has failed."""
    reachable = True
    try:
        yield
    except UnavailableError as error:
        reachable = not is_outage(error)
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


def _frames(client: Client, session: Session, job: Job, progress: tqdm) -> Generator[Frame, None, None]:
    def show(event: Event) -> None:
        if isinstance(event, StateChange):
            place = f" at place {event.queue_position}" if event.queue_position else ""
            progress.set_postfix_str("" if event.state in _UNREMARKABLE else event.state + place)
        elif isinstance(event, Setback):
            logger.warning("%s: %s", job.output_name, event.message)

    next_frame = 0
    while True:
        try:
            with client.play(session, from_frame=next_frame, on_event=show) as stream:
                _send_rest(stream, job.script)
                for frame in stream.frames():
                    next_frame += 1
                    yield frame
            return
        except CapacityError as error:
            if error.reason != "FLEET_FULL":
                raise
            progress.set_postfix_str("waiting for room on the server")
            time.sleep(error.retry_after or 1)


def _send_rest(stream: Stream, script: Script) -> None:
    prompts, length = script.chunk_prompts, stream.session.settings.chunk_length
    for chunk in range(stream.session.chunk_count, len(prompts)):
        actions = [Action(**vars(action)) for action in script.chunk_actions(chunk, length)]
        stream.send_steps(actions, prompts[chunk] if chunk and prompts[chunk] != prompts[chunk - 1] else None)
