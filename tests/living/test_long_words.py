"""The real director and the real embedding model, given more words than they read at once."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download

from worldloom.contract.tasks import Direct
from worldloom.stages.encoder.story.generation import MOST_TOKENS, TextGenerator
from worldloom.stages.encoder.story.local_director import LocalDirector
from worldloom.stages.encoder.story.recall import Recall
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.story import Approach, StoryFact

pytestmark = pytest.mark.timeout(900)  # The first use downloads them.
CPU = torch.device("cpu")


def fetched(name):
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def test_the_local_director_counts_what_it_has_no_room_for(monkeypatch):
    monkeypatch.setattr(TextGenerator, "write", lambda *_: "Yes.")  # Reading so long an opening takes half a minute.
    director, unread = LocalDirector(fetched("HuggingFaceTB/SmolLM2-360M-Instruct"), CPU), []
    for words in (MOST_TOKENS, MOST_TOKENS + 100, 1):
        world = WorldDescription("A bridge.", (Subject("Troll", persona="A guard."),), ("No" + " no" * words,))
        director.direct(Direct(world, Approach("Troll", "Hello."), (), (), (), 0), ())
        unread.append(director.unread_tokens)
    assert unread[0] > 0 and unread[1:] == [unread[0] + 100, 0]


@torch.inference_mode()
def test_the_end_of_a_long_line_is_recalled():
    recall = Recall(fetched("sentence-transformers/all-MiniLM-L6-v2"), CPU)
    ramble = "The road was long and the weather was bad. " * 26
    dull, telling = StoryFact(ramble, source="line"), StoryFact(f"{ramble}My sister is called Ada.", source="line")
    assert recall.best([dull, telling], Approach("Troll", "What is my sister's name?"), 0.3) == (telling,)
