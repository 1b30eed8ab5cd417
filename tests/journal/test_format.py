import dataclasses

import msgspec
import pytest
import sqlalchemy as sa

from tests.journal.samples import contents, new_world
from worldloom.journal import migrations, schema
from worldloom.journal.envelope import seal_document, unseal
from worldloom.journal.errors import NewerFormat
from worldloom.journal.journal import Journal
from worldloom.journal.types import Chunk, Derived, Inputs, Start
from worldloom.world.prompt import WorldPrompt

# The fields that format 1 was released with; a star marks those without a default. Never edit a line.
FORMAT_1 = {
    "Start": "*model *fingerprint *settings *prompt *fit *mode *codec perspective",
    "Settings": "*variant *height *width *chunk_length *sink *anchor *steps *shift *guidance *solver "
    "*negative_prompt *yaw_speed *pitch_speed *seed *fps *memory_budget",
    "WorldPrompt": "text scene character event",
    "Inputs": "*prompt perspective last_input_id",
    "Chunk": "*index *actions *prompt *memory *timestamp last_input_id",
    "Action": "pitch yaw forward lateral perspective jump",
    "Pose": "x z yaw pitch",
    "Derived": "*low_res features",
    "Tensor": "*dtype *shape *data",
}
# What format 2 added.
FORMAT_2 = {
    "Start": "max_seconds description sound delivery",
    "Inputs": "description turns requests",
    "Chunk": "description story text ambience airborne shot image",
    "WorldDescription": "environment subjects laws ambience camera reference",
    "Subject": "*name appearance attributes persona voice player reference",
    "VideoFormat": "width height fps",
    "Turn": "number event ended approach answered line facts cut",
    "Event": "*text subject start duration lasting id",
    "Approach": "*subject *text deed number sequence",
    "Line": "*subject *text *duration voice start",
    "StoryFact": "*text subject source",
    "Story": "turns events approaches lines new_facts fact_count",
}
FORMAT_3 = {
    "Start": "title template",
    "PromptTemplate": "scene character event",
    "Settings": "geometry",
    "Geometry": "*frames_per_latent *first_latent_frames *latent_stride *size_multiple chunk_multiple",
    "Action": "buttons",
    "Chunk": "pose start_pose input_ids reworded",
}
RELEASED = {
    name: " ".join(each.get(name, "") for each in (FORMAT_1, FORMAT_2, FORMAT_3))
    for name in FORMAT_1 | FORMAT_2 | FORMAT_3
}


def test_stored_types_only_gain_fields_that_have_defaults():
    _, types = msgspec.json.schema_components([Start, Inputs, Chunk, Derived])
    for name, fields in RELEASED.items():
        assert set(fields.replace("*", "").split()) <= set(types[name]["properties"]), name
        assert set(types[name]["required"]) <= {field[1:] for field in fields.split() if field[0] == "*"}, name


def test_a_field_from_a_later_release_is_passed_over():
    later = dataclasses.make_dataclass("Later", [("sound", str, "rain")], bases=(Inputs,), frozen=True)
    inputs = Inputs(WorldPrompt(text="a"))
    assert unseal(seal_document(later(inputs.prompt), "x"), "x", Inputs) == inputs


async def test_a_migration_is_all_or_nothing_and_an_older_release_then_refuses(
    journal, open_journal, options, backdoor, monkeypatch
):
    def add_column(connection):
        connection.exec_driver_sql("ALTER TABLE worlds ADD COLUMN sound TEXT")

    def fail(*_):
        raise RuntimeError("the power went")

    def state():
        columns = [column["name"] for column in sa.inspect(backdoor.engine).get_columns("worlds")]
        return backdoor.rows(schema.journal)[0].format - released, "sound" in columns

    lease, steps, released = await new_world(journal, 1), migrations.STEPS, len(migrations.STEPS) + 1
    before = await contents(journal, lease.world)
    with monkeypatch.context() as later:
        later.setattr(migrations, "STEPS", [*steps, add_column, fail])
        with pytest.raises(RuntimeError, match="power"):
            await Journal.open(options)
        assert state() == (0, False)
        later.setattr(migrations, "STEPS", [*steps, add_column])
        for _ in range(2):
            assert await contents(await open_journal(options), lease.world) == before
        assert state() == (1, True)
    with pytest.raises(NewerFormat, match="upgrade worldloom"):
        await Journal.open(options)
