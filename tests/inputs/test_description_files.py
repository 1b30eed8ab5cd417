import contextlib
import dataclasses
import json
import random
from pathlib import Path

import jsonschema
import pytest
import yaml

from worldloom.client import InputError, Subject, WorldDescription, load_description
from worldloom.world.description_file import description_schema, parse_description

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs" / "world.schema.json").read_text())
CLEAN = """environment: A café
subjects:
  - name: No
    attributes: {age: 12, tame: true}
    player: yes
laws:
  - "Rule: none"
ambience:
"""
WORLD = WorldDescription("A café", (Subject("No", "", {"age": "12", "tame": "true"}, player=True),), ("Rule: none",))
AS_JSON = json.dumps(dataclasses.asdict(WORLD), indent="\t")
SAVED = [
    CLEAN.encode(),
    CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    CLEAN.encode("utf-16"),
    CLEAN.encode("cp1252"),
    CLEAN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    f"---\n{CLEAN.replace('environment', 'Environment')}...\n---\n".encode(),
    CLEAN.replace("A café", ">\n  A\n  café").encode(),
    AS_JSON.encode(),
    (
        "// mine\n" + AS_JSON.replace('"12"', "12").replace('"true"', "true,").replace("{", '{"$schema": "a",', 1)
    ).encode(),
    b"{environment: A caf\xc3\xa9, subjects: [{name: No, attributes: {age: 12, tame: true}, player: on}], "
    b"laws: 'Rule: none'}",
]
WRONG = {
    "unknown field 'enviroment'; use environment": "enviroment: a",
    "subject 1 has the unknown field 'person'; use persona": "subjects: [{name: a, person: b}]",
    "line 2 repeats": "camera: a\ncamera: b",
    "line 2 is not YAML": "laws:\n\t- a",
    "is not JSON": '{"environment": "a" "camera": 1}',
    "one world": "",
    "alias": "laws: &a [b]\ncamera: *a",
    "nested too deeply": "laws: " + "[" * 5000,
    "subjects[0]": "subjects: [{appearance: a}]",
    "laws[0]": "laws:\n  - Rule: none",
    "<= 2000": "camera: " + "a" * 2001,
    "the limit is 16,000": "laws: [" + ("a" * 2000 + ",") * 9 + "]",
    "256 KiB": "#" * 300_000,
    "marked as the player": "subjects: [{name: a, player: true}, {name: b, player: true}]",
}


@pytest.mark.parametrize("data", SAVED, ids=range(len(SAVED)))
def test_as_people_save_it(data):
    assert parse_description(data) == WORLD


@pytest.mark.parametrize("words", WRONG)
def test_the_error_names_the_cause(words, tmp_path):
    (tmp_path / "world.yaml").write_text(WRONG[words])
    with pytest.raises(InputError, match=r"world\.yaml") as caught:
        load_description(tmp_path / "world.yaml")
    assert words in str(caught.value)


def test_damage_gives_a_world_or_an_input_error():
    dice = random.Random(0)
    for _ in range(600):
        data = bytearray(dice.choice(SAVED))
        for _ in range(dice.randint(1, 4)):
            data[dice.randrange(len(data))] = dice.choice(b'\0\xff\\"{[]}:,-!&*?| \n\tu9')
        with contextlib.suppress(InputError):
            assert isinstance(parse_description(bytes(data)), WorldDescription)


def test_the_published_schema_is_current_and_takes_the_examples():
    assert json.loads(json.dumps(description_schema())) == SCHEMA, "run `make generated`"
    for path in (ROOT / "examples" / "worlds").glob("*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
        assert load_description(path).subjects[0].persona
    for wrong in ({"enviroment": "a"}, {"subjects": [{}]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, SCHEMA)
