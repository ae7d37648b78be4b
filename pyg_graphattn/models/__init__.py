"""Whole models."""

from pyg_graphattn.models._sampler import PairBudgetSampler
from pyg_graphattn.models.gat import GAT
from pyg_graphattn.models.graphormer import Graphormer

__all__ = ["GAT", "Graphormer", "PairBudgetSampler"]
