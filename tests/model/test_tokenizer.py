"""WorldPlay2's tokens are those of its tokenizer's file, whichever class the folder names."""

import json
from types import SimpleNamespace

import pytest
import torch
from tokenizers import Tokenizer

from worldloom.families.wan.weights import Weights
from worldloom.families.worldplay2.text import MaskedT5Encoder

TEXT = "a red 🐉 in the rain 雨"


@pytest.fixture(scope="module")
def folder(tiny_checkpoint):
    return tiny_checkpoint / "base/google/umt5-xxl"


@pytest.fixture(scope="module")
def encoder(tiny_checkpoint, folder):
    weights = Weights(tiny_checkpoint / "base/models_t5_umt5-xxl-enc-bf16.pth")
    return MaskedT5Encoder(
        SimpleNamespace(backend="torch", dtype=torch.float32), weights, folder, 512, torch.device("cpu"), torch.float32
    )


def test_an_unknown_character_gets_the_files_own_id(encoder, folder):
    assert json.loads((folder / "tokenizer_config.json").read_text())["tokenizer_class"] == "T5Tokenizer"
    ids = encoder.ids(TEXT)
    assert ids == Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    assert ids.count(3) == 2 and 2 not in ids
    assert encoder.count_tokens([TEXT]) == [len(ids) - 1]


def test_a_world_of_revision_0_keeps_the_ids_that_it_was_made_with(encoder):
    assert encoder.with_rebuilt_tokenizer().ids(TEXT) == [2 if id == 3 else id for id in encoder.ids(TEXT)]
