"""Names, numbers, paths and TOML files, as people type and save them."""

import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import metaopt
from metaopt import InputError
from metaopt.agents.config import make_config
from metaopt.cli.main import main
from metaopt.cli.parser import Parser
from metaopt.files.journal import digest
from metaopt.objectives.parsing import require_problems_loaded
from metaopt.objectives.set_files import read_set_file
from metaopt.training.tuning import make_tuning_config

SET = """format = 1
[[suites.my-blend]]
hybrid = [{ basic = "happy-cat", share = 3 }, "levy"]
[[problems]]
suite = "my-blend"
instances = 1
[[problems]]
suite = "ma-bbob"
instances = "1-2"
weight = 3
"""
CONFIG = 'env = "rl-das"\nbudget = 20000\nreward = "log-error"\npool = ["l-shade", "jso"]\n'
SEARCH = CONFIG + 'burn_in = 500\n[space]\nlearning_rate = "log:1e-4:1e-2"\n'


def on_windows(text):
    return "\ufeff\r\n" + text.replace("\n", " \t\r\n\r\n")


def shouted(text):
    return text.upper().replace("-", "_").replace("E_", "E-").replace("1_2", "1-2")


def write(folder, text, name="a.toml"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def listed(problems):
    found = metaopt.problem_set(problems)
    return [str(each) for each in found.problems()], found.shares


@pytest.mark.parametrize("change", [on_windows, shouted, lambda text: text.replace("\n", "\r")])
def test_toml_files_mean_the_same_however_they_are_saved(tmp_path, change):
    names, shares = listed(write(tmp_path, change(SET)))
    assert (names, shares) == listed(write(tmp_path, SET))
    assert (names[1:], shares) == (["ma-bbob:f1:i1:d10", "ma-bbob:f1:i2:d10"], [0.25, 0.75])

    config = make_config("Recurrent_PPO", {}, write(tmp_path, change(CONFIG)))
    assert config == make_config("recurrent-ppo", {}, write(tmp_path, CONFIG))
    assert (config.run.env, config.run.reward) == ("rl-das", "log-error")
    assert config.run.pool == ("l-shade", "jso")

    table = make_tuning_config("PB2", {}, write(tmp_path, change(SEARCH))).table()
    assert table == make_tuning_config("pb2", {}, write(tmp_path, SEARCH)).table()
    assert (table["burn_in"], table["space"]) == (500, {"learning_rate": "log:0.0001:0.01"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\n\nbudget = 20.000", "line 3: budget must be a whole number without separators"),
        ('# gamma = 1\nbudget = "20,000"', "line 2: budget must be a whole number without"),
        ("gae_lambda = 1\nGAE-Lambda = 1", "line 2: gae_lambda is given twice"),
        ('hidden = [\n8,\n]\n"Env" = "portfolo"', "line 4: unknown environment 'portfolo'"),
        ("\n[ppo]\nclip = 0.1", "line 2: unknown ppo setting 'ppo'"),
        ("seed = 1\nbudget = 20,000", "is not valid TOML: .* line 2.*budget = 20,000"),
        ("seed =\xa01", "is not valid TOML: .* line 1.* no-break space"),
        ("env = “rl-das”", "is not valid TOML: .* left double quotation mark"),
        ("seed = " + "9" * 5000, "is not valid TOML"),
        ("seed = " + "[" * 5000, "is not valid TOML"),
    ],
    ids=range(10),
)
def test_a_fault_in_a_config_is_given_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"a\.toml:? {message}"):
        make_config("ppo", {}, write(tmp_path, text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("burn_in = 500", "members = 1", "line 5: members must be from 2"),
        ("burn_in = 500", "burnin = 1", "line 5: unknown setting for tuning ppo 'burnin'"),
        ("burn_in = 500", "burn_in = 1\nBurn-In = 1", "line 6: burn_in is given twice"),
        ("burn_in = 500", 'Agent = "pop"', "line 5: unknown agent 'pop'"),
        ("20000", "0", "line 2: budget must be"),
        ("1e-4:1e-2", "1e-2:1e-4", "line 7: the range of learning_rate must rise"),
        (
            "[space]",
            '[space]\nLearning-Rate = "log:1:2"',
            "line 6: the space has learning_rate twice",
        ),
    ],
)
def test_a_fault_in_a_searchs_config_is_given_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"a\.toml: {message}"):
        make_tuning_config("pbt", {}, write(tmp_path, SEARCH.replace(old, new)))


def test_a_fraction_may_end_in_three_zeros(tmp_path):
    assert make_config("ppo", {}, write(tmp_path, "gamma = 1.000")).learning.gamma == 1
    ranges = [f"[space]\ngamma = [0.9, {one}]" for one in ("1.000", "1.0")]
    first, second = (make_tuning_config("pbt", {}, write(tmp_path, x)).table() for x in ranges)
    assert first == second


def test_a_set_with_three_zeros_has_the_digest_that_release_0_1_0_stored(tmp_path):
    text = '[[problems]]\nobjective = "math:fsum"\nbounds = [[-5.000, 5.000]]\noptimum = 1.000'
    (problem,) = metaopt.problem_set(path := write(tmp_path, text)).problems()
    assert (problem.bounds.tolist(), problem.optimum) == ([[-5, 5]], 1)
    assert digest(read_set_file(path)) == "d7d8ac0c42163b18"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1-2"', '"2-1"', "line 7: the range 2-1 of instances runs backwards"),
        ("instances = 1", "instances = 1\nInstances = 2", "line 4: instances is given twice"),
        ("instances = 1", "instances = 1.000", "line 4: instances must be a whole number without"),
        ("weight = 3", "optimum = 3", "line 7: optimum does not go with suite"),
        ('"levy"', '"levi"', "line 2: function 1 of my-blend: unknown basic function 'levi'"),
        ("format = 1", "\nweight = 1", "line 2: unknown key 'weight'"),
    ],
)
def test_a_fault_in_a_problem_set_is_given_the_line_of_its_table(tmp_path, old, new, message):
    with pytest.raises(InputError, match=rf"a\.toml: {message}"):
        metaopt.problem_set(write(tmp_path, SET.replace(old, new)))


def test_no_spelling_of_a_key_gets_stored_code_imported(tmp_path):
    path = write(tmp_path, '[[PROBLEMS]]\nObjective = "never_imported:f"')
    with pytest.raises(InputError, match="loading runs no code"):
        require_problems_loaded(str(path), "the folder")


@pytest.mark.parametrize("budget", ["200", "2_00", "2e2", " 2E+2 ", 2e2, np.float32(200)], ids=repr)
def test_a_budget_in_any_form_everywhere(tmp_path, budget):
    box = [(-1, 1)] * 2
    assert metaopt.minimize(np.sum, box, budget=budget, method="Random_Search").nfev == 200
    search = metaopt.AskTell(box, budget=budget, method="DE")
    while not search.done:
        search.tell(points := search.ask(), points.sum(axis=1))
    assert search.result().nfev == 200
    results = metaopt.compare(["DE"], "BBOB:F24:I1:D2", budget, runs="1", progress=False)
    assert results.runs[["method", "evaluations"]].tolist() == [("de", 200)]
    envs = gymnasium.make_vec("metaopt/Operator-v0", 1, budget=budget, reward="Log_Error")
    assert envs.unwrapped.budgets.largest(10) == 200
    assert make_config("ppo", {"budget": budget}).run.budget == 200
    for text in (f"budget = {budget}", f'budget = "{budget}"'):
        assert make_config("ppo", {}, write(tmp_path, text)).run.budget == 200


def test_flags_in_any_spelling_and_their_values_untouched():
    parser = Parser("p", "")
    parser.add_number("--the-budget", "")
    parser.add_argument("--out")
    parser.add_argument("--low")
    parser.add_argument("names", nargs="+")
    found = parser.read(["A_b", "--THE_Budget=2e4", "--Out", "__low", "--low", "-1e-3", "é c"])
    assert found == {"the_budget": 20_000, "out": "__low", "low": "-1e-3", "names": ["A_b", "é c"]}
    with pytest.raises(InputError, match="without separators, such as 20000"):
        parser.read(["a", "--the-budget", "20.000"])


@pytest.mark.parametrize(
    "words", ["LIST", "--HELP", "Train Recurrent_PPO --Help", "list --IMPORT os"]
)
def test_commands_in_any_spelling(capsys, words):
    def output(text):
        try:
            assert main(text.split()) == 0
        except SystemExit as stop:
            assert stop.code == 0
        return capsys.readouterr().out

    assert output(words) == output(words.lower().replace("_", "-")) != ""


def test_paths_with_spaces_accents_and_a_plus(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / "été + hiver").mkdir()
    path = write(folder, '[[problems]]\nsuite = "bbob"\nfunctions = 3\ninstances = 1', "jeu 1.TOML")
    one, other = "bbob:f3:i1:d10", "bbob:f1:i1:d2"
    assert listed(path)[0] == listed(f" {path} ")[0] == [one]
    assert listed(f"{other} + {path}")[0] == [other, one]
    stored = make_config("ppo", {"problems": [path, other]}).run.problems
    assert listed(stored)[0] == [one, other]
    write(tmp_path, "seed = 7", "mes réglages.toml")
    assert make_config("ppo", {}, "~/mes réglages.toml").run.seed == 7


def test_a_path_that_the_locale_cannot_spell_is_refused():
    with pytest.raises(InputError, match="PYTHONUTF8"):
        metaopt.problem_set("\ud800.toml")
    with pytest.raises(InputError, match="PYTHONUTF8"):
        make_config("ppo", {"problems": "\udce9.toml"})


def test_accents_survive_an_ascii_locale(tmp_path):
    write(tmp_path, "# é\n[[problems]]\nobjective = 'math:fsum'\nname = 'bol é'\nbounds = [[0, 1]]")
    script = (
        "import metaopt, pathlib;"
        "metaopt.compare(['de'], 'a.toml', 9, runs=1, progress=False).save(pathlib.Path());"
        "print(ascii(metaopt.load_results('.').runs['suite'].item()))"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | locale, capture_output=True
    )
    assert done.stdout.strip() == rb"'bol \xe9'", done.stderr
