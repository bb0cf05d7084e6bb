"""Prints Paddle's predictions from the export of a job that has only dense columns.

    python run_in_paddle.py MODEL ROWS.csv COLUMN...

The columns are the job's data.dense, with the transform log1p. Each cell must be a number.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import paddle


def main(model, rows, *columns):
    columns = sorted(column.lower() for column in columns)
    with Path(rows).open(newline="") as file:
        records = [{k.lower(): cell for k, cell in row.items()} for row in csv.DictReader(file)]
    raw = np.array([[float(record[column]) for column in columns] for record in records])
    dense = (np.sign(raw) * np.log1p(abs(raw))).astype("float32")
    inputs = {f"dense.{column}": dense[:, [i]] for i, column in enumerate(columns)}
    inputs["dense"] = dense

    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, feeds, fetches = paddle.static.load_inference_model(f"{model}/model", executor)
    (predictions,) = executor.run(program, {name: inputs[name.lower()] for name in feeds}, fetches)
    np.savetxt(sys.stdout, predictions, "%.9g")


if __name__ == "__main__":
    main(*sys.argv[1:])
