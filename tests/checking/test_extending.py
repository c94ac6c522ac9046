"""Users' own parts: the manual's examples as they stand, and the checker against broken ones."""

import csv
import functools
import random
import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from searches import BOX, Recorder, Scatter, bowl

import metaopt
from metaopt import InputError
from metaopt.agents.agent import Agent
from metaopt.checking.agents import _BRIEFLY
from metaopt.cli.main import main
from metaopt.envs.parts import FeatureSet
from metaopt.envs.steering import OperatorActions
from metaopt.inputs.references import reference_to, resolve
from metaopt.optimizers.de import DE


def blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


PYTHON = blocks("how-to/extend.md", "python")
FILES = {found[1]: block for block in PYTHON if (found := re.match(r"# (\w+)\.py\n", block))}
COMPARING, _, TRAINING = (block.splitlines() for block in blocks("how-to/extend.md", "sh"))


def forget_modules():
    for name in FILES:
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    for name, text in FILES.items():
        Path(f"{name}.py").write_text(text, encoding="utf-8")
    yield
    forget_modules()


def command(line):
    return main(line.split()[1:])


@pytest.mark.parametrize(
    ("part", "role"),
    [
        ("cross_entropy:CrossEntropy", "an optimizer"),
        ("step_size.py:StepSize", "an action set"),
        ("momentum:Momentum", "a feature set"),
        ("hurry:early_decades", "a reward"),
        ("reinforce:Reinforce", "an agent"),
    ],
)
def test_the_examples_pass_the_checker(part, role, capsys):
    assert main(["check", part]) == 0
    assert capsys.readouterr().out == f"{part} passes as {role}\n"


def test_pycma_enters_a_comparison():
    assert [command(line) for line in COMPARING] == [0, 0]
    with Path("comparison/runs.csv").open() as file:
        spheres = [row for row in csv.DictReader(file) if row["function"] == "1"]
    assert {row["method"] for row in spheres} == {"pycma", "cross-entropy", "ipop-cma-es"}
    assert all(float(row["error"]) < 1e-6 for row in spheres if row["method"] == "pycma")


def test_all_parts_train_together_and_loading_imports_none(capsys):
    train, compare = TRAINING
    assert command(train) == 0
    policy = metaopt.load_policy("mine")
    assert (policy.actor.inputs, policy.layout.outputs) == (7 + 2, 4)
    forget_modules()
    assert command(re.sub(r"--import \S+", "", compare)) == 2
    assert "--import reinforce" in capsys.readouterr().err
    assert not FILES.keys() & sys.modules.keys()
    assert command(compare) == 0
    assert "mine/constant-restart" in Path("mine-compared/runs.csv").read_text()
    forget_modules()
    (usage,) = (block for block in PYTHON if block not in FILES.values())
    exec(usage, scope := {})
    assert scope["result"].nfev == 400


def test_the_example_agent_learns_to_shrink_its_steps():
    settings = {"problems": "bbob:f1:d2", "budget": 300, "period": 30, "validation_episodes": 30}
    metaopt.train(
        "reinforce:Reinforce", "out", actions="step_size:StepSize", steps=6_000, envs=15,
        validations=1, progress=False, **settings,
    )  # fmt: skip
    with Path("out/validation.csv").open() as file:
        last = [*csv.DictReader(file)][-1]
    assert float(last["score"]) < float(last["score/random-actions"]) - 1


def test_the_examples_of_minimize_run():
    scope = {}
    for block in blocks("how-to/minimize.md", "python"):
        exec(block, scope)
        assert scope["result"].fun < 5
    assert scope["search"].result().nfev == 300


def test_parts_that_no_import_finds_keep_their_own_checkpoints():
    def features(count):
        class Zeros:
            names = tuple("abc"[:count])

            def observe(self, run):
                return [0] * count

        return Zeros

    small = {"problems": "bbob:f1:d2", "budget": 200, "validation_episodes": 1, "progress": False}
    for count in 1, 2:
        own = {"features": features(count), "reward": lambda progress: 0 * progress.after + 1}
        metaopt.train("ppo", f"out{count}", steps=40, validations=1, **own, **small)
    assert len(metaopt.compare(["out1", "out2"], "bbob:f1:i1:d2", 200, controls=False).runs) == 6


def test_an_optimizer_is_told_whole_generations_of_any_size():
    told = []

    class Growing(Scatter):
        def ask(self):
            return self.rng.uniform(-1, 1, (1 + 1_100 * len(told), 3))

        def tell(self, points, values):
            told.append((points, values))

    seen = Recorder(lambda x: np.nan if x[0] > 0 else bowl(x))
    metaopt.minimize(seen, BOX, budget=4_000, method=Growing)
    assert [len(values) for _, values in told] == [1, 1_101, 2_201]
    points, values = map(np.concatenate, zip(*told, strict=True))
    # The checks for noise repeat points.
    firsts = np.sort(np.unique(seen.points, axis=0, return_index=True)[1])[:3_303]
    assert np.array_equal(5 * points, np.array(seen.points)[firsts])
    assert np.array_equal(values, np.fmin(seen.values, np.inf)[firsts])


def test_optimizers_are_named_and_ignore_the_line_up():
    kind = resolve("cross_entropy:CrossEntropy")
    both = metaopt.compare([functools.partial(kind, size=8), kind], "bbob:f1-3:i1:d2,3", 200)
    assert both.methods == ["cross-entropy(size=8)", "cross-entropy"]
    assert (
        metaopt.compare(kind, "bbob:f2:i1:d3", 200, runs=1).runs[0].tolist() in both.runs.tolist()
    )


def test_a_reward_of_the_wrong_signature_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="a function of the progress"):
        metaopt.train("ppo", tmp_path / "out", reward=lambda before, after: before - after)
    assert not (tmp_path / "out").exists()


def test_a_bad_optimizer_is_refused_before_the_others_run():
    seen = Recorder(bowl)
    with pytest.raises(InputError, match="shape"):
        broken = variant(ask=lambda self: self.centre)
        metaopt.compare(["de", broken], metaopt.function_problem(seen, BOX, 0.0), 100)
    assert not seen.points


def test_mixed_actions_arrive_in_their_space_and_features_see_them():
    class Mixed(Scatter):
        names, action = ("a", "b", "rate"), (0, [0.0])
        space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(2), gymnasium.spaces.Box(0, 0.5)])

        def act(self, action):
            self.action = action

    class Echo:
        names = ("choice", "rate", "used")

        def observe(self, run):
            choice, (rate,) = run.optimizer.action
            return choice, rate, run.used / 64

    own = {"actions": Mixed, "features": Echo, "period": 20}
    env = gymnasium.make("metaopt/Portfolio-v0", problems="bbob:d2", **own)
    env.reset(seed=0)
    assert env.step((1, np.array([3.0])))[0].tolist() == [1, 0.5, 27 / 64]
    metaopt.check(variant(Mixed, ask=lambda self: Scatter.ask(self) * (1 - self.action[1][0])))


def variant(base=Scatter, **members):
    return type("Broken", (base,), members)


def actions(**members):
    return variant(**{"names": ("a", "b"), "act": lambda self, action: None} | members)


def features(observe, **members):
    return variant(object, **{"names": ("f",), "observe": observe} | members)


class SharesItsCentre(Scatter):
    centre = None

    def __init__(self, dim, budget, rng):
        self.rng, SharesItsCentre.centre = rng, np.zeros(dim)

    def tell(self, points, values):
        SharesItsCentre.centre = points[values.argmin()]


class ReadsTheError(FeatureSet):
    names = ("error",)

    def __init__(self, engine, actions):
        self.engine = engine

    def reset(self, rows):
        pass

    def observe(self, rows):
        return 1 / (1 + self.engine.errors[rows, None])


class ActsOnTheError(OperatorActions):
    def apply(self, rows, actions):
        super().apply(rows, actions * (self._engine.errors[rows] < 100))


class Overshoots(DE):
    def ask(self, rows):
        super().ask(rows)
        self.board.points[rows] *= 2


def steps_then(change):
    def learn(self):
        self.experience.step(np.zeros((self.experience.count, 1)))
        change(next(self.actor.parameters()).data)
        return {}

    return variant(Agent, learn=learn)


def by_weights(self, points, values):
    with np.errstate(invalid="ignore"):
        self.centre = np.exp(-values) @ points / np.exp(-values).sum()


BROKEN = [
    (variant(ask=lambda self: self.centre), r"shape \(n, 5\), not \(5,\)"),
    (variant(ask=lambda self: None), "not None"),
    (variant(ask=lambda self: [self.centre + 2]), "2.0, out of bounds"),
    (variant(tell=by_weights), "is NaN.*on a function"),
    (variant(ask=lambda self: [self.centre * self.centre[1]]), r"IndexError at test_ext.*in 1-D"),
    (variant(tell=None), r"no method tell\(self, points, values\)"),
    (variant(tell=lambda self, values: None), r"signature tell\(self, points, values\)"),
    (variant(__init__=lambda self, dim: None), r"__init__\(self, dim, budget, rng\)"),
    (Scatter(2, 1, None), "give the class Scatter itself"),
    (variant(ask=lambda self: np.random.rand(9, len(self.centre))), "state of numpy.random"),  # noqa: NPY002
    (variant(tell=lambda self, points, values: np.random.seed(1)), "state of numpy.random"),  # noqa: NPY002
    (variant(tell=lambda self, points, values: random.random()), "state of random"),
    (variant(ask=lambda s: np.random.default_rng().random((9, len(s.centre)))), "not repeatable"),
    (SharesItsCentre, "depends on the others in its batch"),
    (Overshoots, "out of bounds"),
    (actions(), "actions have no effect"),
    (actions(names="ab"), "names must be a tuple"),
    (actions(space=gymnasium.spaces.Discrete(3)), "one name for each"),
    (ActsOnTheError, "reads the optimum"),
    (ReadsTheError, "reads the optimum"),
    (variant(ReadsTheError, observe=lambda self, rows: 2.0), "error is 2.0, not within ±1"),
    (features(lambda self, run: [0, 0]), r"shape \(1,\), not \(2,\)"),
    (features(lambda self, run: run.used), r"f leaves \[-1, 1\]"),
    (features(lambda self, run: run.values.min() - run.values.min()), "f is NaN"),
    (features(lambda self, run: np.nan if run.best == max(run.values) == 1 else 0), "turns const"),
    (features(lambda self, run: run.optimum), "no attribute 'optimum'"),
    (lambda progress: 1.0, r"shape \(5,\), not shape \(\)"),
    (lambda progress: np.log(progress.before / progress.after), "inf where the error goes"),
    (lambda progress: progress.after - progress.before, "pays less for a gain"),
    (lambda progress: progress.after.mean() - progress.after, "depends on the other runs"),
    (lambda progress: np.negative(progress.after, out=progress.after), "alters the arrays"),
    (steps_then(lambda weights: None), "has not changed"),
    (steps_then(torch.Tensor.normal_), "state of torch"),
    (steps_then(lambda weights: weights.add_(random.SystemRandom().random())), "not repeatable"),
    (dict, "is no part"),
]


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize(("part", "fault"), BROKEN, ids=[fault for _, fault in BROKEN])
def test_the_checker_names_the_fault(part, fault):
    before = random.getstate()
    with pytest.raises(InputError, match=fault) as caught:
        metaopt.check(part)
    assert "\n" not in str(caught.value)
    assert random.getstate() == before


@pytest.mark.parametrize("part", [DE, OperatorActions, variant(ReadsTheError, needs_optimum=True)])
def test_sound_batched_parts_pass(part):
    assert metaopt.check(part) is None


def test_a_sound_agent_passes_with_features_that_need_the_optimum(monkeypatch):
    monkeypatch.setitem(_BRIEFLY, "steps", 32)
    assert metaopt.check(steps_then(lambda weights: weights.add_(0.01)), env="rl-das") is None


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("absent:Thing", "no module absent"),
        ("absent.py:Thing", "no file absent.py"),
        ("hurry:early_decade", "did you mean 'early_decades'"),
        ("faulty:Thing", "cannot import faulty.*absent"),
        ("random.py:Thing", "name of another module"),
        ("hurry", "expected module:attribute"),
    ],
)
def test_a_bad_reference_names_its_cause(reference, message):
    Path("faulty.py").write_text("import absent")
    Path("random.py").touch()
    with pytest.raises(InputError, match=message):
        resolve(reference)


def test_a_file_is_stored_by_its_module():
    assert reference_to(f"{Path('hurry.py').absolute()}:early_decades") == "hurry:early_decades"
