"""examples/tuning/search.py improves a badly set job, and never reads its test file."""

import shlex
import subprocess
import sys

from harness import OARLOCK, PATIENCE_SECONDS, ROOT, click_rows, oarlock, write_csv

# The glob matches the test file too. The rates are too low to learn anything.
JOB = """
data: {train: "*.csv", eval: test.csv, label: y, dense: [n], sparse: [user, item]}
optimizer: {dense: {lr: 1.0e-6}, sparse: {lr: 1.0e-6}}
train: {epochs: 1}
"""


def search(job):
    script = ROOT / "examples/tuning/search.py"
    command = [sys.executable, script, job, "--trials", "4", "--oarlock", OARLOCK]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_search_is_seeded_and_its_flags_train(tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text(JOB)
    write_csv(tmp_path / "train.csv", click_rows(2000))
    write_csv(tmp_path / "test.csv", click_rows(200, seed=2))
    result = search(job)
    unchanged, best = (float(line.split()[-1]) for line in result[:2])
    assert best < unchanged
    oarlock("train", job, "--out", tmp_path / "run", *shlex.split(result[2]))

    (tmp_path / "test.csv").write_text("no,such,columns\n1,2,3\n")
    assert search(job) == result
