"""Jobs that are short of memory, address space or threads."""

import os
import re
import resource
import subprocess
from pathlib import Path

import pytest
from harness import OARLOCK, Job, wait_for, write_csv

MIB = 1 << 20
PROMPT_SECONDS = 60
# Sanitizers map terabytes, and keep freed memory.
pytestmark = pytest.mark.skipif(
    b"__asan_init" in Path(OARLOCK).read_bytes(), reason="the program has a sanitizer"
)


@pytest.fixture
def group():
    """Makes a control group below this process's, and gives the function that enters it."""
    made = []

    def make(controller, most):
        files = {"memory": ["memory.max", "memory.limit_in_bytes"], "pids": ["pids.max"]}
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, tree, own = line.split(":", 2)
            top = Path("/sys/fs/cgroup", tree, own.lstrip("/"))
            if tree not in ("", controller) or not (top / "cgroup.procs").exists():
                continue
            folder = top / f"oarlock-test-{os.getpid()}-{len(made)}"
            try:
                folder.mkdir()
            except OSError:
                continue
            made.append(folder)
            for file in filter(Path.exists, (folder / name for name in files[controller])):
                file.write_text(str(most))
                if controller == "memory" and len(Path("/proc/swaps").read_text().splitlines()) > 1:
                    pytest.skip("with swap, the kernel kills nothing")
                return lambda procs=folder / "cgroup.procs": procs.write_text("0")
        pytest.skip(f"cannot make a control group for {controller}")

    yield make
    for folder in made:
        wait_for(lambda procs=folder / "cgroup.procs": not procs.read_text())
        folder.rmdir()


def ulimit(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


def run_within(limit, job, **options):
    command = [OARLOCK, "train", *map(str, job.arguments(**options))]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PROMPT_SECONDS, preexec_fn=limit
    )


@pytest.fixture
def growing(tmp_path):
    """Each row has a new key of 8 KiB, so the tables grow to 235 MiB."""
    write_csv(tmp_path / "train.csv", [f"{row % 2},{row}" for row in range(30000)], "y,id")
    (tmp_path / "job.yaml").write_text(
        "data: {train: [train.csv], label: y, sparse: [id]}\n"
        "model: {type: fm, embedding_dim: 1023}\n"
        "train: {batch_size: 100, epochs: 1}\n"
    )
    return Job(tmp_path / "job.yaml", tmp_path / "out")


@pytest.mark.parametrize(("kind", "pservers"), [("container", 2), ("ulimit -v", 0)])
def test_tables_that_outgrow_memory_are_saved_and_train_on_to_the_same_bits(
    growing, group, kind, pservers
):
    def limit(mebibytes):
        if kind == "container":
            return group("memory", mebibytes * MIB)
        return ulimit(resource.RLIMIT_AS, (mebibytes + 300) * MIB)

    stopped = run_within(limit(220), growing, pservers=pservers)
    saved = re.search(r"memory is running out.* Step (\d+) is saved", stopped.stderr)
    assert stopped.returncode == 1 and saved and kind in saved[0], stopped.stderr
    assert 30 < int(saved[1]) < 300 and not growing.summary()["recoveries"]

    if kind == "container":
        refused = run_within(limit(80), growing)
        assert refused.returncode == 1 and "too large to load into memory" in refused.stderr

    resumed = run_within(limit(600), growing, pservers=pservers)
    assert resumed.returncode == 0 and f"resuming from step {saved[1]}" in resumed.stderr
    assert growing.summary()["model_digest"] == growing.at("whole").train()["model_digest"]


def test_a_process_that_the_kernel_kills_for_memory_is_restarted_only_once(growing, group):
    # One step's rows and their gradients do not fit.
    done = run_within(group("memory", 150 * MIB), growing, pservers=1, train__batch_size=15000)
    assert done.returncode == 1 and "for lack of memory" in done.stderr.splitlines()[-1]
    assert done.stderr.count("was killed") <= 4


def test_dense_weights_that_do_not_fit_are_refused_before_the_kernel_kills(job, group):
    done = run_within(group("memory", 150 * MIB), job, model__hidden="[4096,4096]")
    assert done.returncode == 1 and "dense weights takes at least" in done.stderr


def test_short_of_address_space_a_job_runs_or_names_the_limit(job):
    digest = job.at("free").train()["model_digest"]
    statuses = []
    for mebibytes in (170, 230, 290, 400, 800, 1200):
        each = job.at(f"out{mebibytes}")
        done = run_within(ulimit(resource.RLIMIT_AS, mebibytes * MIB), each)
        statuses.append(done.returncode)
        if done.returncode == 0:
            assert each.summary()["model_digest"] == digest
        else:
            assert done.returncode == 1 and "ulimit -v" in done.stderr, done.stderr
    assert (statuses[0], statuses[-1]) == (1, 0)


@pytest.mark.parametrize(("threads", "pservers"), [(3, 0), (14, 0), (30, 2)])
def test_short_of_threads_a_job_names_the_limit_and_can_run_again(job, group, threads, pservers):
    done = run_within(group("pids", threads), job, pservers=pservers)
    assert done.returncode == 1 and f"allows {threads} threads" in done.stderr, done.stderr
    assert "pids.max" in done.stderr and job.train()["state"] == "finished"


def test_a_built_in_model_of_too_many_dense_weights_is_refused_before_any_is_made(job):
    limit = ulimit(resource.RLIMIT_AS, 1500 * MIB)
    done = run_within(limit, job, model__hidden=str([16384] * 5))
    assert done.returncode == 2 and "1,073,741,824" in done.stderr, done.stderr
    assert not job.out.exists()
