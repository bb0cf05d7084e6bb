"""Marks for tests that only some builds can run."""

import re

import pytest
from c_api import BUILD

needs_c_library = pytest.mark.skipif(
    re.search(r"^OARLOCK_SANITIZE:\w+=.", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    is not None,
    reason="a build with sanitizers has no C library",
)
