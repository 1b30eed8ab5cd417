"""What a model family says about itself. Routers, clients and the page know a model by this plain data alone."""

import dataclasses
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from worldloom.world.controls import ControlSpec
from worldloom.world.cost import Cost
from worldloom.world.errors import InputError
from worldloom.world.prompt import SENTENCE_TEMPLATE, PromptTemplate
from worldloom.world.settings import MIN_MEMORY_BUDGET, Settings, check_settings


@dataclass(frozen=True)
class Variant:
    """One set of weights, with the settings that it takes."""

    defaults: Settings  # these also carry the geometry
    fixed: frozenset[str]  # settings that cannot change, because the weights need them or have no use for them
    fingerprint: str  # of the weights
    # Earlier weights whose worlds these can play on, because latents and memory features mean the same to both.
    continues: tuple[str, ...] = ()
    cost: Cost = Cost()


@dataclass(frozen=True)
class ModelSpec:
    """A model as its stages describe it to a router."""

    name: str
    description: str
    variants: dict[str, Variant]  # the first is the default
    controls: ControlSpec = ControlSpec()
    field_of_view: float = 90.0  # degrees across the generated frame. The default is a guess: that of most games
    prompt_template: PromptTemplate = SENTENCE_TEMPLATE
    prompt_tokens: int = 0  # that its text encoder reads, or 0 if it has no such limit
    decoder_feedback: bool = False  # its memory needs something of the decoded frames, and so waits for the decoder
    # After an "exact" restore a world goes on as it would have. After a "continuous" one, only its past is the same,
    # unless its settings ask for `exact_restore`.
    restore: Literal["exact", "continuous"] = "exact"
    references: tuple[str, ...] = ()  # the names of the pictures that it takes beside a shot's image
    replay_latent_frames: int = 0  # how many earlier latent frames affect the decoder's results
    max_latent_frames: int = 1024  # the range of time positions that the weights know
    # Whether its rollouts can `revise` a chunk, and whether `worldloom eval` has shown that this costs no quality.
    revisions: Literal["unsupported", "unmeasured", "measured"] = "unsupported"
    sees_weather: bool = False  # its encoder can tell the weather in a latent frame
    sound_by_default: bool = False
    emulation: str = ""  # the timing profile that its stages are slowed to, if any

    @property
    def default(self) -> Variant:
        return next(iter(self.variants.values()))

    def has(self, fingerprint: str) -> bool:
        return any(fingerprint in (variant.fingerprint, *variant.continues) for variant in self.variants.values())

    def cost(self, settings: Settings) -> Cost:
        return self.variants.get(settings.variant, self.default).cost

    def replay_chunks(self, settings: Settings) -> int:
        """The chunks that a decoder which is opened in mid-world must replay before its results are exact."""
        return -(-self.replay_latent_frames // settings.chunk_length) + 1

    def settings(self, chosen: Mapping[str, Any]) -> Settings:
        """A variant's defaults with the user's choices applied and checked. None means "not chosen"."""
        choices = {name: value for name, value in chosen.items() if value is not None}
        name = choices.get("variant") or next(iter(self.variants))
        if name not in self.variants:
            raise InputError(f"variant {name!r} is not served by {self.name}; choose from: {', '.join(self.variants)}")
        variant = self.variants[name]
        choices["variant"] = name
        if not choices.get("negative_prompt"):
            choices.pop("negative_prompt", None)
        if choices.get("seed", 0) < 0:
            choices["seed"] = secrets.randbits(31)
        for setting in sorted({*variant.fixed, "geometry"} & choices.keys()):
            if choices[setting] != (value := getattr(variant.defaults, setting)):
                raise InputError(f"{setting} is fixed at {value} for {self.name} ({name}), not {choices[setting]}")
        settings = dataclasses.replace(variant.defaults, **choices)
        for setting in ("window", "reference_size"):
            if bool(getattr(settings, setting)) != bool(default := getattr(variant.defaults, setting)):
                raise InputError(f"{setting} must not be 0" if default else f"{self.name} has no {setting}")
        most = self.max_latent_frames // max(settings.chunk_length, 1) - 1  # the chunk being made needs positions too
        if "memory_budget" not in choices:
            settings = dataclasses.replace(settings, memory_budget=min(settings.memory_budget, most))
        check_settings(settings)
        if not MIN_MEMORY_BUDGET <= settings.memory_budget <= most:
            raise InputError(
                f"memory_budget must be from {MIN_MEMORY_BUDGET} to {most} chunks, not {settings.memory_budget}"
            )
        return settings
