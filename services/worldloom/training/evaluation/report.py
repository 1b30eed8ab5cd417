"""Running the measures, and their contact sheets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from einops import rearrange
from PIL import Image

from worldloom.client import Client
from worldloom.training.evaluation.examiner import Examiner, as_bytes
from worldloom.training.evaluation.measures import MEASURES, Figure
from worldloom.training.pictures import random_pictures
from worldloom.training.renderer import Renderer
from worldloom.world.errors import InputError

HELD_OUT_SEED = 2**31 + 1  # `worldloom train` accepts only lower ones
SHEET_ROWS = 18


def evaluate(client: Client, names: Sequence[str], episodes: int, out: Path) -> Iterator[Figure]:
    """Each measure's contact sheet is written to `out` before its figures are given."""
    if (model := client.list_models()[0].name.removeprefix("models/")) != "pocket":
        raise InputError(f"the measures compare with pocket's simulator, and the model is {model}")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {out}: {error.strerror}") from error
    torch.manual_seed(HELD_OUT_SEED)
    renderer = Renderer(random_pictures(episodes, torch.device("cpu")))
    for name in names:
        torch.manual_seed(HELD_OUT_SEED + 1 + list(MEASURES).index(name))
        figures, rows = MEASURES[name](Examiner(client, renderer), episodes)
        sheet = rearrange(torch.stack(rows[:SHEET_ROWS]), "down across c h w -> 1 c (down h) (across w)")
        Image.fromarray(as_bytes(sheet)[0]).save(out / f"{name}.png")
        yield from figures
