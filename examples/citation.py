"""The GAT paper's two-layer model on Cora or CiteSeer: python examples/citation.py Cora"""

import argparse
import statistics
import time

import torch
import torch.nn.functional as F
import torch_geometric.nn
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.transforms import NormalizeFeatures

from pyg_graphattn.nn import GATConv

DROPOUT, PATIENCE = 0.6, 100


class Net(torch.nn.Module):
    def __init__(self, layer: type[torch.nn.Module], features: int, classes: int) -> None:
        super().__init__()
        self.conv1 = layer(features, 8, heads=8, dropout=DROPOUT)
        self.conv2 = layer(8 * 8, classes, dropout=DROPOUT)

    def forward(self, words: Tensor, edge_index: Tensor) -> Tensor:
        # 99% of the features are zero. Kept dense, they would take most of an epoch's time.
        kept = F.dropout(words.values(), DROPOUT, self.training)
        x = torch.sparse_coo_tensor(
            words.indices(), kept, words.shape, is_coalesced=True, check_invariants=False
        )
        x = F.elu(self.conv1(x, edge_index))
        return self.conv2(F.dropout(x, DROPOUT, self.training), edge_index)


def fit(layer: type[torch.nn.Module], data: Data, seed: int, epochs: int) -> tuple[float, float]:
    """The test accuracy at the least validation loss, and the median seconds per epoch."""
    torch.manual_seed(seed)
    model, words = Net(layer, data.num_features, int(data.y.max()) + 1), data.x.to_sparse()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
    best_loss, best_epoch, accuracy, seconds = torch.inf, 0, 0.0, []
    for epoch in range(epochs):
        start = time.perf_counter()
        optimizer.zero_grad()
        out = model.train()(words, data.edge_index)
        F.cross_entropy(out[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            out = model.eval()(words, data.edge_index)
        loss = F.cross_entropy(out[data.val_mask], data.y[data.val_mask]).item()
        seconds.append(time.perf_counter() - start)
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
            accuracy = (out.argmax(1) == data.y)[data.test_mask].float().mean().item()
        elif epoch - best_epoch >= PATIENCE:
            break
    return 100 * accuracy, statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["Cora", "CiteSeer"])
    parser.add_argument("--root", default="dataset", help="where the set is, or is downloaded to")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=10_000, help="at most")
    arguments = parser.parse_args()
    data = Planetoid(arguments.root, arguments.dataset, transform=NormalizeFeatures())[0]

    timed = min(100, arguments.epochs)
    ours, pyg = (fit(layer, data, 0, timed)[1] for layer in (GATConv, torch_geometric.nn.GATConv))
    print(f"{1e3 * ours:.1f} ms per epoch; with PyG's layer {1e3 * pyg:.1f} ms", flush=True)
    scores = []
    for seed in range(arguments.seeds):
        scores.append(fit(GATConv, data, seed, arguments.epochs)[0])
        print(f"seed {seed}: {scores[-1]:.1f}", flush=True)
    deviation = statistics.stdev(scores) if len(scores) > 1 else 0
    print(f"test accuracy: {statistics.mean(scores):.2f} ± {deviation:.2f}")


if __name__ == "__main__":
    main()
