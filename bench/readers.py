"""Measures the readers on Criteo-shaped rows. It ends with status 1 if a target is missed.

Run it with build/venv/bin/python, after `scripts/build all`. It needs up to 6 GB of disk.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from compare import OARLOCK, verdict
from live_job import Json, MeasurementError, launch, undisturbed
from row_files import WRITERS, criteo_text, read_parquet, read_text
from workload import spread

TARGET_RATES = {"text": 2e6, "parquet": 1e6}
# Larger files repeat these rows, so that the tables do not grow with the file.
BLOCK_ROWS = 50_000
# How much more time a row may take, or memory a trainer, in the largest file than in the smallest.
MOST_TIME_RATIO, MOST_MEMORY_RATIO = 1.2, 1.1


@dataclass(frozen=True)
class Trained:
    seconds: float  # From the launch to the last process's end.
    trainer_mib: float  # The first trainer's peak resident memory.


@dataclass(frozen=True)
class Bench:
    program: Path
    folder: Path
    scale: float
    rounds: int

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @staticmethod
    def job(rows: Path) -> Json:
        """With the cheapest model, so that reading weighs the most."""
        return {"data": {"train": str(rows), "format": "criteo"}, "model": {"type": "lr"}}

    def read(self, rows: Path, as_trainer: bool) -> Json:
        job_file = self.folder / "job.json"
        job_file.write_text(json.dumps(self.job(rows)))
        command = [str(self.program.with_name("oarlock_read_rows")), str(job_file)]
        with tempfile.TemporaryDirectory(dir=self.folder) as spool:
            done = subprocess.run(command + [spool] * as_trainer, capture_output=True, text=True)
        if done.returncode != 0:
            raise MeasurementError(done.stderr)
        result: Json = json.loads(done.stdout)
        return result

    def train(self, path: Path, rows: int, trainers: int) -> Trained:
        job = self.job(path) | {"train": {"epochs": 1, "batch_size": 8192}}
        start = time.monotonic()
        with launch(self.program, self.folder / "job", job, trainers, pservers=1) as live:
            status = live.await_status("a trainer", lambda now: bool(now.process("trainer", 0)))
            trainer, peak_kib = live.process(status, "trainer", 0), 0
            while live.alive():
                peak_kib = trainer.field("VmHWM") or peak_kib
                time.sleep(0.02)
            seconds = time.monotonic() - start
            summary = undisturbed(live.summary())
        if summary["rows_trained"] != rows:
            raise MeasurementError(f"expected {rows:,} rows, trained {summary['rows_trained']:,}")
        return Trained(seconds, peak_kib / 1024)

    def train_file(self, kind: str, full_rows: int, trainers: int) -> tuple[int, Trained]:
        path, block, copies = self.folder / kind, self.scaled(BLOCK_ROWS), full_rows // BLOCK_ROWS
        WRITERS[kind](path, criteo_text(block), copies)
        trained = self.train(path, block * copies, trainers)
        path.unlink()
        return block * copies, trained


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """For this thread, and the threads and processes that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def rates(bench: Bench) -> Iterator[bool]:
    """Rows a second on one core, from the page cache. pyarrow makes a table, and hashes nothing."""
    rows = bench.scaled(1_000_000)
    text, key_sums = criteo_text(rows), set()
    for kind, peer in [("text", read_text), ("parquet", read_parquet)]:
        path = bench.folder / kind
        WRITERS[kind](path, text, 1)
        seconds: dict[str, list[float]] = {}
        with one_core():
            for _ in range(bench.rounds):
                in_order = bench.read(path, as_trainer=False)
                start = time.monotonic()
                counts = {len(peer(path))}
                theirs = time.monotonic() - start
                epoch = bench.read(path, as_trainer=True)
                key_sums |= {in_order["key_sum"], epoch["key_sum"]}
                if counts | {in_order["rows"], epoch["rows"]} != {rows} or len(key_sums) != 1:
                    raise MeasurementError(f"the readers of {kind} disagree on its rows or keys")
                for name, taken in {
                    "in file order": in_order["seconds"],
                    "first epoch, with indexing": epoch["seconds"],
                    "later epochs": epoch["seconds"] - epoch["index_seconds"],
                    "pyarrow": theirs,
                }.items():
                    seconds.setdefault(name, []).append(taken)
        for name, runs in seconds.items():
            print(f"  {kind}, {name}: {spread([rows / taken for taken in runs], ',.0f')} rows/s")
        rate, target = rows / statistics.median(seconds["in file order"]), TARGET_RATES[kind]
        yield verdict(rate >= target, f"{kind} in file order: {rate:,.0f} of {target:,.0f} rows/s")


def linear(bench: Bench) -> Iterator[bool]:
    """One gzip file of one member, on 3 trainers and 1 pserver."""
    row_seconds = []
    for full_rows in (2_000_000, 4_000_000, 8_000_000):
        rows, trained = bench.train_file("gzip", full_rows, trainers=3)
        print(f"  {rows:,} rows: {trained.seconds:.1f} s", flush=True)
        row_seconds.append(trained.seconds / rows)
    ratio = row_seconds[-1] / row_seconds[0]
    yield verdict(ratio <= MOST_TIME_RATIO, f"at 4 times the size, a row takes {ratio:.2f} times")


def memory(bench: Bench) -> Iterator[bool]:
    """The peak of a trainer whose tables are on a pserver. Both files have the same keys."""
    for kind in WRITERS:
        runs = [bench.train_file(kind, rows, trainers=1) for rows in (1_000_000, 10_000_000)]
        small, large = (trained.trainer_mib for _, trained in runs)
        peaks = ", ".join(f"{run.trainer_mib:.0f} MiB at {rows:,} rows" for rows, run in runs)
        yield verdict(large <= small * MOST_MEMORY_RATIO, f"{kind}: {peaks}")


def files(bench: Bench) -> Iterator[bool]:
    """Files of 100 rows, on 2 trainers and 1 pserver, beside one file of the same rows."""
    count, text = bench.scaled(10_000), criteo_text(100)
    for kind, write in WRITERS.items():
        whole, parts = bench.folder / kind, bench.folder / f"{kind}-parts"
        write(whole, text, 1)
        part = whole.read_bytes()
        parts.mkdir()
        for number in range(count):
            (parts / f"part-{number:05}").write_bytes(part)
        write(whole, text, count)
        one, many = (bench.train(path, 100 * count, trainers=2) for path in (whole, parts))
        yield verdict(
            True,  # Otherwise train() has raised.
            f"{kind}: {count:,} files train in {many.seconds:.1f} s and {many.trainer_mib:.0f} MiB;"
            f" one file in {one.seconds:.1f} s and {one.trainer_mib:.0f} MiB",
        )


PARTS: dict[str, Callable[[Bench], Iterator[bool]]] = {
    part.__name__: part for part in (rates, linear, memory, files)
}


def hold(name: str, args: argparse.Namespace) -> bool:
    """A measurement that cannot be made is a miss."""
    print(f"{name}: {PARTS[name].__doc__}", flush=True)
    with tempfile.TemporaryDirectory(prefix="readers-", dir=args.work) as folder:
        bench = Bench(args.program.resolve(), Path(folder).resolve(), args.scale, args.rounds)
        try:
            met = list(PARTS[name](bench))
        except MeasurementError as error:
            return verdict(False, f"not measured: {error}")
    return all(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=OARLOCK)
    parser.add_argument("--work", type=Path, default=OARLOCK.parents[1] / "bench")
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=7, help="of rates")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    args = parser.parse_args()
    if args.rounds < 1 or not args.scale > 0:
        parser.error("--rounds and --scale must be above 0")
    for path in (args.program, args.program.with_name("oarlock_read_rows")):
        if not path.is_file():
            parser.error(f"{path} is missing; `scripts/build all` makes it")
    if args.scale < 1:
        print(f"at {args.scale:g} of full size, so the verdicts say nothing about the targets")
    args.work.mkdir(parents=True, exist_ok=True)
    met = [hold(name, args) for name in ([args.only] if args.only else PARTS)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
