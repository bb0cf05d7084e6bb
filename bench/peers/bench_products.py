"""The matrix products of the network's training step, and nothing else, through OpenBLAS.

Each core multiplies matrices of its own, as in data-parallel training that never communicates.
"""

import itertools
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from peers import workload
from peers.batches import Array
from peers.harness import Member
from peers.workload import BATCH, NETWORK_INPUTS

ROUNDS, ROUND_SECONDS = 5, 0.3
# Two factors, and the matrix that receives their product.
Product = tuple[Array, Array, Array]


def layers_of(model: str) -> list[tuple[int, int]]:
    """The inputs and outputs of each layer, but for those that give a row only a few numbers."""
    hidden = workload.HIDDEN.get(model, workload.HIDDEN["sparse-heavy"])
    network = list(itertools.pairwise([NETWORK_INPUTS, *hidden]))
    if model == "dcn_v2":
        return [(NETWORK_INPUTS, NETWORK_INPUTS)] * workload.CROSS_LAYERS + network
    if model == "mmoe":
        return network * workload.EXPERTS + list(itertools.pairwise([hidden[-1], *workload.TOWERS]))
    return network


def step_products(model: str) -> list[Product]:
    def matrix(rows: int, columns: int) -> Array:
        return np.random.default_rng(1).random((rows, columns), np.float32)

    products = []
    for inputs, outputs in layers_of(model):
        x, w, dy = matrix(BATCH, inputs), matrix(inputs, outputs), matrix(BATCH, outputs)
        y, dx, dw = np.ones_like(dy), np.ones_like(x), np.ones_like(w)
        products += [(x, w, y), (dy, w.T, dx), (x.T, dy, dw)]
    return products


def rows_per_second(core: int, products: list[Product]) -> float:
    os.sched_setaffinity(0, [core])
    rows, start = 0, time.monotonic()
    while (seconds := time.monotonic() - start) < ROUND_SECONDS:
        for left, right, out in products:
            np.matmul(left, right, out=out)
        rows += BATCH
    return rows / seconds


def main() -> None:
    member, cores = Member(), os.sched_getaffinity(0)
    shares = [step_products(member.job.model) for _ in cores]
    with ThreadPoolExecutor(len(cores)) as threads:
        rates = [sum(threads.map(rows_per_second, cores, shares)) for _ in range(ROUNDS)]
    member.report(statistics.median(rates), auc=None, startup_seconds=0)


if __name__ == "__main__":
    main()
