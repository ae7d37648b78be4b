"""What every op needs to register itself with torch and to hand tensors to a kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_graphattn import backend
from pyg_graphattn.scatter.dtypes import MaybeTensor, widen

ROWS = "Tensor ptr, Tensor entries, Tensor ptr_t, Tensor entries_t"
DROPOUT = "float p, Tensor? seed"

library = torch.library.Library("pyg_graphattn", "DEF")


def define(schema: str, *tags: torch.Tag) -> Any:
    name = library.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    return getattr(torch.ops.pyg_graphattn, name).default


def differentiable(op: Any, setup: Callable[..., None], backward: Callable[..., Any]) -> Any:
    """Registers the derivative of ``op``, and returns a function that calls the op.

    Tracers need the registration. Eager calls go around it, as its trip through the dispatcher and
    back into Python takes longer than the kernels do on a small graph.
    """
    torch.library.register_autograd(op, backward, setup_context=setup)

    def forward(ctx: Any, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            output = op(*arguments)
        setup(ctx, arguments, output)
        return output

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(op.name().replace("::", "_"), (torch.autograd.Function,), methods)

    def call(*arguments: Any) -> Any:
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
        return op(*arguments) if is_traced else function.apply(*arguments)

    return call


def save_arguments(ctx: Any, arguments: Sequence[Any]) -> None:
    """Keeps tensors and other values alike for :func:`saved_arguments`."""
    ctx.save_for_backward(*(a if isinstance(a, Tensor) else None for a in arguments))
    ctx.constants = [None if isinstance(a, Tensor) else a for a in arguments]


def saved_arguments(ctx: Any) -> list[Any]:
    return [c if t is None else t for t, c in zip(ctx.saved_tensors, ctx.constants, strict=True)]


def needs_higher_derivatives() -> bool:
    """In a backward function, whether it was called with ``create_graph=True``."""
    return torch.is_grad_enabled()


def twin_gradients(
    twin: Callable[..., Tensor], inputs: Sequence[Tensor | None], grad: Tensor
) -> list[Tensor | None]:
    """Gradients that can be differentiated again, from recomputing an op by its twin."""
    # Fresh views make these partial derivatives even if one input was computed from another.
    views = [None if tensor is None else tensor.view_as(tensor) for tensor in inputs]
    wanted = [view for view in views if view is not None and view.requires_grad]
    grads = iter(torch.autograd.grad(twin(*views), wanted, grad, create_graph=True))
    return [next(grads) if view is not None and view.requires_grad else None for view in views]


def to_kernel_type(x: Tensor) -> Tensor:
    return x if backend.libraries[x.device.type].has_half_types else widen(x)


def pad_channels(tensor: MaybeTensor, features: Tensor) -> MaybeTensor:
    """Pads the last dimension to whole vectors of the type of ``features``."""
    if tensor is None:
        return None
    lanes = backend.libraries[features.device.type].vector_bytes // features.element_size()
    missing = -tensor.size(-1) % lanes
    return F.pad(tensor, (0, missing)) if missing else tensor
