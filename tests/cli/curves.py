"""Reads a job's metrics.jsonl."""

import json


def points(job, kind):
    lines = map(json.loads, (job.out / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["kind"] == kind]


def curve(job, kind, name):
    """Pairs of a step and a value, in the file's order."""
    return [(point["step"], point[name]) for point in points(job, kind)]


def steps_of(job, kind):
    return [point["step"] for point in points(job, kind)]
