"""The fixtures of the tests that run the program."""

import os
from pathlib import Path

import days
import pytest
from harness import CLICK_JOB, Job, click_rows, write_csv


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def job(tmp_path):
    """A small click job. Whatever it started is ended with the test."""
    write_csv(tmp_path / "train.csv", click_rows(10007))
    write_csv(tmp_path / "test.csv", click_rows(2000, seed=2))
    (tmp_path / "job.yaml").write_text(CLICK_JOB)
    processes = []
    yield Job(tmp_path / "job.yaml", tmp_path / "out", processes)
    for process in processes:
        process.kill()
        process.wait()
        for pipe in filter(None, [process.stdout, process.stderr]):
            pipe.close()


@pytest.fixture
def public_data():
    if "OARLOCK_TEST_DATA" not in os.environ:
        pytest.skip("OARLOCK_TEST_DATA is not set")
    return Path(os.environ["OARLOCK_TEST_DATA"])


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The first table rows of `fm`'s job."""
    import small_fm  # It needs numpy, which the GPU bundle lacks.

    return small_fm.first_rows(tmp_path_factory.mktemp("first"))


@pytest.fixture
def fm(tmp_path):
    import small_fm

    return small_fm.write_job(tmp_path)


@pytest.fixture
def week(job):
    """A job over seven days, in order."""
    return days.write_week(job)
