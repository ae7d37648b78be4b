"""GAT and Graphormer for PyTorch Geometric, on fused C++ and CUDA kernels."""

from pyg_graphattn import models, nn, ops
from pyg_graphattn.backend import use_backend
from pyg_graphattn.nn._accelerate import accelerate

__all__ = ["accelerate", "models", "nn", "ops", "use_backend"]
__version__ = "0.1.0"
