"""The rate at which the GAT kernel gathers features, beside that of a plain copy."""

from functools import partial

import torch

from benchmarks import inputs
from benchmarks.harness import OURS, Setup, Work, race, significant
from benchmarks.report import Report
from pyg_graphattn.ops import prepare_graph
from pyg_graphattn.ops.gat import gat


def bandwidth(report: Report, setup: Setup) -> None:
    caption = (
        "Forward kernel at 8x8, in GB/s: one row of features read per edge and one written per "
        "node. Rows that stay in cache can beat the copy, which reads and writes 1 GB."
    )
    report.table(caption, "Graph", "Ours", "Copy")
    source, target = torch.zeros(2, 250_000_000, device=setup.device)
    for graph in inputs.suite(setup):
        x, att = (torch.randn(rows, 8, 8, device=setup.device) for rows in (graph.nodes, 2))
        prepared = prepare_graph(graph.edge_index.to(setup.device), graph.nodes)
        steps = {
            OURS: Work(partial(gat, x, att, None, None, prepared, 0.2, 0.0, None), None),
            "copy": Work(partial(target.copy_, source), None),
        }
        moved = (graph.edge_index.size(1) + 2 * graph.nodes) * x[0].nbytes, 2 * source.nbytes
        rates = (
            size / t.median for size, t in zip(moved, race(steps, setup).values(), strict=True)
        )
        report.row(graph.name, *(significant(rate / 1e9) for rate in rates))
