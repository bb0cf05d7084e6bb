#!/usr/bin/env python3
"""Measure how well a trainer's threads can feed a fast device, at 16,384 rows a step.

Each measurement's module gives its method. Both take about a minute. Run nothing else meanwhile.
"""

import sys

import reading_threads
import serial_time
from measurements import Measurement, main

MEASUREMENTS = [
    Measurement("reading threads", "no training", reading_threads.measure, 21),
    Measurement("serial time", "one process", serial_time.measure, 3),
]


if __name__ == "__main__":
    sys.exit(main("feeding", __doc__, MEASUREMENTS))
