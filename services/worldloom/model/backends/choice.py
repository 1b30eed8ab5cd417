"""Which back end runs an expert's segments."""

from collections.abc import Sequence
from typing import cast

import torch

from worldloom.model.backends import Segments
from worldloom.model.expert import Expert
from worldloom.world.errors import InputError


def choose_segments(name: str, expert: Expert) -> Sequence[Segments]:
    if name == "onnx":
        if expert.device.type != "cpu" or expert.dtype != torch.float32:
            raise InputError("--backend onnx runs only in float32 on a CPU; choose another back end")
        from worldloom.model.backends.onnx import onnx_segments

        return onnx_segments(expert)
    return cast(Sequence[Segments], list(expert.blocks))
