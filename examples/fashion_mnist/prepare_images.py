#!/usr/bin/env python3
"""Write Fashion-MNIST as train.csv and test.csv: the name of each class, and the pixels."""

import argparse
import gzip
from pathlib import Path

# In the order of the data set's class numbers.
CLASSES = (
    "top",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
)
PIXELS = 28 * 28
LABELS_HEADER_BYTES, IMAGES_HEADER_BYTES = 8, 16


def convert(source: Path, part: str, target: Path) -> None:
    labels = gzip.decompress((source / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    texts = [str(value) for value in range(256)]
    with gzip.open(source / f"{part}-images-idx3-ubyte.gz") as images, target.open("w") as file:
        images.read(IMAGES_HEADER_BYTES)
        print("garment", "pixels", sep=",", file=file)
        for label in labels[LABELS_HEADER_BYTES:]:
            pixels = " ".join([texts[value] for value in images.read(PIXELS)])
            print(CLASSES[label], pixels, sep=",", file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("data"))
    args = parser.parse_args()
    if not args.source.is_dir():
        parser.error(f"{args.source} is no folder; install the package dataset-fashion-mnist")
    args.out.mkdir(parents=True, exist_ok=True)
    convert(args.source, "train", args.out / "train.csv")
    convert(args.source, "t10k", args.out / "test.csv")


if __name__ == "__main__":
    main()
