"""A job with so many partitions that the older ones have left its manifest for the archive."""

import json
import shutil

from days import LOOKS_WRONG
from harness import click_rows, oarlock, write_csv

JOB = """
data: {order: by_partition, label: y, sparse: [user, item]}
model: {type: lr}
train: {epochs: 1, batch_size: 50}
"""


def test_the_first_of_many_partitions_still_counts_in_every_check(job):
    logs = job.file.parent / "logs"
    for day in range(53):
        (logs / str(day)).mkdir(parents=True)
        write_csv(logs / str(day) / "a.csv", click_rows(50, seed=day + 10))
    job.file.write_text(JOB)

    def days_to(last):
        return {"data__train": f"'logs/{{0..{last}}}'"}

    first = job.train(**days_to(49))
    assert [each["name"] for each in first["partitions"]] == [str(day) for day in range(50)]
    assert list(job.out.glob("checkpoints/parts/*-archive*"))
    assert "49, number 50" in oarlock("inspect", job.out).stdout
    oarlock("tag", job.out, "fifty")

    write_csv(logs / "0" / "b.csv", click_rows(50, seed=1))
    shutil.copy(logs / "1" / "a.csv", logs / "52" / "a.csv")
    assert "it has the same rows as 1" in job.run(status=LOOKS_WRONG, **days_to(52)).stderr
    later = job.summary()["partitions"]
    assert later[:50] == first["partitions"]
    assert [each["name"] for each in later[50:]] == ["0+late", "50", "51", "52"]
    lines = (job.out / "partitions.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == later

    oarlock("rewind", f"{job.out}@fifty")
    again = job.train(**days_to(51))
    assert again["partitions"] == later[:-1]
    assert again["interventions"] == [{"at_step": 53, "rewound_to_step": 50}]
    oarlock("inspect", job.out, "--verify")
