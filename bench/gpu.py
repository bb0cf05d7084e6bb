#!/usr/bin/env python3
"""Run dense-heavy deepfm in Oarlock and in PyTorch on one GPU, and compare their speeds.

PyTorch runs with its table in host memory, which Oarlock must beat 2 times in fp32, and with its
table on the card. It gets parsed input and a warm-up, and is timed over one epoch.

Oarlock reads the text, and its rate includes indexing and CUDA's start-up. So a first run of one
epoch, whose AUC must match PyTorch's, also sets how many epochs the timed runs train: enough to
fill a twentieth of --seconds. The start-up's share of those runs is printed, and is not taken off
the rate that is judged. Beside that rate stand the steady one, after the first steps, and the time
by phase; both come from the job's trace. Oarlock runs before and after each pair of PyTorch's runs.
Run nothing else meanwhile.

Exit status: 0 if all checks were met, 1 if not, and 77 if there is no GPU, numpy or torch.
"""

import argparse
import functools
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dense_heavy
import phases
from dense_heavy import BATCH, DIM, HIDDEN, MOST_AUC_GAP, Runner, last_line, positive
from runs import Interleaving, Run, TrainingError, describe
from verdicts import FAILED, SKIPPED, Report

ROWS, MOST_TEST_ROWS = 1 << 22, 1 << 17
TARGET, LEAST_AUC = 2, 0.7
ON_HOST, ON_CARD = "table on the host", "table on the card"

# Takes the precision, and whether the table is in host memory.
PeerRun = Callable[[str, bool], Run]


class Bench:
    def __init__(self, args: argparse.Namespace, work: Path, report: Report) -> None:
        self.args, self.work, self.report = args, work, report
        self.deadline: float = time.monotonic() + args.seconds
        self.device = "cpu" if args.device == "cpu" else "cuda"
        variables: dict[str, str] = {}
        # PyTorch must keep its own libraries, so this is not in the process's environment.
        if args.library_path:
            variables["LD_LIBRARY_PATH"] = args.library_path
        module = f"liboarlock_cuda{'_emulated' if args.device == 'emulated' else ''}.so"
        variables["OARLOCK_CUDA_MODULE"] = str(args.build / "lib" / module)
        self.runner = Runner(args, work, variables)
        self.round_seconds = 0.0

    def why_no_device(self) -> str | None:
        """Any mistake gives status 2. One that the same job avoids on the CPU is the device's."""
        (self.work / "probe.tsv").write_text("".join(y + "\t1" * 39 + "\n" for y in "01" * 16))
        data = {"train": "probe.tsv", "eval": "probe.tsv", "format": "criteo"}
        try:
            self.runner.launch("probe", {"data": data}, [f"--device={self.device}"])
        except TrainingError as error:
            if error.status != 2:
                raise
            self.runner.launch("probe", {"data": data}, ["--device=cpu"])
            return last_line(error)
        return None

    def oarlock(self, precision: str, epochs: int, timings: list[phases.Phases]) -> Run:
        """Adds the run's phases to `timings`."""
        settings = {"epochs": epochs, **({} if self.device == "cpu" else {"precision": precision})}
        run, timing = self.runner.time(precision, settings, [f"--device={self.device}"])
        timings.append(timing)
        return run

    def epochs_after(self, one_epoch: Run) -> int:
        seconds: float = self.args.rows / one_epoch.rate
        # The first step is timed from the launch, which is earlier than the rate's clock starts.
        steady_seconds = max(seconds - one_epoch.first_step_seconds, seconds / 4)
        return int(self.args.epochs or max(1, round(self.args.seconds / 20 / steady_seconds)))

    def has_time_for(self, rounds: float) -> bool:
        return time.monotonic() + rounds * self.round_seconds < self.deadline

    def contest(self, precision: str, peer: PeerRun, rounds: int) -> None:
        first: list[phases.Phases] = []
        one_epoch = self.oarlock(precision, 1, first)
        detail = f"{one_epoch.rate:,.0f} rows/s, AUC {one_epoch.auc:.4f}"
        detail += f"; steady {first[0].steady_rate:,.0f} rows/s"
        self.report.add(f"{precision} Oarlock, first run", "", detail)
        epochs = self.epochs_after(one_epoch)
        timings: list[phases.Phases] = []
        runs = Interleaving(functools.partial(self.oarlock, precision, epochs, timings))
        peers = {n: functools.partial(peer, precision, n == ON_HOST) for n in (ON_HOST, ON_CARD)}
        for _ in range(rounds):
            start = time.monotonic()
            runs.add(peers)
            self.round_seconds = time.monotonic() - start
            if not self.has_time_for(1):
                break
        self.report_oarlock(precision, runs.ours, timings, epochs)
        self.report_ratios(precision, runs, timings)
        self.report_auc(precision, runs, one_epoch)

    def report_oarlock(
        self, precision: str, runs: list[Run], timings: list[phases.Phases], epochs: int
    ) -> None:
        rows, name = epochs * self.args.rows, f"{precision} Oarlock"
        start_up = statistics.median(run.first_step_seconds * run.rate / rows for run in runs)
        detail = f"{describe(runs)}; epochs: {epochs}, start-up {start_up:.0%} of the time"
        self.report.add(name, "", detail)
        rates = sorted(timing.steady_rate for timing in timings)
        detail = f"{statistics.median(rates):,.0f} rows/s ({rates[0]:,.0f} to {rates[-1]:,.0f})"
        self.report.add(f"{name}, steady", "", detail)
        self.report.add(f"{name}, ms a steady step", "", phases.describe_step(timings))
        self.report.add(f"{name}, seconds a run", "", phases.describe_run(timings))

    def report_ratios(
        self, precision: str, runs: Interleaving, timings: list[phases.Phases]
    ) -> None:
        steady_rates = [(a.steady_rate + b.steady_rate) / 2 for a, b in itertools.pairwise(timings)]
        for name, theirs in runs.theirs.items():
            self.report.add(f"{precision} PyTorch, {name}", "", describe(theirs))
        workload = (self.args.device, precision, self.args.batch, self.args.hidden)
        for name, ratios in runs.ratios.items():
            ratio, title = statistics.median(ratios), f"{precision} ratio, {name}"
            detail = f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}); rounds: {len(ratios)}"
            pairs = zip(steady_rates, runs.theirs[name], strict=True)
            detail += f"; steady {statistics.median(ours / run.rate for ours, run in pairs):.2f}"
            if name == ON_HOST and workload == ("cuda", "fp32", BATCH, HIDDEN):
                self.report.judge(title, ratio >= TARGET, f"{detail}; target {TARGET}")
            else:
                self.report.add(title, "", detail)

    def report_auc(self, precision: str, runs: Interleaving, one_epoch: Run) -> None:
        theirs = [run.auc for each in runs.theirs.values() for run in each]
        gap = max(abs(one_epoch.auc - auc) for auc in theirs)
        least = min(theirs + [run.auc for run in runs.ours])
        self.report.judge(
            f"{precision} AUC",
            gap <= MOST_AUC_GAP and least >= LEAST_AUC,
            f"{gap:.4f} from PyTorch's after an epoch (limit {MOST_AUC_GAP});"
            f" the lowest is {least:.4f} (limit {LEAST_AUC})",
        )

    def prepare_peer(self) -> PeerRun | str:
        """Writes the log. Returns the reason if PyTorch cannot run."""
        if reason := dense_heavy.missing_packages("numpy", "torch"):
            return reason
        import click_log
        import torch_peer

        args = self.args
        device = "cuda" if args.device == "cuda" else "cpu"
        if reason := torch_peer.unusable(device):
            return reason
        log = click_log.write_log(self.work, args.rows, min(args.rows, MOST_TEST_ROWS))
        self.report.add(
            "workload",
            "",
            f"{args.rows:,} rows, {log.table_rows - 1:,} keys, {args.batch:,} rows a step,"
            f" network {'-'.join(map(str, args.hidden))}",
        )
        self.report.add("devices", "", f"Oarlock: {args.device}; {torch_peer.describe()}: {device}")
        return torch_peer.Peer(log, DIM, args.hidden, args.batch, device).run

    def run(self) -> None:
        peer = self.why_no_device() or self.prepare_peer()
        if isinstance(peer, str):
            self.report.add("benchmark", SKIPPED, peer)
            return
        for precision in ["fp32"] if self.device == "cpu" else ["fp32", "tf32", "bf16"]:
            # With Oarlock's two first runs, a contest of one round lasts about 2.5 rounds.
            if precision != "fp32" and not self.has_time_for(2.5):
                self.report.add(precision, SKIPPED, "no time is left")
                continue
            try:
                self.contest(precision, peer, self.args.rounds if precision == "fp32" else 1)
            except TrainingError as error:
                print(error, file=sys.stderr)
                self.report.add(f"{precision} Oarlock", FAILED, last_line(error))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "--device",
        choices=["cuda", "emulated", "cpu"],
        default="cuda",
        help="Oarlock's; unless it is cuda, PyTorch uses the CPU and no speed is judged",
    )
    add("--epochs", type=positive, help="of Oarlock's timed runs; default: see above")
    add("--rounds", type=positive, default=3, help="in fp32; the other precisions get one")
    add("--seconds", type=float, default=170, help="later rounds that would pass this are dropped")
    add("--library-path", help="LD_LIBRARY_PATH for Oarlock alone")
    return dense_heavy.parse_arguments(parser, ROWS)


def main() -> int:
    args = parse_arguments()
    report = Report(args.report)
    with tempfile.TemporaryDirectory() as work:
        try:
            Bench(args, Path(work), report).run()
        except TrainingError as error:
            print(error, file=sys.stderr)
            report.add("a first, small job", FAILED, last_line(error))
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
