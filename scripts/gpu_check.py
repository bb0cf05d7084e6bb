"""Run the GPU tests and the GPU benchmark, going on past failures, and print one table.

All logs go into one archive, which is brought up to date after every stage.

Exit status: 0 if something ran and nothing failed; 77 if all was skipped as there is no GPU;
otherwise 1, which includes a card that nothing could use.
"""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

import gpu_host
import gpu_results
from gpu_logs import Logs
from gpu_parts import PARTS, ROOT, Parts, Step, clean_environment
from gpu_results import FAILED, NOTHING_RAN, PASSED, SKIPPED, Row
from gpu_stage import share_of

# The rest of 10 minutes is for unpacking the bundle, and for ending the last stage.
DEFAULT_SECONDS = 540
NVIDIA_SMI_SECONDS = 15
LOADING_SECONDS = 60
ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Check:
    def __init__(self, build: Path, emulated: bool, logs: Logs, deadline: float) -> None:
        self.build, self.emulated, self.logs, self.deadline = build, emulated, logs, deadline
        self.rows: list[Row] = []
        self.unfinished: list[Step] = []
        self.has_device = emulated
        self.used_device = False

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def table(self) -> str:
        unfinished = [Row(step.name, "", "did not finish") for step in self.unfinished[:1]]
        unfinished += [Row(step.name, "", "did not start") for step in self.unfinished[1:]]
        return gpu_results.table(self.rows + unfinished)

    def describe_host(self) -> None:
        if self.emulated:
            self.rows.append(Row("card", "", "emulated"))
            return
        cards = gpu_host.find_cards(self.logs.begin("nvidia-smi", NVIDIA_SMI_SECONDS))
        self.has_device = cards.present
        self.rows += [Row("card", "", cards.names), Row("driver", "", cards.driver)]
        stage = self.logs.begin("libraries", min(LOADING_SECONDS, self.seconds_left() / 4))
        program, module = self.build / "bin/oarlock", self.build / "lib/liboarlock_cuda.so"
        libraries, complaint = gpu_host.load_back_end(program, module, stage, clean_environment())
        self.rows += [Row(path.name, "", str(path.parent)) for path in libraries]
        if complaint:
            self.rows.append(Row(stage.name, FAILED if cards.present else "", complaint))

    def plan(self, only: list[str] | None) -> list[Step]:
        parts, chosen = Parts(self.build, self.emulated), set(only or PARTS)
        suites: list[str] = []
        if chosen & {"ops", "memcheck"}:
            listing = self.logs.begin("list of suites", self.seconds_left() / 10)
            suites, failures = parts.list_suites(listing)
            self.rows += failures
        return parts.plan(chosen, suites, measure_cpu=self.has_device or only is not None)

    def run_step(self, step: Step, limit_seconds: float) -> None:
        stage = self.logs.begin(step.name, limit_seconds)
        # A killed stage cannot remove its own files.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            try:
                rows = step.run(stage, clean_environment() | {"TMPDIR": scratch})
                self.rows += rows
                self.unfinished.remove(step)
                self.used_device |= step.on_gpu and any(row.result == PASSED for row in rows)
            finally:
                self.logs.keep_jobs(stage, Path(scratch))

    def run(self, only: list[str] | None) -> None:
        self.logs.save(self.table())
        self.describe_host()
        steps = self.plan(only)
        self.unfinished = steps.copy()
        for number, step in enumerate(steps, 1):
            self.logs.save(self.table())
            later_weights = sum(later.weight for later in steps[number:])
            limit = share_of(self.seconds_left(), step.weight, later_weights)
            print(f"[{number}/{len(steps)}] {step.name}, at most {limit:.0f} s", file=sys.stderr)
            self.run_step(step, limit)

    def conclusion(self, needs_device: bool) -> tuple[int, str]:
        results = {row.result for row in self.rows}
        if FAILED in results:
            return 1, "Something failed."
        if self.used_device and not self.emulated:
            return 0, f"Nothing failed{', but some was skipped' if SKIPPED in results else ''}."
        if self.used_device or (PASSED in results and not needs_device):
            return 0, "Nothing failed, but no GPU was used."
        if not needs_device:
            return 1, "All was skipped: see the reasons."
        if self.has_device:
            return 1, "No check used the device, although there is one: see the reasons."
        return NOTHING_RAN, "All that needs a GPU was skipped, as there is none."


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-check",
        description=__doc__,
        epilog="parts, in the order in which they run:\n"
        + "\n".join(f"  {name:10} {text}" for name, text in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--only", nargs="+", action="extend", choices=PARTS, metavar="PART", help="default: all")
    add("--archive", type=Path, metavar="FILE", help="default: the logs' folder, with .tar.gz")
    add("--logs", type=Path, metavar="DIR", help="default: build/gpu-check")
    add("--build", type=Path, metavar="DIR", default=ROOT / "build")
    add("--seconds", type=float, default=DEFAULT_SECONDS, help="for all stages together")
    add("--emulated", action="store_true", help="use emulated CUDA libraries, and no GPU")
    return parser.parse_args()


def ignore_signals() -> None:
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def leave(number: int, _: object) -> None:
    """A second signal must not cut short the writing of the archive."""
    ignore_signals()
    sys.exit(128 + number)


def main() -> int:
    start = time.monotonic()
    args = parse_arguments()
    build = args.build.resolve()
    if complaint := gpu_host.glibc_complaint(build):
        sys.exit(complaint)
    folder = (args.logs or build / "gpu-check").resolve()
    logs = Logs(folder, (args.archive or Path(f"{folder}.tar.gz")).resolve())
    check = Check(build, args.emulated, logs, start + args.seconds)
    # Stages are outside this process's group, so they must be ended on the way out.
    for number in ENDING_SIGNALS:
        signal.signal(number, leave)
    status, verdict = 1, "The check was cut short."
    try:
        check.run(args.only)
        ignore_signals()
        status, verdict = check.conclusion(needs_device=set(args.only or PARTS) != {"cpu"})
    finally:
        text = f"{check.table()}\n\n{verdict} It took {time.monotonic() - start:.0f} s."
        # The archive comes first, as the terminal may be gone.
        logs.save(text)
        print(f"{text} The logs are in {folder}, and in {logs.archive}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
