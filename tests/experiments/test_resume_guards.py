"""What `resume` calls, which arguments it takes, and folders on awkward file systems."""

import errno
import json
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from interruptions import killed_at_write
from make_samples import DATA

import metaopt
from metaopt import InputError
from metaopt.agents.config import require_code_loaded, stored_config
from metaopt.cli.main import main
from metaopt.files import folders as files

QUIET = {"workers": 1, "progress": False}
MINE = "import os\nfrom shutil import rmtree\ndef bowl(x): return x @ x\n"


@pytest.fixture(autouse=True)
def _in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("metaopt.inputs.references._ASKED_FOR", set())
    monkeypatch.setattr("metaopt.reports.figures.draw_figures", lambda study: ())
    Path("mine.py").write_text(MINE, encoding="utf-8")
    yield
    sys.modules.pop("mine", None)


def write_set(objective):
    text = f'[[problems]]\nobjective = "{objective}"\nbounds = [[0, 1], [0, 1]]\nname = "own"'
    Path("set.toml").write_text(text, encoding="utf-8")


def stopped(problems="set.toml"):
    with killed_at_write(4):
        metaopt.compare(["de", "pso"], problems, 20, out="run", **QUIET)
    metaopt.inputs.references._ASKED_FOR.clear()


@pytest.mark.parametrize(
    "name",
    ["builtins:print", "numpy:save", "metaopt.inputs.errors:fold", "mine:os.system", "mine:rmtree"],
)
def test_a_stored_name_reaches_no_code_that_is_merely_loaded(name, capsys):
    write_set("mine:bowl")
    stopped()
    write_set(name)
    job = json.loads(Path("run/resume/job.json").read_bytes())
    job |= {"inputs": {}, "fingerprints": {}}
    Path("run/resume/job.json").write_text(json.dumps(job), encoding="utf-8")
    with pytest.raises(InputError, match="must be a name of your own code"):
        metaopt.resume("run")
    assert not capsys.readouterr().out
    for key in "agent", "actions", "features", "reward", "repair", "baselines", "methods":
        with pytest.raises(InputError, match="must be a name of your own code"):
            require_code_loaded({key: name}, "stored")


@pytest.mark.parametrize("objective", ["mine:bowl", "scipy.optimize:rosen", "builtins:sum"])
def test_the_import_that_a_refusal_advises_works(objective, capsys):
    write_set(objective)
    stopped()
    sys.modules.pop("mine", None)
    assert main(["resume", "run"]) == 2
    advice = re.search(r"--import [^\s;]+", capsys.readouterr().err)[0]
    assert main(["resume", "run", "--workers", "1", *advice.split()]) == 0


def test_in_python_a_librarys_function_is_given_again():
    write_set("builtins:sum")
    stopped()
    with pytest.raises(InputError, match=r"resume\(folder, problems=\.\.\.\)"):
        metaopt.resume("run")
    metaopt.resume("run", problems="set.toml", **QUIET)


def test_an_installed_program_reaches_its_own_package(monkeypatch):
    (package := Path("site-packages/tool").absolute()).mkdir(parents=True)
    (package / "__init__.py").write_text(MINE, encoding="utf-8")
    (package / "__main__.py").write_text(
        "from metaopt.inputs.references import require_loaded\n"
        "require_loaded('tool:bowl', 'stored')",
        encoding="utf-8",
    )
    monkeypatch.syspath_prepend(package.parent)
    runpy.run_module("tool")
    with pytest.raises(InputError, match="must be a name of your own code"):
        require_code_loaded({"reward": "tool:bowl"}, "stored")
    del sys.modules["tool"]


def test_a_stored_config_chooses_no_cluster():
    table = metaopt.load_policy("learned").config | {"ray": "local", "workers": 9}
    run = stored_config(table, "stored").run
    assert run.ray is run.workers is None


def test_no_argument_of_resume_is_ignored():
    stopped("bbob:f1:i1:d2")
    wrong = {"steps": 5, "problems": "bbob:f2:i1:d2", "methods": ["de"], "reward": "descent"}
    wrong |= {"cec_data": ".", "workers": 0, "progress": "often"}
    for _ in "unfinished", "finished":
        for key, value in wrong.items():
            with pytest.raises(InputError):
                metaopt.resume("run", **{key: value})
        metaopt.resume("run", problems="bbob:f1:i1:d2", methods=["de", "pso"], **QUIET)
    training = shutil.copytree(DATA / "0.1.0/ppo", "ppo")
    metaopt.resume(training, reward="log-error")
    with pytest.raises(InputError, match="has finished, with other reward"):
        metaopt.resume(training, reward="descent")


def test_cec_data_that_nothing_reads_is_refused():
    with pytest.raises(InputError, match="only instance 0"):
        metaopt.compare(["de"], "cec2022:f1", 20, cec_data=".")
    with pytest.raises(InputError, match="only instance 0"):
        metaopt.train("ppo", "out", problems="cec2022:f1", cec_data=".")
    with pytest.raises(InputError, match="only for instance 0"):
        metaopt.problem("cec2022", 1, data=".")


@pytest.mark.parametrize("writes", [0, 3, 6])
def test_a_report_that_met_a_full_disk_can_be_asked_for_again(writes, monkeypatch):
    results, room = metaopt.compare(["de"], "bbob:f1:i1:d2", 20, **QUIET), iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*'out/\w"):
        patch.setattr(os, "fsync", fsync)
        metaopt.report(results, "out")
    metaopt.report(results, "out")
    assert Path("out/report.html").is_file()


def test_without_flock_a_dead_hosts_claim_runs_out_and_a_living_one_holds(monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr(files, "LEASE_SECONDS", 0.6)
    stopped("bbob:f1:i1:d2")
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("socket.gethostname", lambda: "another-host")
        with files.locked(Path("run")):
            claim = Path("run", files.LEASE_FILE).read_bytes()
            with pytest.raises(InputError, match="another run is writing"):
                metaopt.resume("run")
    assert b"another-host" in claim
    Path("run", files.LEASE_FILE).write_bytes(claim)  # as a kill leaves it
    metaopt.resume("run", **QUIET)
    assert not [*Path("run").glob(".*"), *Path("run").glob("resume")]


def test_a_file_that_a_reader_holds_is_replaced_once_it_lets_go(monkeypatch):
    refusals, replace = iter(range(3)), os.replace

    def as_on_windows(*paths):
        if next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(*paths)

    monkeypatch.setattr(os, "replace", as_on_windows)
    files.write_whole(Path("file"), "first")
    refusals = iter(range(99))
    monkeypatch.setattr(files, "_PAUSES", [0])
    with pytest.raises(OSError, match=r"close any program.*'file'"):
        files.write_whole(Path("file"), "second")
    assert Path("file").read_text(encoding="utf-8") == "first"
