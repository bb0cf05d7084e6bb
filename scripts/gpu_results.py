"""Turns what the GPU check's stages leave into the rows of its table."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from gpu_stage import Ending

PASSED, FAILED, SKIPPED = "passed", "FAILED", "skipped"
NOTHING_RAN = 77
MOST_NAMES = 3


@dataclass(frozen=True)
class Row:
    name: str
    result: str  # Empty for a fact or a figure, which judges nothing.
    detail: str
    seconds: float | None = None


def broken(name: str, ending: Ending) -> Row:
    """For a stage that ended badly, and whose report does not say why."""
    started = re.findall(r"^\[ RUN +\] (\S+)", ending.output, re.MULTILINE)
    where = f"the last test to start was {started[-1]}" if started else ending.last_line()
    return Row(name, FAILED, "; ".join(filter(None, [ending.describe(), where])), ending.seconds)


def skip_reason(skipped: ElementTree.Element) -> str:
    # GoogleTest puts the source line first.
    message = re.sub(r"\A\S+:\d+\n", "", skipped.get("message", ""))
    return " ".join(message.split()) or "no reason given"


def test_rows(name: str, ending: Ending, report: Path) -> list[Row]:
    """From the JUnit report of GoogleTest or pytest. Skipped tests get rows of their own."""
    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return [broken(name, ending)]
    passed, failed, skipped = 0, [], Counter[str]()
    for case in cases:
        if case.find("failure") is not None or case.find("error") is not None:
            failed.append(case.get("name", ""))
        elif (skip := case.find("skipped")) is not None:
            skipped[skip_reason(skip)] += 1
        elif case.get("status") == "notrun":
            skipped["disabled"] += 1
        else:
            passed += 1

    outcomes = [(SKIPPED, f"{n} of {len(cases)} tests: {why}") for why, n in skipped.items()]
    if failed:
        names = ", ".join(failed[:MOST_NAMES]) + (", ..." if len(failed) > MOST_NAMES else "")
        outcomes.insert(0, (FAILED, f"{len(failed)} of {len(cases)} tests: {names}"))
    elif ending.status != 0:
        return [broken(name, ending)]
    elif passed:
        outcomes.insert(0, (PASSED, f"{passed} of {len(cases)} tests"))
    elif not cases:
        outcomes.append((FAILED, "no test was selected"))
    return [
        Row(name, result, detail, None if number else ending.seconds)
        for number, (result, detail) in enumerate(outcomes)
    ]


def sanitizer_rows(name: str, ending: Ending, report: Path) -> list[Row]:
    if "Device not supported" in ending.output:
        return [Row(name, SKIPPED, "compute-sanitizer does not support this device")]
    counts = re.findall(r"ERROR SUMMARY: (\d+) error", ending.output)
    if errors := max(map(int, counts), default=0):
        return [Row(name, FAILED, f"memory errors: {errors}", ending.seconds)]
    if ending.status == 0 and not counts:
        return [Row(name, FAILED, "compute-sanitizer gave no summary", ending.seconds)]
    return test_rows(name, ending, report)


def benchmark_rows(name: str, ending: Ending, report: Path) -> list[Row]:
    """Keeps the figures that were reported before a crash or a timeout."""
    whole_lines = report.read_text().split("\n")[:-1] if report.exists() else []
    rows = [Row(**json.loads(line)) for line in whole_lines]
    results = {row.result for row in rows}
    if ending.status == NOTHING_RAN and results == {SKIPPED}:
        return [Row(name, SKIPPED, rows[0].detail, ending.seconds)]
    verdict = {0: PASSED, 1: FAILED, NOTHING_RAN: SKIPPED}
    if ending.status is not None and verdict.get(ending.status) in results:
        first = Row(name, "", "", ending.seconds)
    else:
        first = broken(name, ending)
    return [first, *(Row(f"  {row.name}", row.result, row.detail) for row in rows)]


def table(rows: list[Row]) -> str:
    cells = [("check", "result", "seconds", "detail")] + [
        (row.name, row.result, "" if row.seconds is None else f"{row.seconds:.1f}", row.detail)
        for row in rows
    ]
    width = max(len(name) for name, *_ in cells)
    return "\n".join(
        f"{name:{width}}  {result:7}  {seconds:>7}  {detail}".rstrip()
        for name, result, seconds, detail in cells
    )
