"""The page's codec and buffer, on seeded random input."""

import random

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field

from worldloom import v1
from worldloom.player.schema import schema

SCALARS = {
    Field.TYPE_STRING: ["", "a", "\ufeff雨 🌧", "x" * 300],
    Field.TYPE_BYTES: [b"", b"\x00\xff", bytes(200)],
    Field.TYPE_BOOL: [False, True],
    Field.TYPE_DOUBLE: [0.0, -11.25, 1e-300],
    Field.TYPE_UINT64: [0, 127, 128, 2**53 - 1],
    Field.TYPE_INT64: [0, -1, 300, 2**40],
    Field.TYPE_INT32: [0, -1, 2**31 - 1],
    Field.TYPE_SINT32: [0, -1, 1, -(2**31)],
}


def filled(message, rng):
    if message.DESCRIPTOR.name == "Duration":
        message.FromMilliseconds(rng.choice([0, -250, 62500]))
        return message
    for field in rng.sample(list(message.DESCRIPTOR.fields), len(message.DESCRIPTOR.fields) * 2 // 3):
        slot = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            values = SCALARS[field.message_type.fields_by_name["value"].type]
            slot.update({"title": rng.choice(values), "constructor": values[0]})
        elif field.message_type:
            for item in [slot.add(), slot.add()] if field.is_repeated else [slot]:
                filled(item, rng).SetInParent()
        else:
            choices = list(field.enum_type.values_by_number) if field.enum_type else SCALARS[field.type]
            slot.extend(rng.choices(choices, k=3)) if field.is_repeated else setattr(
                message, field.name, rng.choice(choices)
            )
    return message


@pytest.fixture
def page(player, open_page):
    return open_page(player.url)


def test_every_message_survives_the_pages_codec(page):
    rng, names = (
        random.Random(0),
        sorted({name for pair in schema()["methods"].values() for name in pair if hasattr(v1, name)}),
    )
    messages = [filled(getattr(v1, name)(), rng) for name in names for _ in range(20)]
    copies = page.evaluate(
        """async ([messages, cases]) => {
          const codec = new (await import("/static/wire/protobuf.js")).Codec(messages);
          return cases.map(([type, bytes]) => [...codec.encode(type, codec.decode(type, Uint8Array.from(bytes)))]);
        }""",
        [schema()["messages"], [[each.DESCRIPTOR.name, list(each.SerializeToString())] for each in messages]],
    )
    assert len(names) > 20
    for message, copy in zip(messages, copies, strict=True):
        assert type(message).FromString(bytes(copy)) == message


def test_the_buffer_grows_with_jitter_and_shrinks_when_it_ends(page):
    rng = random.Random(0)
    delays = [0.2 + rng.uniform(0, 0.3) for _ in range(60)] + [0.2] * 60
    late, waits = page.evaluate(
        """async (delays) => {
          const playout = new (await import("/static/media/playout.js")).Playout(), late = [], waits = [];
          delays.forEach((delay, chunk) => {
            late.push(playout.origin !== null && delay > playout.origin);
            playout.arrived(chunk, chunk + delay, 0);
            waits.push(playout.origin - delay);
            playout.chunkEnded();
          });
          return [late, waits];
        }""",
        delays,
    )
    assert min(waits) >= 0 and sum(late[:60]) <= 6 and not any(late[60:])
    assert max(waits[:60]) > 0.25 and waits[-1] < 0.12
