"""How far FP8 moves pocket's trained weights from bfloat16. Run with -s to see the figures."""

from pathlib import Path

import torch

from worldloom.contract import messages as m
from worldloom.contract.options import StageOptions
from worldloom.engine.trials import relative_error
from worldloom.inputs.jobs import parse_jobs, read_job_file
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
    encoder, decoder = EncoderStage(StageOptions(device="cpu")), DecoderStage(StageOptions(device="cpu"))
    denoisers = {name: DenoiserStage(StageOptions(device="cpu", **flags)) for name, flags in FORMATS.items()}
    settings, made = encoder.model.settings({}), {name: [] for name in FORMATS}
    job, length = parse_jobs(read_job_file(JOBS), JOBS, settings)[0], settings.chunk_length
    frames = list(encoder.handle(m.EncodeImage(job.image_path.read_bytes(), "crop", settings.height, settings.width)))
    (text,) = encoder.handle(m.EncodeText(job.script.chunk_prompts[0]))
    decoder.seconds(m.OpenDecoder("s", 0, settings, "float"))
    for denoiser in denoisers.values():
        denoiser.seconds(m.OpenDenoiser("s", 0, settings))
    for chunk in range(CHUNKS):
        actions = job.script.actions[chunk * length :][:length]
        y = tuple(frame.y for frame in frames[chunk * length :][:length] or frames[-1:])
        y_low = tuple(frame.y_low for frame in frames[chunk * length // 2 :][: length // 2] or frames[-1:])
        for name, denoiser in denoisers.items():
            made[name] += [
                reply.latents for reply in denoiser.handle(m.Generate("s", 0, chunk, actions, y, text.embedding))
            ]
        *_, low_res = decoder.handle(m.Decode("s", 0, chunk, made["bf16"][-1]))
        for denoiser in denoisers.values():
            denoiser.seconds(
                m.Remember("s", 0, (m.Record(chunk, actions, low_res.latents, y, y_low, made["bf16"][-1]),))
            )

    latents = {name: torch.cat([unpack(name, each, each.shape, "cpu") for each in made[name]], 1) for name in made}
    errors = {name: relative_error(latents[name], latents["bf16"]) for name in FORMATS if name != "bf16"}
    print(errors)
    assert all(0 < error < 0.15 for error in errors.values())  # docs/gpu.md has the figures
    assert errors["FP8 products"] < errors["all FP8 products"]
