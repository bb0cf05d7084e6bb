"""A week of click logs, and a job that trains them in order."""

import json

from harness import Job, click_rows, oarlock, write_csv

DAYS = [f"2026-{day}" for day in ("01-29", "01-30", "01-31", "02-01", "02-02", "02-03", "02-04")]
WEEK = f"logs/{{{DAYS[0]}..{DAYS[-1]}}}"
LOOKS_WRONG = 4  # The exit status.
DAILY_JOB = f"""
data:
  train: "{WEEK}"
  order: by_partition
  eval: [test.csv]
  label: y
  dense: [{{name: n, transform: standardize}}]
  sparse: [user, item, {{name: tags, split: "|"}}]
model: {{embedding_dim: 4, hidden: [16, 8]}}
train: {{epochs: 1, batch_size: 100}}
"""


def rows_of(day, rows=1500):
    return click_rows(rows + 37 * day, seed=10 + day)


def rows_in(*days):
    return sum(len(rows_of(day)) for day in days)


def write_day(job, day, lines):
    """As two files."""
    folder = job.file.parent / "logs" / DAYS[day]
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "a.csv", lines[:600])
    write_csv(folder / "b.csv", lines[600:])
    return folder


def write_week(job):
    for day in range(len(DAYS)):
        write_day(job, day, rows_of(day))
    job.file.write_text(DAILY_JOB)
    return Job(job.file, job.out, job.processes)


def entries(*days):
    return json.dumps([f"logs/{DAYS[day]}" for day in days])


THREE_DAYS = entries(0, 1, 2)


def with_cell(lines, column, value):
    cells = (line.split(",") for line in lines)
    return [",".join([*row[:column], value, *row[column + 1 :]]) for row in cells]


def digest_of(address):
    lines = oarlock("inspect", address).stdout.splitlines()
    return next(line.split()[1] for line in lines if line.startswith("digest"))
