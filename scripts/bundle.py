"""Pack the program, its tests and the GPU benchmark into one relocatable archive.

The archive is laid out like a built checkout, so that scripts and tests find their files in the
same places. It holds every shared library but glibc's and NVIDIA's, which must match the host.
It has no Parquet reader, as Arrow would take it past its size limit. If OARLOCK_TEST_DATA is
set, the public data sets that scripts/gpu-check trains on come along, with their terms of use.
"""

import argparse
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import elf
import icu_data
from gpu_host import BUNDLED_DATA, DATA_SETS

ROOT = Path(__file__).resolve().parents[1]
NAME = "oarlock-bundle"
LIMIT_MIB = 50
PROGRAMS = ["bin/oarlock", "bin/oarlock_tests"]
MODULES = ["lib/liboarlock_cuda.so", "lib/liboarlock_cuda_emulated.so"]
SEARCH_PATH = "$ORIGIN/../lib"
SOURCES = [
    "bench/*.py",
    "examples/quickstart/*",
    "pyproject.toml",
    "scripts/elf.py",
    "scripts/gpu*",
    "tests/cli/**/*",
]
# These need a checkout, the C library, or Arrow.
LEFT_OUT = {
    "c_api.py",
    "results.py",
    "test_bundle.py",
    "test_c_api.py",
    "test_c_recipes.py",
    "test_embeddings.py",
    "test_gpu_bench.py",
    "test_gpu_check.py",
    "test_install.py",
    "test_nvidia_libraries.py",
    "test_parquet.py",
    "test_scoring.py",
}


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def check_build(build: Path) -> None:
    for name in PROGRAMS + MODULES:
        if not (build / name).exists():
            sys.exit(f"{build / name} was not built. Run scripts/build all, with the CUDA toolkit.")
    for name in PROGRAMS:
        paths = ":".join(elf.dynamic_strings(build / name, "RPATH")).split(":")
        if paths[0] != SEARCH_PATH:
            sys.exit(f"The DT_RPATH of {build / name} must start with {SEARCH_PATH}, not {paths}.")


def libraries_of(file: Path) -> dict[str, Path]:
    """Less glibc's, NVIDIA's, and those that only NVIDIA's need."""
    places = elf.located(file, os.environ)
    found: dict[str, Path] = {}
    pending = [file]
    while pending:
        user = pending.pop()
        for name in elf.dynamic_strings(user, "NEEDED"):
            if name in found or elf.GLIBC.match(name) or elf.NVIDIA.match(name):
                continue
            if (place := places.get(name)) is None:
                sys.exit(f"{user} needs {name}, which the loader does not find.")
            found[name] = place
            pending.append(place)
    return found


def copy_binaries(build: Path, target: Path) -> list[Path]:
    files = {name: build / name for name in PROGRAMS + MODULES}
    for file in list(files.values()):
        files |= {f"lib/{name}": place for name, place in libraries_of(file).items()}
    for name, file in files.items():
        copy(file, target / name)
        if name not in PROGRAMS:
            elf.drop_search_path(target / name)
    # The names of its functions would take the room of the data sets.
    subprocess.run(["strip", target / "bin/oarlock_tests"], check=True)
    for library in target.glob("lib/libicudata.so.*"):
        icu_data.drop_locales(library)
    return [target / name for name in files]


def copy_package(name: str, venv: Path, target: Path, required: bool = True) -> None:
    """With its dependencies. Those for other Pythons or systems come too, if they are installed."""
    sites = [str(path) for path in venv.glob("lib/*/site-packages")]
    package = next(iter(importlib.metadata.distributions(name=name, path=sites)), None)
    if package is None:
        if required:
            sys.exit(f"{name} is not in {venv}. Run scripts/setup test.")
        return
    for file in package.files or []:
        # Compiled files suit only one Python.
        if file.parts[0] != ".." and file.suffix not in (".pyc", ".so"):
            copy(Path(file.locate()), target / file)
    for requirement in package.requires or []:
        if "extra ==" not in requirement:
            needed = re.split(r"[^\w.-]", requirement)[0]
            copy_package(needed, venv, target, required=";" not in requirement)


def copy_sources(target: Path) -> None:
    for pattern in SOURCES:
        for file in ROOT.glob(pattern):
            if file.is_file() and file.suffix != ".pyc" and file.name not in LEFT_OUT:
                copy(file, target / file.relative_to(ROOT))


def copy_public_data(target: Path) -> None:
    folder = os.environ.get("OARLOCK_TEST_DATA")
    for name in DATA_SETS:
        if not folder or not Path(folder, name, "job.yaml").exists():
            reason = (
                f"{folder} has no {name}/job.yaml" if folder else "OARLOCK_TEST_DATA is not set"
            )
            print(f"The bundle lacks the data set {name}: {reason}.", file=sys.stderr)
            continue
        for file in Path(folder, name).iterdir():
            if file.is_file():
                copy(file, target / name / file.name)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack(build: Path, out: Path, scratch: Path) -> None:
    tree, archive = scratch / NAME, scratch / "archive"
    glibc = ".".join(map(str, max(map(elf.least_glibc, copy_binaries(build, tree / "build")))))
    (tree / "build/bundle.json").write_text(json.dumps({"least_glibc": glibc}) + "\n")
    copy_package("pytest", build / "venv", tree / "build/python")
    copy_sources(tree)
    copy_public_data(tree / "build" / BUNDLED_DATA)
    # Slim hosts have gzip, but often no xz or zstd.
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(tree, NAME, filter=without_owner)
    size_mib = archive.stat().st_size / 2**20
    if size_mib >= LIMIT_MIB:
        sys.exit(f"The bundle must be under {LIMIT_MIB} MiB, but would be {size_mib:.1f} MiB.")
    copy(archive, out)
    print(f"{out}: {size_mib:.1f} MiB, for hosts with glibc {glibc} or newer")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bundle", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / f"build/{NAME}.tar.gz", metavar="FILE")
    parser.add_argument(
        "--build", type=Path, metavar="DIR", help="a finished build, to pack without building"
    )
    args = parser.parse_args()
    if args.build is None:
        for script, *arguments in (["setup", "build", "test"], ["build", "all"]):
            if subprocess.run([ROOT / "scripts" / script, *arguments]).returncode != 0:
                sys.exit(f"scripts/{script} failed.")
    build = (args.build or ROOT / "build").resolve()
    check_build(build)
    with tempfile.TemporaryDirectory() as scratch:
        pack(build, args.out, Path(scratch))


if __name__ == "__main__":
    main()
