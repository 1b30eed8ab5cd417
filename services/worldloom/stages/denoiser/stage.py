"""The denoiser stage: controls and memory become latents."""

from collections.abc import Iterator

from msgspec.structs import replace

from worldloom.contract.messages import Generate, Latents, OpenDenoiser, Remember, Reply, Request
from worldloom.families.base import Denoiser
from worldloom.stage_options import StageOptions
from worldloom.stages.base import BaseStage
from worldloom.stages.denoiser.rehearsal import Rehearsal
from worldloom.stages.denoiser.session import DenoiserSession
from worldloom.stages.tensors import unpack
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings


class DenoiserStage(BaseStage[DenoiserSession]):
    """Owns the family's denoiser, and a session for each world."""

    name = "denoiser"
    network: Denoiser

    def load(self, options: StageOptions) -> None:
        self.network = self.family.load_denoiser(options, self.device)
        self.model, self.cache_pages = self.network.adjusted(self.model), self.network.cache_pages

    def serve(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, OpenDenoiser):
            self._open(request)
        elif isinstance(request, Generate):
            yield self.states.get(request.session, request.epoch).generate(request)
        elif isinstance(request, Remember):
            yield from self.states.get(request.session, request.epoch).remember(request)
        else:
            raise self.not_served(request)

    def rehearse(self, settings: Settings) -> None:
        """Time the chunk that fills the memory. It attends to the most, and does its share of any compaction."""
        too_large = self.model.cost(settings).cache_pages(settings, endless=False) > self.cache_pages
        if too_large or not self.network.warms_up(settings):  # The pool may be planned for smaller worlds.
            return
        world = Rehearsal(self.family, settings)
        last = settings.window // settings.chunk_length or settings.memory_budget - 1

        def generated(chunk: int) -> Remember:
            (made,) = self.handle(world.generate(chunk))
            assert isinstance(made, Latents)
            return world.remember(range(chunk, chunk + 1), made.memory)

        self.seconds(replace(world.open, endless=True))
        self.seconds(generated(0))
        if self.family.memory_at_rest(settings, 0) is None:
            for chunk in range(1, last):
                self.seconds(generated(chunk))
        else:
            self.seconds(world.remember(range(1, last)))
        generating = min(self.seconds(world.generate(last)) for _ in range(3))
        self.chunk_seconds = generating + self.seconds(generated(last))

    def _open(self, request: OpenDenoiser) -> None:
        settings, negative = request.settings, None
        self.checked(settings)
        if settings.guided:
            if request.negative_text is None:
                raise InputError("guidance needs a negative prompt")
            negative = unpack("text", request.negative_text, self.family.shapes(settings).text, self.device)

        def session() -> DenoiserSession:
            rollout = self.network.open(settings, negative, request.endless)
            return DenoiserSession(self.family, settings, rollout, self.device)

        self.states.open(request.session, request.epoch, session)
