"""Bad input gets an error that names the cause, and nothing is lost."""

import os
import re

import pytest
from harness import PATIENCE_SECONDS, click_rows, oarlock, write_csv

LAYOUTS = [{"trainers": 1, "pservers": 0}, {"trainers": 2, "pservers": 2}]


def spoil(job, lines):
    """Breaks the given lines of the training file, whose header is line 1."""
    rows = click_rows(2000)
    for line in lines:
        rows[line - 2] = "1,=cmd\t\x00,a,b,c"
    return write_csv(job.file.with_name("train.csv"), rows)


def snapshot(job):
    return {path: path.read_bytes() for path in job.out.rglob("*") if path.is_file()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_bad_rows_are_listed_once_over_epochs_and_resumes(job, layout):
    lines = list(range(2, 2002, 125))
    path = spoil(job, lines)
    job.train(train__max_steps=9, **layout)
    done = job.run(train__epochs=3, **layout)
    assert "skipped 16 bad rows" in done.stderr
    assert (job.summary()["rows_rejected"], job.summary()["rows_trained"]) == (16, 3 * 1984)
    reason = r"column n: '=cmd\x09\x00' is not a finite number"
    assert sorted(job.rejected()) == sorted([str(path), str(line), reason] for line in lines)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("limit", ["3", "0.15%"])
def test_too_many_bad_rows_end_the_job_and_a_higher_limit_resumes_it(job, layout, limit):
    path = spoil(job, [10, 500, 900, 1999])
    error = job.run(status=2, data__max_bad_rows=limit, checkpoint__every_steps=2, **layout).stderr
    assert f"{path} has more than 3 bad rows" in error
    assert job.summary()["state"] == job.status()["state"] == "failed"
    assert job.train(data__max_bad_rows=4, **layout)["rows_trained"] == 1996
    assert len(job.rejected()) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data__train": "[train.csv, gone.csv]"}, "data.train: there is no file .*gone.csv"),
        ({"data__eval": "gone-*.csv"}, "data.eval: no file matches"),
        ({"train__epoch": 2}, "unknown key 'train.epoch'; the nearest is 'train.epochs'"),
        ({"data__sparse": "[user, itme]"}, "train.csv has no column 'itme'; the nearest is 'item'"),
        ({"data__eval": "job.yaml"}, "job.yaml has no column"),
        ({"model__type": "deepfn"}, "model.type must be one of dcn_v2, deepfm, din, dlrm, dnn,"),
        ({"trainers": 17}, "train.lanes is 16"),
        ({"trainers": 0}, "--trainers"),
    ],
)
def test_mistakes_are_found_before_anything_starts(job, options, message):
    assert re.search(message, job.run(status=2, pservers=2, **options).stderr)
    assert not job.out.exists()


@pytest.mark.parametrize(("rows", "message"), [([], "hold no rows"), (["x"] * 3, "every row of")])
def test_a_job_with_nothing_to_train_on_says_so(job, rows, message):
    write_csv(job.file.with_name("train.csv"), rows)
    assert message in job.run(status=2, trainers=2, pservers=1).stderr


def test_a_resume_takes_touched_files_and_refuses_new_ones(job):
    job.train(train__max_steps=20)
    extra = write_csv(job.file.with_name("train-new.csv"), click_rows(50))
    os.utime(job.file.with_name("train.csv"))
    changes = {"optimizer__dense__lr": 0.01, "optimizer__sparse__lr": 0.01, "checkpoint__keep": 1}
    assert f"did not begin with: {extra}" in job.run(status=2, train__epochs=2, **changes).stderr
    assert job.train(train__epochs=2, data__exclude=extra, **changes)["rows_trained"] == 2 * 10007


def test_a_changed_file_or_another_model_is_refused_and_nothing_is_touched(job):
    job.train(train__max_steps=20)
    before = snapshot(job)
    error = job.run(status=2, model__hidden="[16]", train__seed=2).stderr
    assert "model.hidden was [16, 8] and is [16]; train.seed was 1 and is 2" in error
    assert "data.sparse was" in job.run(status=2, data__sparse="[user]").stderr

    path = job.file.with_name("train.csv")
    text, times = path.read_text(), path.stat()
    path.write_text(text.replace("\n1,", "\n0,", 1))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert f"{path} has changed" in job.run(status=2, pservers=1).stderr
    path.write_text(text + "1,1,1,1,a\n")
    assert "it had 10,007 rows and has 10,008" in job.run(status=2).stderr
    path.rename(path.with_name("train-moved.csv"))
    assert "a file of the job is gone" in job.run(status=2).stderr
    assert snapshot(job) == before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_second_launch_on_a_live_job_is_refused(job, layout):
    launcher = job.start(**layout)
    assert "already running" in job.run(status=2).stderr
    job.await_step(job.await_step(1)["step"] + 1)
    launcher.terminate()
    assert launcher.wait(PATIENCE_SECONDS) == 143
    assert job.summary()["recoveries"] == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_step_that_is_not_finite_names_its_rows_and_is_not_applied(job, layout):
    # Step 1 gives the first row's keys huge vectors. Only line 34, in step 2, has both again.
    rows = [f"1,0,u{row},i{row},t{row}" for row in range(64)]
    rows[32] = "0,0,u0,i0,t"
    path = write_csv(job.file.with_name("train.csv"), rows)
    settings = {
        "model__type": "fm",
        "train__shuffle": "false",
        "train__batch_size": 32,
        "train__lanes": 2,
    }
    settings |= {"checkpoint__every_steps": 1, "optimizer__sparse__lr": 1e25, **layout}
    error = job.run(status=1, **settings).stderr
    assert (
        f"step 2 was not applied: the loss or a gradient is not finite for rows {path}:34." in error
    )
    oarlock("inspect", job.out, "--verify")
    one_step = job.at("one").train(train__max_steps=1, **settings)
    assert (job.summary()["state"], job.summary()["steps"]) == ("failed", 1)
    assert job.summary()["model_digest"] == one_step["model_digest"]


def test_a_damaged_checkpoint_is_named_and_never_trained_over(job):
    job.train(train__max_steps=20)
    (part,) = job.out.glob("checkpoints/parts/*step20-tables0")
    data = bytearray(part.read_bytes())
    data[len(data) // 2] ^= 1
    part.write_bytes(data)
    assert f"{part} is damaged" in oarlock("inspect", job.out, "--verify", status=1).stderr
    assert (
        f"{part} is damaged"
        in oarlock("predict", job.out, job.file.with_name("test.csv"), status=1).stderr
    )
    assert job.status()["checkpoint_step"] == 20
    assert f"{part} is damaged" in job.run(pservers=2).stderr
    assert job.summary()["model_digest"] == job.at("whole").train()["model_digest"]


def test_a_folder_may_hold_links_the_jobs_own_output_and_later_junk(job):
    folder = job.file.with_name("logs")
    folder.mkdir()
    (folder / "latest.csv").symlink_to(write_csv(folder / "day.csv", click_rows(300)))
    job.out = folder / "run"
    assert job.train(pservers=1, data__train="logs", data__eval="logs")["rows_trained"] == 300
    (folder / "a.csv.gz").write_bytes(b"\x1f\x8b")
    settings = {"data__train": "logs", "data__exclude": "logs/a.csv.gz", "train__epochs": 2}
    assert job.train(pservers=1, **settings)["rows_trained"] == 600


def test_labels_of_one_class_get_a_warning(job):
    assert "every row of this run had label 0" in job.run(data__positive="yes").stderr
    assert job.summary()["eval"]["auc"] is None


def test_a_diverged_model_is_an_error_and_no_column_of_nan(job):
    job.train(optimizer__sparse__lr=1e30, train__max_steps=1, data__eval="[]")
    done = oarlock("predict", job.out, job.file.with_name("train.csv"), status=1)
    assert "the model has diverged" in done.stderr
