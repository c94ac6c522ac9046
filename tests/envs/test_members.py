"""Portfolios of other members than the usual five: any optimizer, and users' classes."""

import functools

import gymnasium
import gymnasium.utils.env_checker
import numpy as np
import pytest

import metaopt
from metaopt import InputError
from metaopt.envs.episodes import Episodes
from metaopt.envs.portfolio.environment import MEMBERS, V0_MEMBERS
from metaopt.optimizers.catalogue import OPTIMIZERS

ROW = np.array([0])


class Climber:
    """Keeps all that it is told, and samples around the best of it."""

    name, feature_names = "climber", ("turns",)

    def __init__(self, dim, budget, rng, step=0.1):
        self.rng, self.step, self.told = rng, step, []
        self.centre, self.value = rng.uniform(-1, 1, dim), np.inf

    def ask(self):
        return np.clip(self.rng.normal(self.centre, self.step, (5, len(self.centre))), -1, 1)

    def tell(self, points, values):
        self.told.append(points)
        if values.min() < self.value:
            self.centre, self.value = points[values.argmin()], values.min()

    def observe(self):
        return [len(self.told) / 1000]


def begun(members, problem=None, budget=4000):
    problem = problem or metaopt.problem("bbob", 15, 1001, 4)
    episodes = Episodes("portfolio", 1, [problem.dim], budget, pool=members)
    episodes.begin(ROW, [problem], [0])

    def step(action):
        episodes.step(ROW, np.array([episodes.actions.names.index(action)]))
        return dict(zip(episodes.features.names, episodes.observations[0], strict=True))

    return episodes, step


def play(episodes, rows, problems, actions):
    """Each run takes the same actions. Returns what the runs observed, step by step."""
    episodes.begin(rows, problems, [0] * len(rows))
    seen = [episodes.observations[rows]]
    for action in actions:
        going = rows[~episodes.engine.finished[rows]]
        episodes.step(going, np.full(len(going), action))
        seen.append(episodes.observations[rows])
        for run in going:
            assert (
                np.abs(episodes.engine.board.points[run, : episodes.engine.board.asked[run]]).max()
                <= 1
            )
    return np.array(seen)


@pytest.mark.parametrize("member", [*MEMBERS, *OPTIMIZERS, Climber])
def test_a_member_takes_turns_alike_alone_and_in_a_used_batch(member):
    def make(runs, dims):
        return Episodes("portfolio", runs, dims, 3000, pool=[member, "de:population=9"])

    problems = [metaopt.problem("bbob", f, 1001, dim) for f, dim in ((24, 9), (23, 2), (16, 3))]
    batch, rows = make(3, [2, 3, 9]), np.arange(3)
    actions = np.random.default_rng(0).integers(len(batch.actions.names), size=40)
    play(batch, rows, problems[::-1], actions[::-1])
    together = play(batch, rows, problems, actions)
    assert batch.engine.finished.all() and np.abs(together).max() <= 1
    assert len(set(batch.features.names)) == together.shape[2]
    np.testing.assert_array_equal(play(make(1, [2]), ROW, problems[1:2], actions), together[:, 1:2])


@pytest.mark.parametrize("member", [*MEMBERS, *OPTIMIZERS])
@pytest.mark.parametrize("fun", [lambda x: np.floor(x[0]), lambda x: x[0] if x[0] < 0 else np.nan])
def test_a_member_copes_with_one_dimension_and_awkward_values(member, fun):
    episodes = Episodes("portfolio", 1, [1], 400, pool=[member])
    actions = np.random.default_rng(0).integers(len(episodes.actions.names), size=40)
    seen = play(episodes, ROW, [metaopt.function_problem(fun, [(-2, 2)])], actions)
    assert np.abs(seen).max() <= 1 and episodes.engine.used[0] == 400


def test_a_member_starts_from_the_best_point_and_then_keeps_its_state():
    episodes, step = begun(["newton", Climber])
    board, instances = episodes.engine.board, episodes.actions.members[1].optimizer.of_run
    assert step("newton-nearby")["climber:turns"] == step("newton-anywhere")["climber:gap"] == 0
    best = board.best_points[0, :4].copy()
    features = step("climber")
    first = instances[0]
    assert first.told[0][0].tolist() == best.tolist()
    assert features["climber:turns"] == pytest.approx(len(first.told) / 1000)
    assert features["climber:share"] == pytest.approx(np.sqrt(5 * len(first.told) / 4000))
    assert step("newton-anywhere")["climber:spread"] == features["climber:spread"] != 0
    step("climber")
    assert instances[0] is first
    best = board.best_points[0, :4].copy()
    step("climber:restart")
    assert instances[0] is not first and instances[0].told[0][0].tolist() == best.tolist()


def test_a_local_search_polishes_what_a_global_one_has_found():
    problem, errors = metaopt.problem("bbob", 21, 1001, 2), []
    for last in ("random-search", "nelder-mead"):
        episodes, step = begun("random-search, nelder-mead", problem, 8000)
        for action in ["random-search"] * 30 + [last] * 2:
            step(action)
        errors.append(episodes.engine.errors[0])
    assert errors[0] > 1e-6 and errors[1] <= 1e-8


def test_members_add_their_actions_and_features_to_the_usual_ones():
    usual = gymnasium.make("metaopt/Portfolio-v0").unwrapped
    more = [*V0_MEMBERS, "DE", "de:F=.7", functools.partial(Climber, step=0.5)]
    env = gymnasium.make("metaopt/Portfolio-v0", pool=more, budget=300).unwrapped
    gymnasium.utils.env_checker.check_env(env, skip_render_check=True)
    assert env.action_names[:14] == usual.action_names
    assert env.action_names[14::2] == ("de", "de:f=0.7", "climber(step=0.5)")
    assert set(env.feature_names) > set(usual.feature_names)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([], "at least one member"),
        (["newtn"], "unknown member 'newtn'; did you mean 'newton'"),
        (["learned"], "unknown member 'learned'"),
        (["de", "DE"], "two members have the action de"),
        (["newton:step=1"], "newton has no parameters"),
        (["de:g=1"], "unknown parameter 'g'"),
        ([dict], "no method ask"),
        ([3], "not 3"),
    ],
)
def test_a_bad_list_is_refused(members, cause):
    with pytest.raises(InputError, match=cause):
        gymnasium.make("metaopt/Portfolio-v0", pool=members)


def test_the_checker_tries_a_member_in_a_portfolio():
    class Miscounting(Climber):
        feature_names = ("one", "two")

    metaopt.check(Climber)
    metaopt.check("Coordinate")
    with pytest.raises(InputError, match=r"fails as a portfolio member.*a number for each name"):
        metaopt.check(Miscounting)
    with pytest.raises(InputError, match="newton is a portfolio's member, not a method"):
        metaopt.minimize(sum, [(0, 1)], method="newton")
