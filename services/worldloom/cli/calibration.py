"""Playing jobs through the plain model, to see how large the inputs of its matrix products become."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from tqdm import tqdm

from worldloom.contract import messages as m
from worldloom.contract.options import StageOptions
from worldloom.engine.backends.tensorrt.quantise import watch_inputs
from worldloom.inputs.jobs import Job
from worldloom.inputs.pictures import normalised
from worldloom.stages.base import BaseStage
from worldloom.stages.decoder.stage import DecoderStage
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.stages.encoder.stage import EncoderStage
from worldloom.world.settings import Settings

SESSION = "calibration"


def calibrate(options: StageOptions, settings: Settings, jobs: Sequence[Job]) -> list[list[dict[str, Tensor]]]:
    """The peaks of each block of each expert of the settings' variant. A job is played as far as memory reaches."""
    plain = dataclasses.replace(options, backend="torch", attention="library", precision="auto", cache_precision="auto")
    plain = dataclasses.replace(plain, variant=(settings.variant,), gpus=1, offload="auto", cuda_graphs=False)
    encoder, decoder, denoiser = EncoderStage(plain), DecoderStage(plain), DenoiserStage(plain)
    peaks = [watch_inputs(each.expert, options.precision) for each in denoiser.transformers[settings.variant]]

    def ask(stage: BaseStage[Any], request: m.Request) -> list[Any]:
        return list(stage.handle(request))

    def text(prompt: str) -> m.Tensor:
        return ask(encoder, m.EncodeText(prompt))[0].embedding

    length = settings.chunk_length
    for job in tqdm(jobs, "calibrating", unit="job"):
        image = normalised(job.read_image(), settings.width, settings.height, "stretch")
        frames = ask(encoder, m.EncodeImage(image, "stretch", settings.height, settings.width))
        ask(denoiser, m.OpenDenoiser(SESSION, 0, settings, text(settings.negative_prompt) if settings.guided else None))
        ask(decoder, m.OpenDecoder(SESSION, 0, settings, "float"))
        for chunk, prompt in enumerate(job.script.chunk_prompts[: settings.memory_budget]):
            actions = job.script.actions[chunk * length :][:length]
            y = tuple(frame.y for frame in frames[chunk * length :][:length] or frames[-1:])
            y_low = tuple(frame.y_low for frame in frames[chunk * length // 2 :][: length // 2] or frames[-1:])
            latents = ask(denoiser, m.Generate(SESSION, 0, chunk, actions, y, text(prompt)))[0].latents
            low_res = ask(decoder, m.Decode(SESSION, 0, chunk, latents))[-1].latents
            ask(denoiser, m.Remember(SESSION, 0, (m.Record(chunk, actions, low_res, y, y_low, latents),)))
    return [[{name: peak.cpu() for name, peak in block.items()} for block in expert] for expert in peaks]
