"""Makes pocket's prompt reader: `python -m worldloom_training.fit_reader FILE`. It downloads all-MiniLM-L6-v2."""

from pathlib import Path

import click
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from safetensors.numpy import save_file

from worldloom.families.pocket.reader import LABELS, WordVectors, likeness, words_of
from worldloom.families.pocket.words import DOUBTFUL_WORDS, WEAK_WORDS, WEATHER_WORDS
from worldloom_training.wordings import Wordings, read_wordings

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
VECTOR_WIDTH = 192
RIDGE = 0.03


def examples() -> Wordings:
    unsure = {word.strip() for word in f"{WEAK_WORDS},{DOUBTFUL_WORDS}".split(",")}
    keywords = [(each.strip(), weather) for weather, phrases in WEATHER_WORDS.items() for each in phrases.split(",")]
    return read_wordings("train") + [(text, weather) for text, weather in keywords if text not in unsure]


@torch.no_grad()
def distil(extra_words: set[str]) -> tuple[list[str], NDArray[np.int8]]:
    """The teacher's embedding of each word on its own, cut to its principal components."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(TEACHER), AutoModel.from_pretrained(TEACHER)
    words = sorted({word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha()} | extra_words)
    parts = []
    for start in range(0, len(words), 256):
        tokens = tokenizer(words[start : start + 256], padding=True, return_tensors="pt")
        parts.append(F.normalize((model(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1)))
    centred = torch.cat(parts) - torch.cat(parts).mean(0)
    vectors = F.normalize(centred @ torch.linalg.eigh(centred.T.cov()).eigenvectors[:, -VECTOR_WIDTH:])
    return words, (127 * vectors / vectors.abs().max()).round().to(torch.int8).numpy()


def fit_reader(words: list[str], vectors: NDArray[np.int8], texts: Wordings) -> dict[str, NDArray]:
    """The tensors that `Reader` takes."""
    embed = WordVectors(words, vectors).embed
    known = np.stack([embed(text) for text, _ in texts])
    wanted = np.eye(len(LABELS))[[LABELS.index(label) for _, label in texts]]
    votes = np.linalg.solve(likeness(known, known) + RIDGE * np.eye(len(known)), wanted)
    return {
        "words": np.frombuffer(" ".join(words).encode(), np.uint8),
        "vectors": np.ascontiguousarray(vectors),
        "examples": known.astype(np.float16),
        "votes": np.ascontiguousarray(votes, np.float32),
    }


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def main(file: Path) -> None:
    """Write the reader to FILE."""
    texts = examples()
    save_file(fit_reader(*distil({word for text, _ in texts for word in words_of(text)}), texts), file)


if __name__ == "__main__":
    main()
