"""Apart from the runtime, so that making one imports no ONNX."""

import torch


class Workspace:
    """The scratch memory of every engine on a device. They run one after another on one stream."""

    def __init__(self, device: torch.device) -> None:
        self.memory = torch.empty(0, dtype=torch.uint8, device=device)

    def reserve(self, size: int) -> None:
        if size > len(self.memory):
            self.memory = self.memory.new_empty(size)
