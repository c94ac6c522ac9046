"""What Portfolio-v1 adds: its start, its turns, its archive and its hand-overs."""

import pickle

import gymnasium
import numpy as np
import pytest

import metaopt
from metaopt.envs.episodes import Budgets, Episodes
from metaopt.envs.features import RunFeatures
from metaopt.envs.portfolio.anytime import AnytimeActions
from metaopt.envs.portfolio.environment import MEMBERS
from metaopt.envs.rewards import Progress, log_error_curve

ROW = np.array([0])


class Episode:
    def __init__(self, problem, budget, seed=0, **options):
        constraints = problem.traits.constraints
        self.episodes = Episodes(
            "portfolio", 1, [problem.dim], budget, max_constraints=constraints, **options
        )
        self.engine, self.actions = self.episodes.engine, self.episodes.actions
        self.episodes.begin(ROW, [problem], [seed])

    def step(self, *actions):
        """Returns the evaluations that they took."""
        before = int(self.engine.used[0])
        for action in actions:
            if not self.engine.finished[0]:
                self.episodes.step(ROW, np.array([self.actions.names.index(action)]))
        return int(self.engine.used[0]) - before

    def feature(self, name):
        return self.episodes.observations[0, self.episodes.features.names.index(name)]


def bbob(function, dim=10, instance=1001):
    return metaopt.problem("bbob", function, instance, dim)


def test_a_run_begins_near_the_middle_but_not_on_it():
    seen = []
    Episode(metaopt.function_problem(lambda x: seen.append(x) or x[0], [(-1, 1)] * 4), 80)
    assert len(seen) == 5 and 0 < np.abs(seen[1]).min() <= np.abs(seen[1]).max() <= 1e-3


@pytest.mark.parametrize(("function", "is_separable"), [(2, 1), (3, 1), (8, 0), (10, 0), (15, 0)])
def test_the_starting_points_tell_a_separable_function(function, is_separable):
    assert (Episode(bbob(function), 200).feature("interaction") == -1) == is_separable


def test_the_coordinate_search_keeps_its_turn_only_on_a_separable_function():
    separable, rotated = Episode(bbob(3), 2_000), Episode(bbob(15), 2_000)
    separable.step("coordinate")
    assert separable.engine.errors[0] <= 1e-8 and rotated.step("coordinate") <= 22


def test_periods_grow_with_the_run_up_to_a_25th_of_the_budget():
    episode, lengths = Episode(bbob(24), 20_000), []
    while not episode.engine.finished[0]:
        lengths.append(episode.step("small-cma"))
    assert lengths[0] == 20 and max(lengths) == 800
    assert len(lengths) <= episode.actions.most_steps(ROW)[0] < 2 * len(lengths)


@pytest.mark.parametrize("action", ["srtde-brief", "shade-elite"])
def test_a_differential_evolution_shrinks_over_the_share_that_it_is_given(action):
    episode = Episode(bbob(24), 20_000)
    episode.step(*["small-cma"] * 28)
    left = 20_000 - episode.engine.used[0]
    assert episode.step(action) == pytest.approx(0.3 * left, abs=20)
    member = next(each for each in episode.actions.members if action in each.actions)
    census = member.optimizer.population.census[0]
    assert census["first_size"] > 30 and census["size"] <= 5


def test_a_large_population_keeps_the_turn_that_an_order_gives_it():
    episode = Episode(bbob(15), 20_000)
    assert episode.step("large-cma") < 200
    assert episode.step("large-cma-nearby") > 0.5 * 20_000


def test_a_costly_member_leaves_late_and_large_runs_to_its_stand_in():
    small, large = Episode(bbob(24), 5_000), Episode(bbob(24, 13), 5_000)
    small.step("trust"), large.step("trust")
    assert small.feature("last:trust") == large.feature("last:newton-nearby") == 1
    small.step(*["trust"] * 25)
    assert small.feature("last:newton-nearby") == 1
    alone = Episode(bbob(24, 13), 5_000, pool="trust")
    assert alone.step("trust") and alone.feature("last:trust") == 1


def test_the_archive_holds_the_best_point_and_others_apart_with_their_true_values():
    problem = bbob(15, 5)
    episode = Episode(problem, 5_000)
    episode.step(*["newton-anywhere", "small-cma", "unmixed"] * 10)
    archive = episode.actions.shared.archive
    count = archive.ledgers["count"][0]
    points, values = archive.points[0, :count, :5], archive.values[0, :count]
    assert values == pytest.approx(problem(5 * points), rel=1e-12)
    assert values.min() == episode.engine.board.status["best"][0]
    assert len(np.unique(points.round(1), axis=0)) > 15


def test_newton_finishes_sooner_with_the_axes_that_it_takes_over():
    def evaluations(inherits):
        total = 0
        for instance in range(1001, 1007):
            episode = Episode(bbob(10, 10, instance), 20_000)
            while episode.engine.errors[0] > 1:
                episode.step("sqp-nearby")
            if not inherits:
                episode.actions.shared.finders[:] = -1
            total += episode.step(*["newton-nearby"] * 60)
        return total

    assert evaluations(True) < 0.7 * evaluations(False)


def test_under_noise_the_result_stays_a_cma_estimate_while_others_have_the_turn():
    episode = Episode(metaopt.problem("bbob-noisy", 107, 1001, 5), 4_000)
    episode.step(*["small-cma"] * 25)
    error = episode.engine.errors[0]
    assert episode.step("coordinate", "newton-anywhere") and episode.engine.errors[0] == error
    assert error < 0.1 * episode.episodes.first_errors[0]


def test_the_curves_reward_pays_more_for_an_earlier_decade():
    ones, spent = np.ones(3), np.array([0.01, 0.1, 1.0])
    progress = Progress(ones, ones, ones / 10, ones < 0, ones, ones, spent)
    assert log_error_curve(progress) == pytest.approx([1.4, 1.2, 1.0])


def test_a_work_limit_ends_the_range_of_budgets_sooner_in_high_dimensions():
    budgets = Budgets(None, [10, 20_000], 1_200_000)
    assert [budgets.largest(dim) for dim in (5, 10, 200, 400)] == [100_000, 120_000, 6_000, 4_000]
    with pytest.raises(metaopt.InputError, match="work_limit applies only"):
        Budgets(1_000, None, 10)


class Blind:
    names = ("nothing",)

    def observe(self, run):
        return [0.0]


@pytest.mark.parametrize("member", MEMBERS)
def test_a_member_acts_the_same_whether_or_not_it_is_observed(member):
    ends = []
    for features in None, Blind:
        episode = Episode(bbob(8, 5), 400, pool=[member, "de"], features=features)
        episode.step(*[episode.actions.names[0]] * 3, "de", *[episode.actions.names[0]] * 99)
        ends.append(episode.engine.errors[0])
    assert ends[0] == ends[1]


def test_under_constraints_sqp_keeps_its_turn_until_it_has_converged():
    episode = Episode(metaopt.problem("bbob-constrained", 4, 1001, 10), 20_000)
    assert episode.step("sqp-nearby") > 100 and episode.engine.errors[0] < 1e-5
    assert Episode(bbob(8), 20_000).step("sqp-nearby") <= 22


def test_features_under_constraints_do_not_depend_on_an_offset():
    def scale(offset):
        seen, observe = [], RunFeatures.observe
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(RunFeatures, "observe", lambda *a: seen.append(observe(*a)) or seen[-1])
            metaopt.minimize(
                lambda x: offset - x.sum(), [(0, 10)] * 6, x0=np.zeros(6), budget=60, seed=0,
                constraints={"type": "ineq", "fun": lambda x: 8 - x.sum()},
            )  # fmt: skip
        return seen[-1][0]

    assert 1 < scale(0) == pytest.approx(scale(1e6))


def test_an_episode_sees_nothing_of_the_one_before():
    problem = metaopt.problem("synthetic", 10, 1, 2)
    fresh, reused = Episode(problem, 300), Episode(bbob(8, 2), 300)
    reused.step("sqp-nearby", "trust", "sqp-nearby", "trust", "trust")
    reused.episodes.begin(ROW, [problem], [0])
    for action in "sqp-nearby", "trust", "sqp-nearby":
        assert fresh.step(action) == reused.step(action)
        assert (fresh.episodes.observations == reused.episodes.observations).all()


def test_it_goes_on_alike_after_pickling():
    env = gymnasium.make("metaopt/Portfolio-v1", problems="bbob:d2")
    env.reset(seed=0)
    copy = pickle.loads(pickle.dumps(env))
    assert all((env.step(k)[0] == copy.step(k)[0]).all() for k in (0, 5, 28))


@pytest.mark.parametrize("seed", range(3))
def test_x0_reaches_it_beside_more_earlier_points_than_it_starts_with(seed):
    def trap(x):
        return min(1 + 0.01 * np.sum((x + 2) ** 2), 50 * np.sum((x - 3.3) ** 2))

    points = np.random.default_rng(0).uniform(-5, 5, (20, 6))
    settings = {"x0": np.full(6, 3.33), "evaluated": (points, [*map(trap, points)]), "seed": seed}
    assert metaopt.minimize(trap, [(-5, 5)] * 6, budget=2_000, **settings).fun < 1e-6


def test_it_starts_from_earlier_points_that_lie_apart(monkeypatch):
    rng, starts, start = np.random.default_rng(0), [], AnytimeActions.start
    points = np.vstack([1e-8 * rng.normal(size=(50, 4)), rng.uniform(-1, 1, (20, 4))])

    def noted(self, rows):
        start(self, rows)
        starts.append(self._engine.board.values[0, :5].copy())

    monkeypatch.setattr(AnytimeActions, "start", noted)
    values = (points**2).sum(axis=1)
    metaopt.minimize(lambda x: x @ x, [(-1, 1)] * 4, budget=30, evaluated=(points, values))
    assert starts[-1][0] == values.min() and starts[-1][1:].min() > 0.1
