"""The speed with mutual TLS against that without, on one epoch each over gRPC, interleaved."""

import statistics
import subprocess

from compare import verdict
from runs import Interleaving, Run, describe
from workload import Workload, as_run, spread

LEAST_RATIO = 0.8


def measure(workload: Workload, rounds: int) -> list[bool]:
    certs = workload.folder / "certs"
    subprocess.run([workload.program, "certs", certs], check=True, capture_output=True)

    def run(*flags: str) -> Run:
        with workload.launch({}, evaluate=True, flags=flags, transport="grpc") as job:
            return as_run(job.summary())

    interleaving = Interleaving(lambda: run(f"--tls={certs}"))
    for _ in range(rounds):
        interleaving.add({"plain": run})
    ratios = interleaving.ratios["plain"]

    print(f"  TLS: {describe(interleaving.ours)}")
    print(f"  plain: {describe(interleaving.theirs['plain'])}")
    text = f"{spread(ratios, '.2f')} times the speed without TLS; target {LEAST_RATIO}"
    return [verdict(statistics.median(ratios) > LEAST_RATIO, text)]
