"""What happens in a job: an action for each latent frame and a prompt for each chunk."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from worldloom.world.action import Action
from worldloom.world.controls import ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.keys import parse_actions, parse_perspective
from worldloom.world.runs import parse_run, quoted
from worldloom.world.settings import Settings

# Job files are commonly written for chunks of this length, so a model with shorter chunks takes such counts too.
USUAL_CHUNK_LENGTH = 4


@dataclass(frozen=True)
class Script:
    """A job's actions and prompts, as the model will get them."""

    actions: tuple[Action, ...]  # one for each latent frame
    prompts: Mapping[str, str]  # the texts in use, by name
    chunk_prompt_names: tuple[str, ...]

    @property
    def chunk_prompts(self) -> tuple[str, ...]:
        """The text of each chunk's prompt."""
        return tuple(self.prompts[name] for name in self.chunk_prompt_names)

    def chunk_actions(self, chunk: int, length: int) -> tuple[Action, ...]:
        """A job that ends inside a chunk stands still for the rest of it."""
        actions = self.actions[chunk * length : (chunk + 1) * length]
        return actions + (actions[-1].idle(),) * (length - len(actions))


def parse_script(
    item: Mapping[str, object], settings: Settings, controls: ControlSpec | None = ControlSpec()
) -> Script:
    """Read `perspective`, `action`, `prompt_event` and the prompts of a job item, strictly.

    With no `controls`, the model is not known yet, and any control is accepted.
    """
    with field("perspective"):
        perspective = parse_perspective(required_text(item, "perspective", "fps"))
        if controls:
            controls.check(Action(perspective=perspective))
    with field("action"):
        text = required_text(item, "action", "w+right-8,s-4")
        actions = parse_actions(text, perspective, settings.yaw_speed, settings.pitch_speed, controls)
        if not _is_whole(len(actions), settings.chunk_length):
            raise InputError(
                f"the counts add up to {len(actions)} latent frames, which is not a whole number of chunks of "
                f"{settings.chunk_length}; add {-len(actions) % settings.chunk_length} more"
            )
    prompts = {
        name: value
        for name, value in item.items()
        if name.startswith("prompt") and name != "prompt_event" and isinstance(value, str) and value.strip()
    }
    if not prompts:
        raise InputError('prompt1: there is no prompt; add one like "prompt1": "a lake at dawn"')
    with field("prompt_event"):
        text = required_text(item, "prompt_event", f"{next(iter(prompts))}-{len(actions)}")
        names = _chunk_prompt_names(text, prompts, len(actions), settings.chunk_length)
    return Script(tuple(actions), {name: prompts[name] for name in names}, names)


@contextlib.contextmanager
def field(name: str) -> Iterator[None]:
    """Put the name of the field in front of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def required_text(item: Mapping[str, object], name: str, example: str) -> str:
    value = item.get(name)
    if isinstance(value, str) and value.strip():
        return value
    fault = "is missing" if value is None else "is blank" if isinstance(value, str) else f"is {quoted(value)}, not text"
    raise InputError(f'it {fault}; write it like "{name}": "{example}"')


def _chunk_prompt_names(text: str, prompts: Mapping[str, str], frames: int, chunk_length: int) -> tuple[str, ...]:
    if not all(entry.strip() for entry in text.split(",")):
        raise InputError("it has an empty entry; remove the extra comma")
    runs = [parse_run(entry, "prompt1-8") for entry in text.split(",")]
    if (total := sum(count for _, count in runs)) != frames:
        raise InputError(f"the counts add up to {total} latent frames and those of action to {frames}; make them equal")
    names: list[str] = []
    for name, count in runs:
        if name not in prompts:
            known = ", ".join(quoted(known) for known in list(prompts)[:10])
            raise InputError(f"{quoted(name)} is not a prompt of this item, or is blank; add it or use one of {known}")
        if not _is_whole(count, chunk_length):
            raise InputError(
                f"{quoted(f'{name}-{count}')} ends inside a chunk, where the prompt cannot change; "
                f"make each count a multiple of {chunk_length}"
            )
        names += [name] * count
    # A chunk takes the prompt of its middle frame, which moves a change to the nearest start of a chunk.
    return tuple(names[min(start + chunk_length // 2, frames - 1)] for start in range(0, frames, chunk_length))


def _is_whole(count: int, chunk_length: int) -> bool:
    return count % chunk_length == 0 or (chunk_length < USUAL_CHUNK_LENGTH and count % USUAL_CHUNK_LENGTH == 0)
