"""The denoising step as CUDA graphs, one for each segment.

Attention stays outside them: its lengths and pages change with every chunk, and between ranks it is an exchange.
A graph reads and writes fixed addresses, so all blocks share one set of buffers, and a result lasts one call.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from worldloom.engine.backends import Segments
from worldloom.engine.config import ExpertConfig

MOST_TEXT_ROWS = 256  # shorter prompts are padded to this, and longer ones run without graphs
UNSEEN = -1e9  # the bias of a padding row

Replay = Callable[[], None]


class Buffers:
    """Owns the tensors at fixed addresses that all graphs read, and the graphs' memory pool."""

    def __init__(self, config: ExpertConfig, tokens: int, frames: int, device: torch.device) -> None:
        """For a chunk of so many tokens on this rank."""
        self.tokens, self.frames, self.text_rows = tokens, frames, min(config.text_len, MOST_TEXT_ROWS)
        self._pool = torch.cuda.graph_pool_handle() if device.type == "cuda" else None
        self._buffers: dict[str, Tensor] = {}
        self._sources: dict[str, Tensor] = {}  # of what each buffer holds now

    def load(self, name: str, source: Tensor, text_dim: int | None = None) -> Tensor:
        """`text_dim` is the one that is padded. Most arguments are the same in every block, and are copied once."""
        if name not in self._buffers:
            shape = [self.text_rows if dim == text_dim else side for dim, side in enumerate(source.shape)]
            self._buffers[name] = source.new_zeros(shape)
        buffer = self._buffers[name]
        if source is not buffer and source is not self._sources.get(name):
            if name == "text_bias":
                buffer.fill_(UNSEEN)
            (buffer if text_dim is None else buffer.narrow(text_dim, 0, source.shape[text_dim])).copy_(source)
            self._sources[name] = source
        return buffer

    def capture(self, work: Callable[[], Sequence[Tensor]], names: Sequence[str]) -> Replay:
        """The replay leaves the work's results in the buffers of these names. On a CPU it does the work again."""
        # A first run outside the capture lets libraries allocate, and TensorRT take in the shapes.
        for name, result in zip(names, work(), strict=True):
            self._buffers.setdefault(name, result.new_empty(result.shape))

        def run() -> None:
            for name, result in zip(names, work(), strict=True):
                self._buffers[name].copy_(result)

        if self._pool is None:
            return run
        graph = torch.cuda.CUDAGraph()
        # Other stages may be using the GPU from threads of their own.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            run()
        return graph.replay

    def results(self, names: Sequence[str]) -> tuple[Tensor, ...]:
        for name in names:
            self._sources.pop(name, None)
        return tuple(self._buffers[name] for name in names)


class GraphedSegments:
    """Replays a block's segments as CUDA graphs. Warm-up captures each, and calls of other sizes pass through."""

    def __init__(self, inner: Segments, buffers: Buffers) -> None:
        self._inner, self._buffers, self.keys_values = inner, buffers, inner.keys_values
        self._captured: Any = getattr(inner, "for_capture", lambda: inner)()
        self._replays: dict[str, Replay] = {}

    def before_attention(
        self, x: Tensor, modulation: Tensor, cos: Tensor, sin: Tensor, *more: Any
    ) -> tuple[Tensor, ...]:
        if more or len(x) != self._buffers.tokens:
            return self._inner.before_attention(x, modulation, cos, sin, *more)
        inputs = list(map(self._buffers.load, ("x", "modulation", "cos", "sin"), (x, modulation, cos, sin)))
        return self._replay("before", lambda: self._captured.before_attention(*inputs), ("q", "k", "v"))

    def after_attention(self, *arguments: Tensor) -> Tensor:
        x, attended, modulation, keys, values, bias, actions, action_index = arguments
        buffers, load = self._buffers, self._buffers.load
        if (len(x), len(actions)) != (buffers.tokens, buffers.frames) or len(bias) > buffers.text_rows:
            return self._inner.after_attention(*arguments)
        inputs = [load("x", x), load("attended", attended), load("modulation", modulation)]
        inputs += [load("text_keys", keys, 1), load("text_values", values, 1), load("text_bias", bias, 0)]
        inputs += [load("actions", actions), load("action_index", action_index)]
        return self._replay("after", lambda: [self._captured.after_attention(*inputs)], ("x",))[0]

    def _replay(self, segment: str, work: Callable[[], Sequence[Tensor]], names: Sequence[str]) -> tuple[Tensor, ...]:
        if segment not in self._replays:
            self._replays[segment] = self._buffers.capture(work, names)
        self._replays[segment]()
        return self._buffers.results(names)
