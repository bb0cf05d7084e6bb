"""Run clang-tidy on every C++ source of the build, skipping those that passed as they are now.

A pass is remembered by a hash of the tool, its settings, the compile command, and the content of
the source and of every header that the compiler read for it. So the build must be up to date.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
OWN = BUILD / "tidy"
# From this release on it passes over system headers, which makes it three times as fast.
TIDY = "clang-tidy-22"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oarlock-lint"


def output(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def content_hash(path: str) -> bytes:
    return hashlib.sha256((BUILD / path).read_bytes()).digest()


def files_read() -> dict[Path, list[str]]:
    """For each source, from the build's own records; the source comes first."""
    records = (record.splitlines() for record in output("ninja", "-t", "deps").split("\n\n"))
    lists = (
        [line.strip() for line in record[1:]]
        for record in records
        if len(record) > 1 and "/oarlock_cuda.dir/" not in record[0]
    )
    return {(BUILD / paths[0]).resolve(): paths for paths in lists}


def check(source: Path, recipe: str, inputs: list[str]) -> bool:
    key = hashlib.sha256(recipe.replace(str(ROOT), "").encode())
    settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    for path in inputs + [str(file) for file in settings if file.exists()]:
        key.update(content_hash(path))
    passed = CACHE / key.hexdigest()
    if passed.exists():
        return True
    done = subprocess.run([TIDY, "--quiet", "-p", OWN, source], capture_output=True, text=True)
    if done.returncode == 0:
        passed.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    version = output(TIDY, "--version")
    inputs = files_read()
    # The CUDA kernels are checked as the tests compile them, for the host.
    entries = [
        entry
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if " -x cu " not in entry["command"] and not Path(entry["file"]).is_relative_to(BUILD)
    ]
    OWN.mkdir(exist_ok=True)
    (OWN / "compile_commands.json").write_text(json.dumps(entries))
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(lambda path: check(path, version + commands[path], inputs[path]), commands)
        )
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
