"""A name of code in a stored file is imported only when the user asks."""

import functools
import importlib
import json
import sys
from pathlib import Path

import pytest
from make_samples import DATA
from searches import BOX, bowl

import metaopt
from metaopt import InputError
from metaopt.agents.checkpoint import from_bytes, to_bytes
from metaopt.agents.config import require_code_loaded
from metaopt.inputs import references
from metaopt.inputs.references import reference_to, resolve

STORED = from_bytes((Path(metaopt.__file__).parent / "solvers" / "learned.pt").read_bytes())
NAMES = ["trap:thing", "trap.py:thing", "./trap.py:thing", "traps.inner:thing"]
SMALL = {"problems": "bbob:f1:d2", "budget": 100, "steps": 40, "validation_episodes": 1}
SMALL |= {"validations": 1, "baselines": ()}
PARTS = """
import functools

class Walk:
    names = ("short", "long")

    def __init__(self, dim, budget, rng, size=5):
        self.rng, self.shape, self.step = rng, (size, dim), 1.0

    def act(self, action):
        self.step = (0.1, 1.0)[action]

    def ask(self):
        return self.step * self.rng.uniform(-1, 1, self.shape)

    def tell(self, points, values):
        pass

wide = functools.partial(Walk, size=20)
"""


@pytest.fixture(autouse=True)
def _among_traps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("traps").mkdir()
    for file in "trap.py", "traps/__init__.py", "traps/inner.py":
        Path(file).write_text("open('code-ran', 'w').close()\nthing = sum", encoding="utf-8")
    Path("parts.py").write_text(PARTS, encoding="utf-8")
    yield
    for module in "trap", "traps", "traps.inner", "parts":
        sys.modules.pop(module, None)
    assert not Path("code-ran").exists()


def store(**settings):
    Path("agent.pt").write_bytes(to_bytes(STORED | {"config": STORED["config"] | settings}))
    return "agent.pt"


@pytest.mark.parametrize("name", NAMES)
def test_the_traps_spring_when_the_user_names_them(name):
    assert resolve(name) is sum
    Path("code-ran").unlink()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("key", ["agent", "actions", "features", "pool"])
def test_a_checkpoint_is_refused_until_its_parts_are_imported(key, name):
    with pytest.raises(InputError, match=r"loading runs no code.*--import"):
        metaopt.minimize(bowl, BOX, method=store(**{key: name}))
    for disguise in {key.title(): name}, {key: [name]}, {key: f" {name}"}:
        with pytest.raises(InputError):
            metaopt.compare(store(**disguise), "bbob:f1:i1:d2", 20)


@pytest.mark.parametrize("name", NAMES)
def test_what_a_checkpoint_does_not_need_is_not_imported(name):
    Path("set.toml").write_text(f'[[problems]]\nobjective = "{name}"', encoding="utf-8")
    file = store(reward=name, baselines=(name,), problems=f"{name} + set.toml")
    expected = metaopt.minimize(bowl, BOX, budget=60).fun
    assert metaopt.minimize(bowl, BOX, budget=60, method=file).fun == expected
    file = store(env="trap:Env-v0", actions=name, features=name)
    assert metaopt.load_policy(file).config["features"] == name


@pytest.mark.parametrize("key", ["reward", "problems", "env"])
def test_the_operator_test_imports_no_stored_name(key):
    stored = from_bytes((DATA / "0.1.0/erl-re2/last.pt").read_bytes())
    stored["config"][key] = "trap:thing"
    Path("erl.pt").write_bytes(to_bytes(stored))
    with pytest.raises(InputError, match="loading runs no code"):
        metaopt.compare_operators("erl.pt", "out")


def test_a_module_that_happens_to_be_loaded_is_not_called():
    for key in "agent", "actions", "features":
        with pytest.raises(InputError, match=r"must be a (class|name)"):
            metaopt.minimize(bowl, BOX, method=store(**{key: "os:abort"}))


def test_results_that_name_code_open_without_it():
    results = metaopt.compare(store(), "bbob:f1:i1:d2", 20, controls=False)
    results.save(Path())
    document = json.loads(Path("results.json").read_bytes())
    (method,) = document["methods"].values()
    keys = "agent", "actions", "features", "reward", "problems", "env"
    method["training"]["config"] |= dict.fromkeys(keys, "trap:thing")
    Path("results.json").write_text(json.dumps(document), encoding="utf-8")
    assert metaopt.summary(".") == metaopt.summary(results)


@pytest.mark.parametrize("name", NAMES)
def test_stored_settings_are_refused_before_a_job_would_import_them(name):
    Path("one.toml").write_text(f'[[Problems]]\nObjective = "{name}"', encoding="utf-8")
    Path("two.toml").write_text(
        f'[[problems]]\nobjective = "builtins:sum"\nbounds = "{name}"', encoding="utf-8"
    )
    tables = [{key: name} for key in ("agent", "actions", "Features", "reward", "repair")]
    tables += [
        {key: each} for key in ("baselines", "methods") for each in (["de", name], f"de,{name}")
    ]
    tables += [{"problems": each} for each in (name, ["bbob", name], "bbob + one.toml", "two.toml")]
    for table in [*tables, {"env": "trap:Env-v0"}]:
        with pytest.raises(InputError, match=r"^stored needs tr|^stored needs \./"):
            require_code_loaded(table, "stored")
    require_code_loaded({"problems": "bbob:f1 + cec2022:d10", "baselines": ["de"]}, "stored")


def test_a_checkpoint_from_before_a_setting_existed_gets_its_default():
    older = {key: value for key, value in STORED["config"].items() if key != "entropy"}
    Path("agent.pt").write_bytes(to_bytes(STORED | {"config": older}))
    assert metaopt.load_policy("agent.pt").config["entropy"] == 0.003  # and not portfolio's 0.012


def test_a_part_that_a_module_holds_enters_a_later_league():
    parts = importlib.import_module("parts")
    folder = metaopt.train("ppo", "mine", actions=parts.wide, **SMALL)
    assert metaopt.load_policy(folder).config["actions"] == "parts:wide"
    before = metaopt.league([folder, parts.Walk], "bbob:f1:i1-2:d2", 100)
    assert {each.training or each.method for each in before} == {"mine", "Walk"}
    del sys.modules["parts"]
    with pytest.raises(InputError, match="import parts first"):
        metaopt.league([folder, "de"], "bbob:f1:i1-2:d2", 100)
    importlib.import_module("parts")
    assert metaopt.league([folder, "parts:Walk"], "bbob:f1:i1-2:d2", 100) == before


def test_an_unnamed_part_is_never_taken_for_another(monkeypatch):
    walk = importlib.import_module("parts").Walk
    with pytest.warns(UserWarning, match="only this program can use the checkpoints"):
        folder = metaopt.train("ppo", "mine", actions=functools.partial(walk, size=3), **SMALL)
    assert metaopt.minimize(bowl, BOX, budget=30, method=folder).nit == 10
    monkeypatch.setattr(references, "_UNNAMED", {})  # as in a later program
    reference_to(functools.partial(walk, size=4))
    with pytest.raises(InputError, match=r"needs parts:Walk#\d+, which had no name"):
        metaopt.minimize(bowl, BOX, method=folder)
    assert metaopt.load_policy(folder).action_names == ("short", "long")
