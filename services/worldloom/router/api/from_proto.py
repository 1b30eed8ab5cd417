"""From the API's messages to the router's types. Every limit that protos/ states is checked here."""

import dataclasses
import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from worldloom import v1
from worldloom.journal import paging
from worldloom.journal.types import Inputs, Request, Start
from worldloom.router import to_proto
from worldloom.router.limits import choice, request_id, seconds, within
from worldloom.router.session.inputs import PromptChange, StepRequest, changed
from worldloom.v1.descriptions import description_from
from worldloom.world.action import Action, Perspective
from worldloom.world.clock import VideoFormat
from worldloom.world.controls import ControlSpec
from worldloom.world.description import read_description
from worldloom.world.errors import InputError
from worldloom.world.prompt import MAX_PROMPT_CHARACTERS, WorldPrompt, check_prompt
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec
from worldloom.world.story import MAX_SECONDS

Item = TypeVar("Item")
Repeatable = (
    v1.CreateSessionRequest
    | v1.ForkSessionRequest
    | v1.UpdateSessionRequest
    | v1.SteerSessionRequest
    | v1.EjectPlayerRequest
    | v1.EraseSessionsRequest
)

MAX_LABELS, MAX_LABEL_KEY, MAX_LABEL_VALUE = 32, 63, 255
MAX_TITLE, MAX_TURN = 255, 180


def session_id(name: str) -> str:
    if not (match := re.fullmatch(r"sessions/([\w-]{1,64})", name, re.ASCII)):
        raise InputError(f"name must look like 'sessions/ID', not {quoted(name)}")
    return match[1]


def repeatable(message: Repeatable, file: bytes = b"") -> Request | None:
    if not request_id(message.request_id):
        return None
    digest = hashlib.sha256(message.DESCRIPTOR.name.encode() + hashlib.sha256(file).digest())
    digest.update(message.SerializeToString(deterministic=True))
    return Request(message.request_id, digest.hexdigest())


def title(text: str) -> str:
    within("the length of title", len(text), 0, MAX_TITLE)
    return text


def labels(given: Mapping[str, str]) -> dict[str, str]:
    within("the number of labels", len(given), 0, MAX_LABELS)
    for key, value in given.items():
        within(f"the length of the label key {quoted(key)}", len(key), 1, MAX_LABEL_KEY)
        within(f"the length of the label {quoted(key)}", len(value), 0, MAX_LABEL_VALUE)
    return dict(given)


def prompt_change(prompt: v1.Prompt) -> PromptChange:
    if not prompt.HasField("structured"):
        check_prompt(prompt.text)
        return WorldPrompt(text=prompt.text)
    parts = {field.name: value for field, value in prompt.structured.ListFields()}
    within("the prompt's length in characters", sum(map(len, parts.values())), 0, MAX_PROMPT_CHARACTERS)
    return parts


def start(session: v1.Session, model: ModelSpec, cap: float | None) -> Start:
    """Read a new world's Start. `cap` is the tenant's limit on a session's seconds."""
    chosen = {field.name: value for field, value in session.settings.ListFields() if field.name != "geometry"}
    within("negative_prompt's length in characters", len(session.settings.negative_prompt), 0, MAX_PROMPT_CHARACTERS)
    settings = model.settings(chosen)
    description = read_description(description_from(session.description))
    only_described = description.environment.strip() and session.prompt.WhichOneof("kind") is None
    first = Inputs(WorldPrompt(), description=description)
    return Start(
        model=model.name,
        fingerprint=model.variants[settings.variant].fingerprint,
        settings=settings,
        prompt=WorldPrompt() if only_described else changed(first, prompt_change(session.prompt)),
        fit=choice("image_fit", to_proto.FITS, session.image_fit) or "crop",
        mode=choice("mode", to_proto.MODES, session.mode) or "real_time",
        codec=choice("codec", to_proto.CODECS, session.codec) or "h264",
        perspective=perspective(session.perspective, model.controls) or model.controls.perspectives[0],
        max_seconds=max_seconds(session, cap),
        description=description,
        sound=session.sound if session.HasField("sound") else model.sound_by_default,
        delivery=delivery(session.delivery, settings),
        title=title(session.title),
        template=model.prompt_template,
    )


def max_seconds(session: v1.Session, cap: float | None) -> float | None:
    asked = seconds("max_duration", session.max_duration) if session.HasField("max_duration") else None
    return min((limit for limit in (asked, cap) if limit is not None), default=None)


def delivery(message: v1.Delivery, settings: Settings) -> VideoFormat:
    video = VideoFormat(message.width, message.height, message.fps)
    video.check(settings)
    return video


def fork_changes(request: v1.ForkSessionRequest, parent: Start) -> dict[str, Any]:
    """The fields of Start that a fork changes. None keeps the parent's value."""
    seed = secrets.randbits(31) if request.seed < 0 else request.seed
    return {
        "mode": choice("mode", to_proto.MODES, request.mode),
        "codec": choice("codec", to_proto.CODECS, request.codec),
        "sound": request.sound if request.HasField("sound") else None,
        "delivery": delivery(request.delivery, parent.settings) if request.HasField("delivery") else None,
        "settings": dataclasses.replace(parent.settings, seed=seed) if request.HasField("seed") else None,
        "title": title(request.title) if request.HasField("title") else None,
    }


def check_stored(stored: Start, inputs: Inputs) -> None:
    """Hold a world that comes from a file, and the inputs in force in it, to the limits of a request."""
    if stored.mode not in to_proto.MODES or stored.codec not in to_proto.CODECS:
        raise InputError(f"this server does not know the mode {quoted(stored.mode)} or codec {quoted(stored.codec)}")
    title(stored.title)
    within("the prompt template's length", len("".join(vars(stored.template).values())), 0, MAX_TITLE)
    within("negative_prompt's length in characters", len(stored.settings.negative_prompt), 0, MAX_PROMPT_CHARACTERS)
    within("max_duration", 0 if stored.max_seconds is None else stored.max_seconds, 0, MAX_SECONDS)
    for prompt, description in ((stored.prompt, stored.description), (inputs.prompt, inputs.description)):
        text = prompt.text + prompt.scene + prompt.character + prompt.event
        check_prompt(text if text.strip() else text + description.environment)


def perspective(value: int, controls: ControlSpec) -> Perspective | None:
    if chosen := choice("perspective", to_proto.PERSPECTIVES, value):
        controls.check(Action(perspective=chosen))
    return chosen


def step(sequence: int, message: v1.Step, settings: Settings, controls: ControlSpec) -> StepRequest:
    if len(message.actions) != settings.chunk_length:
        raise InputError(
            f"a step needs {settings.chunk_length} actions, one for each latent frame, not {len(message.actions)}"
        )
    if message.chunk < 0:
        raise InputError(f"a step's chunk cannot be {message.chunk}")
    actions = tuple(
        Action(
            pitch=within("pitch", action.pitch, -MAX_TURN, MAX_TURN),
            yaw=within("yaw", action.yaw, -MAX_TURN, MAX_TURN),
            forward=within("forward", action.forward, -1, 1),
            lateral=within("lateral", action.lateral, -1, 1),
            perspective=controls.perspectives[0],  # The step's own are filled in once those before it are known.
            jump=action.jump,
            buttons=tuple(sorted(set(action.buttons))),
        )
        for action in message.actions
    )
    for action in actions:
        controls.check(action)
    perspectives = tuple(perspective(action.perspective, controls) for action in message.actions)
    prompt = prompt_change(message.prompt) if message.HasField("prompt") else None
    return StepRequest(sequence, message.chunk, actions, perspectives, prompt, message.as_if_live)


def page(items: Sequence[Item], size: int, token: str) -> tuple[Sequence[Item], str]:
    """One page of a short list that is held in memory, and the next one's token."""
    if not re.fullmatch(r"(p[0-9a-f]{1,8})?", token):
        raise InputError("page_token did not come from this list; start again without one")
    first = int(token[1:] or "0", 16)
    end = first + paging.clamp(size)
    return items[first:end], f"p{end:x}" if end < len(items) else ""
