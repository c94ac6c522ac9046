"""torch's default dtype, device and gradient mode, which belong to the user's program.

Agents learn under the usual ones, so that a seed gives the same weights in any program. The user's
objectives and environments run under the program's own, on workers too.
"""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple


class TorchDefaults(NamedTuple):
    dtype: str = "float32"
    device: str = "cpu"
    gradients: bool = True

    @classmethod
    def present(cls) -> "TorchDefaults":
        if (torch := sys.modules.get("torch")) is None:
            return cls()
        probe = torch.empty(0)  # `get_default_device` misses a `with` block in torch 2.6
        return cls(str(probe.dtype).partition(".")[2], str(probe.device), torch.is_grad_enabled())

    def install(self) -> None:
        """For good, in a worker."""
        if self != self.present():
            torch = importlib.import_module("torch")
            torch.set_default_dtype(getattr(torch, self.dtype))
            torch.set_default_device(None if self.device == "cpu" else self.device)
            torch.set_grad_enabled(self.gradients)


@contextlib.contextmanager
def torch_defaults(**wanted: Any) -> Iterator[None]:
    """Changes only what differs: the dtype is shared by all threads, and a device slows torch."""
    torch, before = sys.modules["torch"], TorchDefaults.present()
    during = before._replace(**wanted)
    with contextlib.ExitStack() as undo:
        if during.dtype != before.dtype:
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(getattr(torch, during.dtype))
        if during.device != before.device:
            undo.enter_context(torch.device(during.device))
        if during.gradients != before.gradients:
            undo.enter_context(torch.inference_mode(False))
            undo.enter_context(torch.set_grad_enabled(during.gradients))
        yield


def usual_torch_defaults() -> contextlib._GeneratorContextManager[None]:
    return torch_defaults(**TorchDefaults()._asdict())
