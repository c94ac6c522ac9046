"""The command line: what it writes, and how it refuses."""

import csv
import re
import shlex
import subprocess
import sys

import pytest

import metaopt
from metaopt.agents.config import make_config
from metaopt.cli.main import main
from metaopt.solvers.lookup import find_method

COMPARE = "compare de --problems bbob:f1:d2 --budget 100 --out out"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_train_then_compare(tmp_path, capsys):
    train = "train ppo --out 'my agént' --steps 3e2 --budget 400 --problems bbob:f1-3:d2"
    assert main(shlex.split(f"{train} --validations 1 --validation_episodes 3")) == 0
    compare = "compare 'my agént' L_SHADE --problems bbob:f1,15:i1-2:d2 --budget 1_003 --out out"
    assert main(shlex.split(f"{compare} --runs 2 --seed 5")) == 0
    printed = capsys.readouterr().out
    assert "l-shade" in printed
    assert "report.html" in printed
    with (tmp_path / "out/runs.csv").open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert (
        ",".join(header) == "method,suite,function,instance,dim,seed,budget,evaluations,best,error"
    )
    expected = metaopt.compare(["my agént", "l-shade"], "bbob:f1,15:i1-2:d2", 1003, runs=2, seed=5)
    assert [float(row[-1]) for row in rows if "/" not in row[0]] == [
        run["error"] for run in expected.runs if "/" not in run["method"]
    ]
    assert {row[5] for row in rows} == {"5", "6"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "name the command first"),
        ("trian ppo", "did you mean 'train'"),
        ("train pp --out out", "did you mean 'ppo'"),
        ("train ppo", "--out"),
        ("train ppo --out out --step 5", "did you mean '--steps'"),
        ("train ppo --out out --n-step 5", "unknown option '--n-step'"),
        ("train ppo --out out --seed 1 --seed 2", "--seed is given twice"),
        ("train ppo --out out --steps 0", "steps must be at least 1"),
        ("train ppo --out out --steps many", "steps must be a whole number"),
        ("train ppo --out out --seed -1", "seed must be from 0"),
        ("train ppo --out out --gamma 1.5", "gamma must be from 0 to 1"),
        ("train ppo --out out --learning-rate nan", "learning_rate must be finite"),
        ("train ppo --out out --hidden 64,0", "hidden must be from 1"),
        ("train ppo --out out --env portfolo", "did you mean 'portfolio'"),
        ("train ppo --out out --env CartPol-v1", "did you mean 'CartPole-v1'"),
        ("train ppo --out out --env nowhere:Env-v0", "cannot make nowhere:Env-v0"),
        ("train ppo --out out --env bbob:f1:d2", "unknown environment"),
        ("train ppo --out out --period 1e19", "period must be at most"),
        ("train ppo --out out --whole-episodes --fragment 3", "fragment does not apply"),
        (f"{COMPARE} --cec-data nowhere", "no folder nowhere"),
        ("train ppo --out out --env CartPole-v1 --budget 5", "budget applies only"),
        ("train ppo --out out --env operator --pool jso", "pool does not apply"),
        ("train ppo --out out --reward decent", "did you mean 'descent'"),
        ("train ppo --out out --baselines lshade", "did you mean 'l-shade'"),
        ("train ppo --out out --baselines de:f=0.7,x=1", "de: unknown parameter 'x'; its param"),
        ("train ppo --out out --network rl-das", "needs the rl-das environment"),
        ("train ppo --out out --device gpu", "device 'gpu' cannot be used"),
        ("train ppo --out out --device cuda:99", "device 'cuda:99' cannot be used"),
        ("train ppo --out out --config none.toml", "cannot read none.toml"),
        ("train dqn --out out --env Pendulum-v1", "needs one discrete action"),
        ("train dqn --out out --replay-size 5", "must be at least batch_size"),
        (COMPARE.replace("de", "lshade"), "did you mean 'l-shade'"),
        (COMPARE.replace("de", "de de"), "named twice"),
        (COMPARE.replace("de", "runs/none"), "no training folder runs/none"),
        (COMPARE.replace("de", "."), "not a training folder"),
        (COMPARE.replace("bbob", "bbop"), "did you mean 'bbob'"),
        (COMPARE.replace("f1", "f25"), "from 1 to 24"),
        (COMPARE.replace("bbob:f1:d2", "cec2022:i0"), "--cec-data"),
        (COMPARE.replace("100", "0"), "budget must be from 1"),
        (COMPARE.replace("100", "1.5"), "budget must be a whole number"),
        (COMPARE.replace("budget", "budgt"), "did you mean '--budget'"),
        (f"{COMPARE} --runs -1", "runs must be from 1"),
        (f"{COMPARE} --workers 0", "workers must be from 1"),
        ("list de pso", "unrecognized arguments: pso"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(tmp_path, capsys, command, message):
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "learning_rte = 1",
            "c.toml: line 1: unknown ppo setting 'learning_rte'; did you mean 'learning_rate'",
        ),
        ('agent = "dqn"', "another agent"),
        ("steps = true", "c.toml: line 1: steps must be a whole number"),
        ("shuffle = 3", "shuffle must be true or false"),
        ("steps = 1\nSteps = 2", "c.toml: line 2: steps is given twice"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, capsys, text, message):
    (tmp_path / "c.toml").write_text(text)
    assert main(["train", "ppo", "--out", "out", "--config", "c.toml"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", [COMPARE, "train dqn --out out"])
@pytest.mark.parametrize(
    ("kept", "message"), [("out/runs.csv", "already holds"), ("out", "a file")]
)
def test_nothing_is_overwritten(tmp_path, capsys, command, kept, message):
    (tmp_path / kept).parent.mkdir(exist_ok=True)
    (tmp_path / kept).write_text("precious")
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / kept).read_text() == "precious"


def test_list_shows_every_method_with_parameters_that_it_takes():
    command = [sys.executable, "-X", "importtime", "-m", "metaopt", "list"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +torch", done.stderr)
    assert set(metaopt.methods()) <= set(done.stdout.split())
    listed = dict(re.findall(r"^  (\S+) +(.+(?:\n   .+)*)", done.stdout, re.MULTILINE))
    assert {*listed, "learned"} == set(metaopt.methods()) and "f=0.5, cr=0.9" in listed["de"]
    for name, defaults in listed.items():
        spelt = name if defaults == "none" else f"{name}:{defaults}"
        assert find_method(spelt).parameters == find_method(name).parameters


def test_list_explains_one_methods_parameters(capsys):
    assert main(["list", "L_SHADE"]) == 0 and main(["list", "shade:"]) == 2
    assert re.search(r"population=auto\n.*18·D.*4 to 100000", capsys.readouterr().out)


@pytest.mark.parametrize("words", ["train ppo", "tune pbt"])
def test_help_shows_the_defaults_of_the_chosen_environment(capsys, words):
    for env in "portfolio", "CartPole-v1":
        with pytest.raises(SystemExit):
            main([*words.split(), "--help", f"--ENV={env}"])
        envs = make_config("ppo", {"env": env}).learning.envs
        assert f"stepped together [{envs}]" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("words", [[], ["train"], ["train", "dqn"], ["tune", "pbt"], ["compare"]])
def test_help_loads_neither_torch_nor_numba(words):
    command = [sys.executable, "-X", "importtime", "-m", "metaopt", *words, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("usage: metaopt")
    assert not re.search(r"\| +torch", done.stderr)
    assert "numba" not in done.stderr


def test_a_tilde_is_the_home_folder_in_every_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    job = "--problems bbob:f1:i1:d2 --budget 50"
    assert main(f"train ppo --out=~/a {job} --steps 2 --validation-episodes 1".split()) == 0
    assert main(f"league ~/a de --out=~/league {job}".split()) == 0
    assert main(["resume", "~/league"]) == 0
    metaopt.AskTell([(0, 1)], method="~/a").save("~/search.npz")
    assert len(metaopt.AskTell.load("~/search.npz").ask())
    assert "a@0" in metaopt.load_results("~/league").methods
    assert metaopt.load_policy("~/a/last.pt").steps >= 2
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_comparison_of_baselines_loads_no_torch():
    script = "import sys, metaopt; metaopt.compare('de', 'bbob:f1:i1:d2', 20); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()
