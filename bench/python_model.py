#!/usr/bin/env python3
"""Train deepfm, built in and rebuilt with Python's layers, in turn, and compare their speeds.

It uses the rows that compare.py left in --work, and needs `oarlock` on PYTHONPATH. Run nothing else
meanwhile.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import oarlock as ol
from compare import BATCH, HIDDEN, OARLOCK, verdict
from runs import Interleaving, Run, describe, train
from workload import spread

LEAST_RATIO = 0.9
DIM = 16
DENSE, SPARSE = [f"i{n}" for n in range(1, 14)], [f"c{n}" for n in range(1, 27)]


def deepfm(
    dense: Sequence[str], sparse: Sequence[str], dim: int, hidden: Sequence[int]
) -> ol.Model:
    """With the parameter names and the order of ops of models/zoo.cc, so it trains to its bits."""
    model = ol.Model()
    table = model.table("embedding", dim + 1, separate=True)
    rows = [
        ol.split(ol.embedding(model.sparse_input(name), table), [dim, 1]) for name in sorted(sparse)
    ]
    weights = ol.concat([weight for _, weight in rows])
    vectors = ol.concat([vector for vector, _ in rows])
    terms = [ol.fm_pairwise(vectors, len(sparse)), ol.reduce_sum(weights, 1, keepdims=True)]
    numbers = model.dense_input(*sorted(dense))
    terms.append(numbers @ model.parameter("linear.weight", (len(dense), 1), value=0))
    inputs = {"vectors": vectors, "dense": numbers}
    for depth, width in enumerate(hidden):
        name = f"hidden{depth}"
        inputs = {name: ol.dense(inputs, width, "relu", name=name)}
    model.output_logit(ol.add_n([*terms, ol.dense(inputs, 1, name="deep")]))
    return model


def compare(work: Path, name: str, trainers: int, pservers: int, rounds: int) -> bool:
    deepfm(DENSE, SPARSE, DIM, HIDDEN[name]).save(work / "python_model")
    digests = set()

    def run(**model: object) -> Run:
        job = {
            "data": {"train": ["train.tsv"], "eval": ["test.tsv"], "format": "criteo"},
            "model": model,
            "train": {"epochs": 1, "batch_size": BATCH * trainers},
        }
        options = ["--device=cpu", f"--trainers={trainers}", f"--pservers={pservers}"]
        result = train(OARLOCK, work, job, options)
        digests.add(json.loads((work / "out/summary.json").read_text())["model_digest"])
        return result

    interleaving = Interleaving(lambda: run(program="python_model"))
    for _ in range(rounds):
        interleaving.add({"built in": lambda: run(embedding_dim=DIM, hidden=HIDDEN[name])})
    ratios = interleaving.ratios["built in"]

    print(f"{name}, {trainers} trainers + {pservers} pservers")
    print(f"  Python's: {describe(interleaving.ours)}")
    print(f"  built in: {describe(interleaving.theirs['built in'])}")
    speed = f"{spread(ratios, '.2f')} times the built-in's speed; target {LEAST_RATIO}"
    fast = verdict(statistics.median(ratios) >= LEAST_RATIO, speed)
    return verdict(len(digests) == 1, "every run has the same model_digest") and fast


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=OARLOCK.parents[1] / "bench")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for name in ("train.tsv", "test.tsv"):
        if not (args.work / name).exists():
            parser.error(f"{args.work} has no {name}: give it rows in Criteo's layout")
    contests = [("sparse-heavy", 1, 0), ("sparse-heavy", 2, 2), ("dense-heavy", 1, 0)]
    met = [compare(args.work.resolve(), *contest, args.rounds) for contest in contests]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
