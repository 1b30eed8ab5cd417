"""The WorldPlay2 family: its published settings, and its networks as they load from a folder."""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Self

import torch

from worldloom.engine.config import ExpertConfig
from worldloom.engine.parallel.ranks import Ranks
from worldloom.engine.parallel.rows import split_by_rows
from worldloom.families.base import Decoder, Encoder
from worldloom.families.wan.loading import must_offload, refuse_cpu
from worldloom.families.wan.precision import TEXT_ENCODER_BYTES, choose_text_dtype, choose_tiny_dtype, fused_if_it_works
from worldloom.families.wan.tiny import load_tiny_decoder
from worldloom.families.wan.weights import Weights
from worldloom.families.worldplay2.architecture import ExpertFamily
from worldloom.families.worldplay2.decoder import FeedbackDecoder
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.experts import load_expert, read_config
from worldloom.families.worldplay2.layout import Layout, find_layout, find_tiny_decoder
from worldloom.model.tiny_decoder import TinyDecoder, WithTinyDecoder
from worldloom.model.wan_vae import WanVae
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

# This is Wan's standard negative prompt, which the weights were trained with.
NEGATIVE_PROMPT = (
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，最差质量，低质"
    "量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，畸形的，毁容的"
    "，形态畸形的肢体，手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"
)
_FAST = Settings(
    "fast", 448, 832, 4, sink=1, steps=4, shift=7.0, negative_prompt=NEGATIVE_PROMPT, pitch_speed=1.0, memory_budget=64
)
_AR = dataclasses.replace(_FAST, variant="ar", steps=40, shift=5.0, guidance=3.5, pitch_speed=3.0)
DEFAULTS = {"fast": _FAST, "ar": _AR, "bi": dataclasses.replace(_AR, variant="bi", chunk_length=32)}


class WorldPlay2Family(ExpertFamily):
    """WorldPlay2's checkpoints, as they lie in a folder or are named file by file."""

    name = "worldplay2"

    def __init__(self, layout: Layout, tiny_decoder: Path | None = None) -> None:
        self.layout, self.tiny_decoder = layout, tiny_decoder
        self.split_stages = ("denoiser",) if tiny_decoder else ("denoiser", "decoder")
        self.expert_config = functools.cache(self.expert_config)  # type: ignore[method-assign]

    @classmethod
    def find(cls, options: StageOptions) -> Self | None:
        given = (options.base_dir, options.high_noise_model, options.low_noise_model)
        base, *experts = (Path(path).expanduser() if path else None for path in given)
        folder = Path(options.model).expanduser()
        if folder.is_dir() or all(given):
            layout = find_layout(folder, tuple(dict.fromkeys(options.variant)), base, tuple(experts))
            return cls(layout, find_tiny_decoder(folder, layout.base) if options.vae == "tiny" else None)
        if options.model == cls.name:
            raise InputError("WorldPlay2's weights are not part of worldloom; give their folder as --model")
        return None

    @functools.cached_property
    def spec(self) -> ModelSpec:
        shared = Weights(self.layout.vae).fingerprint() + Weights(self.layout.text_encoder).fingerprint()
        shared += Weights(self.tiny_decoder).fingerprint() if self.tiny_decoder else b""
        decoder_reach, variants = (TinyDecoder.reach if self.tiny_decoder else WanVae.decoder_reach), {}
        for name, files in self.layout.experts.items():
            digest = hashlib.sha256(shared + b"".join(Weights(file).fingerprint() for file in files))
            fixed = frozenset({"steps", "shift", "guidance"} if name == "fast" else ())
            variants[name] = Variant(DEFAULTS[name], fixed, digest.hexdigest()[:32], cost=self.cost(name))
        return ModelSpec(
            name="worldplay2",
            description="WorldPlay2: worlds from any image. Its weights are for non-commercial use.",
            variants=variants,
            decoder_feedback=True,
            revisions="unmeasured",
            replay_latent_frames=decoder_reach + 2 * WanVae.encoder_reach,
            prompt_tokens=self.expert_config(next(iter(variants))).text_len - 1,  # One row is the end mark.
        )

    def expert_config(self, variant: str) -> ExpertConfig:
        return read_config(self.layout.configs[0], Weights(self.layout.experts[variant][0]), variant)

    def check_cpu(self, why: str) -> None:
        refuse_cpu("WorldPlay2", self.expert_config(next(iter(self.layout.experts))), why)

    def load_encoder(self, options: StageOptions, device: torch.device) -> Encoder:
        from worldloom.families.worldplay2.text import MaskedT5Encoder  # transformers takes seconds to import

        home = torch.device("cpu") if must_offload(self, options, device, besides=TEXT_ENCODER_BYTES) else device
        weights, rows = Weights(self.layout.text_encoder), self.spec.prompt_tokens + 1
        vae = fused_if_it_works(self.load_autoencoder(device), options, device)
        return MaskedT5Encoder(vae, weights, self.layout.tokenizer, rows, home, choose_text_dtype(options, home))

    def load_decoder(self, options: StageOptions, device: torch.device) -> Decoder:
        vae = fused_if_it_works(self.load_autoencoder(device), options, device)
        if self.tiny_decoder:
            del vae.vae.decoder
            tiny = load_tiny_decoder(
                Weights(self.tiny_decoder), len(vae.mean), 1, device, choose_tiny_dtype(options, device)
            )
            return FeedbackDecoder(WithTinyDecoder(vae, tiny))
        if (ranks := Ranks.current()).count > 1:
            split_by_rows(vae.vae.decoder, ranks)
        return FeedbackDecoder(vae)

    def load_autoencoder(self, device: torch.device) -> WanVae:
        from worldloom.families.wan.vae import load_vae  # diffusers takes seconds to import

        return load_vae(Weights(self.layout.vae), device)

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[MemoryExpert, ...]:
        experts: list[MemoryExpert] = []
        for which, (file, sizes) in enumerate(zip(self.layout.experts[variant], self.layout.configs, strict=True)):
            weights = Weights(file)
            config = read_config(sizes, weights, variant)
            if experts and config != experts[0].config:
                raise weights.error("its sizes differ from the high-noise expert's; check that the two belong together")
            experts.append(load_expert(weights, config, which, device, dtype))
        return tuple(experts)
