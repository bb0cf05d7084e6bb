"""A folder may include only folders on the lines above its own."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LINES = [
    {"base", "proto"},
    {"framework", "settings"},
    {"kernels"},
    {"data", "models", "table", "metrics", "rpc"},
    {"checkpoint", "interop/paddle"},
    {"job"},
    {"engine/plan", "init"},
    {"engine/restore"},
    {"engine/step", "pserver"},
    {"tuning"},
    {"engine/gpu", "master", "trainer"},
    {"inference"},
    {"runtime", "interop/onnx", "insight"},
    {"preflight", "report"},
    {"launch"},
    {"cli", "capi", "python"},
]
DATA_LINES = [{"formats"}, {"files"}, {"features", "results"}, {"guesses", "order"}]
NOT_PRODUCT = {"bench", "examples", "tests"}
SUFFIXES = {".h", ".cc", ".cu", ".cuh"}


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in SUFFIXES]


def test_includes_point_only_upwards():
    allowed = {"onnx"}  # Its messages are generated in the build folder.
    for line in LINES:
        for folder in line:
            for path in sources(folder):
                for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
                    assert any(map(Path(header).is_relative_to, allowed | {folder})), (path, header)
        allowed |= line


def test_includes_within_data_point_only_upwards():
    allowed = {"batch.h"}
    for line in DATA_LINES:
        for folder in line:
            for path in sources(f"data/{folder}"):
                parts = re.findall(r'^#include "data/([^/"]+)', path.read_text(), re.MULTILINE)
                assert set(parts) <= allowed | {folder}, path
        allowed |= line
    assert {path.name for path in (ROOT / "data").iterdir()} == allowed


def test_only_their_table_includes_the_formats():
    names = [path.name for path in (ROOT / "data/formats").iterdir() if path.is_dir()]
    for folder in set().union(*LINES):
        for path in sources(folder):
            text = path.read_text()
            included = [name for name in names if f'"data/formats/{name}/{name}.h"' in text]
            if path.name == "format_table.cc":
                assert included == names
            else:
                assert included in ([], [path.stem]), path


def test_every_source_is_in_a_folder_on_a_line():
    listed = {path for folder in set().union(*LINES) for path in sources(folder)}
    for folder in ROOT.iterdir():
        if folder.name not in NOT_PRODUCT and not folder.name.startswith(("build", ".")):
            assert set(sources(folder.name)) <= listed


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
