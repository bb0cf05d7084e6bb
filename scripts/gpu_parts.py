"""The parts of the GPU check: what each one runs, and in what order."""

import functools
import os
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import gpu_host
import gpu_results
from gpu_results import FAILED, SKIPPED, Row
from gpu_stage import Stage

ROOT = Path(__file__).resolve().parents[1]
# The most valuable come first. The sanitizer is the least predictable, and gets the time left over.
PARTS = {
    "data": "jobs on public data, which must reach their reference AUC",
    "ops": "the C++ suites",
    "benchmark": "the speed beside PyTorch's",
    "jobs": "the other whole-job tests",
    "cpu": "the speed of the CPU path, on 1 to 16 threads",
    "memcheck": "the C++ suites under compute-sanitizer",
}
PUBLIC_DATA_TEST = "test_public_data_reaches_the_reference_auc"
OPS_SUITE = "GpuOps"
# These time their peers out, and their kernels are NCCL's own.
UNSANITIZED_SUITES = re.compile("Collective|Nccl")
BENCHMARK_SECONDS = 170
TINY_WORKLOAD = ["--rows=32768", "--batch=256", "--hidden=16"]

Environment = dict[str, str]


class Step(NamedTuple):
    name: str
    weight: float  # About the seconds that it should need at most.
    run: Callable[[Stage, Environment], list[Row]]
    on_gpu: bool = True


def clean_environment() -> Environment:
    # An emulated back end could pass for the real one, and separate tensors would slow the rest.
    unwanted = ("OARLOCK_CUDA_MODULE", "OARLOCK_SEPARATE_TENSORS")
    kept = {name: value for name, value in os.environ.items() if name not in unwanted}
    return kept | {"PYTHONUNBUFFERED": "1"}


def skip(reason: str, stage: Stage, _: Environment) -> list[Row]:
    return [Row(stage.name, SKIPPED, reason)]


class Parts:
    def __init__(self, build: Path, emulated: bool) -> None:
        self.build, self.emulated = build, emulated
        self.prefix = "Emulated" if emulated else "Cuda"
        self.tests = str(build / "bin/oarlock_tests")
        self.data = gpu_host.find_public_data(build)
        self.skipped_suites: set[str] = set()

    def list_suites(self, stage: Stage) -> tuple[list[str], list[Row]]:
        """The ops' suite comes first. There are rows only after a failure."""
        command = [self.tests, "--gtest_list_tests", f"--gtest_filter={self.prefix}/*"]
        ending = stage.run(command, clean_environment())
        suites = re.findall(rf"^({self.prefix}/\S+)\.(?: |$)", ending.output, re.MULTILINE)
        suites.sort(key=lambda suite: not suite.endswith(OPS_SUITE))
        if ending.status != 0:
            return suites, [gpu_results.broken(stage.name, ending)]
        if not suites:
            return [], [Row(stage.name, FAILED, f"no suite is named {self.prefix}/*")]
        return suites, []

    def suite_command(self, suite: str, stage: Stage) -> list[str]:
        return [self.tests, f"--gtest_filter={suite}.*", f"--gtest_output=xml:{stage.file('.xml')}"]

    def run_suite(self, stage: Stage, environment: Environment) -> list[Row]:
        ending = stage.run(self.suite_command(stage.name, stage), environment)
        rows = gpu_results.test_rows(stage.name, ending, stage.file(".xml"))
        if {row.result for row in rows} == {SKIPPED}:
            self.skipped_suites.add(stage.name)
        return rows

    def run_sanitizer(self, suite: str, stage: Stage, environment: Environment) -> list[Row]:
        if suite in self.skipped_suites:
            return [Row(stage.name, SKIPPED, f"{suite} was skipped")]
        sanitizer = gpu_host.find_sanitizer()
        if sanitizer is None:
            return [Row(stage.name, SKIPPED, "compute-sanitizer is not on this host")]
        # Tests make calls fail on purpose, and the back end checks every call's status itself.
        command = [sanitizer, "--tool=memcheck", "--report-api-errors=no", "--error-exitcode=1"]
        # Within an arena's block, the sanitizer cannot see an overrun into the next tensor.
        separate = environment | {"OARLOCK_SEPARATE_TENSORS": "1"}
        ending = stage.run(command + self.suite_command(suite, stage), separate)
        return gpu_results.sanitizer_rows(stage.name, ending, stage.file(".xml"))

    def run_pytest(self, selection: str, stage: Stage, environment: Environment) -> list[Row]:
        venv_python = self.build / "venv/bin/python"
        command = [str(venv_python) if venv_python.exists() else sys.executable, "-m", "pytest"]
        command += ["-v", "-p", "no:cacheprovider", f"--junitxml={stage.file('.xml')}"]
        command += ["-m", "not gpu" if self.emulated else "gpu"]
        command += ["-k", f"emulated and {selection}" if self.emulated else selection]
        environment = environment | {
            "OARLOCK_BINARY": str(self.build / "bin/oarlock"),
            "OARLOCK_TEST_DATA": str(self.data),
            "PYTHONPATH": ":".join(
                filter(None, [str(self.build / "python"), environment.get("PYTHONPATH")])
            ),
            # The host's plugins were installed for the host's pytest.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        ending = stage.run([*command, str(ROOT / "tests/cli/test_gpu.py")], environment)
        return gpu_results.test_rows(stage.name, ending, stage.file(".xml"))

    def run_public_job(self, name: str, stage: Stage, environment: Environment) -> list[Row]:
        if not (self.data / name / "job.yaml").exists():
            advice = "set OARLOCK_TEST_DATA, here or for scripts/bundle"
            return [Row(stage.name, SKIPPED, f"{self.data} has no {name}/job.yaml; {advice}")]
        return self.run_pytest(f"{PUBLIC_DATA_TEST} and {name}", stage, environment)

    def run_bench(self, words: list[str], stage: Stage, environment: Environment) -> list[Row]:
        report = stage.file(".jsonl")
        command = [sys.executable, str(ROOT / "bench" / words[0]), *words[1:]]
        command += [f"--report={report}", f"--build={self.build}"]
        command += [f"--keep={environment['TMPDIR']}/runs"]
        ending = stage.run(command + (TINY_WORKLOAD if self.emulated else []), environment)
        return gpu_results.benchmark_rows(stage.name, ending, report)

    def run_gpu_bench(self, stage: Stage, environment: Environment) -> list[Row]:
        words = ["gpu.py", f"--seconds={min(BENCHMARK_SECONDS, 0.85 * stage.limit_seconds):.0f}"]
        words += ["--device=emulated", "--epochs=1", "--rounds=1"] if self.emulated else []
        return self.run_bench(words, stage, environment)

    def plan(self, chosen: Collection[str], suites: list[str], measure_cpu: bool) -> list[Step]:
        """Each suite has a process to itself, so that a crash in one hides no other."""
        bind = functools.partial
        label = " (emulated)" if self.emulated else ""
        sanitized = [suite for suite in suites if not UNSANITIZED_SUITES.search(suite)]
        cpu = bind(self.run_bench, ["cpu_threads.py"])
        if not measure_cpu:
            cpu = bind(skip, "this is no GPU host; --only cpu runs it anywhere")
        memcheck = [
            Step(f"memcheck {suite}", 90 / len(sanitized), bind(self.run_sanitizer, suite))
            for suite in sanitized
        ]
        if self.emulated:
            memcheck = [Step("memcheck", 1, bind(skip, "compute-sanitizer needs a real GPU"))]
        steps = {
            "data": [
                Step(f"{name}{label}", 40, bind(self.run_public_job, name))
                for name in gpu_host.DATA_SETS
            ],
            "ops": [
                Step(suite, 60 if suite.endswith(OPS_SUITE) else 20, self.run_suite)
                for suite in suites
            ],
            "benchmark": [Step(f"benchmark{label}", BENCHMARK_SECONDS, self.run_gpu_bench)],
            "jobs": [
                Step(f"test_gpu.py{label}", 130, bind(self.run_pytest, f"not {PUBLIC_DATA_TEST}"))
            ],
            "cpu": [Step("CPU threads", 60, cpu, on_gpu=False)],
            "memcheck": memcheck,
        }
        return [step for part in PARTS if part in chosen for step in steps[part]]
