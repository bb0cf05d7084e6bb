"""How the back end's libraries are found, with stubs laid out as NVIDIA's packages are."""

import os
import shlex
import shutil
import sys
import venv
from pathlib import Path

import pytest
from bare import run
from harness import OARLOCK, ROOT
from marks import needs_c_library

BUILD = Path(OARLOCK).resolve().parents[1]
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
# Each stub notes its path when it is loaded. Asked to, it opens other libraries by name.
STUB = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void note(void) {
  Dl_info own;
  dladdr((void*)note, &own);
  FILE* notes = fopen(getenv("LOADED"), "a");
  fprintf(notes, "%s\n", own.dli_fname);
  fclose(notes);
}
#ifdef OPENS
void* OarlockGpuModule(const char* version) {
  const char* names[] = {OPENS};
  for (unsigned i = 0; i < sizeof names / sizeof *names; ++i) {
    if (!dlopen(names[i], RTLD_NOW)) exit(9);
  }
  return NULL;
}
#endif
"""
# With what each needs. No host has these versions, and no stub has a search path.
STUBS = {
    "cu13/lib/libnvJitLink.so.99": [],
    "cu13/lib/libcublasLt.so.99": ["cu13/lib/libnvJitLink.so.99"],
    "cu13/lib/libnvrtc.so.13.99": [],
    "cu13/lib/libnvrtc-builtins.so.13.99": [],
    "cudnn/lib/libcudnn.so.99": [],
    "cudnn/lib/libcudnn_graph.so.99": [],
    "cudnn/lib/libcudnn_cnn.so.99": ["cudnn/lib/libcudnn_graph.so.99"],
    "nccl/lib/libnccl.so.99": [],
}
LINKED = ["cu13/lib/libcublasLt.so.99", "cudnn/lib/libcudnn.so.99", "nccl/lib/libnccl.so.99"]
OPENED_LATER = '"libcudnn_cnn.so.99","libnvrtc.so.13.99","libnvrtc-builtins.so.13.99"'
# What Oarlock says once the stub of the back end has loaded, and has opened those.
LOADED = "is not the CUDA back end"
TRAINER = [OARLOCK, "trainer", "--master=127.0.0.1:1", "--device=cuda"]


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    (folder / "stub.c").write_text(STUB)
    run("cc", "-fPIC", "-c", "stub.c", cwd=folder)
    link = ["cc", "-shared", "-fPIC", "-Wl,--no-as-needed"]
    for name, needs in STUBS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        run(*link, f"-Wl,-soname,{Path(name).name}", "-o", name, "stub.o", *needs, cwd=folder)
    run(*link, f"-DOPENS={OPENED_LATER}", "-o", "back_end.so", "stub.c", *LINKED, cwd=folder)
    return folder


class Host:
    def __init__(self, stubs, folder):
        self.stubs, self.folder, self.notes = stubs, folder, folder / "loaded"
        self.back_end = stubs / "back_end.so"

    def install(self, site, flat=False):
        """Returns the files, which are in one folder if `flat`."""
        site = self.folder / site
        files = {site / (Path(n).name if flat else f"nvidia/{n}"): n for n in STUBS}
        for file, name in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.stubs / name, file)
        return set(files)

    def environment(self, name):
        """A virtual environment with the libraries. Returns its bin folder, and the files."""
        venv.create(self.folder / name, symlinks=True)
        return self.folder / name / "bin", self.install(f"{name}/lib/{PYTHON}/site-packages")

    def script(self, name, text):
        file = self.folder / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/bin/sh\n{text}\n")
        file.chmod(0o755)

    def load(self, *command, status=2, **variables):
        """Returns what the command said, and the stubs of NVIDIA's that it loaded."""
        self.notes.write_text("")
        variables = {"PATH": "", "OARLOCK_CUDA_MODULE": self.back_end, **variables}
        variables = {name: str(value) for name, value in variables.items()}
        done = run(
            *(command or TRAINER), status=status, cwd=self.folder, LOADED=self.notes, **variables
        )
        loaded = set(map(Path, self.notes.read_text().splitlines()))
        return done.stderr, loaded - {self.back_end}

    def assert_takes(self, files, *command, **options):
        said, loaded = self.load(*command, **options)
        assert LOADED in said
        assert loaded == files


@pytest.fixture
def host(stubs, tmp_path):
    mask = os.umask(0o022)
    yield Host(stubs, tmp_path.resolve())
    os.umask(mask)


def test_a_missing_library_is_named_with_the_way_to_get_it(host):
    host.install("site")
    (host.folder / "site/nvidia/nccl/lib/libnccl.so.99").unlink()
    said, _ = host.load(PYTHONPATH=host.folder / "site")
    assert "does not load: libnccl.so.99 is not on the library path" in said
    assert said[said.index("pip install") :].strip() in (ROOT / "docs/guides/gpus.md").read_text()


def test_a_damaged_library_is_named(host):
    host.install("site")
    damaged = host.folder / "site/nvidia/cudnn/lib/libcudnn_cnn.so.99"
    damaged.write_text("cut short")
    assert f"does not load: {damaged}: " in host.load(PYTHONPATH=host.folder / "site")[0]


def test_the_places_are_tried_in_order(host):
    programs, of_python = host.environment("env")
    variables = {"PATH": programs}
    host.assert_takes(of_python, **variables)
    for variable, value, files in (
        ("PYTHONPATH", "site", host.install("site")),
        ("CUDA_HOME", "toolkit", host.install("toolkit/lib64", flat=True)),
    ):
        variables[variable] = host.folder / value
        host.assert_takes(files, **variables)
    on_path = host.install("on path", flat=True)
    said, loaded = host.load(LD_LIBRARY_PATH=host.folder / "on path", **variables)
    assert (LOADED in said, loaded) == (True, on_path)


def test_only_what_the_library_path_lacks_comes_from_pip(host):
    files = host.install("site")
    (host.folder / "own").mkdir()
    in_pip = host.folder / "site/nvidia/nccl/lib/libnccl.so.99"
    own = Path(shutil.copy(in_pip, host.folder / "own"))
    variables = {"PYTHONPATH": host.folder / "site", "LD_LIBRARY_PATH": own.parent}
    host.assert_takes(files - {in_pip} | {own}, **variables)


def test_a_python_behind_a_wrapper_is_asked(host):
    programs, files = host.environment("env")
    host.script("shims/python3", f'exec {shlex.quote(str(programs / "python3"))} "$@"')
    host.assert_takes(files, PATH=host.folder / "shims")
    host.script("shims/python3", "exit 1")
    assert "python3 did not say where" in host.load(PATH=host.folder / "shims")[0]


def test_an_installed_package_finds_its_neighbours(host):
    files = host.install("site")
    (host.folder / "site/oarlock/lib").mkdir(parents=True)
    host.back_end = Path(shutil.copy(host.back_end, host.folder / "site/oarlock/lib"))
    host.assert_takes(files)


def test_the_python_package_finds_those_of_its_interpreter(host):
    if not (BUILD / "python/oarlock").exists():
        pytest.skip("the Python package was not built")
    programs, files = host.environment("env")
    path = ":".join([str(BUILD / "python"), *sys.path])
    code = "import oarlock; oarlock.Executor(device='cuda')"
    host.assert_takes(files, programs / "python3", "-c", code, status=1, PYTHONPATH=path)


@needs_c_library
def test_the_c_api_finds_them(host, job):
    files = host.install("site")
    job.train(train__max_steps=1)
    code = f"""
import c_api
c_api.Api().open(set_path=[{str(job.out)!r}], set_device=["cuda"])"""
    path = f"{Path(__file__).parent}:{host.folder / 'site'}"
    variables = {"PYTHONPATH": path, "OARLOCK_BINARY": OARLOCK}
    host.assert_takes(files, sys.executable, "-c", code, status=1, **variables)


def test_nothing_comes_from_the_working_folder(host):
    for folder in (".", "lib", "lib64"):
        host.install(folder, flat=True)
    host.install(".")
    host.script("python3", f"echo {shlex.quote(str(host.folder))}")
    said, loaded = host.load(PATH=":.", PYTHONPATH=":.", CUDA_HOME=".", CUDA_PATH="")
    assert ("libcublasLt.so.99 is not on" in said, loaded) == (True, set())
    # Nor does the Python that is asked import from there.
    venv.create(host.folder / "env", symlinks=True)
    (host.folder / "sitecustomize.py").write_text(f"print({str(host.folder)!r})")
    assert host.load(PATH=host.folder / "env/bin", PYTHONPATH=".")[1] == set()


@pytest.mark.parametrize(
    ("place", "mode", "owner"),
    [
        ("site", 0o777, None),
        ("site/nvidia/cudnn/lib", 0o1777, None),
        ("site/nvidia/cudnn/lib/libcudnn_cnn.so.99", 0o666, None),
        ("site/nvidia/cudnn", 0o755, (4321, -1)),
        ("site/nvidia/cudnn", 0o775, (-1, 4321)),
    ],
)
def test_a_place_that_another_user_can_change_is_passed_over(host, place, mode, owner):
    host.install("site")
    if owner:
        if os.geteuid() != 0:
            pytest.skip("only root can give a folder away")
        os.chown(host.folder / place, *owner)
    (host.folder / place).chmod(mode)
    said, loaded = host.load(PYTHONPATH=host.folder / "site")
    assert f"was passed over, as another user can change {host.folder / place}" in said
    assert not [file for file in loaded if "cudnn" in file.name]


def test_a_python_that_another_user_can_change_is_not_run(host):
    host.script("shims/python3", f": > {shlex.quote(str(host.folder / 'ran'))}")
    (host.folder / "shims").chmod(0o777)
    assert "python3 was not asked" in host.load(PATH=host.folder / "shims")[0]
    assert not (host.folder / "ran").exists()


def test_packages_for_cuda_12_are_passed_over(host):
    old, new = host.install("old"), host.install("new")
    (host.folder / "old/nvidia_cudnn_cu12-9.1.dist-info").mkdir()
    (host.folder / "new/nvidia_cudnn_cu13-9.1.dist-info").mkdir()
    assert "as it is not for CUDA 13" in host.load(PYTHONPATH=host.folder / "old")[0]
    expected = {file for file in old | new if ("cudnn" in file.name) == (file in new)}
    host.assert_takes(expected, PYTHONPATH=f"{host.folder / 'old'}:{host.folder / 'new'}")
