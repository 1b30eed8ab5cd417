"""The Wan decoder split by rows, against the whole one."""

import copy

import pytest
import torch

from tests.ranks.threads import on_ranks
from worldloom.engine.devices import kernel_obstacle
from worldloom.engine.parallel.rows import split_by_rows
from worldloom.families.wan.vae import load_vae
from worldloom.families.wan.weights import Weights
from worldloom.model.wan_vae import WanVae
from worldloom.model.wan_vae_fused import FusedWanVae

CPU = torch.device("cpu")
# The least height, at which each of eight ranks lends all its rows. Three frames fill every layer's state.
LATENTS = torch.randn(16, 3, 8, 2, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def vae(tiny_checkpoint):
    return load_vae(Weights(tiny_checkpoint / "base" / "Wan2.1_VAE.pth"), CPU).vae


@torch.inference_mode()
def streamed(autoencoder, latents):
    state = {}
    return torch.cat([autoencoder.decode(latent, state) for latent in latents.split(1, 1)], 1)


def whole_and_split(make, count, latents):
    """Also the video that each rank's last block is given."""
    autoencoders = [make() for _ in range(count)]

    def work(ranks):
        autoencoder, seen = autoencoders[ranks.rank], []
        split_by_rows(autoencoder.vae.decoder, ranks)
        last = autoencoder.vae.decoder.up_blocks[-1].resnets[-1]
        last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        return streamed(autoencoder, latents), seen[-1]

    return streamed(make(), latents), on_ranks(count, work)


@pytest.mark.parametrize("count", [2, 4, 8])
def test_bands_give_the_whole_decoders_frames(vae, count):
    """In float64, because a convolution may order its sums by the size of its input."""

    def make():
        wide = copy.deepcopy(vae).double()
        for level in wide.decoder.up_blocks[:-1]:  # The library's class would round to float32.
            level.upsamplers[0].resample[0] = torch.nn.Upsample(scale_factor=2.0)
        return WanVae(wide)

    expected, results = whole_and_split(make, count, LATENTS.double())
    assert expected.shape == (3, 9, 64, 16) and expected.std() > 0.1
    for frames, band in results:
        torch.testing.assert_close(frames, expected, atol=1e-12, rtol=0)
        assert band.shape[3] <= 64 // count + 4


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 2**-6)])
def test_so_do_the_fused_decoders_bands_which_stay_channels_last(vae, dtype, tolerance):
    if obstacle := kernel_obstacle(CPU):
        pytest.skip(obstacle)
    expected, results = whole_and_split(lambda: FusedWanVae(copy.deepcopy(vae), dtype), 2, LATENTS[:, :2])
    for frames, band in results:
        torch.testing.assert_close(frames, expected, atol=tolerance, rtol=0)
        assert band.dtype == dtype and band.is_contiguous(memory_format=torch.channels_last_3d)
