"""Converts checkpoints of microsoft/Graphormer, so that the model carries none of their offsets."""

import pickle
import re
import types
from typing import Any

import torch
from torch import Tensor

from pyg_graphattn._storage import PathLike

_COLUMN_ROWS = 512  # Embedding rows per categorical column.
_UNREACHABLE = 510  # The distance that stands for no path.
_BODY = "graph_encoder."
_NODES = _BODY + "graph_node_feature."
_PAIRS = _BODY + "graph_attn_bias."

# All that rebuilding a state dict calls.
_TENSOR_GLOBALS = re.compile(
    r"collections\.OrderedDict|torch\._utils\._rebuild_(tensor_v2|parameter)|torch\.\w+Storage"
)


class _Ignored(dict[Any, Any]):
    """Stands in for any other class or function that a file names, and does nothing."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def _accept(self, *args: Any) -> None:
        pass

    __setstate__ = __call__ = append = extend = add = _accept


class _Unpickler(pickle.Unpickler):
    # Real files also hold fairseq's settings as objects, which `weights_only` would refuse.
    def find_class(self, module: str, name: str) -> Any:
        if _TENSOR_GLOBALS.fullmatch(f"{module}.{name}"):
            return super().find_class(module, name)
        return _Ignored


def _read(path: PathLike) -> Any:
    safe_pickle = types.ModuleType("safe_pickle")
    safe_pickle.__dict__.update(
        Unpickler=_Unpickler, load=lambda file, **kw: _Unpickler(file, **kw).load()
    )
    with open(path, "rb") as file:
        try:
            return torch.load(file, "cpu", pickle_module=safe_pickle, weights_only=False)
        except Exception as error:  # A damaged file can fail anywhere in the unpickler.
            raise ValueError(f"{path} is truncated, or is not a torch file") from error


class _Weights:
    def __init__(self, path: PathLike) -> None:
        stored = _read(path)
        if not isinstance(stored, dict) or not isinstance(stored.get("model"), dict):
            raise ValueError(f"{path} is not a Graphormer checkpoint: it has no 'model' entry")
        self.path, self.state = path, stored["model"]

    def __contains__(self, name: str) -> bool:
        return isinstance(self.state.get(f"encoder.{name}"), Tensor)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise ValueError(f"{self.path} is missing the weight 'encoder.{name}'")
        return self.state[f"encoder.{name}"].float()

    def count_layers(self) -> int:
        found = (re.match(rf"encoder\.{_BODY}layers\.(\d+)\.", str(name)) for name in self.state)
        return 1 + max((int(match[1]) for match in found if match), default=0)

    def layer(self, ours: str, theirs: str) -> dict[str, Tensor]:
        return {f"{ours}.{kind}": self[f"{theirs}.{kind}"] for kind in ("weight", "bias")}


def _columns(table: Tensor, shift: int) -> list[Tensor]:
    """Each column's rows: value v of column f is at ``v + shift + 512 f``."""
    starts = range(0, table.size(0) - _COLUMN_ROWS, _COLUMN_ROWS)
    return [table[start + shift : start + _COLUMN_ROWS + 1] for start in starts]


def _block(weights: _Weights, index: int, heads: int) -> dict[str, Tensor]:
    ours, theirs = f"blocks.{index}.", f"{_BODY}layers.{index}."

    def heads_last(tensor: Tensor, dim: int) -> Tensor:
        return tensor.unflatten(dim, (heads, -1)).transpose(dim, dim + 1).flatten(dim, dim + 1)

    state = {
        **weights.layer(ours + "conv.lin_out", theirs + "self_attn.out_proj"),
        **weights.layer(ours + "conv_norm", theirs + "self_attn_layer_norm"),
        **weights.layer(ours + "lin1", theirs + "fc1"),
        **weights.layer(ours + "lin2", theirs + "fc2"),
        **weights.layer(ours + "ffn_norm", theirs + "final_layer_norm"),
    }
    state[ours + "conv.lin_out.weight"] = heads_last(state[ours + "conv.lin_out.weight"], 1)
    for kind in ("weight", "bias"):
        parts = [weights[f"{theirs}self_attn.{part}_proj.{kind}"] for part in "qkv"]
        state[f"{ours}conv.lin_qkv.{kind}"] = torch.cat([heads_last(part, 0) for part in parts])
    return state


def convert(path: PathLike, max_hops: int) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The constructor arguments and state dict of the equivalent Graphormer."""
    weights = _Weights(path)
    atoms = _columns(weights[_NODES + "atom_encoder.weight"], shift=2)
    bonds = _columns(weights[_PAIRS + "edge_encoder.weight"], shift=3)
    spatial = weights[_PAIRS + "spatial_pos_encoder.weight"][1 : _UNREACHABLE + 2]
    in_degree, out_degree = (
        weights[f"{_NODES}{d}_degree_encoder.weight"][1:] for d in ("in", "out")
    )
    heads, layers = spatial.size(1), weights.count_layers()
    hops = weights[_PAIRS + "edge_dis_encoder.weight"].view(-1, heads, heads)
    if not 1 <= max_hops <= hops.size(0):
        raise ValueError(f"'max_hops' must be between 1 and {hops.size(0)}, not {max_hops}")
    last = weights["embed_out.weight"]

    state = {
        "node_embedding.weight": torch.cat(atoms),
        "edge_embedding.weight": torch.cat(bonds) / len(bonds),  # Theirs is a mean over columns.
        # Both of their tables are indexed by out-degree.
        "centrality.in_degree.weight": torch.zeros_like(in_degree),
        "centrality.out_degree.weight": in_degree + out_degree,
        "spatial.table": spatial,
        "edge_encoding.weight": hops[:max_hops],
        "virtual_node": weights[_NODES + "graph_token.weight"],
        "virtual_bias": weights[_PAIRS + "graph_token_virtual_distance.weight"],
        **weights.layer("input_norm", _BODY + "emb_layer_norm"),
        **weights.layer("head.0", "lm_head_transform_weight"),
        **weights.layer("head.2", "layer_norm"),
        "head.3.weight": last,
        "head.3.bias": weights["lm_output_learned_bias"].expand(last.size(0)),
    }
    for index in range(layers):
        state |= _block(weights, index, heads)

    config = {
        "in_channels": [len(column) for column in atoms],
        "hidden_channels": last.size(1),
        "num_layers": layers,
        "out_channels": last.size(0),
        "heads": heads,
        "edge_dim": [len(column) for column in bonds],
        "ffn_channels": state["blocks.0.lin1.weight"].size(0),
        # This norm only marks pre-norm models; their code never applies it.
        "norm_first": _BODY + "final_layer_norm.weight" in weights,
        "embedding_norm": True,
        "max_degree": in_degree.size(0) - 1,
        "max_distance": spatial.size(0) - 2,
        "max_hops": max_hops,
    }
    return config, state
