"""Runs commands in a bare environment, and reads the table that scripts/gpu-check prints."""

import os
import re
import subprocess

from harness import PATIENCE_SECONDS

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def run(*command, status=0, cwd=None, **variables):
    """In an environment that says nothing of where libraries are."""
    environment = {"PATH": os.environ["PATH"], **variables}
    done = subprocess.run(
        list(map(str, command)),
        env=environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def results(table):
    """For each check, its rows of result and detail."""
    found = {}
    row = r"^ *(\S.*?) +(passed|FAILED|skipped) {2}[ \d.]{7,9} {2}(.*)$"
    for name, result, detail in re.findall(row, table, re.MULTILINE):
        found.setdefault(name, []).append((result, detail))
    return found
