import contextlib
import dataclasses
import json
import random
from pathlib import Path

import jsonschema
import pytest
import yaml

from worldloom.client import InputError, Subject, WorldDescription, load_description
from worldloom.inputs.description_file import description_schema, parse_description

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
    CLEAN.replace("café", "café  # mine\n#camera: off").replace("yes", "yes #seen").encode(),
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
    "half of a surrogate pair": r'laws: ["a \ud83c"]',
    "attribute of subject 1 holds half": r'subjects: [{name: a, attributes: {"\udf19": b}}]',
    "past the end of Unicode": r'camera: "C:\UFFFFFFFF"',
    "line 2 holds the control character U+000B": "camera: a\nambience: b\vc",
    "<= 2000": "camera: " + "a" * 2001,
    "the limit is 16,000": "laws: [" + ("a" * 2000 + ",") * 9 + "]",
    "256 KiB": "#" * 300_000,
    "marked as the player": "subjects: [{name: a, player: true}, {name: b, player: true}]",
}


MISREAD = {
    "environment: Platform #9 of a station": "line 1: '#9 of a station' is read as a comment",
    "environment: Platform\n  #9 of a station": "'#9 of a station' is read as a comment",
    "environment: #1 beach": "'#1 beach' is read as a comment",
    "laws:\n  - a\n  - #1 rule": "line 3: '#1 rule' is read as a comment",
    "subjects:\n  - name: a\n    attributes:\n      coat: #ff0000": "line 4: '#ff0000' is read as a comment",
    "laws: [Nobody swims, unless it rains.]": "the comma splits",
    "laws: [if it rains, Tom hides]": "the comma splits",
    "laws: [nobody swims, except ducks]": "the comma splits",
    "laws: [Fish are big, slow and red]": "the comma splits",
    "laws: [a ticket costs 1,000 coins]": "the comma splits",
    "subjects: [{name: a, attributes: {mood: sad, tired}}]": "'tired' is read as a field with no value",
    "subjects: [{name: a, appearance: a huge, mossy troll}]": "'mossy troll' is read as a field with no value",
    "laws:\n  - Rule one: nobody swims": "law 1 is not text, because the colon in 'Rule one:'",
    "laws:\n  Rule one: nobody swims": "the colon in 'Rule one:'",
    "environment:\n  Scene one: a meadow": "environment of the world is not text",
    "environment: Scene one: a meadow": "line 1 is not YAML",
    "camera: [wide]": "camera of the world is a list",
    "camera: [wide] and slow": "line 1 is not YAML",
    "ambience: !Danger is near": "! starts a tag",
    "ambience: &more wind": "& makes 'more'",
    "ambience: *thunder rolls": "* starts the alias",
}
AS_MEANT = {
    "[Nobody swims., Nobody flies.]": ("Nobody swims.", "Nobody flies."),
    "[Nobody swims, Nobody flies]": ("Nobody swims", "Nobody flies"),
    "[no swimming, no flying]": ("no swimming", "no flying"),
    '["Nobody swims, unless it rains."] #quoted': ("Nobody swims, unless it rains.",),
    "\n  - Nobody swims, unless in C#. # a note\n  #- an old law\n  #2 is new\n  - '#1'": (
        "Nobody swims, unless in C#.",
        "#1",
    ),
    r'["a moon \ud83c\udf19"]': ("a moon 🌙",),
}


@pytest.mark.parametrize("text", MISREAD)
def test_text_that_yaml_would_misread_must_be_quoted(text):
    with pytest.raises(InputError, match="quote") as caught:
        parse_description(text.encode())
    assert MISREAD[text] in str(caught.value)


@pytest.mark.parametrize("text", AS_MEANT)
def test_what_has_one_meaning_is_read(text):
    assert parse_description(f"laws: {text}".encode()).laws == AS_MEANT[text]


def test_another_encoding_is_not_guessed():
    with pytest.raises(InputError, match="line 1 is not UTF-8"):
        parse_description(CLEAN.encode("cp1252"))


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
