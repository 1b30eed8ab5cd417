"""What a world file must be, beyond undamaged. It may come from anywhere, and its checksums are not signatures.

A chunk's memory is left to the model's family: see PlanRestore.
"""

import math

import msgspec

from worldloom.contract.messages import Tensor
from worldloom.inputs.shots import unpack_shot
from worldloom.journal.archive_format import Entry, Head
from worldloom.journal.types import Chunk
from worldloom.world.action import Action
from worldloom.world.baseline import Baseline
from worldloom.world.description import read_description
from worldloom.world.errors import InputError
from worldloom.world.prompt import check_length
from worldloom.world.settings import MIN_MEMORY_BUDGET, check_settings
from worldloom.world.story import MAX_TURNS, Story

MAX_MEMORY_BUDGET = 4096
MAX_AMBIENCE, MAX_TEXT = 64, 65_536
# Of a chunk or of the waiting inputs, which are read often and under no budget. A server writes less, even with a cut
# and a voice in every turn.
MAX_DOCUMENT_BYTES = 24 * 2**20
ELEMENT_BYTES = {"float32": 4, "bfloat16": 2}


def check_head(head: Head) -> None:
    if not _is_small((head.start, head.inputs)):
        raise InputError("the world file's settings or waiting inputs are too large")
    check_settings(head.start.settings)
    if head.chunks < 0 or not MIN_MEMORY_BUDGET <= head.start.settings.memory_budget <= MAX_MEMORY_BUDGET:
        raise InputError("the world file's length or memory budget is out of range")
    head.start.delivery.check(head.start.settings)
    read_description(head.start.description)
    read_description(head.inputs.description)
    for turn in head.inputs.turns:
        if turn.cut:
            unpack_shot(turn.cut)
        if prompt := turn.prompt:
            check_length(prompt.text + prompt.scene + prompt.character + prompt.event)
    waiting = Story().after(head.inputs.turns[: 2 * MAX_TURNS], 0, 0)
    if len(head.inputs.turns) > 2 * MAX_TURNS or not waiting.is_within_limits(MAX_TURNS):
        raise InputError("the world file's waiting story inputs are out of range")


def check_entry(entry: Entry, index: int, head: Head, last: Chunk | None) -> None:
    def require(holds: bool, fault: str) -> None:
        if not holds:
            raise InputError(f"chunk {index} of the world file {fault}")

    settings, chunk = head.start.settings, entry.chunk
    require(_is_small(chunk), "is too large")
    require(chunk.index == index and 0 <= chunk.timestamp < math.inf, "is out of order")
    require(len(chunk.actions) == settings.chunk_length and all(map(_is_valid, chunk.actions)), "has wrong actions")
    shot = index if chunk.image or not last else last.shot
    require(chunk.shot == shot, "is in the wrong shot")
    if chunk.image:
        unpack_shot(chunk.image)
    if not last or chunk.description != last.description:
        read_description(chunk.description)
    baseline = chunk.baseline or Baseline()
    possible = baseline.is_possible(range(shot, index + 1)) and _is_audible(baseline.sounds)
    require(possible, "has an impossible baseline")
    audible = _is_audible(chunk.ambience)
    require(chunk.story.is_within_limits(0) and audible and len(chunk.text) <= MAX_TEXT, "has an impossible story")
    poses = (chunk.pose, chunk.start_pose or chunk.pose)
    require(all(math.isfinite(sum(vars(pose).values())) for pose in poses), "has an impossible pose")
    numbered = len(chunk.input_ids) in (0, settings.chunk_length) and min(chunk.input_ids, default=0) >= 0
    require(numbered, "has wrong input numbers")
    tensors = [entry.latents, *([entry.derived.feedback, entry.derived.features] if entry.derived else [])]
    require(all(tensor is None or _is_whole(tensor) for tensor in tensors), "has a tensor that does not fill its shape")
    size = (settings.chunk_length, *settings.grid)
    require(entry.latents.shape[-3:] == size, "has latents of another size than its settings")


def _is_small(document: object) -> bool:
    return len(msgspec.msgpack.encode(document)) <= MAX_DOCUMENT_BYTES


def _is_audible(levels: tuple[float, ...]) -> bool:
    return len(levels) <= MAX_AMBIENCE and all(abs(level) <= MAX_AMBIENCE for level in levels)


def _is_valid(action: Action) -> bool:
    return math.isfinite(action.pitch + action.yaw) and abs(action.forward) <= 1 and abs(action.lateral) <= 1


def _is_whole(tensor: Tensor) -> bool:
    if len(tensor.shape) > 8 or any(side <= 0 for side in tensor.shape):
        return False
    return math.prod(tensor.shape) * ELEMENT_BYTES[tensor.dtype] == len(tensor.data)
