"""That predictors and executors leave the calling thread with the GPU that it had."""

import os
import subprocess

import oarlock as ol
import pytest
from small_models import python_command

# It runs in a process of its own, as a back end is never unloaded.
CALLER = """
import ctypes, os, sys
import numpy as np
import oarlock as ol

emulator, own_gpu = ctypes.CDLL(os.environ["OARLOCK_CUDA_MODULE"]), int(sys.argv[2])
emulator.OarlockEmulatorBind(own_gpu)
model = ol.Model()
doubled = model.input("x", (-1, 3)) * 2
program, feeds = model.main.prune([doubled]), {"x": np.ones((2, 3), np.float32)}
if sys.argv[1] == "predictor":
    user = ol.Predictor(program=program, scope=ol.Scope(), device="cuda")
    arguments = [feeds]
else:
    user = ol.Executor("cuda")
    arguments = [model.main, feeds, doubled]
print(emulator.OarlockEmulatorBound())
assert user.run(*arguments)[0].sum() == 12
print(emulator.OarlockEmulatorBound())
del user
print(emulator.OarlockEmulatorBound())
"""
NO_GPU = -1


@pytest.mark.parametrize("own_gpu", [1, NO_GPU])
@pytest.mark.parametrize("user", ["predictor", "executor"])
def test_opening_running_and_closing_keep_the_current_gpu(user, own_gpu, monkeypatch):
    back_end = ol.paths.LIBRARIES / "liboarlock_cuda_emulated.so"
    if not back_end.exists():
        pytest.skip("the CUDA back end was not built")
    monkeypatch.setenv("OARLOCK_CUDA_MODULE", os.fspath(back_end))
    seen = subprocess.check_output(**python_command("-c", CALLER, user, own_gpu))
    assert seen.split() == [str(own_gpu)] * 3
