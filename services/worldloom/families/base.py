"""The interface that a model family implements.

A family owns its spec and its networks. The three stages own everything else: sessions, the order of requests, checking
them, timing, video and sound. So a family sees only tensors and typed values that have already been checked.

For each chunk of a world the stages call `Rollout.generate`, then `DecoderStream.decode` for each latent frame, and
then `Rollout.remember`. To restore a world they open a new rollout and give `remember` the chunks that
`Family.plan_restore` asks for. Each stage loads only its own network, perhaps on a machine of its own, and calls it
from one thread in inference mode. An `InputError` that is raised before any state has changed reaches the user.

Video is (channel, time, row, column). Pixels are RGB in [-1, 1]. Tensors arrive as float32 on the stage's device.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from worldloom.model.pictures import fitted
from worldloom.stage_options import StageOptions
from worldloom.world.action import Action
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec

Shape = tuple[int | range, ...]  # a range stands for any size in it
Noise = Callable[[int], Tensor]  # a chunk's nth draw of standard normal noise, in the shape of its latents


class Shapes(NamedTuple):
    """The shapes of one world's tensors. The stages refuse any others, and warm up with zeros of these."""

    text: Shape  # from Encoder.encode_text
    image: tuple[Shape, ...]  # one chunk's tensors from Encoder.encode_image and encode_references
    latents: tuple[int, ...]  # of a chunk: (channels, settings.chunk_length, *settings.grid)
    feedback: Shape | None = None  # from DecoderStream.feedback, if the spec has decoder_feedback
    features: Shape | None = None  # from Rollout.remember, if it returns any


class ChunkConditions(NamedTuple):
    """What a chunk is generated from. While `text` or `image` is not sent again, it stays the same object."""

    number: int  # of the chunk, counted from the start image
    actions: tuple[Action, ...]  # one for each latent frame
    text: Tensor
    image: tuple[Tensor, ...]


class Generated(NamedTuple):
    """A new chunk. Both parts are stored for good."""

    latents: Tensor
    memory: Any = ()  # a Family.memory_type: what the world remembers once this chunk is finished


class FinishedChunk(NamedTuple):
    """A stored chunk, as it is given to `Rollout.remember`."""

    inputs: ChunkConditions
    latents: Tensor | None  # None only in a restore that does not need them
    feedback: Tensor | None
    features: Tensor | None  # what an earlier `remember` returned for this chunk, if that was stored


class NeededChunks(NamedTuple):
    """The chunks that a new rollout must be given to go on after some chunk. That chunk always comes with latents."""

    with_latents: Iterable[int] = ()
    without_latents: Iterable[int] = ()  # their inputs, feedback and features are enough


class Network:
    """What one stage loads. Its attributes tell operators what it really computes with."""

    backend = "torch"
    precision = "float32"
    attention = ""


class Encoder(Network, ABC):
    """Turns prompts and start images into tensors. It holds nothing of any world."""

    @abstractmethod
    def encode_text(self, text: str) -> Tensor: ...

    @abstractmethod
    def encode_image(self, image: Tensor, settings: Settings) -> Iterable[tuple[Tensor, ...]]:
        """Give the tensors of each chunk from 0, for pixels (3, height, width). The last serve all later chunks.

        Each is sent as soon as it is yielded, so the first chunk need not wait for the others.
        """

    def fit_image(self, rgb: NDArray[np.uint8], settings: Settings, fit: Literal["stretch", "crop"]) -> Tensor:
        """Resize a picture (row, column, RGB) to the pixels for `encode_image`, on the CPU and on any thread."""
        return fitted(rgb, settings.height, settings.width, fit)

    def encode_references(self, pictures: Mapping[str, NDArray[np.uint8]], settings: Settings) -> tuple[Tensor, ...]:
        """Encode those of the spec's `references` that a shot has. The tensors follow those of `encode_image`."""
        return ()

    def count_tokens(self, words: Sequence[str]) -> list[int]:
        """Count the tokens of each word. Only a model whose spec has `prompt_tokens` is asked."""
        raise InputError("this model does not count tokens")

    def weather(self, text: str) -> str | None:
        """The weather that the picture will show, or "" for none. With None, the sound model reads the text itself."""
        return None

    def weather_seen(self, latent: Tensor) -> str:
        """The weather in one latent frame, or "" if unsure. Only a model whose spec has `sees_weather` is asked.

        When an event's weather ends and no prompt has named another, the prompt names the one from before the event.
        """
        return ""

    def with_rebuilt_tokenizer(self) -> "Encoder":
        """This encoder as a world that began in revision 0 reads with it: see world.prompt.CURRENT_REVISION."""
        return self


class Rollout(ABC):
    """One world in the denoiser. It owns that world's caches."""

    @abstractmethod
    def generate(self, chunk: ChunkConditions, noise: Noise) -> Generated:
        """Denoise the chunk after the remembered ones. It may be asked again, so this must not change the world."""

    def revise(self, chunk: ChunkConditions, noise: Noise, shown: Tensor) -> Generated:
        """As `generate`, but go on from `shown`, the chunk's first latent frames, which a player has already seen.

        The later actions or the text have changed since those were generated. Only a model whose spec has `revisions`
        is asked. The stage keeps the shown frames as they are, whatever this returns for them.
        """
        raise InputError("this model cannot revise a chunk")

    @abstractmethod
    def remember(self, chunks: Sequence[FinishedChunk], memory: Any) -> dict[int, Tensor] | None:
        """Take in finished chunks. They rise, and in a restore they may skip some and come in several calls.

        `memory` is what `generate` returned for the last of them, or None if another call follows. A family may return
        features by chunk: work that is stored, so that a restore need not do it again.
        """

    def release(self) -> None:  # noqa: B027
        """Give back whatever the garbage collector would not, such as pages of a shared cache."""


class Denoiser(Network, ABC):
    """Owns the weights and any cache pool that all worlds share, and opens a rollout for each world."""

    cache_pages = 0  # in that pool: see world.cost

    @abstractmethod
    def open(self, settings: Settings, negative_text: Tensor | None, endless: bool) -> Rollout:
        """`negative_text` is given if settings.guided. An `endless` world may use the pages of Cost.spare_cache."""

    def adjusted(self, spec: ModelSpec) -> ModelSpec:
        """The spec with any defaults lowered to what fits on this device."""
        return spec

    def warms_up(self, settings: Settings) -> bool:
        """Whether a world with these default settings is quick enough to be played at the stage's start."""
        return True


class DecoderStream(ABC):
    """One run of frames in the decoder. A cut or a restore opens a new one."""

    @abstractmethod
    def decode(self, latent: Tensor) -> Tensor:
        """Turn one latent frame into geometry.frames_per_latent frames; the stream's first into first_latent_frames."""

    def feedback(self) -> Tensor:
        """What `remember` needs of the chunk just decoded. It is asked for only if the spec has decoder_feedback."""
        raise NotImplementedError


class Decoder(Network, ABC):
    """Owns the decoder's weights, and opens a stream for each world."""

    @abstractmethod
    def open(self, settings: Settings) -> DecoderStream: ...


class Family(ABC):
    """A model architecture with one set of weights. Register the class in the entry point group `worldloom.families`.

    Creating one must be quick: weights are read only by the `load_*` methods.
    """

    name: ClassVar[str]  # that of its entry point
    memory_type: ClassVar[Any] = tuple[()]  # of Generated.memory: any type that msgspec can encode, but not None
    cpu_threads: int | None = None  # the most that one stage puts to good use, or None for all
    split_stages: tuple[str, ...] = ()  # those whose networks divide their work over engine.parallel.ranks

    @classmethod
    def find(cls, options: StageOptions) -> Self | None:
        """Return the model that the options name, or None if it is not of this family.

        By default `--model` must be the family's name. A family with weights also looks for its files in `--model DIR`.
        """
        if options.model != cls.name:
            return None
        family = cls()
        if unknown := set(options.variant) - set(variants := family.spec.variants):
            raise InputError(f"{cls.name} has no variant {min(unknown)!r}; choose from: {', '.join(variants)}")
        return family

    @property
    @abstractmethod
    def spec(self) -> ModelSpec:
        """All that routers, clients and the page learn of the model. A plain class attribute will do."""

    @abstractmethod
    def shapes(self, settings: Settings) -> Shapes: ...

    @abstractmethod
    def plan_restore(self, settings: Settings, chunk: int, memory: Any) -> NeededChunks:
        """Say what a restore needs to go on after `chunk`. A chunk that is left out must never be needed again.

        The memory may come from an imported file. Raise InputError if it could not have followed that chunk.
        """

    @abstractmethod
    def load_encoder(self, options: StageOptions, device: torch.device) -> Encoder: ...

    @abstractmethod
    def load_denoiser(self, options: StageOptions, device: torch.device) -> Denoiser: ...

    @abstractmethod
    def load_decoder(self, options: StageOptions, device: torch.device) -> Decoder: ...

    def feature_reach(self, settings: Settings) -> int:
        """A chunk's features come from its latents and those of so many chunks before it."""
        return 0

    def memory_at_rest(self, settings: Settings, chunk: int) -> Any:
        """The memory after an idle world's chunk, within the budget. Warm-up then fills a memory without generating."""
        return None

    def check_cpu(self, why: str) -> None:  # noqa: B027
        """Raise InputError if `--device auto` must not fall back to the CPU. `why` says why there is no GPU."""
