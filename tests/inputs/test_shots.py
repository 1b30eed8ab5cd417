"""An image and its references as one stored file."""

import contextlib
import random

import pytest

from tests.stages.driver import png
from worldloom.inputs.shots import MAX_REFERENCES, ShotPictures, pack_shot, unpack_shot
from worldloom.world.errors import InputError

IMAGE, PICTURE = png(4, 4), png(2, 3)


def test_an_image_alone_is_stored_as_it_is_and_references_come_back():
    assert pack_shot(IMAGE, {}) == IMAGE and unpack_shot(IMAGE) == ShotPictures(IMAGE)
    assert unpack_shot(pack_shot(IMAGE, {"héad": PICTURE})) == ShotPictures(IMAGE, {"héad": PICTURE})


@pytest.mark.parametrize(
    ("references", "cause"),
    [
        ({"head": png(1, 1025)}, "more than 1024 pixels"),
        ({"head": pack_shot(IMAGE, {"head": PICTURE})}, "JPEG"),
        ({str(n): PICTURE for n in range(MAX_REFERENCES + 1)}, "cannot be read"),
    ],
)
def test_references_past_a_limit_are_refused(references, cause):
    with pytest.raises(InputError, match=cause):
        unpack_shot(pack_shot(IMAGE, references))


def test_damage_is_refused_or_harmless():
    whole, rng = pack_shot(IMAGE, {"head": PICTURE, "back": PICTURE}), random.Random(0)
    for end in range(len(whole)):
        with pytest.raises(InputError):
            unpack_shot(whole[:end])
        with contextlib.suppress(InputError):
            assert unpack_shot(whole[:end] + rng.randbytes(1) + whole[end + 1 :]).image
