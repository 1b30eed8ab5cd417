import dataclasses
import shutil

import pytest
import torch
from click.testing import CliRunner

from worldloom.cli.main import main
from worldloom.contract import messages as m
from worldloom.decoder.session import DecoderSession
from worldloom.model.pocket.folder import AUTOENCODER, EXPERT, MARKER, WeightsFolder
from worldloom.model.pocket.source import DEFAULTS, SHIPPED, PocketSource
from worldloom.stage.wire import pack, unpack
from worldloom.training.dataset import encode_episodes
from worldloom.training.episodes import random_episodes, random_starts
from worldloom.training.fit_transformer import Lesson, new_expert
from worldloom.training.recipe import CPU_RECIPE
from worldloom.training.renderer import Renderer
from worldloom.world.errors import InputError

CPU = torch.device("cpu")
TINY = dataclasses.replace(
    CPU_RECIPE, pictures=2, clips=8, clip_batch=2, episodes=2, chunks=3, episode_batch=1, targets=2
)


@pytest.fixture(scope="module")
def dataset():
    torch.manual_seed(0)
    episodes = random_episodes(random_starts(TINY.episodes), TINY.chunks)
    return encode_episodes(episodes, Renderer(), WeightsFolder(SHIPPED).networks().eval(), 16)


def train(*arguments):
    return CliRunner().invoke(main, ["train", "--minutes", "0.001", "--device", "cpu", *map(str, arguments)])


def test_what_train_writes_is_served_and_can_be_trained_further(tmp_path, monkeypatch):
    monkeypatch.setattr("worldloom.training.train.CPU_RECIPE", TINY)
    assert train("--out", tmp_path / "weights").exit_code == 0
    first = PocketSource(tmp_path / "weights").describe()
    assert train("--out", tmp_path / "weights", "--part", "transformer", "--seed", 1).exit_code == 0
    assert PocketSource(tmp_path / "weights").describe() != first

    arguments = ["--model", str(tmp_path / "weights"), "--measure", "events", "--episodes", "1"]
    result = CliRunner().invoke(main, ["eval", *arguments, "--out", str(tmp_path)])
    assert result.exit_code == 1, "two steps of training cannot meet the bar"
    assert result.output.count("MISSED") >= 5
    assert (tmp_path / "events.png").is_file()


def test_the_transformer_needs_an_autoencoder(tmp_path):
    result = train("--out", tmp_path / "new", "--part", "transformer")
    assert result.exit_code == 1
    assert "has no autoencoder yet" in result.output
    assert not (tmp_path / "new").exists()


def test_training_lowers_the_error(dataset):
    torch.manual_seed(0)
    lesson = Lesson(new_expert(TINY.expert), dataset, TINY)
    optimiser, errors = lesson.optimiser(), []
    optimiser.set_pace(1)
    for _ in range(54):
        losses = lesson.losses()
        optimiser.step(losses["loss"])
        errors.append(losses["error"].item())
    assert sum(errors[-6:]) < 0.75 * sum(errors[:6])


@torch.no_grad()
def test_the_datasets_low_resolution_stream_is_the_decoders(dataset):
    session = DecoderSession(m.OpenDecoder("w", 0, DEFAULTS, "float"), PocketSource(SHIPPED).load_autoencoder(CPU), CPU)
    chunks = enumerate(dataset.latents[0].transpose(0, 1).split(4, 1))
    replies = [list(session.decode(m.Decode("w", 0, chunk, pack(latents))))[-1] for chunk, latents in chunks]
    served = torch.cat([unpack("low_res", reply.latents, (16, 2, 2, 4), CPU) for reply in replies], 1)
    expected = dataset.low_res[0].transpose(0, 1).float()
    assert (served - expected).norm() < 0.005 * expected.norm()  # the dataset is float16


@pytest.mark.parametrize("name", [MARKER, AUTOENCODER, EXPERT])
def test_a_file_cut_short_is_named(tmp_path, name):
    folder = shutil.copytree(SHIPPED, tmp_path / "weights")
    (folder / name).write_bytes((folder / name).read_bytes()[:-40])
    source = PocketSource(folder)
    with pytest.raises(InputError, match=name):
        source.load_autoencoder(CPU)
        source.load_experts("fast", CPU, torch.float32)
