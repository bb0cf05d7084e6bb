"""Jobs of a few hundred rows, written in the test that needs them."""

import csv
import json

from harness import Job, oarlock


def save(path, rows, delimiter=","):
    """`rows` are dicts with the same keys."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        lines = [list(rows[0]), *(row.values() for row in rows)]
        csv.writer(file, delimiter=delimiter).writerows(lines)
    return path


def job_of(folder, rows=None, name="job", sections=None, **data):
    """It trains `rows`, unless `data` says what."""
    if rows is not None:
        data["train"] = save(folder / f"{name}.csv", rows)
    text = {"data": {"label": "y", **data}, "model": {"embedding_dim": 4, "hidden": [8]}}
    (folder / f"{name}.yaml").write_text(json.dumps(text | (sections or {}), default=str))
    return Job(folder / f"{name}.yaml", folder / name)


def scores(model, *arguments):
    return oarlock("predict", model, *arguments).stdout.splitlines()


def figures(model, *arguments, status=0):
    return json.loads(oarlock("eval", model, *arguments, "--json", status=status).stdout)
