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
TIDY = "clang-tidy-19"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oarlock-lint"


def output(*command: str) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, stdout=subprocess.PIPE, text=True).stdout


@functools.cache
def content_hash(path: str) -> bytes:
    return hashlib.sha256((BUILD / path).read_bytes()).digest()


def files_read() -> dict[Path, list[str]]:
    """For each source, from the build's own records; the source comes first."""
    records = (record.splitlines()[1:] for record in output("ninja", "-t", "deps").split("\n\n"))
    lists = ([line.strip() for line in record] for record in records if record)
    return {(BUILD / paths[0]).resolve(): paths for paths in lists}


def check(source: Path, recipe: str, inputs: list[str]) -> bool:
    key = hashlib.sha256(recipe.replace(str(ROOT), "").encode())
    settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    for path in inputs + [str(file) for file in settings if file.exists()]:
        key.update(content_hash(path))
    passed = CACHE / key.hexdigest()
    if passed.exists():
        return True
    done = subprocess.run([TIDY, "--quiet", "-p", BUILD, source], capture_output=True, text=True)
    if done.returncode == 0:
        passed.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    CACHE.mkdir(parents=True, exist_ok=True)
    version = output(TIDY, "--version")
    inputs = files_read()
    commands = {
        Path(entry["file"]).resolve(): entry["command"]
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
    }
    sources = [path for path in commands if path.suffix == ".cc" and not path.is_relative_to(BUILD)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(lambda path: check(path, version + commands[path], inputs[path]), sources)
        )
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
