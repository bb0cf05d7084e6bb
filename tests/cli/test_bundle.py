"""The bundle, unpacked somewhere else."""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from bare import NO_GPU, results, run
from harness import OARLOCK, ROOT

BUILD = Path(OARLOCK).resolve().parents[1]
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|nss_\w+))\.so")
NVIDIA = re.compile(r"lib(cuda|cublas|cudnn|nccl|nvidia|nvrtc|nvJitLink)")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    if not (BUILD / "lib/liboarlock_cuda.so").exists():
        pytest.skip("the CUDA back end was not built")
    file = tmp_path_factory.mktemp("packed") / "bundle.tar.gz"
    data = tmp_path_factory.mktemp("data")
    for name in ("movielens/job.yaml", "movielens/TERMS.txt", "other/job.yaml"):
        (data / name).parent.mkdir(exist_ok=True)
        (data / name).touch()
    # As large as the real data sets are once they are packed.
    (data / "movielens/train.csv").write_bytes(random.Random(1).randbytes(1200 << 10))
    command = [ROOT / "scripts/bundle", "--build", BUILD, "--out", file]
    assert "lacks the data set adult" in run(*command, OARLOCK_TEST_DATA=str(data)).stderr
    yield file
    file.unlink()


@pytest.fixture(scope="module")
def bundle(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked") / "some other folder"
    folder.mkdir()
    run("tar", "xf", archive, cwd=folder)
    yield folder / "oarlock-bundle"
    shutil.rmtree(folder)


def linked_copy(bundle, target):
    return shutil.copytree(bundle, target, copy_function=os.link)


def loaded_by(logs, *command, **options):
    """Every library that the loader started, in the command and in all its children."""
    logs.mkdir()
    run(*command, LD_DEBUG="libs", LD_DEBUG_OUTPUT=str(logs / "loader"), **options)
    text = "".join(log.read_text() for log in logs.iterdir())
    return {Path(path) for path in re.findall(r"calling init: (.+)", text)}


def strangers(libraries, bundle):
    return {
        path.name
        for path in libraries
        if not path.resolve().is_relative_to(bundle) and not GLIBC.match(path.name)
    }


def training(bundle, job, **options):
    return [bundle / "build/bin/oarlock", "train", *job.arguments(**options)]


def cuda_training(bundle, job):
    return [*training(bundle, job, threads=0, train__max_steps=3), "--device", "cuda"]


def emulation(bundle):
    return {"OARLOCK_CUDA_MODULE": str(bundle / "build/lib/liboarlock_cuda_emulated.so")}


def test_the_bundle_is_small_and_leaves_out_what_the_host_must_supply(archive, bundle):
    assert archive.stat().st_size < 50 * 2**20
    names = {path.name for path in (bundle / "build/lib").iterdir()}
    assert "liboarlock_cuda.so" in names
    assert not {name for name in names if GLIBC.match(name) or NVIDIA.match(name)}


def test_the_bundle_holds_the_data_that_the_check_needs_with_its_terms(bundle):
    data = bundle / "build/public-data"
    names = {str(path.relative_to(data)) for path in data.glob("*/*")}
    assert names == {"movielens/job.yaml", "movielens/TERMS.txt", "movielens/train.csv"}


def test_a_build_without_the_cuda_back_end_is_refused(tmp_path):
    (tmp_path / "bin").symlink_to(BUILD / "bin")
    out = tmp_path / "bundle.tar.gz"
    done = run(ROOT / "scripts/bundle", "--build", tmp_path, "--out", out, status=1)
    assert "liboarlock_cuda.so was not built" in done.stderr
    assert not out.exists()


def test_a_cluster_loads_only_the_bundles_libraries_and_glibc(bundle, job, tmp_path):
    libraries = loaded_by(tmp_path / "loader", *training(bundle, job, trainers=2, pservers=2))
    assert job.summary()["eval"]["auc"] > 0.7
    assert any(path.name.startswith("libgrpc") for path in libraries)
    assert not strangers(libraries, bundle)


def test_the_tests_load_only_the_bundles_libraries_and_glibc(bundle, tmp_path):
    command = [bundle / "build/bin/oarlock_tests", "--gtest_filter=Emulated/GpuCollective.*"]
    libraries = loaded_by(tmp_path / "loader", *command)
    assert "liboarlock_cuda_emulated.so" in {path.name for path in libraries}
    assert not strangers(libraries, bundle)


def test_text_is_read_as_ever_without_icus_locales(bundle):
    suites = ("Encoding", "Unicode", "ParseNumber")
    chosen = ":".join(f"{suite}.*" for suite in suites)
    report = run(bundle / "build/bin/oarlock_tests", f"--gtest_filter={chosen}").stdout
    assert all(f"OK ] {suite}." in report for suite in suites)


def test_the_cuda_back_end_adds_only_nvidias_libraries(bundle, job, tmp_path):
    if "libcudnn.so" not in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("the loader does not know where NVIDIA's libraries are")
    # Unless it is named, the back end is not loaded on a host with no driver.
    named = {"OARLOCK_CUDA_MODULE": str(bundle / "build/lib/liboarlock_cuda.so"), **NO_GPU}
    libraries = loaded_by(tmp_path / "loader", *cuda_training(bundle, job), status=2, **named)
    assert "liboarlock_cuda.so" in {path.name for path in libraries}
    assert not {name for name in strangers(libraries, bundle) if not NVIDIA.match(name)}


def test_a_library_that_the_bundle_lacks_is_noticed(bundle, tmp_path):
    damaged = linked_copy(bundle, tmp_path / "damaged")
    (damaged / "build/lib/libz.so.1").unlink()
    libraries = loaded_by(tmp_path / "loader", damaged / "build/bin/oarlock", "--version")
    assert strangers(libraries, damaged) == {"libz.so.1"}


def bare_system(root, bundle):
    """Puts glibc and the bundle in `root`, and returns the words that run a command inside it."""
    for folder in ("proc", "dev", "tmp"):
        (root / folder).mkdir()
    linked_copy(bundle, root / "bundle")
    listing = (
        run("ldd", OARLOCK).stdout + run("ldd", BUILD / "lib/liboarlock_cuda_emulated.so").stdout
    )
    for path in map(Path, set(re.findall(r"(/\S+) \(0x", listing))):
        if GLIBC.match(path.name):
            (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path.relative_to("/"))
    # The mounts are private to the command, and go when it ends.
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    script = 'for f in proc dev; do mount --rbind /$f "$0/$f" || exit; done; PATH=$PATH:/usr/sbin '
    words = [*unshare, "sh", "-c", script + 'exec chroot "$0" "$@"', root]
    loader = re.findall(r"/\S*ld-linux\S*", listing)[0]
    trial = subprocess.run([*words, loader, "--version"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"a private root is not permitted: {trial.stderr.strip()}")
    return words


def test_the_bundle_trains_on_a_system_that_has_only_glibc(bundle, job, tmp_path):
    inside = bare_system(tmp_path, bundle)
    moved = Path("/bundle")
    job_inside = type(job)(Path("/job.yaml"), Path("/out"))
    run(*inside, *training(moved, job_inside, trainers=2, pservers=2), HOME="/tmp")
    assert job.summary()["eval"]["auc"] > 0.7
    run(*inside, *cuda_training(moved, job_inside.at("gpu")), HOME="/tmp", **emulation(moved))
    assert job.at("gpu").summary()["steps"] == 3


def test_with_no_gpu_all_is_skipped_and_nothing_passes(bundle, tmp_path):
    # The emulated back end must not stand in, even if the environment asks for it.
    variables = NO_GPU | emulation(bundle)
    command = [bundle / "scripts/gpu-check", "--logs", "the logs"]
    table = run(*command, status=77, cwd=tmp_path, **variables).stdout
    rows = results(table)
    suites = {"Cuda/GpuOps", "Cuda/GpuReplica", "Cuda/GpuCollective"}
    assert rows.keys() >= suites | {"test_gpu.py", "benchmark", "memcheck Cuda/GpuOps"}
    assert {result for each in rows.values() for result, _ in each} == {"skipped"}
    assert "passed" not in table
    assert "has no adult/job.yaml" in rows["adult"][0][1]
    assert rows["movielens"][0][1].startswith("1 of 1 tests: ")
    assert "SKIPPED" in (tmp_path / "the logs/Cuda-GpuOps.log").read_text()


def test_a_host_with_an_older_glibc_is_told_so(bundle, tmp_path):
    record = linked_copy(bundle, tmp_path / "newer") / "build/bundle.json"
    least = json.loads(record.read_text())["least_glibc"]
    assert f"GLIBC_{least}".encode() in b"".join(
        path.read_bytes() for path in [*bundle.glob("build/bin/*"), *bundle.glob("build/lib/*")]
    )
    record.unlink()
    record.write_text('{"least_glibc": "2.100"}')
    done = run(tmp_path / "newer/scripts/gpu-check", status=1)
    assert "needs glibc 2.100 or newer, and this host has 2." in done.stderr
