#!/usr/bin/env python3
"""Search a job's settings with Optuna, and print the best ones as flags for `oarlock train`.

    pip install optuna pyyaml
    python examples/tuning/search.py job.yaml --trials 30

Every candidate is judged on the same rows, which are held out of the training files. The files of
data.eval are never read, so they remain a fair test of the winner.
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import optuna
import yaml  # type: ignore[import-untyped, unused-ignore]

Settings = dict[str, object]

EXIT_FAILURE = 1  # Such as a loss that is not finite. A mistake in the job has another status.


def suggest(trial: optuna.Trial) -> Settings:
    """The space to search. This one suits a built-in model with hidden layers."""
    trial.suggest_int("train.epochs", 1, 16, log=True)
    trial.suggest_float("model.feature_dropout", 0, 0.5)
    trial.suggest_float("optimizer.dense.lr", 3e-4, 3e-2, log=True)
    trial.suggest_float("optimizer.sparse.lr", 0.02, 0.5, log=True)
    trial.suggest_float("optimizer.sparse.table_l2", 1e-6, 1e-2, log=True)
    # Epochs alone would turn tuning off, and with it the decay and the found features.
    return {"train.tune": True, **trial.params}


def holdout(job: Path) -> Settings:
    """Evaluates on a fifth of the training rows, in place of the job's own test files."""
    data = yaml.safe_load(job.read_text())["data"]
    # A glob in data.train may match the test files too, and only data.eval has kept them out.
    excluded = []
    for key in ("exclude", "eval"):
        paths = data.get(key) or []
        excluded += paths if isinstance(paths, list) else [paths]
    return {"data.eval": None, "data.exclude": excluded, "data.eval_fraction": 0.2}


def flags(settings: Settings) -> list[str]:
    return [word for key in settings for word in ("--set", f"{key}={json.dumps(settings[key])}")]


def held_out_loss(oarlock: str, job: Path, settings: Settings) -> float:
    """The log loss, or a regression's RMSE. It is infinite if training fails."""
    with tempfile.TemporaryDirectory() as out:
        command = [oarlock, "train", str(job), "--out", out, *flags(holdout(job) | settings)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == EXIT_FAILURE:
            print(done.stderr, file=sys.stderr)
            return math.inf
        if done.returncode != 0:
            sys.exit(done.stderr)
        figures = json.loads(Path(out, "summary.json").read_text())["eval"]
    return float(figures["rmse"] if figures.get("logloss") is None else figures["logloss"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Search a job's settings with Optuna.")
    parser.add_argument("job", type=Path)
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--oarlock", default="oarlock", help="the program to run")
    args = parser.parse_args()

    def objective(trial: optuna.Trial) -> float:
        settings = suggest(trial)
        trial.set_user_attr("flags", flags(settings))
        return held_out_loss(args.oarlock, args.job, settings)

    unchanged = held_out_loss(args.oarlock, args.job, {})
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=args.seed))
    study.optimize(objective, n_trials=args.trials)
    print(f"held-out loss of the job as it is: {unchanged:.5f}")
    print(f"held-out loss of the best trial: {study.best_value:.5f}")
    if study.best_value < unchanged:
        print(shlex.join(study.best_trial.user_attrs["flags"]))
    else:
        print("Keep the job as it is.")


if __name__ == "__main__":
    main()
