"""Seeded hostile calls straight to ``torch.ops``: each gives the right result or a Python error.

A valid call is recorded from a real layer, and then one argument is spoiled. If its values are kept
and only its layout changes, the result must stay the same. Anything else may raise or return, but
must stay in bounds, which the sanitised builds check. Set FUZZ_CALLS for a longer run.
"""

import os
import random

import pytest
import torch

from tests.graphs import random_batch
from tests.ops.uses import USES, record

CALLS = int(os.environ.get("FUZZ_CALLS", 3000))
CALLS_PER_GRAPH = 250
INTEGERS = [-(2**31), -1, 0, 1, 2, 7, 50, 2**31 - 1]
FLOATS = [float("nan"), float("inf"), -float("inf"), -1.0, 0.0, 1.0, 2.0, 1e30]
DTYPES = [torch.float16, torch.float32, torch.float64, torch.int32, torch.int64, torch.bool]


def relaid(x, rng):
    """The same values: strided, transposed in memory, or off any alignment."""
    forms = [
        lambda: torch.stack([x, x], -1)[..., 1],
        lambda: x.transpose(0, -1).contiguous().transpose(0, -1),
        lambda: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    ]
    return rng.choice(forms)()


def spoiled(x, rng):
    if not isinstance(x, torch.Tensor):
        # A huge count is a valid request for a huge result, so sizes stay small.
        choices = {bool: [not x], int: INTEGERS[:-1], float: FLOATS}
        return rng.choice(choices.get(type(x), [torch.ones(3, 2)]))

    def with_values():
        values = FLOATS if x.is_floating_point() else INTEGERS
        return x.masked_fill(torch.rand(x.shape) < rng.choice([0.05, 0.5]), rng.choice(values))

    dim, shaped = rng.randrange(max(x.dim(), 1)), torch.atleast_1d(x)
    forms = [
        with_values,
        with_values,
        lambda: x.to(rng.choice(DTYPES)),
        lambda: shaped.narrow(dim, 0, rng.randint(0, shaped.size(dim))),
        lambda: torch.cat([shaped, shaped], dim),
        lambda: shaped.flip(dim),
        lambda: rng.choice([x[None], x.flatten(), x.sum(), None]),
    ]
    return rng.choice(forms)()


@pytest.mark.parametrize("seed", range(CALLS // CALLS_PER_GRAPH))
def test_hostile_calls(seed, native):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    sizes = [rng.randint(2, 9), *(rng.randint(0, 9) for _ in range(rng.randint(0, 2)))]
    use = [name for name in USES if name != "global"][seed % (len(USES) - 1)]
    dtype = rng.choice([torch.float32, torch.float64])
    calls = list(
        record(use, torch.randn(sum(sizes), 4, dtype=dtype), *random_batch(sizes)).values()
    )
    refused = 0
    for _ in range(CALLS_PER_GRAPH):
        op, valid = rng.choice(calls)
        arguments, at = list(valid), rng.randrange(len(valid))
        if isinstance(valid[at], torch.Tensor) and rng.random() < 0.2:
            arguments[at] = relaid(valid[at], rng)
            torch.testing.assert_close(op(*arguments), op(*valid), rtol=0, atol=0)
            continue
        arguments[at] = spoiled(valid[at], rng)
        try:
            op(*arguments)
        except (ValueError, IndexError, RuntimeError, AttributeError):  # The last: None, in a twin.
            refused += 1
    assert 0 < refused < CALLS_PER_GRAPH
