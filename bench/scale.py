#!/usr/bin/env python3
"""Measure how memory and speed hold up as tables, data, delay and clusters grow.

Each measurement's module gives its method. All take about 20 minutes, 12 GiB of memory and 20 GB of
disk, and those on a network need root. Run nothing else meanwhile.
"""

import sys

import delay_cost
import flat_memory
import many_rows
import master_cost
import scaling_model
import tenfold
from measurements import Measurement, main

MEASUREMENTS = [
    Measurement("row memory", "1 trainer + 1 pserver", many_rows.measure_row, 1),
    Measurement("hundred million", "1 trainer + 4 pservers", many_rows.measure_hundred_million, 1),
    Measurement("tenfold", "2 trainers + 2 pservers, and one process", tenfold.measure, 3),
    Measurement("fixed keys", "2 trainers + 2 pservers", flat_memory.measure_fixed, 1),
    Measurement("endless keys", "2 trainers + 2 pservers", flat_memory.measure_endless, 1),
    Measurement("delay", "2 trainers + 2 pservers", delay_cost.measure, 5),
    Measurement("master", "256 simulated trainers", master_cost.measure, 1),
    Measurement("model", "from 1 trainer + 1 pserver", scaling_model.measure, 3),
]

if __name__ == "__main__":
    sys.exit(main("scale", __doc__, MEASUREMENTS))
