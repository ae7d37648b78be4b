"""Runs contenders in turn on the same work, once their results are known to agree."""

import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
from torch import Tensor

OURS = "ours"
_AGREEMENT = 1e-3  # The relative norm of a difference; one LeakyReLU at its kink can differ.
_LEAST_ROUNDS, _MOST_ROUNDS = 5, 50
_TURN_SECONDS = 0.05  # Quick steps are repeated within a turn, for about this long.


@dataclass(frozen=True)
class Setup:
    device: str = "cpu"
    data: Path | None = None  # Without it, graphs are generated.
    graph: Path | None = None  # A user's own, in place of the suite.
    peers: tuple[str, ...] = ("pyg", "compiled", "dgl", "huggingface", "scipy")
    seconds: float = 3.0  # To spend on a case, if the least number of rounds takes less.

    def wanted(self, *peers: str) -> list[str]:
        """Us, and ``peers`` without the libraries that are left out."""
        return [OURS, *(peer for peer in peers if peer in self.peers or peer not in Setup.peers)]


class Work(NamedTuple):
    step: Callable[[], object]
    results: Callable[[], Sequence[Tensor]] | None  # None if it computes something else by design.


class Timing(NamedTuple):
    median: float  # Seconds.
    spread: float  # Half of the interquartile range, over the median.

    def __str__(self) -> str:
        return f"{significant(1e3 * self.median)} ±{self.spread:.0%}"


def significant(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def check_agreement(contenders: Mapping[str, Work]) -> None:
    results = {name: work.results() for name, work in contenders.items() if work.results}
    for name, theirs in results.items():
        for a, b in zip(results[OURS], theirs, strict=True):
            error = (a.double() - b.double()).norm() / b.double().norm()
            if not error <= _AGREEMENT:
                raise AssertionError(f"{name} and we differ by {error:.1e}")


def _seconds(step: Callable[[], object], repeats: int, device: str) -> float:
    torch.get_device_module(device).synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    torch.get_device_module(device).synchronize()
    return (time.perf_counter() - start) / repeats


def race(contenders: Mapping[str, Work], setup: Setup) -> dict[str, Timing]:
    """Taking turns spreads a busy moment of the machine over all contenders."""
    check_agreement(contenders)
    repeats = {}
    for name, work in contenders.items():
        once = _seconds(work.step, 1, setup.device)
        if once < _TURN_SECONDS:
            once = _seconds(work.step, 3, setup.device)
        repeats[name] = max(1, int(_TURN_SECONDS / once))
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    deadline = time.perf_counter() + setup.seconds
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for name, work in contenders.items():
            samples[name].append(_seconds(work.step, repeats[name], setup.device))
    quartiles = {name: statistics.quantiles(times) for name, times in samples.items()}
    return {name: Timing(q2, (q3 - q1) / 2 / q2) for name, (q1, q2, q3) in quartiles.items()}


def peak_bytes(make: Callable[[], Work], setup: Setup) -> int:
    """How far one step raises memory, in a new process. ``make`` must be picklable."""
    # With this threshold glibc returns what is freed, so the warm-up hides nothing.
    with (
        mock.patch.dict(os.environ, MALLOC_MMAP_THRESHOLD_="65536"),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_peak_bytes, make, setup.device, torch.get_num_threads()).result()


def _peak_bytes(make: Callable[[], Work], device: str, threads: int) -> int:
    torch.set_num_threads(threads)
    step = make().step
    step()
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _high_water_mark()
    step()
    return _high_water_mark() - before


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
