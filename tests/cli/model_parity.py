"""A short job for each built-in model, and the script that records bench/torch_models.py's side.

To record again, run this file with a Python that has torch. PyTorch starts from the weights that
Oarlock starts from, and sees the same batches; all it computes is its own.
"""

import json
import random
import re
import sys
import tempfile
from pathlib import Path

import torch_parity
from harness import ROOT, Job, oarlock, stored_values, write_csv
from torch_parity import BATCH, STEPS

RECORDED = Path(__file__).with_name("recorded") / "torch_models.json"
LANES, DENSE_LR, SPARSE_LR = 4, 0.003, 0.05
TYPES = ["lr", "fm", "dnn", "wide_deep", "deepfm", "dcn_v2", "dlrm", "din", "mmoe"]
OBJECTIVES = {"y": "binary", "z": "binary", "amount": "regression"}
OWN_KEYS = {
    "dcn_v2": {"cross_layers": 3},
    "dlrm": {"bottom": [12]},
    "din": {"attention": [12, 6]},
    "mmoe": {"experts": 3, "towers": [6]},
}


def case(kind, data=None, **model):
    usual = {"type": kind, "embedding_dim": 8, "hidden": [32, 16], "init_stddev": 0.1}
    return {
        "data": {"label": ["y", "z"] if kind == "mmoe" else ["y"], "dense": ["m", "n"]}
        | (data or {}),
        "model": usual | OWN_KEYS.get(kind, {}) | model,
    }


CASES = {kind: case(kind) for kind in TYPES} | {
    "dlrm_no_dense": case("dlrm", {"dense": []}),
    "dnn_batch_norm": case("dnn", batch_norm=True),
    "dlrm_batch_norm": case("dlrm", batch_norm=True),
    "din_batch_norm": case("din", batch_norm=True),
    "dnn_regression": case("dnn", {"label": ["amount"]}),
    "deepfm_mixed_labels": case("deepfm", {"label": ["y", "z", "amount"], "weight": "w"}),
    "mmoe_mixed_labels": case("mmoe", {"label": ["y", "amount", "z"], "weight": "w"}),
}


def with_more_columns(rows, seed):
    rng = random.Random(seed)
    return [
        row
        | {
            "z": int(rng.random() < 0.2 + 0.1 * (row["user"][0] % 5)),
            "amount": round(row["n"] / 20 + row["y"] - rng.random(), 2),
            "w": rng.choice([0.5, 1, 2]),
            "m": rng.randrange(9),
            "history": [2001 + rng.randrange(12) for _ in range(rng.randrange(1, 7))],
        }
        for row in rows
    ]


TRAIN = with_more_columns(torch_parity.TRAIN, seed=1)
TEST = with_more_columns(torch_parity.TEST[:12], seed=2)


def objectives(data):
    return [OBJECTIVES[label] for label in data["label"]]


def write_job(folder, name):
    """As in torch_parity, step n takes the nth run of BATCH rows, and each lane a run of those."""
    for file, rows in (("train.csv", TRAIN), ("test.csv", TEST)):
        cells = [
            ["|".join(map(str, c)) if type(c) is list else c for c in r.values()] for r in rows
        ]
        write_csv(folder / file, [",".join(map(str, row)) for row in cells], ",".join(rows[0]))
    sparse = [
        {"name": "user", "raw": True},
        {"name": "item", "raw": True},
        {"name": "tags", "raw": True, "split": "|"},
        {"name": "history", "raw": True, "split": "|", "share": "item"},
    ]
    data = CASES[name]["data"]
    data = data | {"dense": [{"name": n, "transform": "log1p"} for n in data.get("dense", [])]}
    if "regression" in objectives(data):  # PyTorch's model learns the labels as they are.
        data |= {"label_mean": [0.5 * (kind == "binary") for kind in objectives(data)]}
        data |= {"label_stddev": [1] * len(data["label"])}
    job = {
        "data": {"train": "train.csv", "sparse": sparse, "objective": objectives(data), **data},
        "model": CASES[name]["model"],
        "optimizer": {
            "dense": {"type": "adam", "lr": DENSE_LR},
            "sparse": {"type": "adagrad", "lr": SPARSE_LR},
        },
        "train": {
            "epochs": 1,
            "batch_size": BATCH,
            "lanes": LANES,
            "shuffle": False,
            "log_steps": 1,
        },
    }
    (folder / "job.json").write_text(json.dumps(job))
    return Job(folder / "job.json", folder / "out")


def assert_matches_pytorch(folder, name, **options):
    import pytest  # The Python that records has none.

    recorded = json.loads(RECORDED.read_text())[name]
    (folder / "parity").mkdir()
    job = write_job(folder / "parity", name)
    job.train(**options)
    lines = map(json.loads, (job.out / "metrics.jsonl").read_text().splitlines())
    losses = [line["loss"] for line in lines if line["kind"] == "train"]
    assert losses == pytest.approx(recorded["losses"], abs=1e-4)
    printed = oarlock("predict", job.out, job.file.with_name("test.csv")).stdout.split()
    assert list(map(float, printed)) == pytest.approx(recorded["predictions"], abs=1e-4)


def copy_weights(values, model):
    """Returns each key's row in the model's table. Batch norm keeps PyTorch's own start."""
    import torch

    rows = [value for value in values if value.key is not None]
    model.table.weight.data[1:] = torch.tensor([value.weights for value in rows])
    left = {v.variable: v.weights for v in values if v.key is None and ".norm." not in v.variable}
    for path, layer in model.named_modules():
        if not isinstance(layer, torch.nn.Linear):
            continue
        name = re.sub(r"\.(\d)", r"\1", path).removesuffix(".linear")
        # Oarlock has a matrix for each of a layer's inputs, where PyTorch joins the inputs.
        parts = sorted(part for part in left if part.startswith(f"{name}.weight."))
        parts.sort(key=lambda part: bool(re.search(r"\.weight\.(dense|bottom|hidden)", part)))
        weights = torch.tensor([weight for part in parts for weight in left.pop(part)])
        layer.weight.data.copy_(weights.view(layer.in_features, layer.out_features).T)
        if layer.bias is not None:
            layer.bias.data.copy_(torch.tensor(left.pop(f"{name}.bias")))
    assert not any(weight for weights in left.values() for weight in weights), list(left)
    return {value.key: number for number, value in enumerate(rows, 1)}


def record(name):
    from torch_models import MODELS, UNSEEN, Rows, Settings, fit

    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder), name)
        job.train(optimizer__dense__lr=0, optimizer__sparse__lr=0)
        first = stored_values(job.out)
    data, section = CASES[name]["data"], CASES[name]["model"]
    # The order in which Oarlock joins the vectors, and so that of the first layer's weights.
    fields = ["history", "item", "tags", "user"]
    if section["type"] == "din":
        fields = fields[2:] + fields[:2]
    settings = Settings(
        fields=fields,
        numbers=len(data["dense"]),
        objectives=objectives(data),
        history=("history", "item"),
        lanes=LANES,
        **section,
    )
    model = MODELS[settings.type](settings, sum(value.key is not None for value in first))
    ids = copy_weights(first, model)

    def tensors(rows):
        return Rows.of(
            [[row[label] for label in data["label"]] for row in rows],
            {f: [[ids.get(key, UNSEEN) for key in row[f]] for row in rows] for f in fields},
            [[row[number] for number in data["dense"]] for row in rows],
            [row["w"] for row in rows] if "weight" in data else (),
        )

    batches = [tensors(TRAIN[step * BATCH : (step + 1) * BATCH]) for step in range(STEPS)]
    losses = fit(model, batches, DENSE_LR, SPARSE_LR)
    predictions = model.predict(tensors(TEST)).flatten().tolist()
    return {
        "losses": [round(loss, 7) for loss in losses],
        "predictions": [round(prediction, 7) for prediction in predictions],
    }


def main():
    import torch

    sys.path.append(str(ROOT / "bench"))
    torch.set_num_threads(1)
    results = {"torch": torch.__version__} | {name: record(name) for name in CASES}
    lines = [f" {json.dumps(name)}: {json.dumps(result)}" for name, result in results.items()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
