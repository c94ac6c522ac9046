"""The generator of training problems: its optimum is the lowest, and its faults are there."""

import numpy as np
import pytest
from scipy import optimize

import metaopt
from metaopt.objectives.bbob import synthetic
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run


def made(function, instance, dim):
    """The problem, and its optimal point in the problem's own coordinates."""
    problem = metaopt.problem("synthetic", function, instance, dim)
    (evaluator := problem.suite.evaluator(1, dim)).load(0, problem)
    centre, levels = evaluator._instances.axes[0, 0], problem.bounds[:, 1] + 1
    return problem, np.where(problem.integrality, np.floor((centre + 5) / 10 * levels), centre)


def sample(problem, count=300):
    return np.random.default_rng(0).uniform(*problem.bounds.T, (count, problem.dim))


@pytest.mark.parametrize("function", synthetic.Synthetic.functions)
@pytest.mark.parametrize("dim", [1, 4, 45])
def test_the_optimum_is_reached_and_no_feasible_point_is_lower(function, dim):
    for instance in range(1, 7):
        problem, best = made(function, instance, dim)
        assert problem.noise_free(best) == pytest.approx(problem.optimum, abs=1e-9)
        assert problem.constraint(best).max(initial=0) <= 1e-12
        points = best + (sample(problem) - best) * np.logspace(-6, 0, 300)[:, None]
        feasible = points[(problem.constraint(points) <= 0).all(axis=1)]
        assert not (problem.noise_free(feasible) < problem.optimum - 1e-9).any()


def test_scipy_finds_the_stated_optimum_under_constraints_and_none_lower():
    errors = []
    for instance in range(1, 13):
        problem, best = made(synthetic.CONSTRAINED, instance, 3)
        limits = {"type": "ineq", "fun": lambda x, p=problem: -p.constraint(x)}
        found = optimize.minimize(
            problem, best + 0.01, bounds=problem.bounds, constraints=limits, tol=1e-12
        )
        if problem.constraint(found.x).max() < 1e-9:
            errors.append(found.fun - problem.optimum)
    assert len(errors) > 6 and min(errors) > -1e-6 and np.median(errors) < 1e-6


def test_each_fault_shows_in_the_values():
    def values(function):
        return (problem := metaopt.problem("synthetic", function, 1, 4))(sample(problem))

    assert (values(synthetic.FLOAT32) == values(synthetic.FLOAT32).astype(np.float32)).all()
    assert (values(synthetic.ROUNDED) * 2**19 % 1 == 0).all()
    assert (values(synthetic.PLAIN) * 2**19 % 1 != 0).any()
    assert 0 < np.isnan(values(synthetic.UNDEFINED)).mean() < 1
    noisy = metaopt.problem("synthetic", synthetic.NOISY, 1, 4)
    assert noisy(np.zeros(4)) != noisy(np.zeros(4))
    whole = metaopt.problem("synthetic", synthetic.INTEGER, 1, 3)
    assert whole([3.4, 7.4, 0.5]) == whole([2.6, 6.6, 0.5]) != whole([2.6, 6.6, 0.6])


@pytest.mark.parametrize("function", [synthetic.HYBRID, synthetic.INTEGER, synthetic.DESIGN])
def test_a_run_sees_the_same_function_as_a_caller(function):
    problems = [metaopt.problem("synthetic", function, k, dim) for k, dim in ((1, 7), (2, 3))]
    engine = find_method("de").run([Run(each, 0) for each in problems], 2_000)
    for row, problem in enumerate(problems):
        share = (engine.board.best_points[row, : problem.dim] + 1) / 2
        low, high = problem.bounds.T
        x = low + share * (high - low + problem.integrality) - problem.integrality / 2
        assert problem(x) == pytest.approx(engine.board.status["best"][row], rel=1e-9)
