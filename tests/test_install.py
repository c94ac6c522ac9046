"""What an installed metaopt needs, and how it behaves as a guest in another program.

`benchmarks/install.py` makes real installs, which take minutes and a package index.
"""

import ast
import configparser
import json
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "metaopt"
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")
EXTRAS = SETUP["options.extras_require"]
REQUIRED = SETUP["options"]["install_requires"]


def requirements(*lists):
    return {canonicalize_name(r.name): r for each in lists for r in map(Requirement, each.split())}


def python(*words, folder):
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_wheel_made_from_the_sdist_holds_the_package_and_nothing_else(tmp_path):
    for name in "metaopt", "problems", "runs", "tests":
        left_out = shutil.ignore_patterns("__pycache__", "out")
        shutil.copytree(ROOT / name, tmp_path / name, ignore=left_out)
    for name in "README.md", "pyproject.toml", "setup.cfg":
        shutil.copy(ROOT / name, tmp_path)
    files = (file for file in (tmp_path / "metaopt").rglob("*") if file.is_file())
    needed = {file.relative_to(tmp_path).as_posix() for file in files}
    python("-m", "build", "--no-isolation", folder=tmp_path)
    with zipfile.ZipFile(*tmp_path.glob("dist/*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == needed


def imported_by(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_the_source_imports_just_what_is_declared_and_extras_only_when_used():
    owners = metadata.packages_distributions()

    def distributions(nodes):
        foreign = set(imported_by(nodes)) - {"metaopt", *sys.stdlib_module_names}
        return {canonicalize_name(owners.get(name, [name])[0]) for name in foreign}

    trees = [ast.parse(file.read_bytes()) for file in PACKAGE.rglob("*.py")]
    anywhere = distributions(node for tree in trees for node in ast.walk(tree))
    assert anywhere - {"ray", "optuna"} == requirements(REQUIRED).keys()
    assert not {"ray", "optuna"} & distributions(node for tree in trees for node in tree.body)


def test_every_requirement_has_a_pin_that_satisfies_it():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(k): v for k, v in (x.split("==") for x in lines if x[0] != "#")}
    for name, requirement in requirements(REQUIRED, *EXTRAS.values()).items():
        assert pins[name] in requirement.specifier, name


def test_importing_and_using_it_changes_no_global_state(tmp_path):
    assert json.loads(python(ROOT / "tests/support/global_state.py", folder=tmp_path)) == {
        "import": ["gymnasium.registry"],
        "heavy libraries loaded": [],
        "the public names": [],
        "use": [],
        "sys.argv read by": [],
    }


# The caller's share waits until a worker has had its turn, so that one is really used.
TWO_WORKERS = """
import multiprocessing, os, pathlib, time
import metaopt

def bowl(x):
    return float(x @ x)

def same_with_two_workers():
    caller, mark = os.getpid(), pathlib.Path("a worker was here")
    def shared(x):
        if os.getpid() != caller:
            mark.touch()
        deadline = time.monotonic() + 120
        while not mark.exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return bowl(x)
    def runs(fun, workers):
        problem = metaopt.function_problem(fun, [(-1, 2)] * 2, optimum=0, name="bowl")
        return metaopt.compare(["de"], problem, 100, runs=8, workers=workers).runs.tolist()
    return runs(shared, 2) == runs(bowl, 1)

def lowest(problem):
    return metaopt.minimize(problem, problem.bounds, budget=100, method="de", workers=2).fun
"""
UNGUARDED = """
multiprocessing.set_start_method("spawn")
print(same_with_two_workers())
"""
GUARDED = """
if __name__ == "__main__":
    problem = metaopt.problem("bbob", 1, dim=2)
    here = lowest(problem)
    multiprocessing.set_start_method("spawn")
    with multiprocessing.Pool(1) as pool:
        print(pool.map(lowest, [problem]) == [here] and same_with_two_workers())
"""


@pytest.mark.parametrize("ending", [UNGUARDED, GUARDED], ids=["unguarded", "guarded"])
def test_a_script_under_the_spawn_start_method(ending, tmp_path):
    (tmp_path / "script.py").write_text(TWO_WORKERS + ending)
    assert python("script.py", "--its-own-flag", folder=tmp_path) == "True\n"


def test_a_notebooks_function_runs_on_workers(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [nbformat.v4.new_code_cell(text) for text in (TWO_WORKERS, "same_with_two_workers()")]
    book = nbclient.execute(nbformat.v4.new_notebook(cells=cells), cwd=str(tmp_path))
    assert book.cells[1].outputs[-1].data["text/plain"] == "True"
