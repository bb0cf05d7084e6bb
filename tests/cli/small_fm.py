"""A small `fm` job, and the same training in numpy, as docs/guides/training.md describes it.

The numpy side takes only its first table rows from Oarlock. It decays its whole table at every
step, where Oarlock visits only a batch's rows.
"""

import json

import numpy as np
from harness import Job, oarlock, stored_values, write_csv

STEPS, BATCH, DIM = 20, 64, 3

# Raw keys tell the stored rows apart. Unshuffled, with 16-row shards and 16 rows from each lane,
# step n takes the file's nth run of 64 rows.
JOB = f"""
data:
  train: [train.csv]
  label: y
  dense: [{{name: x, transform: none}}]
  sparse: [{{name: user, raw: true}}, {{name: item, raw: true}}]
model: {{type: fm, embedding_dim: {DIM}, init_stddev: 0.5}}
train: {{epochs: 1, batch_size: {BATCH}, lanes: 4, shuffle: false}}
"""


def make_rows():
    """Some keys are in every step, some in few, and some first come late."""
    rng, count = np.random.default_rng(1), STEPS * BATCH
    user = rng.integers(200, size=count)
    item = 1000 + np.minimum(rng.zipf(1.5, count), 60)
    x = rng.integers(-16, 17, count) / 8
    y = rng.random(count) < 1 / (1 + np.exp(item % 3 - user % 4 - x))
    return y.astype(int), x, user, item


Y, X, USER, ITEM = make_rows()
SGD = {"type": "sgd", "lr": 0.5}
ADAGRAD = {"type": "adagrad", "lr": 0.1}
ADAM = {"type": "adam", "lr": 0.05}


def write_job(folder):
    lines = [",".join(map(str, row)) for row in zip(Y, X, USER, ITEM, strict=True)]
    write_csv(folder / "train.csv", lines, "y,x,user,item")
    (folder / "job.yaml").write_text(JOB)
    return Job(folder / "job.yaml", folder / "out")


def optimizers(dense, sparse):
    return {"optimizer__dense": json.dumps(dense), "optimizer__sparse": json.dumps(sparse)}


def table_of(out):
    return {v.key: np.array(v.weights) for v in stored_values(out) if v.key is not None}


def first_rows(folder):
    job = write_job(folder)
    job.train(optimizer__dense__lr=0, optimizer__sparse__lr=0)
    return table_of(job.out)


def predictions(model, job):
    lines = oarlock("predict", model, job.file.with_name("train.csv")).stdout.split()
    return np.array(lines, float)


class Weights:
    """One table row, or all the dense parameters, with their optimizer."""

    def __init__(self, values, settings):
        self.values, self.settings = np.array(values, float), settings
        self.mean = self.squares = 0
        self.last_step, self.after_last_update = None, None

    def update(self, gradient, step, factor):
        settings, rate = self.settings, self.settings["lr"] * factor
        if "clip_norm" in settings:
            gradient = gradient * min(1, settings["clip_norm"] / np.linalg.norm(gradient))
        self.values = self.values * (1 - rate * settings.get("weight_decay", 0))
        gradient = gradient + settings.get("l2", 0) * self.values
        if settings["type"] == "adagrad":
            self.squares = self.squares + gradient**2
            gradient = gradient / (np.sqrt(1e-4 + self.squares) + 1e-10)
        elif settings["type"] == "adam":
            self.mean = 0.9 * self.mean + 0.1 * gradient
            self.squares = 0.999 * self.squares + 0.001 * gradient**2
            spread = np.sqrt(self.squares / (1 - 0.999**step))
            gradient = self.mean / (1 - 0.9**step) / (spread + 1e-8)
        self.values = self.values - rate * gradient
        self.last_step, self.after_last_update = step, self.values


class Reference:
    """`item` is that feature's optimizer, if it has its own. `factor` maps a step, from 1."""

    def __init__(self, first, dense, sparse, item=None, factor=lambda step: 1):
        self.dense = Weights([0, 0], dense)  # The weight of x, and the bias.
        self.table = {
            key: Weights(row, item if item and key in ITEM else sparse)
            for key, row in first.items()
        }
        self.losses = []
        for step in range(1, STEPS + 1):
            self._train(step, factor(step))

    def _rows(self, keys):
        return np.array([self.table[key].values for key in keys])

    def predictions(self, rows=slice(None)):
        user, item = self._rows(USER[rows]), self._rows(ITEM[rows])
        pairwise = (user[:, :DIM] * item[:, :DIM]).sum(axis=1)
        slope, bias = self.dense.values
        return 1 / (1 + np.exp(-(pairwise + user[:, DIM] + item[:, DIM] + slope * X[rows] + bias)))

    def _train(self, step, factor):
        rows = slice((step - 1) * BATCH, step * BATCH)
        chances = self.predictions(rows)
        self.losses.append(-np.log(np.where(Y[rows], chances, 1 - chances)).mean())
        errors = (chances - Y[rows]) / BATCH
        gradients = {}
        for keys, others in ((USER[rows], ITEM[rows]), (ITEM[rows], USER[rows])):
            for key, other, error in zip(keys, self._rows(others), errors, strict=True):
                gradients[key] = gradients.get(key, 0) + error * np.append(other[:DIM], 1)
        self.dense.update(np.array([errors @ X[rows], errors.sum()]), step, factor)
        for key, gradient in gradients.items():
            self.table[key].update(gradient, step, factor)
        for row in self.table.values():
            if row.last_step:
                row.values = row.values * (1 - row.settings.get("decay", 0))

    def check(self, job):
        np.testing.assert_allclose(predictions(job.out, job), self.predictions(), rtol=0, atol=1e-5)

    def differs_from(self, other):
        """By far more than check() allows."""
        return np.abs(self.predictions() - other.predictions()).max() > 1e-3
