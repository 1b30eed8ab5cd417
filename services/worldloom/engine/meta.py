"""Building a network without its weights, to load them afterwards or only to count them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _SkipNormalInit(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return kwargs["tensor"] if func is torch.nn.init.normal_ else func(*args, **kwargs or {})


@contextmanager
def without_weights() -> Iterator[None]:
    """Modules that are made within it have shapes and no values.

    `nn.init.normal_` is skipped, because on the meta device it imports torch's compiler, which takes two seconds.
    """
    with torch.device("meta"), _SkipNormalInit():
        yield
