"""A benchmark's figures and verdicts, in the form that scripts/gpu-check reads."""

import json
from pathlib import Path

PASSED, FAILED, SKIPPED = "passed", "FAILED", "skipped"
NOTHING_RAN = 77


class Report:
    """Writes each line at once, so that a run which is cut short keeps its figures."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.results: set[str] = set()
        if file:
            file.write_text("")

    def add(self, name: str, result: str, detail: str) -> None:
        self.results.add(result)
        print(f"{result:7} {name}: {detail}", flush=True)
        if self.file:
            with self.file.open("a") as lines:
                print(json.dumps({"name": name, "result": result, "detail": detail}), file=lines)

    def judge(self, name: str, met: bool, detail: str) -> None:
        self.add(name, PASSED if met else FAILED, detail)

    def exit_status(self) -> int:
        return 1 if FAILED in self.results else 0 if PASSED in self.results else NOTHING_RAN
