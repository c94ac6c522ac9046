"""Noisy, constrained and mixed-integer runs: the engine's accounts, environments and results."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import NonlinearConstraint

import metaopt
from metaopt.agents.networks.actions import ActionLayout
from metaopt.engine.ledger import TARGETS
from metaopt.envs.episodes import Episodes
from metaopt.envs.registry import VERSIONS
from metaopt.results.overlap import LABELS, measure_overlap
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import About, Run

WIDER = "bbob-noisy:f108:d5 + bbob-mixint:f3:d5 + bbob-constrained:f5:d5 + bbob-largescale:f9:d5"


def first_hits(errors, cost=1):
    return [cost * (np.argmax(errors <= t) + 1) if errors.min() <= t else 0 for t in TARGETS]


class Walker:
    """A user's optimizer that keeps all it has seen."""

    def __init__(self, dim, budget, rng):
        self.rng, self.points, self.values = rng, np.zeros((1, dim)), np.array([np.inf])
        Walker.latest = self

    def ask(self):
        steps = self.rng.normal(size=(7, self.points.shape[1])) * 0.99 ** (len(self.values) / 2)
        return (self.points[self.values.argmin()] + 0.3 * steps).clip(-1, 1)

    def tell(self, points, values):
        self.points, self.values = np.vstack([self.points, points]), np.append(self.values, values)


def walked(problem, budget):
    """The run, and its points and values. The last generation, which is not told, is one point."""
    results = metaopt.compare([Walker], problem, budget, runs=1, workers=1)
    return results, 5 * Walker.latest.points[1:], Walker.latest.values[1:]


def test_under_noise_hits_are_of_any_point_and_errors_of_the_one_returned():
    problem = metaopt.problem("bbob-noisy", 107, 1, 3)
    results, points, values = walked(problem, 701)
    errors = problem.noise_free(points) - problem.optimum
    assert results.hits[0].tolist() == first_hits(errors)
    assert results.best_sample[0] == pytest.approx(errors.min())
    returned = [errors[values[:mark].argmin()] for mark in results.marks]
    assert results.curves[0] == pytest.approx(returned) and (np.diff(returned) > 0).any()


def test_under_constraints_a_point_costs_two_and_its_error_is_cocos():
    problem = metaopt.problem("bbob-constrained", 3, 1, 3)
    results, points, values = walked(problem, 1_403)
    violations = np.maximum(problem.constraint(points), 0).sum(axis=1)
    errors = np.maximum(problem(points) - problem.optimum, 0) + violations
    assert results.runs["evaluations"] == 1_402 and 0 < np.mean(violations > 0) < 1
    assert results.hits[0].tolist() == first_hits(errors, 2)
    assert results.runs["error"] == pytest.approx(errors.min())
    by_debs_rules = np.lexsort([problem(points), violations])
    assert (np.diff(values[by_debs_rules]) >= 0).all()
    with pytest.raises(metaopt.InputError, match="costs 2 evaluations"):
        metaopt.compare(["de"], problem, 1)


def test_cma_es_returns_a_better_point_than_its_luckiest():
    runs = [Run(metaopt.problem("bbob-noisy", 108, k, 5), 0) for k in range(1001, 1041)]
    engine = find_method("ipop-cma-es").run(runs, 5_000)
    lucky, returned = (
        np.array(
            [p.noise_free(5 * x[:5]) - p.optimum for (p, _), x in zip(runs, points, strict=True)]
        )
        for points in (engine.board.best_points, engine.estimates)
    )
    assert engine.errors == pytest.approx(returned) and (engine.used == 5_000).all()
    assert stats.wilcoxon(np.log(returned / lucky), alternative="less").pvalue < 0.01


@pytest.mark.parametrize("method", ["l-shade", "ipop-cma-es", "slsqp", "learned"])
def test_no_run_depends_on_its_batch(method):
    runs = [Run(p, 3) for p in metaopt.problem_set(f"{WIDER} + bbob:f8:d3").problems()[::2]]
    together = find_method(method).run(runs, 900).ledger.curves
    for row, run in enumerate(runs):
        assert (
            find_method(method).run([run], 900).ledger.curves[0].tolist() == together[row].tolist()
        )


@pytest.mark.parametrize("env", [each.id for each in VERSIONS])
def test_every_environment_runs_on_them(env):
    envs = gymnasium.make_vec(env, 8, problems=WIDER, budget=700)
    envs.action_space.seed(0)
    envs.reset(seed=0)
    for _ in range(6):
        observations, rewards, *_, info = envs.step(envs.action_space.sample())
        assert observations in envs.observation_space and np.isfinite(rewards).all()
        assert (info["error"] < 1e9).all()


@pytest.mark.parametrize("env", [each.id for each in VERSIONS])
def test_no_feature_or_published_reward_sees_the_truth(env):
    def seen(tamper):
        episodes, rows, shown = Episodes(env, 1, [3], 900), np.arange(1), []
        layout = ActionLayout.of(episodes)
        episodes.begin(rows, [metaopt.problem("bbob-noisy", 108, 1, 3)], [0])
        while len(shown) < 6 and not episodes.engine.finished[0]:
            accounts = episodes.engine.ledger.accounts
            accounts["judged"] += tamper
            accounts["has_estimate"] = True  # which keeps it
            episodes.step(rows, layout.to_space(np.zeros(layout.shape(episodes.observations))))
            shown.append(
                (episodes.observations.copy(), np.copy(episodes.actions.published_rewards))
            )
        return shown

    np.testing.assert_equal(seen(0.0), seen(1e3))


def test_results_keep_the_best_sample_and_the_report_shows_it(tmp_path):
    problems = "bbob-noisy:f107:i1-3:d2 + bbob-constrained:f2:i1-3:d2"
    results = metaopt.compare(["de", "slsqp"], problems, 300, runs=1, out=tmp_path)
    is_noisy = results.runs["suite"] == "bbob-noisy"
    assert (results.best_sample <= results.runs["error"])[is_noisy].all()
    assert np.isnan(results.best_sample[~is_noisy]).all()
    for stored in tmp_path, tmp_path / "runs.csv":
        np.testing.assert_equal(metaopt.load_results(stored).best_sample, results.best_sample)
    (table,) = tmp_path.rglob("coco.csv")
    for row in csv.DictReader(table.read_text("utf-8-sig").splitlines()):
        its = (results.runs["suite"] == row["suite"]) & (results.runs["method"] == row["method"])
        counted = results.hits[its, : 51 if "noisy" in row["suite"] else 41]
        assert float(row["share"]) == pytest.approx((counted > 0).mean())


def test_stored_noisy_results_open_whole():
    results = metaopt.load_results(Path(__file__).parent / "data" / "noisy-results")
    assert results.best_sample == pytest.approx([6.8316e-4, 5.2487e-4], rel=1e-4)
    assert results.curves[:, -1].tolist() == results.runs["error"].tolist()


def test_a_users_problem_takes_integers_and_constraints():
    problem = metaopt.function_problem(
        lambda x: (x[0] - 0.6) ** 2 + x[1], [(-3, 3)] * 2, 0.36, "mine",
        integrality=[True, False], constraints=NonlinearConstraint(lambda x: x[1] - x[0], 0, 9),
    )  # fmt: skip
    assert problem([0.9, 2]) == 2.16 and problem.constraint([1, 0]).tolist() == [-10, 1]
    assert metaopt.compare(["slsqp"], problem, 2_000, runs=1).scores() == {"slsqp": -8}


def test_a_noisy_function_is_not_new_to_one_who_trained_on_its_base():
    trained = {"suite": "bbob", "functions": [[8, 8]], "instances": [[1, 9]], "dims": [[10, 10]]}
    tested = [("bbob-noisy", 104), ("bbob-noisy", 101), ("bbob-mixint", 8), ("bbob-constrained", 8)]
    problems = [metaopt.problem(*each) for each in tested]
    codes = measure_overlap("a", About(training={"trained_on": [trained]}), problems)
    expected = ["unseen instances", "unseen functions", "unseen instances", "unseen suite"]
    assert [LABELS[code] for code in codes] == expected
