"""Shows the installation, and checks each native op against its twin on each device."""

import platform
from collections.abc import Callable

import torch
import torch_geometric
from torch import Tensor

import pyg_graphattn
from pyg_graphattn import backend, nn, ops
from pyg_graphattn.ops.dropout import draw_seed, dropout

_TOLERANCE = 1e-4  # Of the largest value.
_SIZES, _WIDTH, _HEADS = (1, 5, 44), 12, 3

Op = Callable[[Tensor, Tensor, Tensor], Tensor]


def _gat(layer: type[torch.nn.Module]) -> Op:
    def run(x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        conv = layer(_WIDTH, 5, _HEADS, dropout=0.3, edge_dim=_WIDTH).to(x.device)
        return conv(x, edge_index, x[edge_index[0]])

    return run


def _path_encoding(x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
    encoding = nn.EdgeEncoding(_WIDTH, _HEADS, max_hops=2).to(x.device)
    return encoding(x[edge_index[0]], ops.shortest_paths(edge_index, batch))


def _attention(x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
    paths = ops.shortest_paths(edge_index, batch)
    conv = nn.GraphormerConv(_WIDTH, _HEADS, dropout=0.3).to(x.device)
    return conv(x, paths, x[paths.pair_index()[1], :_HEADS])


_OPS: dict[str, Op] = {
    "dropout": lambda x, *_: dropout(x, *draw_seed(0.3, True, x.device)),
    "softmax": lambda x, edge_index, _: ops.softmax(x[edge_index[0]], edge_index[1]),
    "gat": _gat(nn.GATConv),
    "gatv2": _gat(nn.GATv2Conv),
    "shortest_paths": lambda _, edge_index, batch: ops.shortest_paths(edge_index, batch).distance,
    "path_encoding": _path_encoding,
    "attention": _attention,
}


def _results(op: Op, device: str, name: str) -> list[Tensor]:
    torch.manual_seed(0)
    batch = torch.repeat_interleave(torch.tensor(_SIZES))
    linked = (torch.rand(len(batch), len(batch)) < 0.15) & (batch[:, None] == batch)
    x = torch.randn(len(batch), _WIDTH, device=device, requires_grad=True)
    with backend.use_backend(name):
        out = op(x, linked.nonzero().t().to(device), batch.to(device))
        return [out, *(torch.autograd.grad(out, x, torch.randn_like(out)) if out.grad_fn else ())]


def _check(op: Op, device: str) -> str | None:
    """What is wrong, if anything."""
    try:
        pairs = zip(_results(op, device, "native"), _results(op, device, "scatter"), strict=True)
        error = torch.stack([(a - b).abs().max() / b.abs().max() for a, b in pairs]).max().item()
    except Exception as failure:  # Whatever it is, the user needs to see it.
        return f"{type(failure).__name__}: {failure}"
    return None if error <= _TOLERANCE else f"differs from its twin by {error:.1e}"


def doctor() -> int:
    print(f"pyg_graphattn {pyg_graphattn.__version__}, Python {platform.python_version()}")
    print(f"torch {torch.__version__}, torch_geometric {torch_geometric.__version__}")
    print(f"{platform.system()} {platform.machine()}, {torch.get_num_threads()} threads")
    failed = False
    for device in ["cpu", *(f"cuda:{k}" for k in range(torch.cuda.device_count()))]:
        kind = torch.device(device).type
        label = device if kind == "cpu" else f"{device} ({torch.cuda.get_device_name(device)})"
        if kind not in backend.libraries:
            print(f"{label}: scatter fallback, because {backend.describe_failure(kind)}")
            continue
        print(f"{label}: library {backend.libraries[kind].name}")
        for name, op in _OPS.items():
            problem = _check(op, device)
            print(f"  {name:15}{'ok' if problem is None else 'FAILED: ' + problem}")
            failed |= problem is not None
    return int(failed)
