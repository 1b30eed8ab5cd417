"""The requests that every stage answers, and how a stage fails."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, Self

import msgspec
import numpy as np
import torch

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import (
    Close,
    Describe,
    Description,
    KeepAlive,
    Reply,
    Request,
    StageRuntime,
    Status,
)
from worldloom.contract.options import StageOptions
from worldloom.engine import devices
from worldloom.engine.pages import OutOfPagesError
from worldloom.engine.parallel.ranks import Ranks
from worldloom.families.base import ModelSource
from worldloom.model.autoencoder import Autoencoder
from worldloom.stages.loading import choose_device, device_name, dtype_name, open_source, set_up_gpu
from worldloom.stages.states import StageSessions, StateT
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings

log = logging.getLogger(__name__)

WARM_UP_SESSION = "warm-up"
_MOST_PIXELS_WARMED_ON_A_CPU = 256 * 256


class BaseStage(ABC, Generic[StateT]):
    """Build it on the thread that will call it: torch keeps its thread count, device and float mode for each."""

    autoencoder: Autoencoder  # The encoder and the decoder load one. The denoiser has its own `runtime` instead.

    def __init__(self, options: StageOptions, source: ModelSource | None = None) -> None:
        self.source = source or open_source(options)
        self.device, self.ranks = choose_device(options.device, self.source), Ranks.current()
        if self.device.type == "cuda":
            set_up_gpu(options, self.device)
        if threads := options.threads or self.source.cpu_threads:
            torch.get_num_threads()  # A thread's first use of torch resets its count, so that comes first.
            torch.set_num_threads(threads)
        np.finfo(np.float32), np.finfo(np.float64)  # NumPy works these out once, and warns if that comes later.
        torch.set_flush_denormal(True)
        self.model = self.source.describe()
        self.states: StageSessions[StateT] = StageSessions(options.state_ttl)
        self.chunk_seconds = 0.0

    @abstractmethod
    def serve(self, request: Request) -> Iterator[Reply]:
        """The stage's own requests. A StageError or an InputError must come before any change of state."""

    @abstractmethod
    def rehearse(self, settings: Settings) -> None:
        """Play a world of zeros as WARM_UP_SESSION, so that the first real one finds everything ready."""

    def describe(self) -> Description:
        return Description(self.model, self.chunk_seconds, runtime=self.runtime())

    def runtime(self) -> StageRuntime:
        vae = self.autoencoder
        return StageRuntime(device_name(self.device), self.ranks.count, vae.backend, dtype_name(vae.dtype))

    def status(self) -> Status:
        return Status(self.states.sessions())

    @classmethod
    def warm(cls, options: StageOptions, source: ModelSource | None = None) -> Self:
        stage = cls(options, source)
        used = msgspec.structs.asdict(stage.runtime())
        name = cls.__name__.removesuffix("Stage").lower()
        log.info("the %s uses %s", name, ", ".join(f"{key}={value}" for key, value in used.items() if value))
        settings = stage.model.settings({})
        quick = stage.device.type == "cuda" or settings.height * settings.width <= _MOST_PIXELS_WARMED_ON_A_CPU
        if options.warm_up and quick:
            stage.rehearse(settings)
            stage.states.close(WARM_UP_SESSION, 0)
        return stage

    def handle(self, request: Request) -> Iterator[Reply]:
        started, session = time.monotonic(), getattr(request, "session", None)
        try:
            yield from self._answer(request)
        except StageError:
            raise
        except InputError as error:
            raise StageError(Code.INVALID, str(error)) from error
        except Exception as error:
            if session is not None:  # It may be half changed.
                self.states.close(session, request.epoch)  # type: ignore[union-attr]
            raise _failure(error, request) from None
        finally:
            if (spent := time.monotonic() - started) > self.states.ttl / 4:
                self.states.excuse(spent)
            self.states.touch([session] if session else ())

    def expire(self) -> None:
        self.states.expire()

    def checked(self, settings: Settings) -> Settings:
        return self.model.settings(vars(settings))

    def seconds(self, *requests: Request) -> float:
        """The time includes work that a GPU has yet to finish when the last request returns."""
        return devices.seconds(lambda: [list(self.handle(request)) for request in requests], self.device)

    @torch.inference_mode()
    def _answer(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, Describe):
            yield self.describe()
        elif isinstance(request, KeepAlive):
            self.states.touch(request.sessions)
            yield self.status()
        elif isinstance(request, Close):
            self.states.close(request.session, request.epoch)
        else:
            yield from self.serve(request)


def not_served(request: Request, stage: str) -> StageError:
    return StageError(Code.INVALID, f"the {stage} does not serve {type(request).__name__}")


def _failure(error: Exception, request: Request) -> StageError:
    if isinstance(error, OutOfPagesError):
        return StageError(Code.OUT_OF_MEMORY, f"{error}; lower memory_budget or the size, or raise --cache-gib")
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return StageError(Code.OUT_OF_MEMORY, f"the stage ran out of memory in {type(request).__name__}")
    log.error("%s failed", type(request).__name__, exc_info=error)
    return StageError(
        Code.INTERNAL, f"{type(request).__name__} failed with {type(error).__name__}; see the stage's log"
    )
