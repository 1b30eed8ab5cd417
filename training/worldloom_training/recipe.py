"""A training config: the sizes of pocket and of its data, and the phases to run. docs/models.md explains each key."""

import tomllib
from pathlib import Path
from typing import Annotated

import msgspec

from worldloom.engine.config import ExpertConfig
from worldloom.families.pocket.text import TEXT_DIM
from worldloom.inputs.text_files import read_text
from worldloom.world.errors import InputError
from worldloom.world.settings import MIN_MEMORY_BUDGET

CONFIGS = Path(__file__).parent / "configs"

Count = Annotated[int, msgspec.Meta(ge=1, le=2**24)]
Amount = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config file. It refuses unknown keys."""


class Sizes(Table, frozen=True):
    """The sizes of a transformer that starts from nothing. The defaults are the shipped one's."""

    dim: Count = 192
    ffn_dim: Count = 640
    heads: Count = 6
    layers: Count = 7
    compressor_widths: tuple[Count, Count, Count, Count, Count, Count, Count] = (16, 32, 32, 64, 32, 32, 64)

    def config(self) -> ExpertConfig:
        return ExpertConfig(
            **msgspec.structs.asdict(self),
            freq_dim=32,
            text_len=1,
            text_dim=TEXT_DIM,
            action_widths=(32, 64),
            rope_base=50.0,
            predicts="clean",
        )


class Share(Table, frozen=True):
    """A phase that has only a share of the time."""

    share: Amount  # of the time, against the other phases' shares


class TrainingPhase(Share, frozen=True):
    """A phase with a learning rate."""

    rate: Amount  # Muon's, at its peak
    batches: Count = 1  # of each kind, in a step of a transformer


class Forcing(TrainingPhase, frozen=True):
    """The phase in which the student learns from its own episodes."""

    weight: Amount = 0.4  # of the replay's loss, beside that on the simulator's episodes
    rollout_chunks: Annotated[int, msgspec.Meta(ge=2, le=10_000)] = 40
    steps_per_rollout: Count = 10
    rollouts_kept: Count = 12


class Phases(Table, frozen=True):
    """The phases, in the order in which they run."""

    autoencoder: TrainingPhase | None = None
    foundation: TrainingPhase | None = None
    transformer: TrainingPhase | None = None
    forcing: Forcing | None = None
    sound: Share | None = None


class Recipe(Table, frozen=True):
    """A whole config file."""

    phases: Phases
    pictures: Count  # foreign start pictures
    episodes: Count
    chunks: Annotated[int, msgspec.Meta(gt=MIN_MEMORY_BUDGET, le=256)]  # in an episode
    episode_batch: Count
    targets: Count  # chunks denoised in each episode of a batch
    frames_at_once: Count  # when rendering and encoding
    clips: Count = 768  # of five frames, for the autoencoder
    clip_batch: Count = 3
    minutes: Amount = 15.0
    compile: bool = False
    freeze_compressor: bool = False  # unless the transformer starts from nothing
    sizes: Sizes = Sizes()


def load_recipe(name: str) -> Recipe:
    """A config that comes with worldloom, or a TOML file."""
    built_in = {path.stem: path for path in sorted(CONFIGS.glob("*.toml"))}
    try:
        recipe = msgspec.convert(tomllib.loads(read_text(built_in.get(name, Path(name)).read_bytes())), Recipe)
        recipe.sizes.config()
    except OSError as error:
        choices = ", ".join(built_in)
        raise InputError(f"cannot read {name}: {error.strerror}; --config takes {choices} or a TOML file") from error
    except (ValueError, msgspec.ValidationError, InputError) as error:
        raise InputError(f"{name} is not a training config: {error}") from error
    return recipe
