"""The CronJob of deploy/daily.yaml, on a real control plane."""

import datetime
import subprocess

import days
from control_plane import JOBS, NAMESPACE, api
from harness import PATIENCE_SECONDS, ROOT, oarlock, wait_for, write_csv
from test_kubernetes import cluster, job, node  # noqa: F401


def kubectl(*arguments, text=None):
    command = ["kubectl", "--namespace", NAMESPACE, *arguments]
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr


def run_a_night(name):
    kubectl("create", "job", name, "--from=cronjob/oarlock-daily")

    def end():
        conditions = api(f"{JOBS}/{name}")["status"].get("conditions", [])
        return {each["type"] for each in conditions} & {"Complete", "Failed"}

    return wait_for(end)


def test_a_night_ships_a_good_model_and_holds_back_a_bad_one(job, node):  # noqa: F811
    volume = job.file.parent
    job.file.write_text(days.DAILY_JOB + "optimizer: {dense: {lr: 0.02}}\n")
    today = datetime.datetime.now(datetime.UTC).date()
    # Today's too, in case the test runs at midnight.
    dates = [today - datetime.timedelta(days=back) for back in (3, 2, 1, 0)]
    for day, date in enumerate(dates):
        for folder, seed in (("logs", day), ("holdout", 9)):
            (volume / folder / str(date)).mkdir(parents=True)
            write_csv(volume / folder / str(date) / "rows.csv", days.rows_of(seed))
    manifest = (ROOT / "deploy/daily.yaml").read_text().replace("oarlock:latest", "oarlock:test")
    manifest = manifest.replace("value: country", "value: tags")
    try:
        kubectl("apply", "-f", "-", text=manifest.replace("2026-01-01", str(dates[1])))
        assert run_a_night("first") == {"Complete"}
        shipped = days.digest_of(volume / "run")
        assert shipped in oarlock("inspect", volume / "model").stdout

        flipped = [f"{1 - int(line[0])}{line[1:]}" for line in days.rows_of(0, 9000)]
        write_csv(volume / "logs" / str(dates[0]) / "rows.csv", flipped)
        kubectl("apply", "-f", "-", text=manifest.replace("2026-01-01", str(dates[0])))
        assert run_a_night("stopped") == {"Failed"}
        ended = [each for name, each in node.containers.items() if name.startswith("stopped")]
        assert [each.process.returncode for each in ended] == [4]
        assert days.digest_of(volume / "run") == shipped

        accepted = f"  accept: {dates[0]}\n  order:"
        job.file.write_text(job.file.read_text().replace("  order:", accepted))
        assert run_a_night("second") == {"Failed"}
        ended = [each for name, each in node.containers.items() if name.startswith("second")]
        assert [each.process.returncode for each in ended] == [3]
        assert days.digest_of(volume / "run") != shipped
        assert shipped in oarlock("inspect", volume / "model").stdout
    finally:
        kubectl("delete", "cronjob,job", "--all", "--cascade=foreground")
