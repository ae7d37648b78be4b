"""From molecules to a trained model, predictions and pictures. Needs the extra ``mol``."""

from pyg_graphattn.training._predict import explain, predict, predict_file
from pyg_graphattn.training._train import train

__all__ = ["explain", "predict", "predict_file", "train"]
