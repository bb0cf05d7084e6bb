"""The C++ tests, in shards, so that one scheduler spreads them and the others over the cores."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
OARLOCK = Path(os.environ.get("OARLOCK_BINARY", ROOT / "build/bin/oarlock"))
SHARDS = 16


@pytest.mark.parametrize("shard", range(SHARDS))
def test_shard(shard):
    sharding = {"GTEST_TOTAL_SHARDS": str(SHARDS), "GTEST_SHARD_INDEX": str(shard)}
    command = [OARLOCK.with_name("oarlock_tests"), "--gtest_brief=1"]
    done = subprocess.run(command, env=os.environ | sharding, cwd=ROOT)
    assert done.returncode == 0, "see the captured output"
