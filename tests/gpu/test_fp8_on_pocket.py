"""How far FP8 moves pocket's trained weights from bfloat16. Run with -s to see the figures."""

from pathlib import Path

import torch
from msgspec.structs import replace

from worldloom.contract import messages as m
from worldloom.engine.trials import relative_error
from worldloom.inputs.jobs import parse_jobs, read_job_file
from worldloom.local import LocalWorld
from worldloom.stage_options import StageOptions
from worldloom.stages.decoder.stage import DecoderStage
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.stages.encoder.stage import EncoderStage
from worldloom.stages.tensors import unpack

JOBS = Path(__file__).parents[2] / "examples" / "jobs.json"
CHUNKS = 3
FORMATS = {
    "bf16": {"precision": "bfloat16"},
    "FP8 products": {"precision": "fp8"},
    "all FP8 products": {"precision": "fp8-all"},
    "FP8 cache": {"precision": "bfloat16", "cache_precision": "fp8"},
}


def test_each_chunk_stays_close_given_the_same_past():
    denoisers = {name: DenoiserStage(StageOptions(device="cpu", **flags)) for name, flags in FORMATS.items()}
    stages = {stage.name: stage(StageOptions(device="cpu")) for stage in (EncoderStage, DecoderStage)}
    settings, made = stages["encoder"].model.settings({}), {name: [] for name in FORMATS}
    job, length = parse_jobs(read_job_file(JOBS), JOBS, settings)[0], settings.chunk_length

    def call(stage, request):
        """Every denoiser generates each chunk, and all remember the one in bfloat16."""
        if stage != "denoiser":
            return stages[stage].handle(request)
        if isinstance(request, m.Remember):
            record = replace(request.records[0], latents=made["bf16"][-1], as_generated=False)
            request = replace(request, records=(record,))
        replies = {name: list(denoiser.handle(request)) for name, denoiser in denoisers.items()}
        for name in FORMATS:
            made[name] += [reply.latents for reply in replies[name] if isinstance(reply, m.Latents)]
        return replies["bf16"]

    world = LocalWorld(call, settings, job.image_path.read_bytes())
    for chunk in range(CHUNKS):
        world.play(job.script.actions[chunk * length :][:length], world.encode_text(job.script.chunk_prompts[0]))

    latents = {name: torch.cat([unpack(name, each, each.shape, "cpu") for each in made[name]], 1) for name in made}
    errors = {name: relative_error(latents[name], latents["bf16"]) for name in FORMATS if name != "bf16"}
    print(errors)
    assert all(0 < error < 0.15 for error in errors.values())  # docs/figures.md has the figures
    assert errors["FP8 products"] < errors["all FP8 products"]
