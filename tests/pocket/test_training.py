import dataclasses
import json
import shutil
import subprocess
import sys

import msgspec
import pytest
import torch
from click.testing import CliRunner

from worldloom.cli.main import main
from worldloom.contract import messages as m
from worldloom.families.pocket.family import DEFAULTS, SHIPPED, PocketFamily
from worldloom.families.pocket.folder import AUTOENCODER, EXPERT, MARKER, WeightsFolder
from worldloom.families.worldplay2.samplers import fast_steps
from worldloom.stage_options import StageOptions
from worldloom.stages.decoder.session import DecoderSession
from worldloom.stages.tensors import pack, unpack
from worldloom.world.errors import InputError
from worldloom_training.dataset import encode_episodes
from worldloom_training.episodes import random_episodes, random_starts
from worldloom_training.lesson import STUDENT_LEVELS, Lesson
from worldloom_training.recipe import CONFIGS, load_recipe
from worldloom_training.renderer import Renderer
from worldloom_training.run import TrainingRun
from worldloom_training.weights import expert_optimiser, fill_in_noise_levels, new_expert

CPU = torch.device("cpu")
TINY = """
minutes = 0.001
freeze_compressor = true
pictures = 2
clips = 2
clip_batch = 2
episodes = 1
chunks = 5
episode_batch = 1
targets = 2
frames_at_once = 16
sizes = { dim = 64, ffn_dim = 128, heads = 2, layers = 2, compressor_widths = [4, 8, 16, 16, 16, 16, 16] }

[phases]
autoencoder = { share = 1, rate = 0.003 }
foundation = { share = 1, rate = 0.007 }
transformer = { share = 1, rate = 0.007 }
forcing = { share = 1, rate = 0.007, rollout_chunks = 6 }
sound = { share = 1 }
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    (path := tmp_path_factory.mktemp("config") / "tiny.toml").write_text(TINY)
    return path


@pytest.fixture(scope="module")
def dataset():
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:  # float32 on every CPU
        patch.setattr("worldloom_training.precision.fast_dtype", lambda device: torch.float32)
        episodes = random_episodes(random_starts(2), 3)
        return encode_episodes(episodes, Renderer(), WeightsFolder(SHIPPED).networks().eval(), 16)


@pytest.fixture(scope="module")
def trained(config, tmp_path_factory):
    result = train(config, out := tmp_path_factory.mktemp("run") / "weights")
    assert result.exit_code == 0, result.output
    return out


def train(config, out, *arguments):
    return CliRunner().invoke(
        main, ["train", "--device=cpu", *map(str, ("--config", config, "--out", out, *arguments))]
    )


def variants(path):
    return PocketFamily(path).spec.variants


def phases(path):
    return [stint.phase for stint in WeightsFolder(path).marker().training]


def test_the_route_leaves_three_models_that_each_know_their_training(trained):
    folders = trained / "foundation", trained / "few-step", trained
    assert [list(variants(folder)) for folder in folders] == [["ar", "bi"], ["fast"], ["fast"]]
    assert len({WeightsFolder(folder).fingerprint() for folder in folders}) == 3
    route = ["autoencoder", "foundation", "transformer", "forcing"]
    assert [phases(folder) for folder in folders] == [route[:2], route[:3], route]
    assert (trained / "sound.safetensors").is_file()


def test_the_foundation_is_served_and_two_steps_of_training_miss_the_bar(trained, tmp_path):
    arguments = ["--model", str(trained / "foundation"), "--measure=events", "--episodes=1", "--steps=3"]
    result = CliRunner().invoke(main, ["eval", *arguments, "--out", str(tmp_path)])
    assert result.exit_code == 1
    assert result.output.count("MISSED") >= 5
    assert (tmp_path / "events.png").is_file()


def test_further_training_continues_old_worlds_only_while_their_memory_means_the_same(config, trained, tmp_path):
    first, out = variants(trained)["fast"].fingerprint, tmp_path / "further"
    assert train(config, out, "--from", trained, "--part=transformer").exit_code == 0
    second = variants(out)["fast"]
    assert (second.continues, second.fingerprint != first) == ((first,), True)
    assert train(config, out, "--from", trained, "--part=transformer", "--seed=1").exit_code == 0
    assert variants(out)["fast"].continues == (first, second.fingerprint)

    (thawed := tmp_path / "thawed.toml").write_text(TINY.replace("compressor = true", "compressor = false"))
    for name, recipe, part in (("memory", thawed, "transformer"), ("decoder", config, "autoencoder")):
        copy = shutil.copytree(out, tmp_path / name)
        assert train(recipe, copy, "--part", part).exit_code == 0
        assert variants(copy)["fast"].continues == ()


def test_a_folder_from_the_first_release_loads_and_trains_on(config, trained, tmp_path):
    old = shutil.copytree(trained / "few-step", tmp_path / "old")
    marker = {"format": 1, "expert": dataclasses.asdict(WeightsFolder(old).config())}
    (old / MARKER).write_text(json.dumps(marker))
    assert variants(old) == variants(trained / "few-step")
    assert train(config, old, "--part=foundation", "--part=forcing").exit_code == 0
    assert phases(old) == ["forcing"]


@pytest.mark.soak
def test_two_processes_under_torchrun_end_with_the_same_weights(config, trained, tmp_path):
    (script := tmp_path / "rank.py").write_text(f"""
import os, torch
from worldloom.cli.main import main
from worldloom_training import fit_transformer
from worldloom_training import run

def optimise(name, losses, optimiser, *rest, real=fit_transformer.optimise):
    draw = torch.rand(())
    real(name, losses, optimiser, *rest)
    torch.save((draw, optimiser._parameters), r"{tmp_path}/" + os.environ["RANK"])

fit_transformer.optimise = optimise
main()
""")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script]
    arguments = ["--config", config, "--out", tmp_path / "out", "--from", trained, "--part=transformer", "--device=cpu"]
    subprocess.run([*launch, "train", *arguments], check=True, timeout=200)
    (draw, weights), (other_draw, other_weights) = (torch.load(tmp_path / rank) for rank in "01")
    assert draw != other_draw, "each has its own data"
    assert all(own.equal(other) for own, other in zip(weights, other_weights, strict=True))
    assert variants(tmp_path / "out")["fast"].continues == (variants(trained)["fast"].fingerprint,)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--part=transformer"], "has no autoencoder yet"),
        (["--part=forcing", "--from=pocket"], "has no foundation yet"),
        (["--part=autoencoder", "--part=foundation", "--part=forcing"], "has no transformer yet"),
        (["--part=autoencoder", "--config=fine-tune"], "no table [phases.autoencoder]"),
        (["--from=nowhere"], "nowhere/pocket.json"),
        (["--config=nothing"], "--config takes cpu, fine-tune, gpu, small or a TOML file"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(config, tmp_path, arguments, cause):
    result = train(config, tmp_path / "new", *arguments)
    assert (result.exit_code, cause in result.output) == (1, True), result.output
    assert not (tmp_path / "new").exists()


def test_weights_are_not_mixed_with_others(config, trained):
    assert "holds other weights than --from" in train(config, trained, "--from=pocket").output
    assert "is a foundation" in train(config, trained / "foundation").output


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("targets = 2", "target = 2", "unknown field `target`"),
        ("rate = 0.003", "rate = nan", "phases.autoencoder.rate"),
        ("chunks = 5", "chunks = 0", r"\$.chunks"),
        ("heads = 2", "heads = 7", "7 heads"),
        ("[phases]", "[phases", "line 14"),
    ],
)
def test_a_wrong_config_names_its_fault(tmp_path, right, wrong, cause):
    (tmp_path / "wrong.toml").write_text(TINY.replace(right, wrong))
    with pytest.raises(InputError, match=cause):
        load_recipe(str(tmp_path / "wrong.toml"))


def test_the_gpu_config_has_the_shipped_sizes_and_the_others_load():
    recipes = {path.stem: load_recipe(path.stem) for path in CONFIGS.glob("*.toml")}
    assert recipes["gpu"].sizes.config() == WeightsFolder(SHIPPED).config()


def test_the_making_of_data_is_reported_as_it_goes(monkeypatch, caplog):
    monkeypatch.setattr("worldloom_training.progress.REPORT_SECONDS", -1)
    with caplog.at_level("INFO", "worldloom_training"):
        encode_episodes(random_episodes(random_starts(3), 1), Renderer(), WeightsFolder(SHIPPED).networks().eval(), 8)
    assert caplog.messages == ["episodes: 2 of 3 made", "episodes: 3 of 3 made"]


def test_training_lowers_the_error(config, dataset, tmp_path):
    torch.manual_seed(0)
    run = TrainingRun(tmp_path, msgspec.structs.replace(load_recipe(str(config)), chunks=3), CPU)
    run.dataset, expert = dataset, new_expert(load_recipe("cpu").sizes.config())
    lesson, errors = Lesson(expert, run, STUDENT_LEVELS), []
    optimiser = expert_optimiser(expert, lesson.probes.parameters(), 0.007)
    optimiser.set_pace(1)
    for _ in range(54):
        scores = lesson.causal()
        optimiser.step(scores["loss"])
        errors.append(scores["error"].item())
    assert sum(errors[-6:]) < 0.75 * sum(errors[:6])


@torch.no_grad()
def test_filling_in_the_noise_levels_keeps_the_known_ones_and_joins_them():
    expert, known = WeightsFolder(SHIPPED).expert(), torch.tensor([0, *(step.timestep for step in fast_steps())])
    before = expert.time(known)[0]
    fill_in_noise_levels(expert)
    assert (expert.time(known)[0] - before).norm() < 0.01 * before.norm()
    assert (expert.time(known[-2:].mean())[0] - before[-2:].mean(0)).norm() < 0.1 * (before[-2] - before[-1]).norm()


@torch.no_grad()
def test_the_datasets_low_resolution_stream_is_the_decoders(dataset):
    family = PocketFamily(SHIPPED)
    session = DecoderSession(
        m.OpenDecoder("w", 0, DEFAULTS, "float"), family, family.load_decoder(StageOptions(), CPU), CPU
    )
    chunks = enumerate(dataset.latents[0].transpose(0, 1).split(4, 1))
    replies = [list(session.decode(m.Decode("w", 0, chunk, pack(latents))))[-1] for chunk, latents in chunks]
    served = torch.cat([unpack("low_res", reply.feedback, (16, 2, 2, 4), CPU) for reply in replies], 1)
    expected = dataset.low_res[0].transpose(0, 1).float()
    assert (served - expected).norm() < 0.005 * expected.norm()  # the dataset is float16


@pytest.mark.parametrize("name", [MARKER, AUTOENCODER, EXPERT])
def test_a_file_cut_short_is_named(tmp_path, name):
    folder = shutil.copytree(SHIPPED, tmp_path / "weights")
    (folder / name).write_bytes((folder / name).read_bytes()[:-40])
    source = PocketFamily(folder)
    with pytest.raises(InputError, match=name):
        source.load_autoencoder(CPU)
        source.load_experts("fast", CPU, torch.float32)
