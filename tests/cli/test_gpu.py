"""Whole jobs on GPUs: real ones where there are any, and emulated ones."""

import functools
import json
import os
import signal
import struct
import subprocess
from pathlib import Path

import everything_on
import model_parity
import pytest
import torch_parity
import yaml
from harness import OARLOCK, Job, oarlock, pids, stored_values, wait_for

MODULES = Path(OARLOCK).resolve().parents[1] / "lib"
CUDA = {"device": "cuda"}


def module(name):
    path = MODULES / f"liboarlock_{name}.so"
    if not path.exists():
        pytest.skip("the CUDA back end was not built")
    return path


@pytest.fixture
def emulated(monkeypatch):
    monkeypatch.setenv("OARLOCK_CUDA_MODULE", str(module("cuda_emulated")))
    monkeypatch.setenv("OARLOCK_EMULATED_GPUS", "4")


@functools.cache
def probe():
    command = [OARLOCK, "trainer", "--master=127.0.0.1:1", "--device=cuda", "--gpus-per-trainer=64"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu), "emulated"])
def gpus(request, job):
    """The number of GPUs."""
    if request.param == "emulated":
        request.getfixturevalue("emulated")
        return 4
    module("cuda")
    reason = probe()
    assert reason.returncode == 2
    assert "does not load" not in reason.stderr
    if "this machine has" not in reason.stderr:
        pytest.skip(reason.stderr.strip())
    return int(reason.stderr.split()[-2])


def trainer_log(job, index=0):
    return (job.out / f"logs/trainer-{index}.log").read_text()


def assert_close(job, other):
    ours, theirs = (sorted(stored_values(each.out)) for each in (job, other))
    assert [value[:3] for value in ours] == [value[:3] for value in theirs]
    weights = [[w for value in values for w in value.weights] for values in (ours, theirs)]
    assert weights[0] == pytest.approx(weights[1], abs=1e-4)


# With SGD, a difference in rounding stays as small as it is.
SHORT = {"train__max_steps": 30, "optimizer__dense": "{type: momentum, lr: 0.05}"}


def test_twenty_steps_match_pytorch(gpus, tmp_path):
    recorded = json.loads(torch_parity.RECORDED.read_text())
    (tmp_path / "parity").mkdir()
    job = torch_parity.write_job(tmp_path / "parity")
    for step in (1, torch_parity.STEPS):
        loss = job.train(train__max_steps=step, **CUDA)["last_loss"]
        assert loss == pytest.approx(recorded["losses"][step - 1], abs=1e-5)


@pytest.mark.parametrize("model", ["lr", "fm", "deepfm"])
def test_a_cluster_on_gpus_gives_the_cpus_model(gpus, job, model):
    cpu = job.at("cpu")
    expected = cpu.train(model__type=model, **SHORT)["eval"]
    got = job.train(trainers=2, pservers=2, model__type=model, **SHORT, **CUDA)["eval"]
    assert got == pytest.approx(expected, abs=1e-4)
    assert_close(job, cpu)
    assert ("NCCL, over 2 GPUs" if gpus > 1 else "through host memory") in trainer_log(job)


@pytest.mark.parametrize("name", model_parity.CASES)
def test_twenty_steps_of_each_model_match_pytorch(gpus, tmp_path, name):
    model_parity.assert_matches_pytorch(tmp_path, name, **CUDA)


def test_with_everything_on_a_gpu_gives_the_cpus_model(gpus, job):
    expected = job.at("cpu").train(**everything_on.SHORT)["eval"]
    got = job.train(trainers=2, pservers=1, **everything_on.SHORT, **CUDA)["eval"]
    assert got == pytest.approx(expected, abs=1e-4)
    assert_close(job, job.at("cpu"))


def test_two_runs_and_a_resume_give_the_same_bits(gpus, job):
    digest = job.at("first").train(**CUDA)["model_digest"]
    job.train(train__max_steps=37, **CUDA)
    assert job.train(pservers=2, **CUDA)["model_digest"] == digest


def test_exact_gives_the_same_bits_on_any_number_of_trainers(gpus, job):
    settings = {"train__exact": "true", "train__lanes": 5, **SHORT}
    digest = job.train(**settings, **CUDA)["model_digest"]
    assert job.at("three").train(trainers=3, **settings, **CUDA)["model_digest"] == digest
    job.at("cpu").train(**settings)
    assert_close(job, job.at("cpu"))


def test_one_async_trainer_gives_the_bits_of_sync(gpus, job):
    expected = job.at("sync").train(**SHORT, **CUDA)
    got = job.train(pservers=2, train__mode="async", **SHORT, **CUDA)
    assert (got["model_digest"], got["eval"]) == (expected["model_digest"], expected["eval"])


def test_a_checkpoint_moves_between_gpu_and_cpu(gpus, job):
    cpu = job.at("cpu")
    cpu.train(**SHORT)
    for steps, device in ((10, "cuda"), (20, "cpu"), (30, "cuda")):
        job.train(**SHORT | {"train__max_steps": steps}, device=device)
    assert_close(job, cpu)


def test_lower_precisions_learn_as_well_and_resume_on_a_cpu(gpus, job):
    results = {
        precision: job.at(precision).train(train__precision=precision, **CUDA)
        for precision in ("fp32", "tf32", "bf16")
    }
    for result in results.values():
        assert result["eval"]["auc"] == pytest.approx(results["fp32"]["eval"]["auc"], abs=0.003)
    assert results["bf16"]["model_digest"] != results["fp32"]["model_digest"]
    told = job.at("bf16").run(train__precision="bf16", train__epochs=2).stderr
    assert "the CPU computes in fp32" in told
    assert job.at("bf16").train(train__epochs=3)["rows_trained"] == 3 * 10007


@pytest.mark.parametrize(("name", "reference"), [("movielens", 0.7818), ("adult", 0.9017)])
def test_public_data_reaches_the_reference_auc(gpus, public_data, tmp_path, name, reference):
    job = Job(public_data / name / "job.yaml", tmp_path / "public")
    # As the reference has them.
    columns = yaml.safe_load(job.file.read_text())["data"].get("dense", [])
    dense = json.dumps([{"name": column, "transform": "log1p"} for column in columns])
    result = job.train(trainers=2, pservers=2, data__dense=dense, **CUDA)
    assert "self-check passed" in trainer_log(job, 1)
    assert result["eval"]["auc"] == pytest.approx(reference, abs=0.005)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "freeze"])
def test_a_lost_trainer_leaves_the_same_bits(gpus, job, fault):
    settings = {"trainers": 2, "pservers": 1, "recovery__silence_seconds": 3, **CUDA}
    launcher = job.start(checkpoint__every_steps=50, **settings)
    os.kill(pids(job.await_step(60))["trainer", 1], fault)
    wait_for(lambda: trainer_log(job).count("all-reduce: ") > 1)
    job.await_step(job.await_step(0)["step"] + 1)
    launcher.terminate()
    assert launcher.wait() == 143
    broken = job.summary()
    assert ("trainer", 1) in [(each["role"], each["index"]) for each in broken["recoveries"]]
    whole = job.at("whole").train(train__epochs=1000, train__max_steps=broken["steps"], **settings)
    assert broken["model_digest"] == whole["model_digest"]


class ByHand:
    """A job whose trainers are started one by one, on the first GPU."""

    def __init__(self, job, trainers, **settings):
        self.job = job
        arguments = job.arguments(trainers=trainers, threads=0, **settings)
        self.master = job.spawn("master", *arguments, stderr=subprocess.DEVNULL)
        self.address = wait_for(lambda: job.status().get("processes"))[0]["address"]

    def trainer(self, index, device="cuda", host=None):
        """NCCL takes trainers with different host ids for different machines."""
        variables = {"CUDA_VISIBLE_DEVICES": "0", "OARLOCK_EMULATED_GPUS": "1"}
        variables |= {"NCCL_HOSTID": host} if host else {}
        options = ["--master", self.address, "--index", index, "--device", device, "--threads", 1]
        with (self.job.out / f"trainer-{index}.txt").open("a") as log:
            return self.job.spawn("trainer", *options, stderr=log, env=os.environ | variables)

    def log(self, index=0):
        return (self.job.out / f"trainer-{index}.txt").read_text()


def first_log_by_hand(job, devices, hosts=(None, None)):
    run = ByHand(job, len(devices), **SHORT)
    trainers = [run.trainer(i, *each) for i, each in enumerate(zip(devices, hosts, strict=True))]
    assert [each.wait(120) for each in (*trainers, run.master)] == [0, 0, 0], run.log()
    job.at("cpu").train(**SHORT)
    assert_close(job, job.at("cpu"))
    return run.log()


def test_one_card_under_two_host_ids_is_two_nccl_ranks(gpus, job):
    assert "NCCL, over 2 GPUs" in first_log_by_hand(job, ["cuda", "cuda"], hosts="ab")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "freeze"])
def test_an_nccl_rank_lost_on_another_host_leaves_the_same_bits(gpus, job, fault):
    settings = {"train__epochs": 1000, "recovery__silence_seconds": 3}
    run = ByHand(job, 2, **settings)
    survivor, lost = run.trainer(0, host="a"), run.trainer(1, host="b")
    job.await_step(60)
    lost.send_signal(fault)
    wait_for(lambda: job.status()["state"] != "running")
    run.trainer(1, host="c")
    wait_for(lambda: run.log().count("NCCL, over 2 GPUs") > 1)
    job.await_step(job.await_step(0)["step"] + 1)
    run.master.terminate()
    assert run.master.wait() == 143
    assert survivor.wait() == 0
    lost.kill()
    broken = job.summary()
    assert ("trainer", 1) in [(each["role"], each["index"]) for each in broken["recoveries"]]
    whole = ByHand(job.at("whole"), 2, train__max_steps=broken["steps"], **settings)
    for index, host in enumerate("ab"):
        whole.trainer(index, host=host)
    assert whole.master.wait() == 0
    assert broken["model_digest"] == whole.job.summary()["model_digest"]


@pytest.mark.parametrize("other", ["cpu", "cuda"])
def test_trainers_without_a_gpu_each_sum_through_the_host(gpus, job, other):
    assert "through host memory" in first_log_by_hand(job, ["cuda", other])


@pytest.mark.parametrize("trainers", [1, 2])
def test_several_gpus_in_a_trainer(gpus, job, trainers):
    if gpus < 2 * trainers:
        pytest.skip(f"it needs {2 * trainers} GPUs")
    job.at("cpu").train(**SHORT)
    job.train(trainers=trainers, pservers=1, gpus_per_trainer=2, **SHORT, **CUDA)
    assert_close(job, job.at("cpu"))
    assert f"NCCL, over {2 * trainers} GPUs" in trainer_log(job)
    assert f"GPU {2 * trainers - 1}:" in trainer_log(job, trainers - 1)


def test_a_step_that_is_not_finite_names_its_rows(gpus, job):
    rates = {
        "optimizer__dense": "{type: sgd, lr: 1e30}",
        "optimizer__sparse": "{type: sgd, lr: 1e30}",
    }
    told = job.run(status=1, trainers=2, pservers=1, **rates, **CUDA).stderr
    assert "not finite for rows" in told


def test_a_wrong_kernel_stops_the_job_before_its_first_step(emulated, job, monkeypatch):
    settings = {"trainers": 2, "pservers": 1, **SHORT, **CUDA}
    monkeypatch.setenv("OARLOCK_EMULATED_PRODUCT_ERROR", "1")
    told = job.run(status=1, **settings).stderr
    assert "failed its self-check" in told
    assert "the first op that differs is fused_fields" in told
    assert job.summary()["steps"] == 0
    monkeypatch.delenv("OARLOCK_EMULATED_PRODUCT_ERROR")
    assert (
        job.train(**settings)["model_digest"] == job.at("whole").train(**settings)["model_digest"]
    )


def test_reading_threads_and_pservers_change_no_bit(gpus, job):
    settings = {"train__batch_size": 4096, **CUDA}
    digest = job.train(**settings)["model_digest"]
    assert job.at("many").train(threads=8, pservers=3, **settings)["model_digest"] == digest


def test_auto_says_that_it_took_a_gpu(gpus, job):
    assert "(cuda, GPU 0: " in job.run(device="auto", train__max_steps=1).stderr


@pytest.mark.parametrize("missing", ["gpu", "module"])
def test_without_a_gpu_auto_says_why_and_cuda_fails_at_once(emulated, job, monkeypatch, missing):
    if missing == "gpu":
        monkeypatch.setenv("OARLOCK_EMULATED_GPUS", "0")
    else:
        monkeypatch.setenv("OARLOCK_CUDA_MODULE", "/no/such.so")
    reason = job.run(status=2, trainers=2, **CUDA).stderr.split("--device cuda: ")[1].strip()
    assert not job.out.exists()
    assert reason in oarlock("trainer", "--master=127.0.0.1:1", "--device=cuda", status=2).stderr
    assert f"(cpu, 1 thread; no GPU: {reason})" in job.run(device="auto").stderr


def test_the_real_back_end_gives_its_reason_with_no_gpu_in_sight(job, monkeypatch):
    monkeypatch.setenv("OARLOCK_CUDA_MODULE", str(module("cuda")))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA" in job.run(status=2, **CUDA).stderr


def test_too_few_gpus(emulated, job):
    assert "this machine has 4 GPUs" in job.run(status=2, device="auto", gpus_per_trainer=5).stderr
    told = job.run(trainers=3, gpus_per_trainer=2, **SHORT, **CUDA).stderr
    assert "the trainers share 4 GPUs" in told
    job.at("cpu").train(**SHORT)
    assert_close(job, job.at("cpu"))


def test_running_out_of_gpu_memory_loses_nothing(emulated, job, monkeypatch):
    settings = {"train__batch_size": 10000, "model__hidden": "[2000]"}
    # The smaller card cannot hold even the self-check's 1,024 rows.
    for card_mib, wanted_mib in [(64, 8), (128, 77)]:
        monkeypatch.setenv("OARLOCK_EMULATED_BYTES", str(card_mib << 20))
        told = job.run(status=1, **settings, **CUDA).stderr
        assert f"out of memory: wanted {wanted_mib} MiB more" in told
        assert "Lower train.batch_size" in told
    assert job.train(**settings)["rows_trained"] == 10007


def test_the_back_end_holds_machine_code_for_sm_80_and_sm_90():
    library = module("cuda").read_bytes()
    magic, cubin = struct.pack("<IHH", 0xBA55ED50, 1, 16), 2
    fat_binaries, start = [], library.find(magic)
    while start >= 0:
        entry, cards = start + 16, set()
        end = entry + struct.unpack_from("<Q", library, start + 8)[0]
        while entry < end:
            kind, _, header, size = struct.unpack_from("<HHIQ", library, entry)
            cards |= set(struct.unpack_from("<I", library, entry + 28)) if kind == cubin else set()
            entry += header + size
        fat_binaries.append(cards)
        start = library.find(magic, end)
    assert fat_binaries
    assert all(cards >= {80, 90} for cards in fat_binaries)
