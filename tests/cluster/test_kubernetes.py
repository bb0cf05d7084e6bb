"""The chart on a real control plane, under the restricted pod-security level."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from control_plane import JOBS, NAMESPACE, PODS, api, control_plane
from harness import OARLOCK, PATIENCE_SECONDS, ROOT, Job, oarlock, wait_for
from node import Node

USER, STEPS = 65532, 4000
FILES = {"train": "train.csv", "eval": "test.csv"}
EXACT = {"train__exact": "true", "train__epochs": 100000, "checkpoint__every_steps": 500}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, bridge):
    folder = tmp_path_factory.mktemp("kubernetes")
    install = ["cmake", "--install", Path(OARLOCK).parents[1], "--component", "program"]
    subprocess.run([*install, "--prefix", folder / "image"], check=True, capture_output=True)
    with control_plane(folder) as config, Node(folder, {"oarlock:test": folder / "image"}) as node:
        yield config, node


@pytest.fixture
def node(cluster, monkeypatch, tmp_path):
    config, node = cluster
    monkeypatch.setenv("KUBECONFIG", str(config))
    monkeypatch.setenv("HOME", str(tmp_path))
    yield node
    for release in helm("list", "--short").split():
        helm("uninstall", release, "--cascade=foreground", "--wait")
    wait_for(lambda: not node.running())


@pytest.fixture
def job(job, node, tmp_path):
    """Its files are on a volume, whose name would not survive a shell or Kubernetes's expansion."""
    volume = node.claims["data"] = tmp_path / """it's a "$(POD_IP)" volume"""
    volume.mkdir()
    for name in ("job.yaml", "train.csv", "test.csv"):
        (tmp_path / name).rename(volume / name)
    os.chown(volume, USER, USER)
    section = {
        "image": "oarlock:test",
        "namespace": NAMESPACE,
        "volumes": [{"mount": str(volume), "persistentVolumeClaim": {"claimName": "data"}}],
        "trainer": {"tolerations": [{"key": "gpu", "operator": "Exists"}]},
    }
    with (volume / "job.yaml").open("a") as file:
        print("cluster:", json.dumps(section), file=file)
    return Job(volume / "job.yaml", volume / "out", job.processes)


def helm(*arguments):
    command = ["helm", *map(str, arguments), "--namespace", NAMESPACE]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(job, *flags, status=0, **options):
    return oarlock("train", *job.arguments(**options), "--on", "k8s", *flags, status=status)


def container_of(node, place):
    found = [each for each in node.running() if each.pod["spec"]["hostname"].endswith(place)]
    return found[0] if found else None


def step_with(node, members):
    """0 unless the job runs with that many."""
    master = container_of(node, "master-0")
    page = master and master.get("/metrics")
    if not page or 'oarlock_state{state="running"} 1' not in page:
        return 0
    counts = re.findall(r"^oarlock_processes\{.*\} (\d+)", page, re.MULTILINE)
    is_whole = sum(map(int, counts)) == members == len(node.running()) - 1
    return is_whole * int(re.search(r"^oarlock_step (\d+)", page, re.MULTILINE)[1])


def advance(node, members):
    goal = wait_for(lambda: step_with(node, members)) + 50
    return wait_for(lambda: (step := step_with(node, members)) >= goal and step)


def conditions():
    """Of each Job, by role."""
    return {
        each["metadata"]["labels"]["app.kubernetes.io/component"]: {
            condition["type"] for condition in each["status"].get("conditions", [])
        }
        for each in api(JOBS)["items"]
    }


def await_the_end_of_every_pod(node):
    wait_for(lambda: all(kinds & {"Complete", "Failed"} for kinds in conditions().values()))
    assert not node.running()
    assert {pod["status"]["phase"] for pod in api(PODS)["items"]} <= {"Succeeded", "Failed"}


def test_with_a_pod_of_each_role_deleted_a_job_ends_with_the_local_model(job, node):
    settings = EXACT | {"train__max_steps": STEPS}
    expected = job.at("local").train(**settings)
    arguments = job.arguments(trainers=2, pservers=2, **settings)
    launcher = job.spawn("train", *arguments, "--on", "k8s", stdout=subprocess.PIPE, text=True)
    # The job waits for the replacement of each but the last, a trainer that leaves.
    graces = {"pserver-0": 60, "master-0": 60, "trainer-0": 0, "trainer-1": 60}
    for place, grace in graces.items():
        assert advance(node, members=4) < STEPS
        victim = container_of(node, place)
        assert victim.passes("livenessProbe") and victim.passes("readinessProbe")
        assert Path(f"/proc/{victim.pid}").stat().st_uid == USER
        api(f"{PODS}/{victim.pod['metadata']['name']}", "DELETE", {"gracePeriodSeconds": grace})
        assert victim.process.wait(PATIENCE_SECONDS) == (143 if grace else 137)
    printed = launcher.communicate(timeout=3 * PATIENCE_SECONDS)[0]
    assert launcher.returncode == 0 and f"finished: {STEPS:,} steps" in printed
    summary = job.summary()
    assert (summary["model_digest"], summary["eval"]) == (
        expected["model_digest"],
        expected["eval"],
    )
    # The pods that had time to leave cost no step.
    assert [(each["role"], each["index"]) for each in summary["recoveries"]] == [("trainer", 0)]
    await_the_end_of_every_pod(node)
    assert all("Complete" in kinds for kinds in conditions().values())
    assert expected["model_digest"] in json.dumps(api(PODS))


def test_a_detached_job_is_watched_scaled_stopped_and_resumed(job, node, monkeypatch, tmp_path):
    install(job, "--detach", "--log-format", "json", trainers=2, pservers=1, **EXACT)
    advance(node, members=3)
    assert "already running" in install(job, status=2, **EXACT).stderr
    budgets = api(f"/apis/policy/v1/namespaces/{NAMESPACE}/poddisruptionbudgets")["items"]
    assert [budget["status"]["disruptionsAllowed"] for budget in budgets] == [1, 1]

    status = json.loads(oarlock("status", job.out, "--json").stdout)
    assert status["state"] == "running" and len(status["processes"]) == 4
    lines = oarlock("logs", job.out, "trainer-1").stdout.splitlines()
    assert any("as trainer 1" in json.loads(line)["message"] for line in lines)
    assert "PRIVATE KEY" not in oarlock("logs", job.out).stdout + json.dumps(api(PODS))

    assert "train.lanes" in oarlock("scale", job.out, "--trainers", 17, status=2).stderr
    for trainers, pservers in [(3, 2), (1, 0)]:
        said = oarlock("scale", job.out, "--trainers", trainers, "--pservers", pservers).stdout
        assert re.fullmatch(f"running on {trainers} trainers? and {pservers} pservers?\n", said)
        advance(node, members=trainers + pservers)

    # Another machine knows only the folder's name and the namespace.
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path / "elsewhere"))
    where = [job.out, "--on", "k8s", "--namespace", NAMESPACE]
    assert oarlock("stop", *where).stdout.startswith("stopped at step")
    assert oarlock("wait", *where, status=130).stdout.startswith("stopped: ")
    await_the_end_of_every_pod(node)

    settings = EXACT | {"train__max_steps": job.summary()["steps"] + 100}
    install(job, trainers=2, pservers=1, **settings)
    assert "resuming from step" in oarlock("logs", job.out, "master").stdout
    assert job.summary()["model_digest"] == job.at("local").train(**settings)["model_digest"]
    await_the_end_of_every_pod(node)


def test_a_mistake_that_only_the_master_can_find_ends_every_pod(job, node):
    said = install(job, status=2, trainers=2, pservers=1, data__label="missing").stderr
    assert "'missing'" in said
    await_the_end_of_every_pod(node)
    assert "Failed" in conditions()["master"]
    assert json.loads(oarlock("status", job.out, "--json").stdout)["state"] == "failed"


def test_a_job_whose_master_finds_no_node_says_so_and_can_be_stopped_and_replaced(job, node):
    install(job, "--detach", cluster__master="{node_selector: {pool: absent}}")
    wait_for(lambda: "no node matches" in json.dumps(job.status()))
    assert oarlock("stop", job.out).stdout == "stopped\n"
    wait_for(lambda: not api(PODS)["items"])
    assert "finished: 101" in install(job).stdout

    helm("uninstall", *helm("list", "--short").split(), "--cascade=foreground", "--wait")
    assert job.status()["state"] == "finished"


def test_the_job_outlives_its_launcher(job, node):
    arguments = job.arguments(**EXACT)
    launcher = job.spawn("train", *arguments, "--on", "k8s", stderr=subprocess.PIPE, text=True)
    advance(node, members=1)
    launcher.send_signal(signal.SIGINT)
    assert "the job goes on" in launcher.communicate(timeout=PATIENCE_SECONDS)[1]
    advance(node, members=1)


def test_the_chart_installs_by_hand_and_commands_find_it(job, node, tmp_path):
    section = json.loads(job.file.read_text().partition("cluster:")[2])
    files = [f"data.{key}={job.file.with_name(name)}" for key, name in FILES.items()]
    values = tmp_path / "values.json"
    values.write_text(json.dumps(section | {"out": str(job.out), "set": files}))
    text = tmp_path / "job.yaml"
    text.write_bytes(job.file.read_bytes())
    helm("install", "clicks", ROOT / "deploy/chart", "-f", values, "--set-file", f"job={text}")
    assert oarlock("wait", job.out, "--namespace", NAMESPACE).stdout.startswith("finished: 101")


def test_a_dry_run_prints_manifests_that_the_api_server_takes(job, node):
    settings = {"cluster__service_account": "default", "cluster__env": "{NOTE: 'a \"b\" $(c)'}"}
    manifests = install(job, "--dry-run", pservers=1, device="cuda", gpus_per_trainer=2, **settings)
    command = ["kubectl", "create", "-n", NAMESPACE, "--dry-run=server", "-o", "json", "-f", "-"]
    taken = subprocess.run(command, input=manifests.stdout, capture_output=True, text=True)
    assert taken.returncode == 0, taken.stderr
    objects = json.loads("[" + taken.stdout.replace("}\n{", "},{") + "]")
    assert {"NetworkPolicy", "PodDisruptionBudget", "Secret"} <= {each["kind"] for each in objects}
    (trainer,) = (each for each in objects if each["metadata"]["name"].endswith("-trainer"))
    pod = trainer["spec"]["template"]["spec"]
    assert pod["tolerations"] == [{"key": "gpu", "operator": "Exists"}]
    assert pod["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert "NOTE" in [each["name"] for each in pod["containers"][0]["env"]]
    assert not api(JOBS)["items"] and not job.out.exists()


def test_cluster_env_reaches_the_pods_only_through_secrets(job, node):
    secrets = {"IN_FILE": 'a "b" $(c) hush-1', "IN_FLAG": "hush-2"}
    section = f'cluster: {{"env": {json.dumps({"IN_FILE": secrets["IN_FILE"]})}, '
    job.file.write_text(job.file.read_text().replace("cluster: {", section))
    install(job, "--detach", cluster__env__IN_FLAG=secrets["IN_FLAG"], **EXACT)
    advance(node, members=1)
    for container in node.running():
        variables = Path(f"/proc/{container.pid}/environ").read_text().split("\0")
        assert {f"{name}={value}" for name, value in secrets.items()} <= set(variables)
    shown = [api(path) for path in (JOBS, PODS, f"/api/v1/namespaces/{NAMESPACE}/configmaps")]
    written = oarlock("logs", job.out).stdout + (job.out / "job.used.yaml").read_text()
    assert "hush" not in json.dumps(shown) + written


def test_the_namespace_does_refuse_a_pod_that_is_not_restricted(cluster):
    pod = {"metadata": {"name": "root"}, "spec": {"containers": [{"name": "a", "image": "b"}]}}
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        api(PODS, "POST", pod)
