"""With a GPU these capture real graphs. Without one, a replay runs the captured call again on the fixed buffers."""

import pytest
import torch

from worldloom.contract import messages as m
from worldloom.engine.backends import graphs
from worldloom.stage_options import StageOptions
from worldloom.stages.denoiser.rehearsal import Rehearsal
from worldloom.stages.denoiser.stage import DenoiserStage
from worldloom.stages.tensors import pack, unpack
from worldloom.world.action import Action

SIZE = {"height": 64, "width": 128}


def play(stage, settings, rows):
    """Chunks whose prompts have so many rows."""
    world, generator, made = Rehearsal(stage.family, settings), torch.Generator().manual_seed(0), []
    stage.seconds(world.open)
    for chunk, count in enumerate(rows):
        text = pack(torch.randn(count, stage.family.expert_config("fast").text_dim, generator=generator))
        request, actions = world.generate(chunk), (Action(yaw=chunk, forward=1),) * settings.chunk_length
        (reply,) = stage.handle(m.Generate(request.session, 0, chunk, actions, request.image, text))
        made.append(unpack("latents", reply.latents, reply.latents.shape, "cpu"))
        stage.seconds(world.remember(range(chunk, chunk + 1)))
    return torch.stack(made)


@pytest.mark.parametrize("attention", ["library", pytest.param("kernel", marks=pytest.mark.soak)])
def test_graphs_change_no_chunk_and_are_captured_once(tiny_checkpoint, monkeypatch, attention):
    monkeypatch.setattr(graphs, "MOST_TEXT_ROWS", 20)
    captures, capture = [], graphs.Buffers.capture
    monkeypatch.setattr(graphs.Buffers, "capture", lambda *call: captures.append(call[2]) or capture(*call))
    chosen = {"model": str(tiny_checkpoint), "precision": "float32", "backend": "torch", "attention": attention}
    plain, graphed = (DenoiserStage(StageOptions(**chosen, **SIZE, cuda_graphs=on)) for on in (False, True))
    # Long after short and short after long, one too long for the buffers, and a world of another size.
    for size, rows in ((SIZE, (9, 19, 3, 25, 4)), ({"height": 64, "width": 64}, (9,))):
        settings = plain.model.settings(size)
        expected, result = (
            play(stage, settings, rows[: 2 if attention == "kernel" else None]) for stage in (plain, graphed)
        )
        torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)
        assert len(captures) == 2 * plain.family.expert_config("fast").layers * plain.family.experts
