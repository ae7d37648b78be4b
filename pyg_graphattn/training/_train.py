"""A training run from start to end."""

import hashlib
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from pyg_graphattn import _storage
from pyg_graphattn._settings import Settings
from pyg_graphattn.mol import dataset, ogb_sets
from pyg_graphattn.training._blend import add_forest
from pyg_graphattn.training._curves import draw_curves
from pyg_graphattn.training._predictor import Predictor
from pyg_graphattn.training._run import Run, read_json, write_json
from pyg_graphattn.training._start import initial_network
from pyg_graphattn.training._task import Task
from pyg_graphattn.training._team import Team, assemble, choose_device
from pyg_graphattn.training._trainer import Trainer

_CHECKPOINT = _storage.Format("pyg_graphattn.checkpoint", version=1)
_METRICS = _storage.Format("pyg_graphattn.metrics", version=1)
_REJECTIONS_SHOWN = 10

History = list[dict[str, Any]]
Say = Callable[[str], None]


def train(
    out: _storage.PathLike, *, resume: bool = False, quiet: bool = False, **settings: Any
) -> dict[str, Any]:
    """Trains a model on molecules, as ``pyg-graphattn train`` does, and returns its metrics.

    Args:
        out: The run's folder, which must be new or empty unless the run is resumed.
        resume: Continue from the last finished epoch, with the settings that ``out`` holds.
        quiet: Do not report progress on standard error.
        settings: The command's other flags, such as ``dataset``, ``target`` and ``batch_size``.
    """
    run = Run(out)
    chosen = run.resolve(settings, resume)
    if resume and run.metrics.exists():
        return read_json(run.metrics)
    with assemble(choose_device(chosen.device)) as team:

        def say(line: str) -> None:
            if team.leads and not quiet:
                print(line, file=sys.stderr, flush=True)

        return _train(run, chosen, team, say, shows_bar=team.leads and not quiet)


def _train(run: Run, settings: Settings, team: Team, say: Say, shows_bar: bool) -> dict[str, Any]:
    if not team.leads:
        team.wait()  # For the leader to download and process the set.
    molecules = _load(settings)
    if team.leads:
        team.wait()
    for line, reason in molecules.rejected[:_REJECTIONS_SHOWN]:
        say(f"{settings.dataset}, line {line} is left out: {reason}")
    task = Task.of(molecules, settings.task)
    torch.manual_seed(settings.seed)
    trainer = Trainer(Predictor(initial_network(settings, task), task), molecules, settings, team)
    sizes = {part: len(rows) for part, rows in molecules.split.items()}
    say(", ".join(f"{count:,} {part}" for part, count in sizes.items()) + f"; on {team.device}")
    if team.leads:
        run.begin(settings)
    if team.leads and molecules.rejected:
        pd.DataFrame(molecules.rejected, columns=["line", "reason"]).to_csv(
            run.rejected, index=False
        )
        say(f"Left out: {len(molecules.rejected):,}, listed in {run.rejected}")

    history = _fit(trainer, run, say, shows_bar)
    started, best = time.perf_counter(), _best(history, task)
    team.wait()
    trainer.network.load_state_dict(Predictor.load(run.model).network.state_dict())
    predicted = {part: trainer.predict(molecules.split[part]) for part in ("valid", "test")}
    if not team.leads:
        return team.gather({})[0]

    metrics: dict[str, Any] = {"metric": task.metric}
    for part, predictions in predicted.items():
        metrics[part] = task.score(predictions, molecules.labels[molecules.split[part]])
    if settings.fingerprints:
        say("Fitting a random forest on fingerprints")
        metrics |= add_forest(trainer.predictor, molecules, predicted, settings)
        trainer.predictor.save(run.model)
    seconds = sum(row["seconds"] for row in history) + time.perf_counter() - started
    metrics |= {"best_epoch": best["epoch"], "seconds": seconds, "molecules": sizes}
    metrics = _METRICS.tag(**metrics, rejected=len(molecules.rejected), history=history)
    write_json(run.metrics, metrics)  # Last, as it marks the run as finished.
    return team.gather(metrics)[0]


def _load(settings: Settings) -> dataset.Molecules:
    name = settings.dataset
    if Path(name).is_file() or not name.startswith("ogbg-"):
        return dataset.from_file(
            name, settings.target, settings.split, settings.seed, settings.smiles_column or None
        )
    if settings.target or settings.split != "scaffold" or settings.task != "auto":
        raise ValueError(f"--target, --task and --split are for files; {name} has its own")
    molecules = ogb_sets.load(name, settings.root)
    if settings.fingerprints and molecules.structures is None:
        raise ValueError(f"--fingerprints needs the SMILES in mapping/mol.csv.gz of {name}")
    return molecules


def _best(history: History, task: Task) -> dict[str, Any]:
    return max(history, key=lambda row: task.merit(row["valid"]))


def _fit(trainer: Trainer, run: Run, say: Say, shows_bar: bool) -> History:
    settings, molecules, task = trainer.settings, trainer.molecules, trainer.predictor.task
    digest = hashlib.sha256(repr((molecules.split, molecules.structures)).encode())
    digest.update(molecules.labels.numpy().tobytes())
    history: History = []
    if run.checkpoint.exists():
        stored = _CHECKPOINT.read(run.checkpoint, "data", "history", "trainer")
        if stored["data"] != digest.hexdigest():
            raise ValueError(f"cannot resume {run.folder}: {settings.dataset} has changed")
        trainer.load_state_dict(stored["trainer"])
        history = stored["history"]
        say(f"Resuming after epoch {len(history)}")

    valid = molecules.split["valid"]
    for epoch in range(len(history) + 1, settings.epochs + 1):
        if history and 0 < settings.patience < epoch - _best(history, task)["epoch"]:
            say(f"Stopping: no new best in {settings.patience} epochs")
            break
        started = time.perf_counter()
        loss, predictions = trainer.train_epoch(epoch, shows_bar), trainer.predict(valid)
        if not (math.isfinite(loss) and predictions.isfinite().all()):
            raise ValueError(f"training diverged in epoch {epoch}: lower --lr")
        score = task.score(predictions, molecules.labels[valid])
        seconds = time.perf_counter() - started
        history.append({"epoch": epoch, "loss": loss, "valid": score, "seconds": seconds})
        say(f"epoch {epoch:3}  loss {loss:.4f}  valid {task.metric} {score:.4f}  {seconds:.1f} s")
        if trainer.team.leads:
            _record(trainer, run, history, digest.hexdigest())
    return history


def _record(trainer: Trainer, run: Run, history: History, digest: str) -> None:
    task = trainer.predictor.task
    best = _best(history, task)
    if best is history[-1]:
        trainer.predictor.save(run.model)
    draw_curves(history, task.metric, best["epoch"], run.curves)
    # Last: after a kill before this point, the epoch is run again and rewrites the same files.
    _CHECKPOINT.write(run.checkpoint, data=digest, history=history, trainer=trainer.state_dict())
