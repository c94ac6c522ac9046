"""`headroom` finds what there is to learn, and nothing where there is nothing."""

import numpy as np
import pytest

import metaopt
from metaopt.agents.networks.actions import ActionLayout
from metaopt.cli.main import main
from metaopt.envs.episodes import Episodes
from metaopt.envs.registry import VERSIONS, find_entry
from metaopt.solvers.look_ahead import on_copies

QUIET = {"workers": 1, "progress": False}


class Walk:
    """A (1 + 5) evolution strategy whose actions do nothing."""

    names = ("a", "b", "c", "d")

    def __init__(self, dim, budget, rng):
        self.rng, self.parent, self.value, self.step = rng, np.zeros(dim), np.inf, 0.05

    def act(self, action):
        pass

    def ask(self):
        return np.clip(self.parent + self.step * self.rng.normal(size=(5, 2)), -1, 1)

    def tell(self, points, values):
        if values.min() < self.value:
            self.parent, self.value = points[values.argmin()], values.min()


class Luck(Walk):
    """Its actions change the random numbers alone, which leaves nothing to learn."""

    def act(self, action):
        self.rng.random(action)


class StepSize(Walk):
    names = ("huge", "large", "small", "tiny")

    def act(self, action):
        self.step = 0.3 * 0.05**action


def test_equal_actions_leave_no_headroom():
    found = metaopt.headroom("portfolio", "bbob:f1,8:i1-2:d2", 100, actions=Walk, **QUIET)
    assert len(set(found.scores.values())) == 1 and not found.leads


def test_luck_passes_for_headroom_only_with_hindsight():
    found = metaopt.headroom("portfolio", "bbob:i1:d2", 100, actions=Luck, period=20, **QUIET)
    assert found.gains["per-function"][0] > 0.1
    assert not found.leads and "No policy here beats" in str(found)


def test_a_step_size_that_must_fall_is_found_by_looking_ahead():
    found = metaopt.headroom("portfolio", "bbob:f1:i1-4:d2", 600, actions=StepSize, **QUIET)
    assert found.gains["look-ahead"][1] > 2 and "look-ahead" in found.leads
    assert found.scores["per-function"] == found.scores["constant"]


def test_its_constants_score_as_the_same_optimizers_do_in_a_comparison():
    problems = "bbob:f3,10:i1-3:d4"
    found = metaopt.headroom("operator-v0", problems, 3_000, period=1_000, runs=2, **QUIET)
    methods = {
        name: "de:mutation={},crossover={}".format(*name.rsplit("/", 1))
        for name in Episodes("operator-v0", 1, [4], 3_000).actions.names
    }
    runs = metaopt.compare([*methods.values()], problems, 3_000, runs=2, **QUIET).runs
    logs = np.log10(runs["error"].clip(1e-8)).reshape(16, 2, 6).mean(axis=2)
    assert found.scores["constant"] == pytest.approx(logs.mean(axis=1).min())
    assert found.scores["per-function"] == pytest.approx(logs.min(axis=0).mean())
    assert found.constant == [*methods][logs.mean(axis=1).argmin()]


@pytest.mark.parametrize(
    ("env", "options"),
    [(entry.id, {}) for entry in VERSIONS]
    + [("parameter", {"optimizer": "pso"}), ("portfolio", {"actions": StepSize})]
    + [("portfolio", {"pool": [Walk, "nelder-mead", "ipop-cma-es", "l-srtde"]})],
)
def test_tries_on_copies_leave_the_run_as_it_was(env, options):
    def play(tries):
        period = {} if ".published." in find_entry(env).actions else {"period": 400}
        episodes, rows = Episodes(env, 2, [2], 3_000, **options | period), np.arange(2)
        episodes.begin(rows, [metaopt.problem("bbob", f, 1, 2) for f in (19, 24)], [0, 1])
        layout, seen = ActionLayout.of(episodes), []
        rng, sizes = np.random.default_rng(0), layout.choices + [1] * layout.continuous
        for _ in range(4):
            tried, taken = (layout.to_space(rng.random((2, layout.width)) * sizes) for _ in "ab")
            if tries:
                with on_copies(episodes, rows):
                    episodes.actions.apply(rows, tried)
            episodes.step(rows, taken)
            seen.append([episodes.observations.tolist(), episodes.engine.errors.tolist()])
        return seen, episodes.engine.ledger.curves.tolist()

    assert play(tries=True) == play(tries=False)


def test_the_command_prints_a_table_also_without_an_optimum(capsys):
    words = "headroom Parameter --problems applied:f5 --budget 200 --runs 2 --period 100"
    assert not main([*words.split(), "--workers", "1", "--no-progress"])
    assert "best constant (f" in capsys.readouterr().out
    unknown = metaopt.function_problem(lambda x: x @ x, [(-1, 2)] * 2)
    assert metaopt.headroom("portfolio", unknown, 60, actions=StepSize, **QUIET).unit == "share"


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {}, "unknown environment"),
        ("operator", {"pool": "jso"}, "pool does not apply"),
        ("operator", {"reward": "descent"}, "unknown option"),
        ("operator", {"budget": 0}, "budget"),
    ],
)
def test_bad_input_is_refused(env, options, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.headroom(env, **options, **QUIET)
