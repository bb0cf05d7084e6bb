#!/usr/bin/env python3
"""Run the built-in models other than deepfm in turn with their yardsticks, and print the ratios.

docs/performance.md describes the workload. The peers need root. Run nothing else meanwhile.
"""

import argparse
import functools
import itertools
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from compare import MOST_AUC_GAP, OARLOCK, verdict
from peers import harness
from peers import workload as sizes
from peers.harness import PeerError
from rivals import FASTEST_PRODUCTS, PEERS, WORK, ensure_log, run_peer
from runs import Interleaving, Run, TrainingError, describe, train
from workload import spread

LEAST_TIMES_TWIN = 1.2
TWINS = ["twin", "twin-compiled"]


@dataclass(frozen=True)
class Model:
    name: str
    settings: Mapping[str, object] = field(default_factory=dict)
    # The least share of the rate of plain deepfm, and of that of the model's products alone. A
    # share of 0 is measured, and has no goal.
    of_deepfm: float | None = None
    of_products: float | None = None

    def run(self, program: Path, work: Path, seed: int = 1) -> Run:
        hidden = sizes.HIDDEN["sparse-heavy"]
        job = {
            "data": history_data() if self.name == "din" else log_data(),
            "model": {"type": self.name, "embedding_dim": sizes.DIM, "hidden": hidden}
            | dict(self.settings),
            "train": {"epochs": 1, "batch_size": sizes.BATCH, "tune": False, "seed": seed},
        }
        return train(
            program.absolute(), work, job, ["--device=cpu", "--trainers=1", "--pservers=0"]
        )


DEEPFM = Model("deepfm")
MODELS = {
    "dlrm": Model("dlrm", {"bottom": sizes.BOTTOM}, of_deepfm=0.7),
    "dcn_v2": Model("dcn_v2", {"cross_layers": sizes.CROSS_LAYERS}, of_products=0.85),
    "mmoe": Model("mmoe", {"experts": sizes.EXPERTS, "towers": sizes.TOWERS}, of_products=0.8),
    "din": Model("din", {"attention": sizes.ATTENTION}),
    "regularized": Model("deepfm", {"batch_norm": True, "dropout": 0.2}, of_deepfm=0),
}


def log_data() -> dict[str, object]:
    return {"train": ["train.tsv"], "eval": ["test.tsv"], "format": "criteo"}


def history_data() -> dict[str, object]:
    numbers = [f"i{n + 1}" for n in range(sizes.NUMBERS)]
    fields = [f"c{n + 1}" for n in range(sizes.FIELDS)]
    return {
        "train": ["history-train.tsv"],
        "eval": ["history-test.tsv"],
        "format": "csv",
        "delimiter": "tab",
        "columns": ["label", *numbers, *fields, "history"],
        "label": "label",
        "find_features": False,
        "dense": [{"name": name, "transform": "log1p"} for name in numbers],
        "sparse": [*fields, {"name": "history", "split": "|", "share": fields[sizes.ITEM_FIELD]}],
    }


def hold(title: str, model: Model, args: argparse.Namespace) -> bool:
    print(title, flush=True)

    # Each run has a seed of its own, as din's AUC varies with the seed by more than MOST_AUC_GAP.
    seeds = itertools.count(1)

    def peer(name: str) -> Callable[[], Run]:
        return lambda: run_peer(name, model.name, args.work, next(seeds))

    opponents: dict[str, Callable[[], Run]] = {}
    goals: dict[str, float] = {}
    if model.of_deepfm is not None:
        opponents["deepfm"] = functools.partial(DEEPFM.run, args.program, args.work)
        goals["deepfm"] = model.of_deepfm
    if model.of_products is not None:
        opponents[PEERS[FASTEST_PRODUCTS].title] = peer(FASTEST_PRODUCTS)
        goals[PEERS[FASTEST_PRODUCTS].title] = model.of_products
    twins = [name for name in TWINS if model.name in sizes.TWINNED and name not in args.without]
    for name in twins:
        opponents[PEERS[name].title] = peer(name)
        goals[PEERS[name].title] = LEAST_TIMES_TWIN
    if not opponents:
        return verdict(False, "no peer was run")

    interleaving = Interleaving(lambda: model.run(args.program, args.work, next(seeds)))
    for _ in range(args.rounds):
        for name, opponent in opponents.items():
            interleaving.add({name: opponent})
    print(f"  Oarlock: {describe(interleaving.ours)}")
    met = []
    if twins:
        check = subprocess.run([*harness.command("torch", "check_twins"), model.name])
        met.append(verdict(check.returncode == 0, "the twin computes the documented model"))
    for name, ratios in interleaving.ratios.items():
        text = f"{spread(ratios, '.2f')} times {name}: {describe(interleaving.theirs[name])}"
        if goals[name]:
            met.append(
                verdict(statistics.median(ratios) >= goals[name], f"{text}; goal {goals[name]}")
            )
        else:
            print(f"         {text}")
    if twins:
        theirs = [run.auc for name in twins for run in interleaving.theirs[PEERS[name].title]]
        gap = statistics.mean(run.auc for run in interleaving.ours) - max(theirs)
        text = f"mean AUC {gap:+.4f} against the best run of a twin"
        met.append(verdict(abs(gap) <= MOST_AUC_GAP, text))
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument("--work", type=lambda text: Path(text).resolve(), default=WORK)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--without", nargs="+", choices=TWINS, default=[])
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not args.program.is_file():
        parser.error(f"{args.program} is missing; scripts/build makes Oarlock")
    try:
        ensure_log(args.work, histories="din" in args.only)
        met = [hold(title, MODELS[title], args) for title in args.only]
    except (PeerError, TrainingError) as error:
        sys.exit(str(error))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
