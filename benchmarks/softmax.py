"""The neighbour softmax against PyG's."""

from collections.abc import Callable

import torch
import torch_geometric.utils
from torch import Tensor

from benchmarks import inputs
from benchmarks.harness import OURS, Setup, Work, race
from benchmarks.report import Races, Report
from pyg_graphattn import ops


def softmax(report: Report, setup: Setup) -> None:
    graph = inputs.single(setup)
    index = graph.edge_index[1].to(setup.device)
    src, grad = torch.randn(2, len(index), 8, device=setup.device)
    src.requires_grad_()

    def work(function: Callable[..., Tensor], backward: bool) -> Work:
        def step() -> list[Tensor]:
            with torch.set_grad_enabled(backward):
                out = function(src, index, num_nodes=graph.nodes)
            return [out.detach(), *(torch.autograd.grad(out, src, grad) if backward else ())]

        return Work(step, step)

    functions = {OURS: ops.softmax, "pyg": torch_geometric.utils.softmax}
    races = Races(report, f"`ops.softmax` by index on {graph.name}, 8 heads.", list(functions))
    for label, backward in (("Forward", False), ("Forward and backward", True)):
        races.add(label, race({name: work(f, backward) for name, f in functions.items()}, setup))
