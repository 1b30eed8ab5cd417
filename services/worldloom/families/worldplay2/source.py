"""WorldPlay2 as a model for the stages."""

import dataclasses
import hashlib

import torch

from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.families.base import TextEncoder
from worldloom.families.worldplay2.experts import load_expert, read_config
from worldloom.families.worldplay2.layout import Layout
from worldloom.families.worldplay2.weights import Weights
from worldloom.model.autoencoder import Autoencoder
from worldloom.model.wan_vae import WanVae
from worldloom.world.memory import COST
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

# Wan's standard one, which the weights were trained with.
NEGATIVE_PROMPT = (
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，最差质量，低质"
    "量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，畸形的，毁容的"
    "，形态畸形的肢体，手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"
)
_FAST = Settings(
    variant="fast",
    height=448,
    width=832,
    chunk_length=4,
    sink=1,
    anchor=1,
    steps=4,
    shift=7.0,
    guidance=1.0,
    solver="unipc",
    negative_prompt=NEGATIVE_PROMPT,
    yaw_speed=3.0,
    pitch_speed=1.0,
    seed=42,
    fps=16,
    memory_budget=64,
)
_AR = dataclasses.replace(_FAST, variant="ar", steps=40, shift=5.0, guidance=3.5, pitch_speed=3.0)
DEFAULTS = {"fast": _FAST, "ar": _AR, "bi": dataclasses.replace(_AR, variant="bi", chunk_length=32)}


class WorldPlay2Source:
    cpu_threads: int | None = None

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def describe(self) -> ModelSpec:
        shared = Weights(self.layout.vae).fingerprint() + Weights(self.layout.text_encoder).fingerprint()
        variants = {}
        for name, files in self.layout.experts.items():
            digest = hashlib.sha256(shared + b"".join(Weights(file).fingerprint() for file in files))
            fixed = frozenset({"steps", "shift", "guidance"} if name == "fast" else ())
            variants[name] = Variant(
                DEFAULTS[name],
                fixed,
                digest.hexdigest()[:32],
                cost=dataclasses.replace(COST, caches=0 if name == "bi" else 2),
            )
        return ModelSpec(
            name="worldplay2",
            description="WorldPlay2: worlds from any image. Its weights are for non-commercial use.",
            variants=variants,
            decoder_feedback=True,
            replay_latent_frames=WanVae.decoder_reach + 2 * WanVae.encoder_reach,
            prompt_tokens=self.expert_config(next(iter(variants))).text_len - 1,  # One row is the end mark.
        )

    def expert_config(self, variant: str) -> ExpertConfig:
        return read_config(self.layout.configs[0], Weights(self.layout.experts[variant][0]), variant)

    def load_text_encoder(self, device: torch.device, dtype: torch.dtype = torch.float32) -> TextEncoder:
        from worldloom.families.worldplay2.text import T5TextEncoder  # transformers takes seconds to import

        rows = self.expert_config(next(iter(self.layout.experts))).text_len
        return T5TextEncoder(Weights(self.layout.text_encoder), self.layout.tokenizer, rows, device, dtype)

    def load_autoencoder(self, device: torch.device) -> Autoencoder:
        from worldloom.families.worldplay2.vae import load_vae  # and so does diffusers

        return load_vae(Weights(self.layout.vae), device)

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[Expert, ...]:
        experts: list[Expert] = []
        for which, (file, sizes) in enumerate(zip(self.layout.experts[variant], self.layout.configs, strict=True)):
            weights = Weights(file)
            config = read_config(sizes, weights, variant)
            if experts and config != experts[0].config:
                raise weights.error("its sizes differ from the high-noise expert's; check that the two belong together")
            experts.append(load_expert(weights, config, which, device, dtype))
        return tuple(experts)
