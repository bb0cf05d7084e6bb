#!/usr/bin/env python3
"""Train a convolutional network on Fashion-MNIST with two trainers, and print its test accuracy."""

import argparse
from pathlib import Path

import oarlock as ol

JOB = Path(__file__).with_name("job.yaml")
CLASSES = 10


def convnet() -> ol.Model:
    model = ol.Model()
    x = ol.reshape(model.dense_input("pixels", size=784) / 255, [0, 1, 28, 28])
    for filters in (16, 32):
        x = ol.relu(ol.batch_norm(ol.pool2d(ol.conv2d(x, filters, 3, padding=1), 2)))
    x = ol.dense(ol.reshape(x, [0, 32 * 7 * 7]), 128, "relu")
    model.output_classes(ol.dense(ol.dropout(x, 0.2), CLASSES))
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the job's folder")
    parser.add_argument("--data", type=Path, default=JOB.with_name("data"))
    args = parser.parse_args()
    data = {"train": args.data / "train.csv", "eval": args.data / "test.csv"}
    summary = ol.train(convnet(), JOB, out=args.out, data=data, trainers=2)
    if summary["state"] != "finished":
        raise SystemExit("stopped; run it again to resume")
    print(f"accuracy {summary['eval']['accuracy']:.4f}")


if __name__ == "__main__":
    main()
