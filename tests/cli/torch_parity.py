"""The job that is compared with PyTorch, and the script that records PyTorch's side.

To record again, run this file with a Python that has torch. PyTorch starts from the weights that
Oarlock starts from, and sees the same batches; all it computes is its own.
"""

import json
import math
import tempfile
from pathlib import Path

from harness import Job, click_rows, stored_values, write_csv

RECORDED = Path(__file__).with_name("recorded") / "torch_deepfm.json"
STEPS, BATCH, DIM = 20, 64, 16
FEATURES = ("item", "tags", "user")

# Raw keys let the script tell the stored rows apart. Unshuffled, with 16-row shards and 16 rows
# from each lane, step n takes the file's nth run of 64 rows.
JOB = f"""
data:
  train: [train.csv]
  label: y
  dense: [{{name: n, transform: log1p}}]
  sparse:
    - {{name: user, raw: true}}
    - {{name: item, raw: true}}
    - {{name: tags, split: "|", raw: true}}
model: {{type: deepfm, embedding_dim: {DIM}, hidden: [32, 16], init_stddev: 0.1}}
optimizer:
  dense: {{type: adam, lr: 0.003}}
  sparse: {{type: adagrad, lr: 0.05}}
train: {{epochs: 1, batch_size: {BATCH}, lanes: 4, shuffle: false}}
"""


def make_rows(count, seed):
    rows = []
    for line in click_rows(count, seed):
        y, n, user, item, tags = line.split(",")
        keys = {
            "user": [1000 + int(user)],
            "item": [2000 + int(item)],
            "tags": [ord(tag) for tag in tags.split("|") if tag] or [0],
        }
        rows.append({"y": int(y), "n": int(n), **keys})
    return rows


TRAIN, TEST = make_rows(STEPS * BATCH, seed=1), make_rows(30, seed=2)


def write_job(folder):
    for name, rows in (("train.csv", TRAIN), ("test.csv", TEST)):
        cells = [
            [row["y"], row["n"], *("|".join(map(str, row[name])) for name in FEATURES)]
            for row in rows
        ]
        lines = [",".join(map(str, row)) for row in cells]
        write_csv(folder / name, lines, ",".join(["y", "n", *FEATURES]))
    (folder / "job.yaml").write_text(JOB)
    return Job(folder / "job.yaml", folder / "out")


def record():
    import torch

    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder))
        job.train(optimizer__dense__lr=0, optimizer__sparse__lr=0)
        first = stored_values(job.out)
    rows = [value for value in first if value.key is not None]
    position = {
        value.key: number for number, value in enumerate(rows, 1)
    }  # Row 0 is for unseen keys.
    table = torch.tensor(
        [[0.0] * (DIM + 1)] + [value.weights for value in rows], requires_grad=True
    )
    dense = {
        v.variable: torch.tensor(v.weights, requires_grad=True) for v in first if v.key is None
    }

    def layer(name, **inputs):
        products = [
            x @ dense[f"{name}.weight.{part}"].view(x.shape[1], -1) for part, x in inputs.items()
        ]
        return sum(products) + dense[f"{name}.bias"]

    def logits(batch):
        def pool(keys):
            return table[[position.get(key, 0) for key in keys]].mean(0)

        pooled = torch.stack([torch.stack([pool(row[name]) for name in FEATURES]) for row in batch])
        vectors = pooled[..., :DIM]
        numbers = torch.tensor(
            [[math.copysign(math.log1p(abs(row["n"])), row["n"])] for row in batch]
        )
        pairwise = 0.5 * (vectors.sum(1).square().sum(1) - vectors.square().sum((1, 2)))
        hidden = layer("hidden0", vectors=vectors.flatten(1), dense=numbers).relu()
        deep = layer("deep", hidden1=layer("hidden1", hidden0=hidden).relu()).squeeze(1)
        return pooled[..., DIM].sum(1) + pairwise + numbers @ dense["linear.weight"] + deep

    optimizers = [
        torch.optim.Adagrad([table], 0.05, initial_accumulator_value=1e-4),
        torch.optim.Adam(dense.values(), 0.003),
    ]
    losses = []
    for step in range(STEPS):
        batch = TRAIN[step * BATCH : (step + 1) * BATCH]
        labels = torch.tensor([float(row["y"]) for row in batch])
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits(batch), labels)
        losses.append(loss.item())
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    result = {
        "torch": torch.__version__,
        "losses": losses,
        "predictions": logits(TEST).sigmoid().tolist(),
    }
    RECORDED.write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    record()
