"""Shortest paths and their encoding, against Hugging Face's preprocessing and SciPy."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_scipy_sparse_matrix

from benchmarks import huggingface, inputs
from benchmarks.harness import OURS, Setup, Timing, Work, check_agreement, race
from benchmarks.report import Races, Report
from pyg_graphattn import nn, ops

_SAMPLE, _BATCH = 512, 512  # Peers are timed on a sample, and scaled up.


def ours(molecules: Sequence[Data], device: str, encode: bool, batch_size: int = _BATCH) -> Work:
    starts = range(0, len(molecules), batch_size)
    batches = [Batch.from_data_list(molecules[k : k + batch_size]).to(device) for k in starts]
    encoding = nn.EdgeEncoding(len(inputs.BONDS), heads=8).to(device)

    @torch.no_grad()
    def run(batch: Batch) -> Tensor:
        paths = ops.shortest_paths(batch.edge_index, batch.batch)
        if encode:
            encoding(batch.edge_attr, paths)
        return paths.distance

    return Work(lambda: list(map(run, batches)), lambda: [torch.cat(list(map(run, batches))).cpu()])


def _scipy(graphs: Sequence[Data]) -> Work:
    from scipy.sparse.csgraph import shortest_path

    matrices = [to_scipy_sparse_matrix(g.edge_index, num_nodes=g.num_nodes).tocsr() for g in graphs]

    def step() -> list[Tensor]:
        return [torch.from_numpy(shortest_path(m, unweighted=True)).flatten() for m in matrices]

    return Work(step, lambda: [torch.cat(step()).nan_to_num(posinf=-1)])


def _huggingface(molecules: Sequence[Data]) -> Work:
    def step() -> list[Tensor]:
        return [torch.from_numpy(huggingface.preprocess(m)["spatial_pos"]) for m in molecules]

    def results() -> list[Tensor]:
        distance = torch.cat([shifted.flatten() for shifted in step()]) - 1
        return [distance.masked_fill(distance == huggingface.UNREACHABLE, -1)]

    return Work(step, results)


def paths(report: Report, setup: Setup) -> None:
    molecules = inputs.molecules(inputs.MOLHIV_SIZE, setup)
    sample, label = molecules[:_SAMPLE], f"{len(molecules):,} molecules"
    note = f"The peer is timed on {_SAMPLE} of the molecules, and scaled up."

    def on_all(peer: str, theirs: Work, encode: bool) -> dict[str, Timing]:
        check_agreement({OURS: ours(sample, setup.device, encode), peer: theirs})
        contenders = {OURS: ours(molecules, setup.device, encode), peer: theirs}
        timings = race({name: Work(work.step, None) for name, work in contenders.items()}, setup)
        scaled = timings[peer]._replace(median=timings[peer].median * len(molecules) / _SAMPLE)
        return timings | {peer: scaled}

    if "huggingface" in setup.peers:
        caption = f"Distances and edge encoding (8 heads), against preprocessing. {note}"
        races = Races(report, caption, [OURS, "huggingface"])
        races.add(label, on_all("huggingface", _huggingface(sample), encode=True))
    if "scipy" in setup.peers:
        races = Races(report, f"Distances alone. {note}", [OURS, "scipy"])
        races.add(label, on_all("scipy", _scipy(sample), encode=False))
        graph = inputs.named("Cora", setup)
        one = [Data(edge_index=graph.edge_index, num_nodes=graph.nodes)]
        races.add(
            graph.name, race({OURS: ours(one, setup.device, False), "scipy": _scipy(one)}, setup)
        )
