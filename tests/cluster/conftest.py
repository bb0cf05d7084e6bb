"""These tests make hosts and start servers, so only scripts/cluster-check runs them."""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

import hosts
from fixtures import job, own_cache  # noqa: F401

if "OARLOCK_OWN_NETWORK" not in os.environ:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def bridge():
    hosts.make_bridge()
