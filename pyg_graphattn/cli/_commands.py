"""Each command imports what it needs, so that ``doctor`` and ``--help`` work without the extra."""

import io
import os
import sys
from collections.abc import Callable
from typing import Any

from pyg_graphattn.cli._doctor import doctor


def train(**arguments: Any) -> None:
    from pyg_graphattn import training

    metrics = training.train(**arguments)
    if os.environ.get("RANK", "0") == "0":
        print(
            f"{metrics['metric']}: valid {metrics['valid']:.4f}, test {metrics['test']:.4f} "
            f"(epoch {metrics['best_epoch']}, {metrics['seconds']:.0f} s)"
        )


def predict(**arguments: Any) -> None:
    from pyg_graphattn import training

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    training.predict_file(**arguments, out=sys.stdout)
    sys.stdout.flush()


def explain(**arguments: Any) -> None:
    from pyg_graphattn import training

    training.explain(**arguments)


COMMANDS: dict[str, Callable[..., int | None]] = {
    command.__name__: command for command in (train, predict, explain, doctor)
}
