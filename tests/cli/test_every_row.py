"""Each row is trained exactly once, as the stored weights show."""

import json
import signal
from collections import Counter

import pytest
from harness import Job, oarlock, stored_values, write_csv

# The bias never moves, and a row's own weight starts at 0. So its prediction is 1/2 when it is
# trained, and its weight becomes (label - 1/2) / (good rows in the step). A second visit would
# nearly double that.
KNOWN_GRADIENT = """
data: {train: [part-*.csv], label: y, sparse: [{name: id, raw: true}], max_bad_rows: 100%}
model: {type: lr, init_stddev: 0}
optimizer:
  dense: {type: sgd, lr: 0}
  sparse: {type: sgd, lr: 1}
train: {epochs: 1, batch_size: 256}
"""
EDGE_IDS = [0, 2**32, 2**53 + 1, 2**63, 2**64 - 1]


def make_job(folder, *files, processes=None):
    for number, lines in enumerate(files):
        write_csv(folder / f"part-{number}.csv", lines, "y,id")
    (folder / "job.yaml").write_text(KNOWN_GRADIENT)
    return Job(folder / "job.yaml", folder / "out", processes)


def weights(job):
    rows = [value for value in stored_values(job.out) if value.key is not None]
    assert {row.feature for row in rows} == {"id"}
    assert len({row.key for row in rows}) == len(rows)
    return {row.key: row.weights[0] for row in rows}


def step_sizes(job, keys):
    """For each size of step, the number of rows whose weight says that they were in one."""
    stored = weights(job)
    assert sorted(stored) == list(keys)
    sizes = [(key % 2 - 0.5) / weight for key, weight in stored.items()]
    assert sizes == pytest.approx([round(size) for size in sizes], rel=1e-6)
    return Counter(map(round, sizes))


@pytest.mark.parametrize("pservers", [0, 2])
@pytest.mark.parametrize("sizes", [(0, 1, 1001, 10000), (2,)])
def test_three_trainers_on_uneven_files(tmp_path, sizes, pservers):
    keys = iter(range(sum(sizes)))
    files = [
        [f"{key % 2},{key}" for _, key in zip(range(size), keys, strict=False)] for size in sizes
    ]
    job = make_job(tmp_path, *files)
    (tmp_path / "part-empty.csv").touch()
    summary = job.train(trainers=3, pservers=pservers)
    last = sum(sizes) % 256
    assert step_sizes(job, range(sum(sizes))) == +Counter({256: sum(sizes) - last, last: last})
    assert (summary["state"], summary["rows_trained"]) == ("finished", sum(sizes))


def test_bad_rows_and_a_change_of_trainers_do_not_bias_the_rest(tmp_path):
    lines = [f"{key % 2},{key}" if key < 3000 else "bad" for key in range(4000)]
    job = make_job(tmp_path, lines[::2], lines[1::2])
    job.train(trainers=3, pservers=1, train__max_steps=7)
    summary = job.train(trainers=2, pservers=2)
    sizes = step_sizes(job, range(3000))
    assert all(rows % size == 0 for size, rows in sizes.items())
    assert sum(rows // size for size, rows in sizes.items()) == summary["steps"] == 16
    assert (summary["rows_trained"], summary["rows_rejected"]) == (3000, 1000)


@pytest.mark.parametrize("raw", ["true", "false"])
def test_ids_at_the_edges_of_64_bits_get_their_own_rows(tmp_path, raw):
    near = [key + (1 if key == 0 else -1) for key in EDGE_IDS]
    job = make_job(tmp_path, [f"1,{key}" for key in EDGE_IDS])
    job.train(trainers=2, pservers=2, data__sparse=f"[{{name: id, raw: {raw}}}]")
    stored = weights(job)
    assert list(stored.values()) == pytest.approx([0.1] * 5)
    assert (sorted(stored) == EDGE_IDS) == (raw == "true")
    probe = write_csv(tmp_path / "probe.csv", map(str, EDGE_IDS + near), "id")
    scores = [float(line) for line in oarlock("predict", job.out, probe).stdout.split()]
    assert scores == pytest.approx([0.524979] * 5 + [0.5] * 5)


def test_raw_keys_that_are_multiples_of_four_spread_over_four_pservers(job):
    job = make_job(
        job.file.parent, [f"1,{4 * key}" for key in range(40000)], processes=job.processes
    )
    launcher = job.start(pservers=4)

    def rows(status):
        return [process["rows"] for process in status["processes"] if process["role"] == "pserver"]

    status = job.await_status(lambda status: sum(rows(status)) == 40000)
    assert rows(status) == pytest.approx([10000] * 4, rel=0.05), json.dumps(status)
    launcher.send_signal(signal.SIGTERM)
