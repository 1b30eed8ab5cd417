"""The inside of each model.py. It can be imported only within Triton's Python backend."""

import logging
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import triton_python_backend_utils as backend

from worldloom.contract.errors import StageError
from worldloom.contract.messages import Reply
from worldloom.contract.options import StageOptions
from worldloom.contract.worker import Stage
from worldloom.hosting.ranks.stage import on_its_gpus
from worldloom.hosting.thread import Deliver, StageThread
from worldloom.hosting.triton.envelope import FAILED_LINE, INPUT, OUTPUT, READY_LINE, End, decode_request, encode
from worldloom.world.errors import WorldloomError


class StageModel:
    """Decoupled, and with no sequence batcher: that would queue a world without telling, and never free its state."""

    build: Callable[[StageOptions], Stage]

    def initialize(self, arguments: dict[str, str]) -> None:
        logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
        name = arguments["model_name"]
        self.thread = StageThread(
            name, lambda: on_its_gpus(name, StageOptions.from_variables(os.environ), type(self).build)
        )
        try:
            self.thread.ready.result()
        except WorldloomError as error:
            print(FAILED_LINE + " ".join(str(error).splitlines()), flush=True)
            raise
        print(f"{READY_LINE}{os.getpid()}", flush=True)

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            deliver = _responder(request.get_response_sender())
            try:
                message = decode_request(backend.get_input_tensor_by_name(request, INPUT).as_numpy().tobytes())
            except StageError as error:
                deliver(error)
            else:
                self.thread.submit(message, deliver)

    def finalize(self) -> None:
        self.thread.stop()
        self.thread.join()


def _responder(sender: Any) -> Deliver:
    def deliver(outcome: Reply | StageError | None) -> None:
        message = End(outcome.reason, str(outcome)) if isinstance(outcome, StageError) else outcome or End()
        tensor = backend.Tensor(OUTPUT, np.frombuffer(encode(message), np.uint8))
        flags = backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL if isinstance(message, End) else 0
        try:
            sender.send(backend.InferenceResponse([tensor]), flags=flags)
        except backend.TritonModelException as error:
            logging.getLogger(__name__).warning("a reply was not sent: %s", error)

    return deliver
