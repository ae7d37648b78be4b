"""Trains a GAT on some graphs, and labels the nodes of graphs that it has never seen.

Each graph has three communities. A node's features hint only weakly at its own, so a model must
use the edges to do well.
"""

import torch
import torch.nn.functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.utils import stochastic_blockmodel_graph

from pyg_graphattn.models import GAT

COMMUNITIES = 3


def draw_graph() -> Data:
    sizes = torch.randint(20, 60, (COMMUNITIES,))
    edge_index = stochastic_blockmodel_graph(sizes, 0.01 + 0.2 * torch.eye(COMMUNITIES))
    y = torch.repeat_interleave(sizes)
    return Data(F.one_hot(y) + torch.randn(len(y), COMMUNITIES), edge_index, y=y)


def main() -> tuple[float, float]:
    torch.manual_seed(0)
    loader = DataLoader([draw_graph() for _ in range(40)], batch_size=8, shuffle=True)
    model = GAT(COMMUNITIES, 32, num_layers=2, out_channels=COMMUNITIES, heads=4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(20):
        for batch in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(batch.x, batch.edge_index), batch.y).backward()
            optimizer.step()

    unseen = Batch.from_data_list([draw_graph() for _ in range(20)])
    with torch.no_grad():
        scores = model.eval()(unseen.x, unseen.edge_index), unseen.x
    gat, alone = ((out.argmax(1) == unseen.y).float().mean().item() for out in scores)
    print(f"Accuracy on unseen graphs: {gat:.1%}; from each node's features alone: {alone:.1%}")
    return gat, alone


if __name__ == "__main__":
    main()
