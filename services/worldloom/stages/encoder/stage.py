"""The encoder stage: prompts and images become conditioning, and story tasks are handed on. It holds no session."""

import functools
import io
from collections.abc import Iterator
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from worldloom.contract.messages import (
    Ambience,
    Conditioning,
    CountTokens,
    EncodeImage,
    EncodeText,
    Fitting,
    PollTask,
    ReadAmbience,
    Reply,
    Request,
    StartTask,
    Status,
    Text,
    TokenCounts,
)
from worldloom.contract.options import StageOptions
from worldloom.engine.config import MASK_CHANNELS
from worldloom.families.base import ModelSource, Tokenising
from worldloom.families.pocket.text import PocketTextEncoder, read_prompt
from worldloom.model.pictures import quarter
from worldloom.model.sound import SOUNDS
from worldloom.stages.base import BaseStage, not_served
from worldloom.stages.encoder.fitting import Fitter
from worldloom.stages.encoder.story.scheduler import TaskScheduler
from worldloom.stages.gpu_memory import must_offload
from worldloom.stages.loading import choose_text_dtype, load_autoencoder, load_sound
from worldloom.stages.states import StageSession
from worldloom.stages.tensors import pack
from worldloom.world.settings import Settings, check_settings

TEXT_ENCODER_BYTES = 11_400_000_000  # umT5-XXL in bfloat16


class EncoderStage(BaseStage[StageSession]):
    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        super().__init__(options, source)
        offloaded = must_offload(self.source, self.model, options, self.device, besides=TEXT_ENCODER_BYTES)
        home = torch.device("cpu") if offloaded else self.device
        self.text_encoder = self.source.load_text_encoder(home, choose_text_dtype(options, home))
        self.autoencoder = load_autoencoder(self.source, options, self.device)
        self.sound = load_sound(options)
        self.tasks = TaskScheduler(options)
        self._fitter = Fitter()
        # Restores, forks and the negative prompt ask for the same texts again.
        self._text = functools.lru_cache(maxsize=64)(self._encode_text)
        self._reader = functools.cache(self._choose_reader)

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, EncodeText):
            yield self._text(request)
        elif isinstance(request, EncodeImage):
            yield from self._condition(request)
        elif isinstance(request, CountTokens) and isinstance(self.text_encoder, Tokenising):
            yield TokenCounts(tuple(self._reader(request.rebuilt_tokenizer).count_tokens(request.words)))
        elif isinstance(request, ReadAmbience):
            yield self._ambience(request)
        elif isinstance(request, StartTask):
            self.tasks.start(request.id, request.errand)
        elif isinstance(request, PollTask):
            yield self.tasks.poll(request.id)
        else:
            raise not_served(request, "encoder")

    def status(self) -> Status:
        return Status((), self.tasks.abilities(), tuple(self.tasks.models.voices()))

    def expire(self) -> None:
        self.tasks.expire()
        self._fitter.expire()

    def rehearse(self, settings: Settings) -> None:
        file = io.BytesIO()
        Image.new("RGB", (settings.width, settings.height)).save(file, "PNG")
        self.seconds(EncodeText("A world."), EncodeImage(file.getvalue(), "crop", settings.height, settings.width))

    def _choose_reader(self, rebuilt_tokenizer: bool) -> Any:
        encoder = self.text_encoder
        return encoder.with_rebuilt_tokenizer() if rebuilt_tokenizer and isinstance(encoder, Tokenising) else encoder

    def _encode_text(self, request: EncodeText) -> Text:
        return Text(pack(self._reader(request.rebuilt_tokenizer).encode(request.text)))

    def _ambience(self, request: ReadAmbience) -> Ambience:
        # pocket's sound follows the weather that its picture will show.
        weather = (read_prompt(request.text)[0] or "") if isinstance(self.text_encoder, PocketTextEncoder) else None
        before = request.before if len(request.before) == len(SOUNDS) else ()
        return Ambience(self.sound.ambience(request.text, before, weather))

    def _condition(self, request: EncodeImage) -> Iterator[Conditioning | Fitting]:
        check_settings(Settings("", request.height, request.width, 2))
        if isinstance(fit := self._fitter.fit(request), Fitting):
            yield fit
            return
        image = fit.to(self.device)
        streams = zip(self.autoencoder.encode_still(image), self.autoencoder.encode_still(quarter(image)), strict=True)
        for frame, (full, low) in enumerate(streams):
            yield Conditioning(pack(_masked(full, frame)), pack(_masked(low, frame)))


def _masked(latent: Tensor, frame: int) -> Tensor:
    """The mask says that the image is frame 0."""
    return torch.cat([latent.new_full((MASK_CHANNELS, *latent.shape[1:]), float(frame == 0)), latent])
