"""The cache of compiled kernels, in a copy of the package with one small kernel added."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from metaopt.kernels import cache
from metaopt.kernels.cache import PACKAGE

NOTICE = "metaopt: compiling kernels; later runs reuse them\n"
MODULES = {
    "__init__": "",
    "constants": "FACTOR = 2\n",
    "helpers": """
from metaopt.constants import FACTOR
from metaopt.kernels.compile import helper
@helper
def scaled(x):
    return FACTOR * x
""",
    "toy": """
from metaopt import helpers
from metaopt.kernels.compile import kernel
@kernel
def used(x):
    return helpers.scaled(x)
@kernel
def square_plus(x, y):
    return x**2 + y
""",
}


class Installation:
    def __init__(self, root):
        self.root, self.package = root, root / "metaopt"
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(PACKAGE / "kernels", self.package / "kernels", ignore=ignored)
        for name, source in MODULES.items():
            (self.package / f"{name}.py").write_text(source)

    def start(self, code="print(toy.used(10))", **variables):
        unset = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "METAOPT_WORKER")
        environment = {name: value for name, value in os.environ.items() if name not in unset}
        environment |= {"HOME": str(self.root / "home"), "PYTHONPATH": str(self.root)} | variables
        command = [sys.executable, "-B", "-c", f"from metaopt import toy\n{code}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.root, env=environment, **pipes)

    def run(self, *code, **variables):
        return self.start(*code, **variables).communicate()

    def files(self):
        return sorted(self.root.rglob("*.nbc"))


@pytest.fixture
def installed(tmp_path):
    return Installation(tmp_path)


def test_only_a_used_kernel_is_compiled_and_only_once_until_a_source_changes(installed):
    assert installed.run() == ("20\n", NOTICE)
    (file,) = installed.files()
    assert file.name.startswith("metaopt.toy.used-")
    assert installed.run() == ("20\n", "")
    (installed.package / "constants.py").write_text("FACTOR = 3\n")
    assert installed.run() == ("30\n", NOTICE)


def test_an_edit_under_a_running_process_poisons_nothing(installed):
    edit = "open('metaopt/constants.py', 'w').write('FACTOR = 30')\nprint(toy.used(10))"
    assert installed.run(edit)[0] == "20\n"
    assert installed.run()[0] == "300\n"


def test_what_was_compiled_before_changes_no_bit(installed):
    """Fused, this is 2⁻⁶⁰."""
    users_own = "import numba; numba.njit(lambda x: x**2, fastmath=True, error_model='numpy')(1.0)"
    call = "print(toy.square_plus(1 + 2**-30, -1 - 2**-29))"
    assert installed.run(f"{users_own}\n{call}")[0] == "0.0\n"


def test_compiling_leaves_multiprocessings_start_method_open(installed):
    code = "import multiprocessing; toy.used(1); print(multiprocessing.get_start_method(True))"
    assert installed.run(code) == ("None\n", NOTICE)


def test_a_damaged_file_is_compiled_again(installed):
    installed.run()
    (file,) = installed.files()
    file.write_bytes(file.read_bytes()[:-100])
    assert installed.run() == ("20\n", NOTICE)


def test_a_full_disk_costs_only_the_cache(installed):
    pytest.importorskip("resource")
    fill = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert installed.run(f"{fill}\nprint(toy.used(10))") == ("20\n", NOTICE)
    assert list(installed.package.glob("__pycache__/kernels/*")) == []


@pytest.mark.skipif(os.name == "nt", reason="the user's folder does not follow HOME")
def test_a_read_only_package_uses_the_users_folder_or_does_without(installed):
    # A file in a folder's place stops even the superuser.
    (installed.package / "__pycache__").touch()
    (installed.root / "home").touch()
    output, notice = installed.run()
    assert output == "20\n"
    assert "set NUMBA_CACHE_DIR" in notice
    (installed.root / "home").unlink()
    assert installed.run() == ("20\n", NOTICE)
    assert installed.run() == ("20\n", "")
    assert installed.files()[0].is_relative_to(installed.root / "home")


def test_processes_share_a_chosen_folder(installed):
    shared = {"NUMBA_CACHE_DIR": str(installed.root / "shared")}
    calls = ["print(toy.used(10))", "print(toy.used(0.25))", "print(toy.used(10))"]
    workers = [installed.start(call, METAOPT_WORKER="1", **shared) for call in calls]
    assert [each.communicate() for each in workers] == [("20\n", ""), ("0.5\n", ""), ("20\n", "")]
    assert installed.run("print(toy.used(10), toy.used(0.25))", **shared) == ("20 0.5\n", "")
    assert len(list((installed.root / "shared").glob("*/*"))) == 2


def test_saving_removes_old_editions_and_unused_files(installed):
    folder = installed.package / "__pycache__" / "kernels"
    folder.mkdir(parents=True)
    days_unused = {f"metaopt.toy.used-{days}-cpu{k}.nbc": days for days in range(6) for k in "12"}
    days_unused |= {"metaopt.toy.other-a-b.nbc": 29, "metaopt.toy.renamed-a-b.nbc": 31}
    for name, days in days_unused.items():
        (folder / name).touch()
        os.utime(folder / name, (folder.stat().st_mtime - days * 86_400,) * 2)
    installed.run()
    left = {file.name for file in installed.files()}
    newest = {name for name, days in days_unused.items() if days < cache.EDITIONS_KEPT - 1}
    assert left & set(days_unused) == newest | {"metaopt.toy.other-a-b.nbc"}


@pytest.mark.parametrize("words", [["-c", "import metaopt"], ["-m", "metaopt", "--help"]])
def test_starting_imports_no_slow_library(words):
    command = [sys.executable, "-X", "importtime", *words]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)[\w.]*$", report, re.M))
    assert "metaopt" in imported
    assert not imported & {"numba", "torch", "scipy", "matplotlib", "ray"}
