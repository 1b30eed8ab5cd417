"""The Triton model that each model.py subclasses. It can be imported only within Triton's Python backend."""

import contextlib
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton_python_backend_utils as backend

from worldloom.contract.errors import StageError
from worldloom.contract.messages import KeepAlive, Reply, Request, Status
from worldloom.contract.worker import Stage
from worldloom.hosting.building import build_stage
from worldloom.hosting.thread import Deliver, StageThread
from worldloom.hosting.triton import envelope
from worldloom.stage_options import StageOptions
from worldloom.telemetry.logs import set_up_logs
from worldloom.telemetry.tracing import TRACEPARENT, set_up_tracing
from worldloom.world.errors import WorldloomError

HEARTBEAT_SECONDS = 0.5


class StageModel:
    """A Triton model that owns a StageThread and passes requests to it. A subclass sets `build`.

    The model is decoupled, so a request can have many replies. It has no sequence batcher, which would queue a world
    without telling the router and never free its state.
    """

    build: Callable[[StageOptions], Stage]

    def initialize(self, arguments: dict[str, str]) -> None:
        # The backend's embedded Python can ignore PYTHONPATH, and would then miss a family that is installed there.
        sys.path += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        set_up_logs(os.environ.get(envelope.LEVEL_VARIABLE, "info").upper(), text="%(levelname)s %(name)s: %(message)s")
        name = arguments["model_name"]

        def build() -> Stage:
            set_up_tracing(name)
            return HeartbeatStage(build_stage(name, StageOptions.from_variables(os.environ), type(self).build))

        self.thread = StageThread(name, build)
        try:
            self.thread.ready.result()
        except WorldloomError as error:
            print(envelope.FAILED_LINE + " ".join(str(error).splitlines()), flush=True)
            raise
        print(f"{envelope.READY_LINE}{os.getpid()}", flush=True)

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            deliver = _responder(request.get_response_sender())
            try:
                data = backend.get_input_tensor_by_name(request, envelope.INPUT).as_numpy().tobytes()
                message = envelope.decode_request(data)
            except StageError as error:
                deliver(error)
            else:
                self.thread.submit(message, deliver, json.loads(request.parameters()).get(TRACEPARENT))

    def finalize(self) -> None:
        self.thread.stop()
        self.thread.join()


class HeartbeatStage:
    """Wraps a stage to print a heartbeat between requests.

    From it the supervisor learns that the stage's thread is not hung, and how many sessions a stop would lose.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._next_heartbeat = 0.0

    def handle(self, request: Request) -> Iterator[Reply]:
        return self._stage.handle(request)

    def expire(self) -> None:
        self._stage.expire()
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat, held = time.monotonic() + HEARTBEAT_SECONDS, 0
            with contextlib.suppress(StageError):  # Its ranks are starting again.
                held = sum(len(reply.sessions) for reply in self.handle(KeepAlive()) if isinstance(reply, Status))
            os.write(1, f"{envelope.HEARTBEAT_LINE}{held}\n".encode())


def _responder(sender: Any) -> Deliver:
    def deliver(outcome: Reply | StageError | None) -> None:
        if isinstance(outcome, StageError):
            message: Reply | envelope.LastResponse = envelope.LastResponse(outcome.reason, str(outcome))
        else:
            message = outcome or envelope.LastResponse()
        tensor = backend.Tensor(envelope.OUTPUT, np.frombuffer(envelope.encode(message), np.uint8))
        flags = backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL if isinstance(message, envelope.LastResponse) else 0
        try:
            sender.send(backend.InferenceResponse([tensor]), flags=flags)
        except backend.TritonModelException as error:
            logging.getLogger(__name__).warning("a reply was not sent: %s", error)

    return deliver
