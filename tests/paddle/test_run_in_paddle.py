"""Paddle runs our export. OARLOCK_PADDLE_PYTHON names a Python that has paddlepaddle 2.6."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import PATIENCE_SECONDS, Job, oarlock, write_csv

PYTHON = os.environ.get("OARLOCK_PADDLE_PYTHON")
JOB = """
data:
  train: [rows.csv]
  label: y
  dense: [{name: b, transform: log1p}, {name: a, transform: log1p}]
model: {type: %s}
train: {batch_size: 20, epochs: 5}
"""


@pytest.mark.skipif(not PYTHON, reason="OARLOCK_PADDLE_PYTHON is not set")
@pytest.mark.parametrize("type", ["lr", "deepfm"])
def test_paddle_predicts_as_we_do(tmp_path, monkeypatch, type):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path / "cache"))
    pairs = np.random.default_rng(1).integers(-50, 50, (500, 2))
    rows = write_csv(tmp_path / "rows.csv", [f"{int(a > b)},{b},{a}" for a, b in pairs], "y,b,a")
    (tmp_path / "job.yaml").write_text(JOB % type)
    Job(tmp_path / "job.yaml", tmp_path / "out").run()
    oarlock("export", tmp_path / "out", "--out", tmp_path / "model")
    ours = np.array(oarlock("predict", tmp_path / "model", rows).stdout.split(), float)

    script = Path(__file__).with_name("run_in_paddle.py")
    command = [PYTHON, script, tmp_path / "model", rows, "b", "a"]
    theirs = subprocess.check_output(command, text=True, timeout=PATIENCE_SECONDS)
    assert ours.std() > 0.01
    np.testing.assert_allclose(np.array(theirs.split(), float), ours, 0, 1e-5)
