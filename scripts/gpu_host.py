"""What this host offers the GPU check: cards, glibc, NVIDIA's libraries and tools, and data."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import elf
from gpu_stage import Stage

USUAL_TOOLKIT = Path("/usr/local/cuda")
DATA_SETS = ["movielens", "adult"]
BUNDLED_DATA = "public-data"


@dataclass(frozen=True)
class Cards:
    present: bool
    names: str
    driver: str = "unknown"


def find_cards(stage: Stage) -> Cards:
    # nvidia-smi ignores this variable, but programs obey it.
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Cards(False, "none: CUDA_VISIBLE_DEVICES hides any")
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    if not shutil.which("nvidia-smi"):
        return Cards(False, "none found: there is no nvidia-smi")
    ending = stage.run(query, os.environ)
    if ending.status is None:
        return Cards(True, f"unknown: nvidia-smi {ending.describe()}")
    lines = ending.output.strip().splitlines()
    if ending.status != 0 or not lines:
        return Cards(False, f"none found: nvidia-smi says {' '.join(lines[:1]) or 'nothing'}")
    counts = Counter(line.rpartition(", ")[0] for line in lines)
    names = ", ".join(f"{count} x {name}" for name, count in counts.items())
    return Cards(True, names, lines[0].rpartition(", ")[2])


def glibc_complaint(build: Path) -> str | None:
    record = build / "bundle.json"
    if not record.exists():
        return None
    least = json.loads(record.read_text())["least_glibc"]
    try:
        found = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
    except (OSError, ValueError, IndexError):
        return f"This bundle needs glibc {least} or newer, and this host has another C library."
    if [int(part) for part in found.split(".")] >= [int(part) for part in least.split(".")]:
        return None
    return (
        f"This bundle needs glibc {least} or newer, and this host has {found}."
        " Make the bundle on a system that is no newer than the host."
    )


def load_back_end(
    program: Path, module: Path, stage: Stage, environment: Mapping[str, str]
) -> tuple[list[Path], str | None]:
    """The libraries of NVIDIA's that the program takes, and its complaint if it misses one."""
    # With no card in sight, a trainer loads the back end and gives up before it calls its master.
    variables = {"OARLOCK_CUDA_MODULE": str(module), "CUDA_VISIBLE_DEVICES": "", "LD_DEBUG": "libs"}
    command = [str(program), "trainer", "--master=127.0.0.1:1", "--device=cuda"]
    output = stage.run(command, {**environment, **variables}).output
    started = map(Path, re.findall(r"calling init: (.+)", output))
    complaint = re.search(r"the CUDA back end does not load.*", output)
    libraries = [path for path in started if elf.NVIDIA.match(path.name)]
    return libraries, complaint[0] if complaint else None


def find_sanitizer() -> str | None:
    named = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    folders = [str(toolkit / "bin") for toolkit in [*named, USUAL_TOOLKIT]]
    return shutil.which("compute-sanitizer", path=":".join([*os.get_exec_path(), *folders]))


def find_public_data(build: Path) -> Path:
    """The folder that OARLOCK_TEST_DATA names, or else the bundle's."""
    return Path(os.environ.get("OARLOCK_TEST_DATA") or build / BUNDLED_DATA).resolve()
