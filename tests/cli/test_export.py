import json
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import OARLOCK, Job, oarlock


def scores(model, rows, *flags):
    return [float(line) for line in oarlock("predict", model, rows, *flags).stdout.split()]


def export(job, name="model", *flags, status=0):
    out = job.out.parent / name
    done = oarlock("export", job.out, "--out", out, *flags, status=status)
    assert not list(out.parent.glob(".*partial*"))
    return out if status == 0 else done.stderr


def described(model):
    lines = oarlock("inspect", model, "--verify").stdout.splitlines()
    return dict(line.split(maxsplit=1) for line in lines)


@pytest.mark.parametrize("model", ["lr", "fm", "deepfm"])
def test_an_export_predicts_as_training_evaluated_and_needs_nothing_else(job, model):
    summary = job.train(pservers=2, model__type=model)
    rows = job.file.with_name("test.csv")
    expected = scores(job.out, rows)
    exported = export(job).rename(job.out.with_name("moved"))
    shutil.rmtree(job.out)
    assert scores(exported, rows) == expected
    assert scores(exported, rows, "--threads", 3) == expected
    metrics = json.loads(oarlock("eval", exported, rows, "--json").stdout)
    assert metrics["logloss"] == pytest.approx(summary["eval"]["logloss"], abs=1e-6)
    facts = described(exported)
    assert (facts["job"], facts["digest"]) == (str(job.out), summary["model_digest"])
    assert int(facts["step"]) == summary["steps"]
    assert f"{summary['table_rows']:,} rows" in facts["table"]


def test_shards_and_increments_merge_into_the_same_files(job):
    job.train(train__batch_size=10, train__max_steps=305)
    other = job.at("other")
    other.train(pservers=3, train__batch_size=10, train__max_steps=305, checkpoint__every_steps=5)
    assert "changes" in oarlock("inspect", other.out).stdout
    one, two = export(job, "one"), export(other, "two")
    assert described(one)["export"] == described(two)["export"]
    for file in one.iterdir():
        if file.name != "manifest":
            assert file.read_bytes() == (two / file.name).read_bytes(), file.name


def test_quantized_rows_are_smaller_and_predict_nearly_alike(job):
    job.train(model__embedding_dim=15)
    rows = job.file.with_name("test.csv")
    whole = export(job)
    sizes, ids = [(whole / "table0.values").stat().st_size - 64], {described(whole)["export"]}
    for encoding, error in [("fp16", 1e-3), ("int8", 1e-2)]:
        small = export(job, encoding, "--quantize", encoding)
        assert scores(small, rows) == pytest.approx(scores(whole, rows), abs=error)
        sizes.append((small / "table0.values").stat().st_size - 64)
        ids.add(described(small)["export"])
    assert [size * 64 / sizes[0] for size in sizes] == [64, 32, 20]
    assert len(ids) == 3


@pytest.mark.parametrize("name", ["movielens", "adult"])
def test_int8_rows_keep_the_auc_on_public_data(public_data, tmp_path, name):
    job = Job(public_data / name / "job.yaml", tmp_path / "out")
    auc = job.train()["eval"]["auc"]
    model = export(job, "model", "--quantize", "int8")
    quantized = json.loads(oarlock("eval", model, public_data / name / "test.csv", "--json").stdout)
    assert 0 < abs(quantized["auc"] - auc) < 0.001


def test_a_running_job_exports_while_it_prunes_its_checkpoints(job):
    job.start(pservers=2, checkpoint__every_steps=2, checkpoint__keep=1)
    steps = []
    for _ in range(5):
        job.await_status(lambda status: status["checkpoint_step"] > max(steps, default=0))
        model = export(job, "model", "--overwrite")
        steps.append(int(described(model)["step"].replace(",", "")))
        assert all(0 < score < 1 for score in scores(model, job.file.with_name("test.csv")))
    assert steps == sorted(set(steps))


def test_a_reader_gets_the_old_model_or_the_new_while_they_swap(job):
    jobs = [job, job.at("other")]
    for seed, each in enumerate(jobs):
        each.train(train__max_steps=2, train__seed=seed)
    ids = {described(export(each, "model", "--overwrite"))["export"] for each in jobs}
    with ThreadPoolExecutor(1) as pool:
        swaps = pool.submit(lambda: [export(each, "model", "--overwrite") for each in jobs * 50])
        while not swaps.done():
            assert oarlock("inspect", job.out.with_name("model")).stdout.split()[1] in ids
        swaps.result()


def test_an_untrained_checkpoint_exports(job):
    job.train(train__max_steps=0)
    rows = job.file.with_name("test.csv")
    named = job.at("out@0")
    assert scores(export(named), rows) == scores(job.out, rows)


def test_nothing_is_replaced_unasked_and_a_failure_leaves_the_old_model(job):
    job.train()
    before = described(export(job))
    assert "--overwrite" in export(job, status=2)
    for name in ("out", "train.csv"):
        assert "is no export" in export(job, name, "--overwrite", status=2)
    assert "is no export" in export(job, "train.csv", "--overwrite", "--format", "onnx", status=2)
    inside = export(job, "model/model.onnx", "--format", "onnx")
    export(job, "model/model.onnx", "--format", "onnx", "--overwrite")
    assert "'model.onnx'" in export(job, "model", "--overwrite", status=2)
    inside.unlink()
    job.train(train__epochs=2)
    done = subprocess.run(
        [OARLOCK, "export", job.out, "--out", job.out.with_name("model"), "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        restore_signals=False,  # So the write fails, as on a full disk.
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "cannot write" in done.stderr, done.stderr
    assert described(job.out.with_name("model")) == before
    assert described(export(job, "model", "--overwrite")) != before


def test_a_damaged_checkpoint_is_not_exported(job):
    job.train()
    part = max((job.out / "checkpoints/parts").glob("*tables*"), key=lambda p: p.stat().st_size)
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 1
    part.write_bytes(content)
    assert part.name in export(job, status=1)
    assert not job.out.with_name("model").exists()


def test_every_file_that_is_cut_gone_foreign_or_changed_is_noticed(job):
    job.train()
    other = job.at("other")
    other.train(train__seed=2)
    model, foreign = export(job), export(other, "foreign")
    rows = job.file.with_name("test.csv")
    for file in sorted(model.iterdir()):
        whole = file.read_bytes()
        is_table = file.name.startswith("table")
        file.write_bytes(whole[:-3])
        message = oarlock("predict", model, rows, status=1).stderr
        assert file.name in message
        if is_table or file.suffix == ".pdiparams":
            assert f"variable '{'embedding' if is_table else 'linear.weight'}'" in message
        file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
        assert file.name in oarlock("inspect", model, "--verify", status=1).stderr
        as_onnx = ["--format", "onnx", "--out", job.out.with_name("model.onnx")]
        assert file.name in oarlock("export", model, *as_onnx, status=1).stderr
        if file.name not in ("manifest", "model.pdmodel"):
            shutil.copy(foreign / file.name, file)
            assert "another export" in oarlock("predict", model, rows, status=1).stderr
            file.unlink()
            assert file.name in oarlock("predict", model, rows, status=1).stderr
        file.write_bytes(whole)
    assert scores(model, rows) == scores(job.out, rows)


def test_passes_are_listed_switched_off_and_dumped(job, tmp_path):
    job.train()
    model, rows = export(job), job.file.with_name("test.csv")
    names = [line.split()[0] for line in oarlock("passes").stdout.splitlines()]
    report = oarlock("passes", model, "--dump", tmp_path / "dots").stdout
    changed = [line.split()[0] for line in report.splitlines() if line.split()[1] == "changed"]
    assert changed[-4:] == ["fuse_embedding_pool", "fuse_dense", "fuse_fields", "plan_memory"]
    dumps = sorted((tmp_path / "dots").iterdir())
    assert [dump.stem[2:] for dump in dumps] == ["stored", *names]
    assert "fused_fields" in dumps[-1].read_text() and "fused" not in dumps[0].read_text()
    for name in names:
        assert name not in oarlock("passes", model, "--skip", name).stdout
        without = scores(model, rows, "--skip-pass", name)
        assert without == pytest.approx(scores(model, rows), abs=1e-6)


def test_what_is_no_job_or_model_is_refused(job, tmp_path):
    assert "holds no checkpoint" in export(job, status=2)
    assert "no model at" in oarlock("passes", tmp_path / "nothing", status=2).stderr


def test_an_export_of_format_1_still_opens():
    recorded = Path(__file__).with_name("recorded")
    expected = (recorded / "format2/predictions.txt").read_text().split()
    for name, error in [("export1", 1e-6), ("export1-fp16", 1e-4), ("export1-int8", 1e-3)]:
        oarlock("inspect", recorded / name, "--verify")
        got = scores(recorded / name, recorded / "format2/rows.csv")
        assert got == pytest.approx([float(number) for number in expected], abs=error)
