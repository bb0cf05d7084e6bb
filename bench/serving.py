#!/usr/bin/env python3
"""Measure an exported deepfm against its targets: speed beside ONNX Runtime, AUC, and opening.

It uses the rows that compare.py left in --work. Run it with the tests' Python, with `oarlock` on
PYTHONPATH, and run nothing else meanwhile. The large export needs 5 GiB of disk for a while.
"""

import argparse
import functools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import serving_speed
from compare import BATCH, OARLOCK, deepfm, verdict
from large_shard import EMBEDDING_DIM, FIELDS, GIB, STEP_ROWS, write_distinct_keys
from workload import spread

MIB = 1 << 20
MOST_AUC_LOSS = 0.001
LEAST_EXPORT_BYTES, MOST_OPEN_MS = 2 * GIB, 100

# A child's peak starts at its parent's, so the parent must be small.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
PRINT_OPEN_AND_SCORE_MS = """
import sys, time
import oarlock as ol
start = time.perf_counter()
predictor = ol.Predictor(sys.argv[1])
opened = time.perf_counter()
predictor.predict([{column.name: "1" for column in predictor.columns}])
print(1000 * (opened - start), 1000 * (time.perf_counter() - opened))
"""


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def train(job: Mapping[str, object], out: Path) -> Path:
    job_file = out.with_suffix(".json")
    job_file.write_text(json.dumps(job))
    output_of(OARLOCK, "train", job_file, f"--out={out}", "--device=cpu")
    return out


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def drop_pages(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Bench:
    """Reads from `work`, and writes only in `folder`."""

    def __init__(self, work: Path, folder: Path, rounds: int) -> None:
        self.work, self.folder, self.rounds = work, folder, rounds

    @functools.cached_property
    def job(self) -> Path:
        settings = {
            "data": {"train": [str(self.work / "train.tsv")], "format": "criteo"},
            "model": deepfm("sparse-heavy"),
            "train": {"epochs": 1, "batch_size": BATCH},
        }
        return train(settings, self.folder / "job")

    def export(self, name: str, *options: str) -> Path:
        out = self.folder / name
        if not out.exists():
            output_of(OARLOCK, "export", self.job, f"--out={out}", *options)
        return out

    def auc(self, model: Path) -> float:
        scores = output_of(OARLOCK, "eval", model, self.work / "test.tsv", "--json")
        return float(json.loads(scores)["auc"])

    def speed(self) -> list[bool]:
        native, onnx = self.export("fp32"), self.export("model.onnx", "--format=onnx")
        print(f"  the ONNX file has {onnx.stat().st_size / MIB:.1f} MiB")
        return serving_speed.measure(native, onnx, self.work / "test.tsv", self.rounds)

    def quality(self) -> list[bool]:
        exports = {"fp32": self.export("fp32")}
        exports |= {name: self.export(name, f"--quantize={name}") for name in ("fp16", "int8")}
        trained = self.auc(self.job)
        print(f"  the job: AUC {trained:.6f}")
        aucs = {name: self.auc(export) for name, export in exports.items()}
        for name, export in exports.items():
            print(f"  {name}: AUC {aucs[name]:.6f}, {size_of(export) / MIB:.1f} MiB")
        loss = trained - aucs["int8"]
        return [verdict(loss < MOST_AUC_LOSS, f"int8 loses {loss:.6f}; target {MOST_AUC_LOSS}")]

    def write_large_export(self) -> Path:
        rows, out = self.folder / "distinct.tsv", self.folder / "large"
        row_bytes = FIELDS * 4 * (EMBEDDING_DIM + 1)
        write_distinct_keys(rows, math.ceil(LEAST_EXPORT_BYTES / row_bytes))
        settings = {
            "data": {"train": [str(rows)], "format": "criteo"},
            "model": {"type": "fm", "embedding_dim": EMBEDDING_DIM},
            # It has no state, which halves the job's memory and checkpoint.
            "optimizer": {"sparse": {"type": "sgd", "lr": 0.01}},
            "train": {"epochs": 1, "batch_size": STEP_ROWS},
            "checkpoint": {"every_seconds": 1e6},
        }
        job = train(settings, self.folder / "large-job")
        command = [OARLOCK, "export", job, f"--out={out}"]
        peak = 1024 * int(output_of(sys.executable, "-S", "-c", PRINT_PEAK_KIB, *command))
        print(f"  writing {size_of(out) / GIB:.2f} GiB: a peak of {peak / MIB:.0f} MiB resident")
        return out

    def large(self) -> list[bool]:
        export = self.write_large_export()
        times: dict[str, list[list[float]]] = {"pages dropped": [], "pages cached": []}
        for _ in range(self.rounds):
            drop_pages(export)
            for runs in times.values():
                printed = output_of(sys.executable, "-c", PRINT_OPEN_AND_SCORE_MS, export)
                runs.append([float(ms) for ms in printed.split()])
        met = []
        for name, runs in times.items():
            opens, scores = [run[0] for run in runs], [run[1] for run in runs]
            text = (
                f"{name}: opens in {spread(opens, '.1f')} ms, and scores a first row in"
                f" {spread(scores, '.1f')} ms; target {MOST_OPEN_MS} to open"
            )
            large = size_of(export) >= LEAST_EXPORT_BYTES
            met.append(verdict(large and statistics.median(opens) < MOST_OPEN_MS, text))
        command = [str(OARLOCK), "export", str(export), f"--out={export}.onnx", "--format=onnx"]
        done = subprocess.run(command, capture_output=True, text=True)
        refused = done.returncode == 2 and "2 GiB" in done.stderr
        return [*met, verdict(refused, "it is refused as too large for ONNX")]


MEASUREMENTS = {"speed": Bench.speed, "quality": Bench.quality, "large export": Bench.large}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--work",
        type=Path,
        default=OARLOCK.parents[1] / "bench",
        help="holds train.tsv and test.tsv from compare.py; its folder serving is overwritten",
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", default="", help="run only measurements whose name has this text")
    args = parser.parse_args()
    chosen = [name for name in MEASUREMENTS if args.only in name]
    if not chosen:
        parser.error(f"--only matches none of: {', '.join(MEASUREMENTS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    work = args.work.resolve()
    for path in (OARLOCK, work / "train.tsv", work / "test.tsv"):
        if not path.is_file():
            parser.error(f"{path} is missing; scripts/build and compare.py make what this needs")
    bench = Bench(work, work / "serving", args.rounds)
    shutil.rmtree(bench.folder, ignore_errors=True)
    bench.folder.mkdir()
    met = []
    for name in chosen:
        print(name, flush=True)
        met += MEASUREMENTS[name](bench)
    shutil.rmtree(bench.folder)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
