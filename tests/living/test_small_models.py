"""A small real director and the real embedding model, by themselves."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download

from worldloom.contract.tasks import Direct
from worldloom.stages.encoder.story.generation import MOST_TOKENS, Form, TextGenerator
from worldloom.stages.encoder.story.local_director import _LINE, LocalDirector
from worldloom.stages.encoder.story.precision import Int8Linear
from worldloom.stages.encoder.story.recall import Recall, Recollection
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.recall import is_question
from worldloom.world.story import Approach, StoryFact

pytestmark = pytest.mark.timeout(900)  # The first use downloads them.
CPU = torch.device("cpu")


def fetched(name):
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


@pytest.fixture(scope="module")
def director():
    return LocalDirector(fetched("HuggingFaceTB/SmolLM2-135M-Instruct"), CPU)


@pytest.fixture(scope="module")
def recall():
    return Recall(fetched("sentence-transformers/all-MiniLM-L6-v2"), CPU)


@torch.inference_mode()
def test_a_model_cannot_write_what_the_grammar_forbids_and_is_never_cut(director):
    writer = director._writer

    def continued(text, grammar, most=48):
        writer.begin(writer.tokens(text), 0)
        return writer.write("", Form(grammar, most=most))

    parrot = 'He says: "I will continue in character." ' * 4 + 'He says: "'
    assert "in character" in continued(parrot, r"start: /[^.]+\./")
    assert "in character" not in (line := continued(parrot, _LINE)) and line.startswith("I will") and line[-1] in ".!?"
    assert continued(parrot, _LINE, most=2) == ""
    assert ", if" not in continued('He says: "Well, if you say so." ' * 4 + 'He says: "', _LINE)


@torch.inference_mode()
def test_8_bit_matrices_keep_small_inputs_beside_a_huge_one():
    torch.manual_seed(0)
    linear, x = torch.nn.Linear(256, 100), torch.randn(2, 3, 256)
    x[..., 7], x[0, 0] = 60, x[0, 0] / 1000
    linear.weight[:, 7] = 0
    found, wanted = Int8Linear(linear)(x) - linear.bias, linear(x) - linear.bias
    assert ((found - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max() < 0.1


@torch.inference_mode()
def test_a_correction_is_recalled_with_what_it_corrects(recall):
    lines = ("I drive a red car.", "I like tea.", "I sold it and bought a black van.", "My boots are wet.")
    facts = [Approach("Keeper", line).fact for line in lines]
    found = recall.best(facts, Approach("Keeper", "What do I drive?"), Recollection(3, margin=0.01))
    assert found == (facts[0], facts[2])


@pytest.mark.parametrize("text", ["where's the inn", "quick test, what's my name", "bet you forgot where I live"])
def test_a_question_is_known_without_its_mark(text):
    assert is_question(text) and not is_question("Did I say north? I meant the south.")


def test_the_local_director_counts_what_it_has_no_room_for(director, monkeypatch):
    monkeypatch.setattr(TextGenerator, "write", lambda *_: "Yes.")  # Reading so long an opening takes half a minute.
    unread = []
    for words in (MOST_TOKENS, MOST_TOKENS + 100, 1):
        world = WorldDescription("A bridge.", (Subject("Troll", persona="A guard."),), ("No" + " no" * words,))
        director.direct(Direct(world, Approach("Troll", "Hello."), (), (), (), 0), (), ())
        unread.append(director.unread_tokens)
    assert unread[0] > 0 and unread[1:] == [unread[0] + 100, 0]


@torch.inference_mode()
def test_the_end_of_a_long_line_is_recalled(recall):
    ramble = "The road was long and the weather was bad. " * 26
    dull, telling = StoryFact(ramble, source="line"), StoryFact(f"{ramble}My sister is called Ada.", source="line")
    assert recall.best([dull, telling], Approach("Troll", "What is my sister's name?"), Recollection(2, 0.3)) == (
        telling,
    )
