#!/usr/bin/env python3
"""Measure what failures, exactness, a slow trainer and checkpoints cost, against their targets.

Each measurement's module gives its method. All take about 8 minutes. Run nothing else meanwhile.
"""

import sys

import checkpoint_cost
import exact_speed
import large_shard
import stalls
import straggler
import tls_cost
from measurements import Measurement, main

MEASUREMENTS = [
    Measurement("stalls", "2 trainers + 2 pservers", stalls.measure, 3),
    Measurement("exact", "2 trainers + 2 pservers", exact_speed.measure, 3),
    Measurement("tls", "2 trainers + 2 pservers", tls_cost.measure, 3),
    Measurement("async", "3 trainers, one of them slowed, + 2 pservers", straggler.measure, 2),
    Measurement("checkpoints", "2 trainers + 2 pservers", checkpoint_cost.measure, 1),
    Measurement("large shard", "1 trainer + 1 pserver", large_shard.measure, 1),
]


if __name__ == "__main__":
    sys.exit(main("resilience", __doc__, MEASUREMENTS))
