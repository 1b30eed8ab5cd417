"""WorldPlay2's whole encoder. It is apart from its image's half, because transformers takes seconds to import."""

from worldloom.families.wan.text import T5Encoder
from worldloom.families.worldplay2.encoder import MaskedImageEncoder


class MaskedT5Encoder(T5Encoder, MaskedImageEncoder):
    """Reads prompts with umT5, and a start image as `y`."""
