"""Finding a family through its entry point."""

import shutil

import pytest

from worldloom.families.pocket.family import SHIPPED
from worldloom.families.registry import find_family
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError

OUTSIDE = """
from worldloom.families.base import Family
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

class Named(Family):
    name = "named"
    spec = ModelSpec("named", "", {"base": Variant(Settings("base", 64, 64, 2), frozenset(), "")})
    shapes = plan_restore = load_encoder = load_denoiser = load_decoder = None

class InFolder(Named):
    name = "zoo"

    @classmethod
    def find(cls, options):
        return cls() if options.model.endswith("zoo-weights") else None
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A package beside worldloom, with two families that work and one that cannot be imported."""
    (tmp_path / "outside_families.py").write_text(OUTSIDE)
    (info := tmp_path / "outside-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: outside\nVersion: 1\n")
    entries = "broken = absent_module:Family\nnamed = outside_families:Named\nzoo = outside_families:InFolder\n"
    (info / "entry_points.txt").write_text(f"[worldloom.families]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)


def test_families_are_found_by_name_and_by_folder_beside_a_broken_one(installed, tmp_path, tiny_checkpoint, caplog):
    assert [find_family(StageOptions(name)).name for name in ("pocket", "named")] == ["pocket", "named"]
    assert not caplog.text
    (tmp_path / "zoo-weights").mkdir()
    folders = (tmp_path / "zoo-weights", shutil.copytree(SHIPPED, tmp_path / "trained"), tiny_checkpoint)
    assert [find_family(StageOptions(str(folder))).name for folder in folders] == ["zoo", "pocket", "worldplay2"]
    assert "the family broken is left out" in caplog.text


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        (
            {"model": "nobody"},
            r"there is no model 'nobody'; .*\(abot-world, broken, .*named, pocket, .*worldplay2, zoo\)",
        ),
        ({"model": "broken"}, "the family broken cannot be imported: .*absent_module"),
        ({"model": "named", "variant": ("fast",)}, "named has no variant 'fast'; choose from: base"),
        ({"model": "worldplay2"}, "give their folder as --model"),
        ({"variant": ("ar",)}, "pocket has only the variant 'fast'"),
        ({"base_dir": "somewhere"}, "there is no model 'pocket'"),
    ],
)
def test_a_model_that_cannot_be_served_is_explained(installed, chosen, words):
    with pytest.raises(InputError, match=words):
        find_family(StageOptions(**chosen))
