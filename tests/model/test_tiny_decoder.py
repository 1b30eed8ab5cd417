"""WorldPlay2 with `--vae tiny`. ABot-World's vectors check the architecture's numbers."""

import shutil

import numpy as np
import pytest
import torch

from tests.stages.driver import World, same_chunks
from worldloom.cli.stages import open_workers
from worldloom.families.registry import find_family
from worldloom.families.wan.tiny import load_tiny_decoder
from worldloom.families.wan.weights import Weights
from worldloom.model.tiny_decoder import TinyDecoder
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError


@pytest.fixture(scope="module")
def folder(tiny_checkpoint, abot_checkpoint, tmp_path_factory):
    """taew2_1 differs from taew2_2 in its first and last layers."""
    folder = tmp_path_factory.mktemp("light")
    for name in ("base", "fast"):
        shutil.copytree(tiny_checkpoint / name, folder / name)
    tensors = torch.load(abot_checkpoint / "taew2_2.pth")
    tensors["decoder.1.weight"] = tensors["decoder.1.weight"][:, :16].clone()
    tensors |= {name: tensors[name][:3].clone() for name in ("decoder.22.weight", "decoder.22.bias")}
    torch.save(tensors, folder / "taew2_1.pth")
    return folder


def decoded(path, latents):
    decoder, state = load_tiny_decoder(Weights(path), 16, 1, torch.device("cpu"), torch.float32), {}
    return [decoder.decode(latent, state) for latent in latents.split(1, 1)]


def test_a_frame_depends_on_exactly_the_stated_reach(folder):
    latents, reach = torch.randn(16, 12, 2, 2, generator=torch.Generator().manual_seed(0)), TinyDecoder.reach
    whole, enough, short = (decoded(folder / "taew2_1.pth", latents[:, -count:]) for count in (12, reach + 1, reach))
    assert [frames.shape for frames in whole[:2]] == [(3, 1, 16, 16), (3, 4, 16, 16)]
    assert torch.equal(enough[-1], whole[-1]) and not torch.equal(short[-1], whole[-1])


def test_of_a_file_with_rows_for_more_frames_the_last_are_used(folder, tmp_path):
    tensors, name, latents = torch.load(folder / "taew2_1.pth"), "decoder.7.conv.weight", torch.randn(16, 1, 2, 2)
    torch.save(tensors | {name: torch.cat([-tensors[name], tensors[name]])}, tmp_path / "wide.pth")
    assert np.array_equal(decoded(tmp_path / "wide.pth", latents), decoded(folder / "taew2_1.pth", latents))


def test_it_is_part_of_the_fingerprint_and_its_file_is_named(tiny_checkpoint, folder):
    cases = [(tiny_checkpoint, "auto"), (folder, "auto"), (folder, "wan"), (folder, "tiny")]
    plain, auto, wan, tiny = (
        find_family(StageOptions(str(path), vae=vae)).spec.default.fingerprint for path, vae in cases
    )
    assert plain == auto == wan != tiny
    with pytest.raises(InputError, match=r"--vae tiny needs .*taew2_1\.pth"):
        find_family(StageOptions(str(tiny_checkpoint), vae="tiny"))


async def test_a_world_with_it_is_restored_exactly(folder):
    async with open_workers({"model": str(folder), "vae": "tiny", "threads": 1, "backend": "torch"}) as workers:
        undisturbed, restored = [await World(workers, name).open() for name in ("undisturbed", "restored")]
        await undisturbed.play(count := undisturbed.model.replay_chunks(undisturbed.settings) + 3)
        await restored.restore(undisturbed.chunks[: count - 2])
        await restored.play(2)
    assert same_chunks(restored, undisturbed)
