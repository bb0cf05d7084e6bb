"""Whether a long job's memory stays flat, summed over all its processes, with checkpoints.

It is flat if the highest sample of the last third is within 2% of the highest of the third before.
"""

from compare import verdict
from live_job import Json, launch
from many_rows import distinct_keys_job
from resident import MIB, watch
from workload import ENDLESS_EPOCHS, Workload

MOST_GROWTH = 0.02
FIXED_STEPS, FIXED_STEP_ROWS = 100_000, 64
ENDLESS_KEYS, BUDGET_MIB = 1e8, 512


def hold_flat(workload: Workload, job: Json, what: str) -> bool:
    job = {**job, "checkpoint": {"every_seconds": workload.checkpoint_seconds}}
    with launch(workload.program, workload.folder / "job", job, 2, 2) as live:
        found = watch(live, processes=5)
    steps = found.summary["steps"]
    middle, last = (
        max(
            (size for step, size in found.samples if third < 3 * step / steps < third + 1),
            default=0,
        )
        for third in (1, 2)
    )
    text = (
        f"{what}, {steps:,} steps, {found.summary['table_rows']:,} rows at the end:"
        f" {middle / MIB:.1f} MiB in the second third, {last / MIB:.1f} in the last"
    )
    return verdict(0 < last <= middle * (1 + MOST_GROWTH), text)


def measure_fixed(workload: Workload, rounds: int) -> list[bool]:
    job = {
        "data": {"train": [str(workload.rows(50))], "format": "criteo"},
        "train": {
            "batch_size": FIXED_STEP_ROWS,
            "epochs": ENDLESS_EPOCHS,
            "max_steps": round(FIXED_STEPS * workload.scale),
        },
    }
    return [hold_flat(workload, job, "a fixed set of keys") for _ in range(rounds)]


def measure_endless(workload: Workload, rounds: int) -> list[bool]:
    job = distinct_keys_job(workload, ENDLESS_KEYS)
    job["tables"] = {"memory": f"{BUDGET_MIB * workload.scale}MiB", "when_full": "evict"}
    what = f"{ENDLESS_KEYS * workload.scale:,.0f} new keys under {job['tables']['memory']}"
    return [hold_flat(workload, job, what) for _ in range(rounds)]
