import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.inputs.samples import ITEM, SETTINGS
from worldloom.inputs.job_text import read_items
from worldloom.inputs.jobs import MAX_JOB_FILE_BYTES, Job, parse_jobs, read_job_file
from worldloom.world.errors import InputError

CLEAN = json.dumps([ITEM], indent=2, ensure_ascii=False)


@pytest.fixture
def load(tmp_path):
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/trail.jpg").write_bytes(b"picture")

    def load(content):
        if isinstance(content, list):
            content = json.dumps(content)
        (tmp_path / "jobs.json").write_bytes(content.encode() if isinstance(content, str) else content)
        return parse_jobs(read_job_file(tmp_path / "jobs.json"), tmp_path / "jobs.json", SETTINGS, Job.read_image)

    return load


SAVED = {
    **{name: f"\ufeff{CLEAN}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.replace('"fps"', '" FPS"').replace('"action"', '"Action"'),
    "single object": json.dumps(ITEM),
    "escaped backslash": CLEAN.replace("pictures/", ".\\\\pictures\\\\"),
    "pasted backslash": CLEAN.replace("pictures/", "pictures\\"),
    "escaped slash": CLEAN.replace("pictures/", "pictures\\/"),
    "other case": CLEAN.replace("pictures/trail.jpg", "Pictures/trail.JPG"),
    "comments": "// jobs\n" + CLEAN.replace("{", '{ /* the "first" */'),
    "trailing commas": CLEAN.replace("\n  }", ",\n  },").replace("prompt2-8", "prompt2-8,"),
    "other keys": [ITEM | {"note": [1], "prompt3": None, "output_name": None}],
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(load, form):
    clean = load(CLEAN)
    assert clean[0].script.chunk_prompts == (ITEM["prompt1"], ITEM["prompt2"], ITEM["prompt2"])
    assert load(SAVED[form]) == clean


def test_json_lines_are_a_list(load):
    assert load(f"{json.dumps(ITEM)}\n{json.dumps(ITEM)}\n") == load([ITEM, ITEM])
    assert load(f"{CLEAN} // first\n\n{CLEAN}") == load([ITEM, ITEM])


def test_names_may_be_in_any_script_and_either_unicode_form(load, tmp_path):
    (tmp_path / unicodedata.normalize("NFD", "森 é.png")).write_bytes(b"forest")
    (job,) = load([ITEM | {"image_path": "森 é.png"}])
    assert (job.read_image(), job.output_name) == (b"forest", "0000_森 é")


def test_the_home_folder_is_expanded(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "pictures"))
    assert load([ITEM | {"image_path": "~/trail.jpg"}])[0].read_image() == b"picture"


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "a\\b", "..", "a\0b", "x" * 252, ["a"]])
def test_output_name_stays_in_the_folder(load, name):
    with pytest.raises(InputError, match="item 0: output_name: "):
        load([ITEM | {"output_name": name}])


@pytest.mark.parametrize("names", [("a", "a "), ("Clip", "clip"), ("é", "e\u0301"), ("0001_trail", ""), (7, "7")])
def test_no_item_overwrites_another(load, names):
    with pytest.raises(InputError, match=r"item 1: output_name: .* overwrite the video of item 0"):
        load([ITEM | {"output_name": name} for name in names])


def test_every_wrong_item_is_named_with_its_field_and_cure(load):
    with pytest.raises(InputError) as refusal:
        load([ITEM | {"action": "w-10"}, ITEM, ITEM | {"perspective": "3rd"}, 5])
    first, second, third = str(refusal.value).splitlines()
    assert "item 0: action: " in first and "add 2 more" in first
    assert "item 2: perspective: " in second and "'tps'" in second
    assert "item 3: " in third


REFUSED = {
    "no jobs": ["", "[]"],
    "line 3, column 17 is not JSON": [CLEAN.replace('"image_path":', '"image_path"X')],
    "straight double quotes": [str([ITEM]), CLEAN.replace('"action"', "“action”")],
    "line 7 is not UTF-8": [CLEAN.encode("cp1252"), CLEAN.replace("café", "café ř").encode("cp1250")],
    "save the file as UTF-8": [json.dumps(ITEM).encode("utf-16-le"), CLEAN.encode("utf-32"), b"\x89PNG\0\0\xff\xfe"],
    "line 7, column 19 .* half of a surrogate pair": [CLEAN.replace("café", half) for half in (r"\ud83c", r"\udf19")],
    "line 7, .* a line break or a tab": [CLEAN.replace("café", "a\nb")],
    "line 7, .* a single backslash": [CLEAN.replace("café", r"a\c")],
    "line 3, column 7 is not JSON": ['{"é": 1}\n// two\n{"森": x}\n'],
    "'prompt1' twice": [CLEAN.replace('"prompt2"', '"prompt1"')],
    "nested too deeply": ["[" * 100_000],
    "limit of 16 MiB": [b" " * (MAX_JOB_FILE_BYTES + 1)],
    "does not exist": [[ITEM | {"image_path": "~nobody-at-all/a.png"}]],
    "is not a file": [[ITEM | {"image_path": "pictures"}]],
    "cannot be read": [[ITEM | {"image_path": "x" * 5000, "output_name": "a"}]],
    "Windows drive": [CLEAN.replace("pictures/", "C:\\users\\new\\")],
    "web address": [[ITEM | {"image_path": "https://example.com/a.png"}]],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_cause(load, message):
    for content in REFUSED[message]:
        with pytest.raises(InputError, match=message):
            load(content)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.text(), st.text('ab/*,]}"\\\r\n\t é森')), min_size=1), st.booleans())
def test_normalising_never_changes_valid_json(items, escaped):
    assert read_items(json.dumps(items, ensure_ascii=escaped, indent=1).encode()) == items
