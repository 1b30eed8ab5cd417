import pytest
import torch

from worldloom.model.sound import Cue, SoundModel
from worldloom.model.sound.model import SHIPPED, WEIGHTS
from worldloom.world.action import Action
from worldloom.world.errors import InputError
from worldloom_training.sound import fit
from worldloom_training.sound.fit import fit_sound
from worldloom_training.sound.measure import agreement, clauses_read, only

CPU = torch.device("cpu")
WIND = Cue(Action(), only("wind"))


def test_training_learns_from_nothing(tmp_path, monkeypatch):
    fit_sound(tmp_path / "barely", 0, CPU, 0)
    # Steps are counted, so that the result does not depend on the machine's speed.
    monkeypatch.setattr(fit, "paces_until", lambda deadline: (min(1, left / 30) for left in range(70, 0, -1)))
    fit_sound(tmp_path / "more", 1, CPU, 0)
    barely, more = SoundModel.load(tmp_path / "barely"), SoundModel.load(tmp_path / "more")
    assert agreement(barely, WIND, 2) < 3 and agreement(more, WIND, 2) > 8
    assert clauses_read(more, 200) > clauses_read(barely, 200) + 0.1


def test_training_goes_on_from_the_weights_in_the_folder(tmp_path):
    (tmp_path / WEIGHTS).write_bytes((SHIPPED / WEIGHTS).read_bytes())
    fit_sound(tmp_path, 0, CPU, 1)
    assert (tmp_path / WEIGHTS).read_bytes() != (SHIPPED / WEIGHTS).read_bytes()
    assert agreement(SoundModel.load(tmp_path), WIND, 2) > 20
    assert [file.name for file in tmp_path.iterdir()] == [WEIGHTS]


def test_a_folder_without_sound_gets_the_shipped_weights_and_a_damaged_file_is_named(tmp_path, model):
    assert SoundModel.load(tmp_path).to_bytes() == model.to_bytes()
    (tmp_path / WEIGHTS).write_bytes(model.to_bytes()[:5000])
    with pytest.raises(InputError, match=r"cannot load .*sound\.safetensors"):
        SoundModel.load(tmp_path)
