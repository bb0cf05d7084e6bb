#!/usr/bin/env python3
"""Run dense-heavy deepfm on the CPU with 1, 2, 4, 8 and 16 threads, and print how it scales.

Every run trains the same rows, and must reach the AUC of the first. A thread count above the host's
cores is skipped. Run nothing else meanwhile.

Exit status: 0 if the AUCs agree, 1 if not or if a run fails, and 77 if there is no numpy, or no
second thread count to compare.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import dense_heavy
import phases
from dense_heavy import BATCH, MOST_AUC_GAP, Runner, last_line, positive
from runs import TrainingError
from verdicts import FAILED, SKIPPED, Report

THREADS = [1, 2, 4, 8, 16]
ROWS, MOST_TEST_ROWS = 24 * BATCH, 1 << 15


def usable_cores() -> int:
    """A container's CPU limit counts too."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, quota // period))


def threads_text(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"


def measure(args: argparse.Namespace, work: Path, report: Report) -> None:
    import click_log

    click_log.write_log(work, args.rows, min(args.rows, MOST_TEST_ROWS))
    cores, network = usable_cores(), "-".join(map(str, args.hidden))
    detail = f"{args.rows:,} rows, {args.batch:,} rows a step, network {network}; cores: {cores}"
    report.add("workload", "", detail)
    runner = Runner(args, work, {})
    aucs: list[float] = []
    first: tuple[str, float] | None = None
    for count in args.threads:
        name = threads_text(count)
        if count > cores:
            report.add(name, SKIPPED, f"more than this host's cores, {cores}")
            continue
        try:
            run, timing = runner.time(f"cpu-{count}", {}, ["--device=cpu", f"--threads={count}"])
        except TrainingError as error:
            print(error, file=sys.stderr)
            report.add(name, FAILED, last_line(error))
            continue
        aucs.append(run.auc)
        first = first or (name, timing.steady_rate)
        report.add(
            name,
            "",
            f"steady {timing.steady_rate:,.0f} rows/s, {timing.steady_rate / first[1]:.2f} times"
            f" {first[0]}; with start-up {run.rate:,.0f} rows/s",
        )
        report.add(f"{name}, ms a steady step", "", phases.describe_step([timing]))
    if len(aucs) > 1:
        detail = f"{min(aucs):.4f} to {max(aucs):.4f} (limit {MOST_AUC_GAP} apart)"
        report.judge("AUC", max(aucs) - min(aucs) <= MOST_AUC_GAP, detail)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--threads", type=positive, nargs="+", default=THREADS)
    args = dense_heavy.parse_arguments(parser, ROWS)
    report = Report(args.report)
    if reason := dense_heavy.missing_packages("numpy"):
        report.add("CPU threads", SKIPPED, reason)
    else:
        with tempfile.TemporaryDirectory() as work:
            measure(args, Path(work), report)
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
