"""A folder may include only folders on the lines above its own."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LINES = [
    {"base", "proto"},
    {"framework"},
    {"kernels"},
    {"data", "models", "table", "metrics", "rpc"},
    {"checkpoint"},
    {"engine"},
    {"pserver", "master", "trainer", "inference"},
    {"launch"},
    {"cli", "capi", "python"},
]
NOT_PRODUCT = {"bench", "examples", "tests"}
SUFFIXES = {".h", ".cc", ".cu", ".cuh"}


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in SUFFIXES]


def test_includes_point_only_upwards():
    allowed = {"onnx"}  # Its messages are generated in the build folder.
    for line in LINES:
        for folder in line:
            for path in sources(folder):
                included = set(re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE))
                assert included <= allowed | {folder}, path
        allowed |= line


def test_every_folder_of_sources_is_on_a_line():
    folders = {path.name for path in ROOT.iterdir() if path.is_dir()}
    with_sources = {
        name for name in folders if not name.startswith(("build", ".")) and sources(name)
    }
    assert with_sources - NOT_PRODUCT == set().union(*LINES)


def test_only_the_cuda_back_end_includes_nvidias_headers():
    for folder in set().union(*LINES):
        for path in sources(folder):
            if path.parent.name not in ("cuda", "nccl"):
                assert not re.search(
                    r'#include (<(cu(?!rl/)|nccl)|".*/(cuda|nccl)/)', path.read_text()
                ), path


def test_role_logic_owns_no_thread():
    for folder in ("pserver", "master", "trainer"):
        for path in sources(folder):
            assert not re.search(r"std::(j?thread|async|chrono)|grpc", path.read_text()), path
