"""Imports ogb without the online version check that it otherwise starts."""

import sys

_was_loaded = "outdated" in sys.modules
sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]  # Makes its import fail.
try:
    import ogb
    from ogb.graphproppred import Evaluator, PygGraphPropPredDataset
    from ogb.utils import features
finally:
    if not _was_loaded:
        del sys.modules["outdated"]

__all__ = ["Evaluator", "PygGraphPropPredDataset", "features", "ogb"]
