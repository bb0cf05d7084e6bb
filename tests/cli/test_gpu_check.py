"""scripts/gpu-check, on stand-ins that misbehave."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tarfile
import time

import pytest
from bare import NO_GPU, results, run
from harness import OARLOCK, ROOT, is_alive, wait_for

# Each suite does what its name says.
STAND_IN_TESTS = """
import os, pathlib, signal, subprocess, sys
options = dict(word.partition("=")[::2] for word in sys.argv[1:])
if "--gtest_list_tests" in options:
    for suite in os.environ["SUITES"].split():
        print(f"Cuda/{suite}.\\n  Case/0  # GetParam() = 1")
    sys.exit()
suite = options["--gtest_filter"].removeprefix("Cuda/").removesuffix(".*")
print(f"[ RUN      ] Cuda/{suite}.Case/0", flush=True)
print("separate:", os.environ.get("OARLOCK_SEPARATE_TENSORS"), flush=True)
job = pathlib.Path(os.environ["TMPDIR"], "out")
(job / "logs").mkdir(parents=True)
(job / "logs/trainer-0.log").write_text(f"a job of {suite}")
(job / "train.csv").touch()
if suite == "Floods":
    sys.stdout.buffer.write(os.urandom(17 << 20) + b"the last words")
if suite == "Crashes":
    os.kill(os.getpid(), signal.SIGKILL)
if suite == "Hangs":
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path(os.environ["PID_FILE"]).write_text(str(child.pid))
    child.wait()
good, bad = '<testcase name="Good"/>', '<testcase name="Bad"><failure/></testcase>'
skip = '<testcase><skipped message="a.cc:1&#x0A;no second card"/></testcase>'
cases = {"Fails": good + bad, "SkipsOne": good + skip, "SkipsAll": skip}.get(suite, good)
pathlib.Path(options["--gtest_output"].removeprefix("xml:")).write_text(f"<all>{cases}</all>")
sys.exit({"Fails": 1, "FailsAtExit": 3}.get(suite, 0))
"""
STAND_IN_PYTEST = """
for word; do case $word in --junitxml=*) report=${word#*=};; esac; done
case "$*" in
  *"auc and movielens"*) test -f "$OARLOCK_TEST_DATA/movielens/job.yaml" && inside="";;
  *) inside='<skipped message="no card"/>';;
esac || exit 1
echo "<all><testcase>$inside</testcase></all>" > "$report"
"""
STAND_IN_PROGRAM = f"""
case "$*" in *--device=cuda*) echo "${{COMPLAINT:-no usable GPU}}" >&2; exit 2;; esac
exec {shlex.quote(OARLOCK)} "$@"
"""
STAND_IN_SANITIZER = """
while [ "${1#--}" != "$1" ]; do shift; done
"$@"
case "$*" in *GpuReplica*) echo "ERROR SUMMARY: 2 errors"; exit 1;; esac
echo "ERROR SUMMARY: 0 errors"
"""


class StandIns:
    """A build and a host with one card, where only the C++ suites do anything."""

    def __init__(self, folder):
        self.folder, self.pid_file = folder, folder / "pid"
        self.write("tests.py", STAND_IN_TESTS, first_line="")
        tests = shlex.join([sys.executable, str(folder / "tests.py")])
        self.write("bin/oarlock_tests", f'exec {tests} "$@"')
        self.write("bin/oarlock", STAND_IN_PROGRAM)
        self.write("venv/bin/python", STAND_IN_PYTEST)
        self.write("tools/nvidia-smi", "echo 'Made-up Card, 580.1'")
        self.write("tools/compute-sanitizer", "echo 'Error: Device not supported'; exit 1")
        # Without NumPy, the CPU benchmark is skipped.
        self.write("site/sitecustomize.py", "import sys; sys.modules['numpy'] = None", "")
        self.write("tools/python3", f'exec {shlex.quote(sys.executable)} "$@"')
        self.archive = folder / "gpu-check.tar.gz"
        self.command = [ROOT / "scripts/gpu-check", "--build", folder]

    def write(self, name, text, first_line="#!/bin/sh"):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{first_line}\n{text}\n")
        file.chmod(0o755)

    def variables(self, suites):
        path = f"{self.folder / 'tools'}:{os.environ['PATH']}"
        files = {"PID_FILE": str(self.pid_file), "PYTHONPATH": str(self.folder / "site")}
        return {"PATH": path, "SUITES": suites, **files}

    def check(self, suites, *options, status, **variables):
        return run(*self.command, *options, status=status, **self.variables(suites), **variables)

    def archived(self):
        with tarfile.open(self.archive) as tar:
            return {
                member.name.removeprefix("gpu-check/"): tar.extractfile(member).read()
                for member in tar
            }

    def await_end_of_the_hung_child(self):
        wait_for(lambda: not is_alive(int(self.pid_file.read_text())))


@pytest.fixture
def stand_ins(tmp_path):
    return StandIns(tmp_path / "a build")


def test_the_check_goes_on_past_crashes_hangs_and_failures(stand_ins):
    start = time.monotonic()
    suites = "Crashes Hangs Fails FailsAtExit SkipsOne"
    table = stand_ins.check(suites, "--seconds=60", status=1).stdout
    assert time.monotonic() - start < 60
    stand_ins.await_end_of_the_hung_child()
    assert re.search(r"card +1 x Made-up Card\ndriver +580\.1\n", table)
    rows = results(table)
    last = "the last test to start was Cuda/{}.Case/0".format
    assert rows["Cuda/Crashes"] == [("FAILED", f"crashed (Killed); {last('Crashes')}")]
    [(result, detail)] = rows["Cuda/Hangs"]
    assert (result, detail[:9]) == ("FAILED", "timed out")
    assert rows["Cuda/Fails"] == [("FAILED", "1 of 2 tests: Bad")]
    assert rows["Cuda/FailsAtExit"] == [("FAILED", f"exit status 3; {last('FailsAtExit')}")]
    assert rows["Cuda/SkipsOne"] == [
        ("passed", "1 of 2 tests"),
        ("skipped", "1 of 2 tests: no second card"),
    ]
    assert rows["benchmark"] == [("skipped", "no usable GPU")]
    files = stand_ins.archived()
    assert results(files["results.txt"].decode()) == rows
    for suite in suites.split():
        assert f"Cuda/{suite}.Case/0".encode() in files[f"Cuda-{suite}.log"]
        assert f"Cuda-{suite}.jobs/out/logs/trainer-0.log" in files


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_check_leaves_its_archive(stand_ins, number):
    environment = stand_ins.variables("Passes Hangs Later") | {"TMPDIR": str(stand_ins.folder)}
    command = [*stand_ins.command, "--only=ops"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as check:
        wait_for(lambda: stand_ins.pid_file.exists() and stand_ins.pid_file.read_text())
        check.send_signal(number)
        printed = check.communicate()[0].decode()
    if number == signal.SIGKILL:
        os.kill(int(stand_ins.pid_file.read_text()), signal.SIGKILL)
    stand_ins.await_end_of_the_hung_child()
    files = stand_ins.archived()
    table = files["results.txt"].decode()
    assert results(table) == {"Cuda/Passes": [("passed", "1 of 1 tests")]}
    assert re.search(r"Cuda/Hangs +did not finish\nCuda/Later +did not start", table)
    assert b"Cuda/Passes.Case/0" in files["Cuda-Passes.log"]
    if number != signal.SIGKILL:
        assert check.returncode == 128 + number
        assert printed.startswith(table.strip())
        assert files["Cuda-Hangs.jobs/out/logs/trainer-0.log"] == b"a job of Hangs"


def test_the_most_valuable_parts_run_first_and_missing_data_is_skipped(stand_ins):
    stand_ins.write("data/movielens/job.yaml", "")
    data = os.path.relpath(stand_ins.folder / "data")
    table = stand_ins.check("GpuCollective GpuOps", status=0, OARLOCK_TEST_DATA=data).stdout
    rows = results(table)
    assert list(rows) == [
        *("movielens", "adult", "Cuda/GpuOps", "Cuda/GpuCollective", "benchmark"),
        *("test_gpu.py", "CPU threads", "memcheck Cuda/GpuOps"),
    ]
    assert rows["movielens"] == [("passed", "1 of 1 tests")]
    [(result, reason)] = rows["adult"]
    assert (result, "has no adult/job.yaml" in reason) == ("skipped", True)
    assert "some was skipped" in table


def test_one_part_runs_alone_and_without_data_it_does_not_pass(stand_ins):
    rows = results(stand_ins.check("Passes", "--only=data", status=1).stdout)
    assert {name: result for name, [(result, _)] in rows.items()} == {
        "movielens": "skipped",
        "adult": "skipped",
    }
    assert "invalid choice" in stand_ins.check("Passes", "--only=opps", status=2).stderr


def test_the_archive_stays_small_and_holds_only_this_checks_logs(stand_ins, tmp_path):
    stand_ins.write("gpu-check/Cuda-Earlier.log", "")
    stand_ins.archive = tmp_path / "results/all.tar.gz"
    stand_ins.check("Floods Passes", "--only=ops", "--archive", stand_ins.archive, status=0)
    assert list(stand_ins.archive.parent.iterdir()) == [stand_ins.archive]
    assert stand_ins.archive.stat().st_size < 16 * 2**20
    files = stand_ins.archived()
    assert not [name for name in files if "Earlier" in name or name.endswith(".csv")]
    assert b"[ RUN" in files["Cuda-Floods.log"][:1000]
    assert files["Cuda-Floods.log"].endswith(b"the last words")
    assert files["Cuda-Passes.log"] == (stand_ins.folder / "gpu-check/Cuda-Passes.log").read_bytes()


def test_the_exit_status_tells_no_gpu_from_an_unused_one(stand_ins):
    stand_ins.check("Passes", "--only=ops", status=0)
    stand_ins.check("SkipsAll", status=77, **NO_GPU)
    stand_ins.check("SkipsAll", "--only=ops", status=1)
    stand_ins.check("", "--only=ops", status=1, **NO_GPU)


def test_memory_errors_fail_a_suite_whose_tests_pass(stand_ins):
    stand_ins.write("tools/compute-sanitizer", STAND_IN_SANITIZER)
    done = stand_ins.check("GpuOps GpuReplica New", "--only", "memcheck", "ops", status=1)
    rows, files = results(done.stdout), stand_ins.archived()
    assert b"separate: 1" in files["memcheck-Cuda-New.log"]
    assert b"separate: None" in files["Cuda-New.log"]
    assert rows["memcheck Cuda/GpuOps"] == [("passed", "1 of 1 tests")]
    assert rows["memcheck Cuda/GpuReplica"] == [("FAILED", "memory errors: 2")]


def test_an_earlier_checks_report_is_not_believed(stand_ins):
    stand_ins.check("Passes", "--only=ops", status=0)
    stand_ins.write("bin/oarlock_tests", "echo Cuda/Passes.")
    assert (
        results(stand_ins.check("", "--only=ops", status=1).stdout)["Cuda/Passes"][0][0] == "FAILED"
    )


def test_a_missing_library_fails_the_check_only_where_there_is_a_card(stand_ins):
    complaint = {"COMPLAINT": "the CUDA back end does not load: libnccl.so.2 is not there"}
    rows = results(stand_ins.check("Passes", "--only=ops", status=1, **complaint).stdout)
    assert rows["libraries"] == [("FAILED", complaint["COMPLAINT"])]
    stand_ins.check("SkipsAll", "--only=ops", status=77, **complaint, **NO_GPU)


def test_the_cpu_benchmark_does_not_pass_for_a_use_of_the_device(stand_ins):
    (stand_ins.folder / "site/sitecustomize.py").unlink()
    table = stand_ins.check("", "--emulated", "--only", "data", "cpu", status=1).stdout
    assert re.search(r"1 thread +steady [\d,]+ rows/s", table)
    assert "No check used the device" in table
