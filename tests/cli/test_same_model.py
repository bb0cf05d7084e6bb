"""How a job is laid out, stopped or broken does not change its model."""

import contextlib
import os
import resource
import signal

import pytest
from harness import PATIENCE_SECONDS, is_alive, oarlock, pids, wait_for

COMPARED = ("model_digest", "steps", "rows_trained", "table_rows")


def model(summary):
    return {key: summary[key] for key in COMPARED}


def unbroken(job, steps, trainers, **settings):
    options = {"trainers": trainers, "train__epochs": 100000, "train__max_steps": steps}
    return model(job.at("unbroken").train(**options, **settings))


@pytest.mark.parametrize(("trainers", "threads"), [(1, 1), (1, 3), (1, None), (3, 1)])
def test_the_number_of_pservers_changes_no_bit(job, trainers, threads):
    options = {
        "trainers": trainers,
        "threads": threads,
        "train__batch_size": 700,
        "train__epochs": 3,
    }
    first, *others = (job.at(f"on{count}").train(pservers=count, **options) for count in (0, 1, 3))
    assert [model(other) for other in others] == [model(first)] * 2
    assert job.train(train__seed=2, **options)["model_digest"] != first["model_digest"]


def test_the_number_of_trainers_changes_only_rounding(job):
    first, *others = (job.at(f"on{count}").train(trainers=count, pservers=2) for count in (1, 2, 3))
    for other in others:
        assert other["eval"]["auc"] == pytest.approx(first["eval"]["auc"], abs=0.001)
        assert other["last_loss"] == pytest.approx(first["last_loss"], abs=1e-4)
        assert (other["rows_trained"], other["table_rows"]) == (10007, first["table_rows"])


def test_line_ends_column_order_and_checkpoints_change_no_bit(job):
    plain = job.at("plain").train()
    path = job.file.with_name("train.csv")
    lines = [";".join(reversed(line.split(","))) for line in path.read_text().splitlines()]
    path.write_bytes("\r\n\r\n".join(lines).encode())
    other = job.train(
        checkpoint__every_steps=3, data__sparse='[{name: TAGS, split: "|"}, item, user]'
    )
    assert model(other) == model(plain)
    assert len(list(job.out.glob("checkpoints/manifest-*"))) == 3


@pytest.mark.parametrize(
    ("trainers", "pservers", "how"),
    [(1, 0, signal.SIGINT), (1, 1, signal.SIGTERM), (2, 2, signal.SIGTERM)],
)
def test_a_signal_saves_and_a_resume_on_other_pservers_gives_the_same_bits(
    job, trainers, pservers, how
):
    launcher = job.start(trainers=trainers, pservers=pservers)
    seen = job.await_step(1)
    launcher.send_signal(how)
    assert launcher.wait(PATIENCE_SECONDS) == 128 + how
    assert not any(map(is_alive, pids(seen).values()))
    stopped = job.summary()
    assert stopped["state"] == job.status()["state"] == "stopped"
    assert stopped["steps"] >= seen["step"]

    steps = stopped["steps"] + 130
    resumed = job.train(trainers=trainers, pservers=3, train__epochs=100000, train__max_steps=steps)
    assert model(resumed) == unbroken(job, steps, trainers)
    assert resumed["recoveries"] == []


@pytest.mark.parametrize(("trainers", "pservers"), [(1, 0), (2, 2)])
def test_killing_every_process_and_resuming_gives_the_same_bits(job, trainers, pservers):
    launcher = job.start(trainers=trainers, pservers=pservers, checkpoint__every_steps=37)
    seen = job.await_status(lambda status: status["checkpoint_step"] > 0)
    launcher.send_signal(signal.SIGSTOP)  # So that it restarts nothing.
    for pid in {*pids(seen).values(), launcher.pid}:
        os.kill(pid, signal.SIGKILL)
    launcher.wait()
    wait_for(lambda: not any(map(is_alive, pids(seen).values())))
    oarlock("inspect", job.out, "--verify")

    steps = job.status()["checkpoint_step"] + 130
    resumed = job.train(trainers=trainers, pservers=3, train__epochs=100000, train__max_steps=steps)
    assert model(resumed) == unbroken(job, steps, trainers)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("victim", [("trainer", 1), ("pserver", 0), ("master", 0)])
def test_a_dead_or_frozen_process_is_replaced(job, victim, how):
    launcher = job.start(
        trainers=2, pservers=2, checkpoint__every_steps=50, recovery__silence_seconds=2
    )
    seen = job.await_status(lambda status: status["checkpoint_step"] > 0)
    os.kill(pids(seen)[victim], how)
    back = job.await_status(lambda status: pids(status).get(victim) != pids(seen)[victim])
    job.await_step(back["step"] + 60)
    launcher.terminate()
    assert launcher.wait(PATIENCE_SECONDS) == 143
    summary = job.summary()
    assert victim in [(entry["role"], entry["index"]) for entry in summary["recoveries"]]
    assert model(summary) == unbroken(job, summary["steps"], trainers=2)
    assert not is_alive(pids(seen)[victim])


def test_no_process_outlives_a_killed_launcher(job):
    launcher = job.start(trainers=2, pservers=1)
    children = pids(job.await_step(1)).values()
    launcher.kill()
    wait_for(lambda: not any(map(is_alive, children)))
    assert job.status()["state"] == "stopped"


@pytest.mark.parametrize(("trainers", "pservers"), [(1, 0), (2, 1)])
def test_a_stop_that_reaches_every_process_many_times_still_saves(job, trainers, pservers):
    launcher = job.start(trainers=trainers, pservers=pservers)
    seen = job.await_step(1)
    (job.out / "rejected.tsv").unlink()
    handles = [os.pidfd_open(pid) for pid in {*pids(seen).values(), launcher.pid}]

    def signal_all():
        for handle in handles:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGTERM)
        return launcher.poll()

    assert wait_for(signal_all) == 143
    assert job.summary()["steps"] >= seen["step"]
    assert job.summary()["warnings"] == []
    for handle in handles:
        os.close(handle)


def test_a_stop_that_cannot_save_says_what_was_lost(job):
    launcher = job.start(trainers=2, pservers=1)
    victim = pids(job.await_step(1))["pserver", 0]
    launcher.send_signal(signal.SIGSTOP)  # So that the stop comes before any replacement.
    os.kill(victim, signal.SIGKILL)
    wait_for(lambda: job.status()["state"] == "recovering")
    launcher.terminate()
    launcher.send_signal(signal.SIGCONT)
    assert "warning: not saved" in launcher.communicate(timeout=PATIENCE_SECONDS)[1]
    assert (launcher.returncode, job.summary()["steps"]) == (143, 0)


@pytest.mark.parametrize("wire", ["fp32", "bf16"])
def test_the_transport_changes_no_bit(job, wire):
    models = []
    for transport, links in [("auto", "2 through shared memory, 0"), ("grpc", "memory, 2 over")]:
        own = job.at(transport)
        summary = own.train(trainers=3, pservers=2, tables__wire=wire, tables__transport=transport)
        models.append(model(summary))
        assert oarlock("logs", own.out).stdout.count(links) == 3
    assert models[0] == models[1]


def test_a_limit_on_file_sizes_sends_trainers_over_grpc(job):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))

    launcher = job.spawn("train", *job.arguments(pservers=1), preexec_fn=limit)
    assert launcher.wait(PATIENCE_SECONDS) == 0
    assert "0 through shared memory, 1 over gRPC" in oarlock("logs", job.out).stdout
