"""The peers of compare.py, each in its fastest setting, run in a scratch folder."""

import json
import math
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from runs import Run

Rivals = dict[str, Callable[[], Run]]

# The packages of each peer's Python.
PACKAGES = {
    "tf": "tensorflow-cpu and tf-keras",
    "torch": "torch",
    "paddle": "paddlepaddle 3.0.0",
    "torchrec": "torchrec and fbgemm-gpu-cpu",
    "vw": "vowpalwabbit",
}
# A peer's name, and then its Python, script and arguments.
DISTRIBUTED = {
    "TensorFlow parameter servers": ["tf", "bench_tf_ps.py", "--intra=1", "--steps-per-call=10"],
    "PyTorch DDP": ["torch", "bench_torch.py", "--mode=ddp"],
    "Paddle parameter servers": ["paddle", "bench_paddle.py"],
    "TorchRec, sharded": ["torchrec", "bench_torchrec.py", "--mode=sharded"],
}
ALONE = {
    "TensorFlow": ["tf", "bench_tf_ps.py", "--mode=single"],
    "PyTorch": ["torch", "bench_torch.py", "--mode=tuned"],
    "TorchRec": ["torchrec", "bench_torchrec.py", "--mode=single"],
}


class Scripts:
    """A peer whose Python is not in `pythons` is left out, and named."""

    def __init__(self, folder: Path, work: Path, pythons: Mapping[str, str]) -> None:
        self.work, self.pythons = work, pythons
        work.mkdir(parents=True, exist_ok=True)
        for script in [*folder.iterdir(), *Path(__file__).with_name("peers").iterdir()]:
            if script.is_file():
                shutil.copyfile(script, work / script.name)

    def run(self, python: str, *arguments: str) -> str:
        command = [self.pythons[python], *arguments]
        return subprocess.run(
            command, cwd=self.work, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def result(self, *command: str) -> Any:
        return json.loads(self.run(*command).splitlines()[-1])

    def has(self, python: str, name: str) -> bool:
        if python not in self.pythons:
            print(f"  not run: {name}, which needs --{python}-python")
        return python in self.pythons

    def trainers(self, commands: Mapping[str, list[str]], model: str) -> Rivals:
        def runner(command: list[str]) -> Callable[[], Run]:
            def run() -> Run:
                result = self.result(*command, f"--model={model}")
                return Run(result["samples_per_s"], result["auc"], result["startup_s"])

            return run

        return {name: runner(each) for name, each in commands.items() if self.has(each[0], name)}

    def products(self, blas: str, model: str) -> Rivals:
        """A step's matrix products and nothing else, on every core."""

        def run() -> Run:
            result = self.result("torch", "bench_limits.py", f"--blas={blas}")
            return Run(result["callers_2"][f"{model}_gemm_only_samples_per_s"], math.nan, 0)

        return {"the matrix products alone": run}

    def vowpal_wabbit(self, rows: int) -> Rivals:
        """Its script converts the text and finds the AUC, once. Python's start is not counted."""
        if not self.has("vw", "Vowpal Wabbit"):
            return {}
        kept = self.work / "vw.json"
        if not kept.exists():
            kept.write_text(json.dumps(self.result("vw", "bench_vw.py")))

        def seconds(text: str) -> float:
            start = time.perf_counter()
            learn = ["--quiet", "--loss_function=logistic", "-b", "22", "-d", text]
            self.run("vw", "-m", "vowpalwabbit", *learn)
            return time.perf_counter() - start

        def run() -> Run:
            start = min(seconds("/dev/null"), seconds("/dev/null"))
            rate = rows / (seconds("runs/vw/train") - start)
            return Run(rate, json.loads(kept.read_text())["auc"], start)

        return {"Vowpal Wabbit": run}
