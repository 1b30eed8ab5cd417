"""The encoder stage: prompts and images become conditioning, and story tasks are handed on. It holds no session."""

import functools
import io
from collections.abc import Iterator

from PIL import Image

from worldloom.contract import messages as m
from worldloom.families.base import Encoder
from worldloom.model.sound import SOUNDS
from worldloom.stage_options import StageOptions
from worldloom.stages.base import BaseStage
from worldloom.stages.encoder.fitting import Fitter
from worldloom.stages.encoder.story.scheduler import TaskScheduler
from worldloom.stages.loading import load_sound
from worldloom.stages.states import StageSession
from worldloom.stages.tensors import pack, unpack
from worldloom.world.settings import Settings


class EncoderStage(BaseStage[StageSession]):
    """Owns the family's encoder, the sound model's reader and the scheduler of story tasks."""

    name = "encoder"
    network: Encoder

    def load(self, options: StageOptions) -> None:
        self.network = self.family.load_encoder(options, self.device)
        self.sound = load_sound(options)
        self.tasks = TaskScheduler(options)
        self._fitter = Fitter(self.network, self.model.references)
        # Restores, forks and the negative prompt ask for the same texts again.
        self._text = functools.lru_cache(maxsize=64)(self._encode_text)
        self._reader = functools.cache(self._choose_reader)

    def serve(self, request: m.Request) -> Iterator[m.Reply]:
        if isinstance(request, m.EncodeText):
            yield self._text(request)
        elif isinstance(request, m.EncodeImage):
            yield from self._condition(request)
        elif isinstance(request, m.CountTokens):
            yield m.TokenCounts(tuple(self._reader(request.rebuilt_tokenizer).count_tokens(request.words)))
        elif isinstance(request, m.ReadWeather):
            yield m.WeatherNames(tuple(map(self._weather, request.texts)))
        elif isinstance(request, m.SeeWeather):
            yield self._see(request)
        elif isinstance(request, m.ReadAmbience):
            yield self._ambience(request)
        elif isinstance(request, m.StartTask):
            self.tasks.start(request.id, request.task)
        elif isinstance(request, m.PollTask):
            yield self.tasks.poll(request.id)
        else:
            raise self.not_served(request)

    def status(self) -> m.Status:
        return m.Status((), self.tasks.abilities(), tuple(self.tasks.models.voices()))

    def expire(self) -> None:
        self.tasks.expire()
        self._fitter.expire()

    def rehearse(self, settings: Settings) -> None:
        file = io.BytesIO()
        Image.new("RGB", (settings.width, settings.height)).save(file, "PNG")
        self.seconds(m.EncodeText("A world."), m.EncodeImage(file.getvalue(), "crop", settings))

    def _choose_reader(self, rebuilt_tokenizer: bool) -> Encoder:
        return self.network.with_rebuilt_tokenizer() if rebuilt_tokenizer else self.network

    def _encode_text(self, request: m.EncodeText) -> m.Text:
        return m.Text(pack(self._reader(request.rebuilt_tokenizer).encode_text(request.text)))

    def _weather(self, text: str) -> str:
        named = self.network.weather(text)
        return self.sound.weather(text) if named is None else named

    def _see(self, request: m.SeeWeather) -> m.WeatherNames:
        self.checked(request.settings)
        latents = unpack("latents", request.latents, self.family.shapes(request.settings).latents, self.device)
        return m.WeatherNames((self.network.weather_seen(latents[:, -1:] if request.last else latents[:, :1]),))

    def _ambience(self, request: m.ReadAmbience) -> m.Ambience:
        before = request.before if len(request.before) == len(SOUNDS) else ()
        return m.Ambience(self.sound.ambience(request.text, before, self.network.weather(request.text)))

    def _condition(self, request: m.EncodeImage) -> Iterator[m.Conditioning | m.Fitting]:
        self.checked(request.settings)
        if isinstance(shot := self._fitter.fit(request), m.Fitting):
            yield shot
            return
        references = tuple(map(pack, self.network.encode_references(shot.references, request.settings)))
        for tensors in self.network.encode_image(shot.image.to(self.device), request.settings):
            yield m.Conditioning((*map(pack, tensors), *references))
