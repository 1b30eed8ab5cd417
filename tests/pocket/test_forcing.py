import pytest
import torch

from worldloom.families.pocket.text import text_rows
from worldloom.families.pocket.world import CHUNK_LENGTH
from worldloom.families.worldplay2.memory import Memory
from worldloom_training.episodes import resting_episodes
from worldloom_training.forcing import draw_window
from worldloom_training.player import actions_of, ends_only, most_recent
from worldloom_training.rollouts import first_of_rest

CHUNKS = 40


@pytest.fixture(scope="module")
def episodes():
    torch.manual_seed(0)
    return resting_episodes(60, CHUNKS, 1)


def test_the_teacher_is_shown_an_earlier_chunk_only_where_the_simulator_shows_the_same(episodes):
    replaced = 0
    for index, actions in enumerate(episodes.actions.unflatten(1, (CHUNKS, CHUNK_LENGTH))):
        order = first_of_rest(actions, text_rows(episodes.weather[index], episodes.coat[index]))
        replaced += int((order < torch.arange(CHUNKS)).sum())
        for name, field in vars(episodes.scenes[index]).items():
            chunks = field.unflatten(0, (CHUNKS, CHUNK_LENGTH))
            assert name == "time" or chunks[order].allclose(chunks, atol=1e-3), (index, name)
    assert replaced > 0.6 * episodes.weather.numel()


def test_a_replayed_target_follows_its_own_anchor_and_sees_only_its_past(episodes):
    for actions in episodes.actions[:10]:
        memory, kept = Memory(), []
        for rows in actions.split(CHUNK_LENGTH):
            kept.append(memory.kept)
            memory = memory.after(actions_of(rows), 7)
        for _ in range(20):
            chunks, places, targets = draw_window(kept, 8, 3)
            assert (len(chunks), chunks[0], places[0]) == (8, 0, 1)
            for slot in targets[targets > 0].tolist():
                assert (chunks[slot - 1] + 1, places[slot - 1]) == (chunks[slot], 1)
                assert set(chunks[:slot].tolist()) <= set(kept[chunks[slot]])


def test_the_rival_ways_of_keeping_fill_the_budget_or_keep_the_ends():
    assert most_recent(Memory(kept=(0, 2, 9)), 4) == (0, 7, 8, 9)
    assert most_recent(Memory(kept=(0, 1)), 4) == (0, 1)
    assert (ends_only(Memory(kept=(0, 2, 9)), 4), ends_only(Memory(kept=(0,)), 4)) == ((0, 9), (0,))
