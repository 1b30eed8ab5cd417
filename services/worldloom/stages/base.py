"""The requests that every stage answers, and how a stage fails."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, Self

import msgspec
import numpy as np
import torch

from worldloom.contract import messages as m
from worldloom.contract.errors import Code, StageError
from worldloom.engine import devices
from worldloom.engine.pages import OutOfPagesError
from worldloom.engine.parallel.ranks import Ranks
from worldloom.families.base import Family, Network
from worldloom.families.registry import find_family
from worldloom.stage_options import StageOptions
from worldloom.stages.loading import choose_device, device_name, set_up_gpu, use_own_stream
from worldloom.stages.restoring import read_memory
from worldloom.stages.states import StageSessions, StateT
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings

log = logging.getLogger(__name__)

WARM_UP_SESSION = "warm-up"
_MOST_PIXELS_WARMED_ON_A_CPU = 256 * 256


class BaseStage(ABC, Generic[StateT]):
    """Owns one of a family's networks, its device, and the sessions that it holds.

    Build it on the thread that will call it: torch keeps its thread count, device and float mode for each.
    """

    name: str
    network: Network
    urgent = False  # its work goes first on a GPU that stages in one process share
    chunk_seconds, cache_pages, megapixel_seconds = 0.0, 0, 0.0  # see Description

    def __init__(self, options: StageOptions, family: Family | None = None) -> None:
        self.family = family or find_family(options)
        self.device, self.ranks = choose_device(options.device, self.family), Ranks.current()
        self.model = self.family.spec
        if self.ranks.count > 1 and self.name not in self.family.split_stages:
            raise InputError(
                f"{self.model.name}'s {self.name} runs on one GPU, and cannot be split over {self.ranks.count}"
            )
        if self.device.type == "cuda":
            set_up_gpu(options, self.device)
            use_own_stream(self.device, self.urgent)
        if threads := options.threads or self.family.cpu_threads:
            torch.get_num_threads()  # A thread's first use of torch resets its count, so that comes first.
            torch.set_num_threads(threads)
        np.finfo(np.float32), np.finfo(np.float64)  # NumPy works these out once, and warns if that comes later.
        torch.set_flush_denormal(True)
        self.states: StageSessions[StateT] = StageSessions(options.state_ttl)
        self.load(options)

    @abstractmethod
    def load(self, options: StageOptions) -> None:
        """Load the family's network, and whatever else the stage needs."""

    @abstractmethod
    def serve(self, request: m.Request) -> Iterator[m.Reply]:
        """Answer the stage's own requests. A StageError or an InputError must come before any change of state."""

    @abstractmethod
    def rehearse(self, settings: Settings) -> None:
        """Play a world of zeros as WARM_UP_SESSION, so that the first real one finds everything ready."""

    def describe(self) -> m.Description:
        return m.Description(self.model, self.chunk_seconds, self.cache_pages, self.megapixel_seconds, self.runtime())

    def runtime(self) -> m.StageRuntime:
        used = self.network
        return m.StageRuntime(device_name(self.device), self.ranks.count, used.backend, used.precision, used.attention)

    def status(self) -> m.Status:
        return m.Status(self.states.sessions())

    @classmethod
    def warm(cls, options: StageOptions, family: Family | None = None) -> Self:
        stage = cls(options, family)
        used = msgspec.structs.asdict(stage.runtime())
        log.info("the %s uses %s", cls.name, ", ".join(f"{key}={value}" for key, value in used.items() if value))
        settings = stage.model.settings({})
        quick = stage.device.type == "cuda" or settings.height * settings.width <= _MOST_PIXELS_WARMED_ON_A_CPU
        if options.warm_up and quick:
            stage.rehearse(settings)
            stage.states.close(WARM_UP_SESSION, 0)
        return stage

    def handle(self, request: m.Request) -> Iterator[m.Reply]:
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

    def not_served(self, request: m.Request) -> StageError:
        return StageError(Code.INVALID, f"the {self.name} does not serve {type(request).__name__}")

    def seconds(self, *requests: m.Request) -> float:
        """Run these requests, and return the time that they took."""
        return devices.seconds(lambda: [list(self.handle(request)) for request in requests], self.device)

    @torch.inference_mode()
    def _answer(self, request: m.Request) -> Iterator[m.Reply]:
        if isinstance(request, m.Describe):
            yield self.describe()
        elif isinstance(request, m.KeepAlive):
            self.states.touch(request.sessions)
            yield self.status()
        elif isinstance(request, m.Close):
            self.states.close(request.session, request.epoch)
        elif isinstance(request, m.PlanRestore):
            yield read_memory(self.family, self.checked(request.settings), request.chunk, request.memory)[1]
        else:
            yield from self.serve(request)


def _failure(error: Exception, request: m.Request) -> StageError:
    if isinstance(error, OutOfPagesError):
        return StageError(Code.OUT_OF_MEMORY, f"{error}; lower memory_budget or the size, or raise --cache-gib")
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return StageError(Code.OUT_OF_MEMORY, f"the stage ran out of memory in {type(request).__name__}")
    log.error("%s failed", type(request).__name__, exc_info=error)
    return StageError(
        Code.INTERNAL, f"{type(request).__name__} failed with {type(error).__name__}; see the stage's log"
    )
