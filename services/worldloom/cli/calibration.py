"""Playing jobs through the plain model, to see how large the inputs of its matrix products become."""

import dataclasses
from collections.abc import Sequence

from torch import Tensor
from tqdm import tqdm

from worldloom.engine.backends.tensorrt.quantise import watch_inputs
from worldloom.inputs.jobs import Job
from worldloom.inputs.pictures import normalised
from worldloom.local import LocalWorld, load_stages
from worldloom.stage_options import StageOptions
from worldloom.world.settings import Settings


def calibrate(options: StageOptions, settings: Settings, jobs: Sequence[Job]) -> list[list[dict[str, Tensor]]]:
    """The peaks of each block of each expert of the settings' variant. A job is played as far as memory reaches."""
    plain = dataclasses.replace(options, backend="torch", attention="library", precision="auto", cache_precision="auto")
    plain = dataclasses.replace(plain, variant=(settings.variant,), gpus=1, offload="auto", cuda_graphs=False)
    stages, length = load_stages(plain), settings.chunk_length
    transformers = stages["denoiser"].network.transformers[settings.variant]
    peaks = [watch_inputs(each.expert, options.precision) for each in transformers]
    for job in tqdm(jobs, "calibrating", unit="job"):
        image = normalised(job.read_image(), settings.width, settings.height, "stretch")
        world = LocalWorld(lambda stage, request: stages[stage].handle(request), settings, image, "stretch")
        for chunk, prompt in enumerate(job.script.chunk_prompts[: settings.memory_budget]):
            world.play(job.script.chunk_actions(chunk, length), world.encode_text(prompt))
    return [[{name: peak.cpu() for name, peak in block.items()} for block in expert] for expert in peaks]
