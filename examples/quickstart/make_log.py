#!/usr/bin/env python3
"""Write a seeded, synthetic click log as train.csv and test.csv.

Nobody clicked anything: labels are drawn from a made-up model in which users and items have
hidden tastes, so there is both a first-order and a pairwise signal to learn.
"""

import argparse
import csv
import itertools
import math
import random
from dataclasses import dataclass
from pathlib import Path

USERS, ITEMS, TASTES = 2000, 1000, 3
TAGS = ("books", "film", "food", "games", "garden", "music", "sport", "travel")
DEVICES = {"phone": 0.2, "tablet": 0.0, "laptop": -0.3, "": 0.0}


@dataclass(frozen=True)
class Entity:
    name: str
    appeal: float
    taste: list[float]
    tags: list[str]


def make_entities(rng: random.Random, prefix: str, count: int) -> list[Entity]:
    return [
        Entity(
            name=f"{prefix}{number}",
            appeal=rng.gauss(0, 0.8),
            taste=[rng.gauss(0, 0.7) for _ in range(TASTES)],
            tags=rng.sample(TAGS, rng.randint(1, 3)),
        )
        for number in range(count)
    ]


def draw(rng: random.Random, entities: list[Entity], count: int) -> list[Entity]:
    """A few entities are popular, and most are rare."""
    popularity = itertools.accumulate(1 / (rank + 10) for rank in range(len(entities)))
    return rng.choices(entities, cum_weights=list(popularity), k=count)


def write_log(path: Path, rng: random.Random, users: list[Entity], items: list[Entity]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["clicked", "user", "item", "tags", "device", "price"])
        for user, item in zip(users, items, strict=True):
            device = rng.choice(list(DEVICES))
            price = round(rng.lognormvariate(2.5, 0.8), 2)
            match = sum(u * i for u, i in zip(user.taste, item.taste, strict=True))
            logit = user.appeal + item.appeal + match + DEVICES[device] - 0.4 * math.log1p(price)
            clicked = int(rng.random() < 1 / (1 + math.exp(-logit)))
            writer.writerow([clicked, user.name, item.name, "|".join(item.tags), device, price])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=200_000, help="to train on; a tenth more test")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    users, items = make_entities(rng, "u", USERS), make_entities(rng, "i", ITEMS)
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("train.csv", args.rows), ("test.csv", args.rows // 10)):
        write_log(args.folder / name, rng, draw(rng, users, rows), draw(rng, items, rows))
    print(f"Wrote a synthetic click log of {args.rows:,} rows to {args.folder}")


if __name__ == "__main__":
    main()
