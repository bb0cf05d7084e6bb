"""The Debian package, installed by dpkg in a view of this machine that has no checkout."""

import json
import subprocess

import pyarrow.parquet
from harness import ROOT

# The changes to the system go to an overlay, which ends with the shell.
INSTALL_AND_TRAIN = """
for top in usr var; do
  mkdir "$top" "$top-work"
  mount -t overlay overlay -o "lowerdir=/$top,upperdir=$top,workdir=$top-work" "/$top"
done
mount -t tmpfs tmpfs "$1"
dpkg -i oarlock_*.deb
export PATH=/usr/bin
/usr/share/oarlock/quickstart/make_log.py quick
cp /usr/share/oarlock/quickstart/job.yaml quick
oarlock train quick/job.yaml --out run --trainers 2 --pservers 2
oarlock init rows.parquet --label y
! AWS_ENDPOINT_URL=none://store oarlock status s3://bucket/run
test -f /usr/share/oarlock/chart/Chart.yaml
"""


def test_the_package_trains_the_quick_start_job(tmp_path):
    subprocess.run([ROOT / "scripts/package", tmp_path], check=True)
    pyarrow.parquet.write_table(
        pyarrow.table({"y": [0, 1] * 50, "a": list("abcd") * 25}), tmp_path / "rows.parquet"
    )
    command = ["unshare", "--mount", "bash", "-ec", INSTALL_AND_TRAIN, "bash", ROOT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads((tmp_path / "run/summary.json").read_text())["eval"]["auc"] > 0.7
    assert "Unsupported protocol" in done.stderr  # The S3 client has loaded.
    (package,) = tmp_path.glob("oarlock_*.deb")
    needs = subprocess.run(
        ["dpkg-deb", "-f", package, "Depends"], capture_output=True, text=True
    ).stdout
    assert all(name in needs for name in ("libgrpc++", "libdnnl", "libcurl", "libgloo")), needs
