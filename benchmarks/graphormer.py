"""A training step of Graphormer-slim on 128 molecules."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_batch

from benchmarks import huggingface, inputs
from benchmarks.harness import OURS, Setup, Work, peak_bytes, race
from benchmarks.report import Races, Report, megabytes, times, title
from pyg_graphattn.models import Graphormer

DROPOUT = {"attention_dropout": 0.1, "activation_dropout": 0.1}


def _training(model: torch.nn.Module, forward: Callable[[], Tensor], compared: bool = True) -> Work:
    def step() -> None:
        model.train().zero_grad()
        forward().square().mean().backward()

    @torch.no_grad()
    def results() -> list[Tensor]:
        model.eval()
        return [forward()]

    return Work(step, results if compared else None)


def _blocks(model: Graphormer, x: Tensor, attend: Callable[[Tensor], Tensor]) -> Tensor:
    """The model's blocks in plain torch, around a function of queries, keys and values."""
    for block in model.blocks.children():
        parts = dict(block.named_modules())
        x = x + parts["conv.lin_out"](attend(parts["conv.lin_qkv"](parts["conv_norm"](x))))
        hidden = F.gelu(parts["lin1"](parts["ffn_norm"](x)))
        x = x + parts["lin2"](F.dropout(hidden, DROPOUT["activation_dropout"], model.training))
    return x


def _floor(model: Graphormer, tokens: Tensor) -> Tensor:
    return _blocks(model, tokens, lambda qkv: qkv[:, : model.hidden_channels])


def _padded(model: Graphormer, batch: Batch) -> Tensor:
    """Our encodings, then blocks that pad each graph and call torch's fused attention."""
    h, tokens, bias = model._prepare(batch.x, batch.edge_index, batch.edge_attr, batch.batch)
    graph, starts = tokens.blocks.batch(), tokens.of_graphs
    x, real = to_dense_batch(h, graph)
    row, column = tokens.blocks.pair_index()
    mask = bias.new_zeros(*real.shape, real.size(1), model.heads)
    mask = mask.masked_fill(~real[:, None, :, None], -torch.inf)
    mask[graph[row], row - starts[graph[row]], column - starts[graph[row]]] = bias
    mask = mask.permute(0, 3, 1, 2).contiguous()
    p = DROPOUT["attention_dropout"] if model.training else 0.0

    def attend(qkv: Tensor) -> Tensor:
        q, k, v = qkv.unflatten(2, (3, -1, model.heads)).permute(2, 0, 4, 1, 3).contiguous()
        return F.scaled_dot_product_attention(q, k, v, mask, p).permute(0, 2, 3, 1).flatten(2)

    return model.head(model.output_norm(_blocks(model, x, attend)[:, 0]))


def work(name: str, molecules: Sequence[Data], device: str, ported: bool = False) -> Work:
    """If ``ported``, our model has the architecture and weights of Hugging Face's."""
    torch.manual_seed(0)
    if name == "huggingface":
        theirs = huggingface.slim().to(device)
        padded = {key: value.to(device) for key, value in huggingface.collate(molecules).items()}
        return _training(theirs, lambda: theirs(**padded).logits)
    if ported:
        model = huggingface.as_ours(huggingface.slim(), **DROPOUT)
    else:
        model = Graphormer.slim(inputs.ATOMS, 1, edge_dim=inputs.BONDS, **DROPOUT)
    model, batch = model.to(device), Batch.from_data_list(molecules).to(device)
    if name == "floor":
        tokens = torch.randn(batch.num_nodes + len(molecules), model.hidden_channels, device=device)
        return _training(model, lambda: _floor(model, tokens), compared=False)
    if name == "padded":
        return _training(model, lambda: _padded(model, batch))
    return _training(model, lambda: model(batch.x, batch.edge_index, batch.edge_attr, batch.batch))


def step(report: Report, setup: Setup) -> None:
    molecules = inputs.molecules(128, setup)
    sizes = [molecule.num_nodes for molecule in molecules]
    label = f"{sum(sizes):,} atoms, at most {max(sizes)} in a molecule"
    names = [OURS, "floor", "padded"]
    caption = (
        "Forward and backward, shortest paths included. The floor is the model without attention "
        "or encodings; the padded model uses torch's `scaled_dot_product_attention`."
    )
    timings = race({name: work(name, molecules, setup.device) for name in names}, setup)
    Races(report, caption, names).add(label, timings)
    if "huggingface" not in setup.peers:
        return

    names = [OURS, "huggingface"]
    makers = {name: partial(work, name, molecules, setup.device, ported=True) for name in names}
    caption = "With the same weights as Hugging Face's model, whose preprocessing is not timed."
    Races(report, caption, names).add(label, race({n: make() for n, make in makers.items()}, setup))
    ours, theirs = (peak_bytes(make, setup) for make in makers.values())
    report.table("Peak memory of that step, in MB.", "Case", *map(title, names), "Ratio")
    report.row(label, megabytes(ours), megabytes(theirs), times(theirs / ours))
