"""When scripts/release-check runs a check again, in a checkout whose other scripts only log."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BOTH = ["pytest", "cluster-check"]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    scripts = tmp_path / "checkout/scripts"
    scripts.mkdir(parents=True)
    shutil.copy(ROOT / "scripts/release-check", scripts)
    stubs = dict.fromkeys(["setup", "build"], "") | {
        name: f'echo {name}; [ "$FAILING" != {name} ]' for name in BOTH
    }
    for name, text in stubs.items():
        (scripts / name).write_text(f"#!/bin/sh\n{text}\n")
        (scripts / name).chmod(0o755)
    subprocess.run(["git", "init", "-q"], cwd=scripts.parent, check=True)
    return scripts.parent


def checks_run(checkout, *arguments, failing=""):
    done = subprocess.run(
        [checkout / "scripts/release-check", *arguments],
        env=os.environ | {"FAILING": failing},
        capture_output=True,
        text=True,
    )
    assert done.returncode == (1 if failing else 0), done.stderr
    return done.stdout.split()


def test_a_check_runs_again_once_one_of_its_inputs_has_changed(checkout):
    assert checks_run(checkout, "--if-changed") == BOTH
    for name, expected in [
        ("docs/guide.md", []),
        ("tests/table/table_test.cc", []),
        ("tests/gpu/emulator/nccl.cc", ["pytest"]),
        ("kernels/op.cc", ["pytest"]),
        ("master/master.cc", BOTH),
        ("tests/cluster/hosts.py", ["cluster-check"]),
        ("tests/cli/harness.py", BOTH),
        ("a new folder/file", BOTH),
    ]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        for content in ("new", "changed"):
            (checkout / name).write_text(content)
            assert checks_run(checkout, "--if-changed") == expected, name
    assert checks_run(checkout) == BOTH


def test_a_failure_takes_an_earlier_pass_back(checkout):
    checks_run(checkout)
    checks_run(checkout, failing="cluster-check")
    assert checks_run(checkout, "--if-changed") == ["cluster-check"]
