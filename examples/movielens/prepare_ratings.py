#!/usr/bin/env python3
"""Write an unpacked MovieLens folder as train.csv and test.csv. A rating of 4 or more is liked.

Every fifth rating is a test row. With --history, each user's latest fifth is, and each row lists
the movies that its user had liked before.
"""

import argparse
import csv
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

LEAST_LIKED_RATING = 4
LONGEST_HISTORY = 50


class Rating(NamedTuple):
    liked: int
    user: str
    movie: str
    genres: str
    seconds: int


class Row(NamedTuple):
    is_test: bool
    cells: tuple[int | str, ...]


def read_ratings(folder: Path) -> Iterator[Rating]:
    with (folder / "movies.csv").open(encoding="utf-8", newline="") as file:
        genres = {row["movieId"]: row["genres"] for row in csv.DictReader(file)}
    with (folder / "ratings.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            liked, movie = float(row["rating"]) >= LEAST_LIKED_RATING, row["movieId"]
            yield Rating(int(liked), row["userId"], movie, genres[movie], int(row["timestamp"]))


def plain_rows(ratings: Iterable[Rating]) -> Iterator[Row]:
    for number, rating in enumerate(ratings, 1):
        yield Row(number % 5 == 0, rating[:4])


def rows_with_history(ratings: Iterable[Rating]) -> Iterator[Row]:
    """`ratings` must hold each user's together, as MovieLens does."""
    for _, of_user in itertools.groupby(ratings, lambda rating: rating.user):
        in_time = sorted(of_user, key=lambda rating: rating.seconds)
        history: deque[str] = deque(maxlen=LONGEST_HISTORY)
        for number, rating in enumerate(in_time):
            yield Row(5 * number >= 4 * len(in_time), (*rating[:4], "|".join(history)))
            if rating.liked:
                history.append(rating.movie)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder with ratings.csv and movies.csv")
    parser.add_argument("out", type=Path)
    parser.add_argument("--history", action="store_true")
    args = parser.parse_args()
    header = [*Rating._fields[:4], *(["history"] if args.history else [])]
    rows = (rows_with_history if args.history else plain_rows)(read_ratings(args.source))
    args.out.mkdir(parents=True, exist_ok=True)
    with (
        (args.out / "train.csv").open("w", newline="") as train_file,
        (args.out / "test.csv").open("w", newline="") as test_file,
    ):
        train, test = (csv.writer(file, lineterminator="\n") for file in (train_file, test_file))
        train.writerow(header)
        test.writerow(header)
        for row in rows:
            (test if row.is_test else train).writerow(row.cells)


if __name__ == "__main__":
    main()
