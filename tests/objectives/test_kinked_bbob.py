"""BBOB with penalties, against COCO's function underneath."""

import cocoex
import numpy as np
import pytest

import metaopt
from metaopt.objectives.bbob.instances import make_instance


@pytest.mark.parametrize("function", range(1, 25))
def test_the_penalty_is_a_convex_cone_on_the_optimum(function):
    kinked = metaopt.problem("kinked-bbob", function, 3, 5)
    plain = cocoex.BareProblem("bbob", function, 5, 3)
    x_opt = make_instance(function, 3, 5).x_opt
    assert kinked(x_opt) == pytest.approx(plain.best_value(), abs=1e-8)
    assert kinked.optimum == plain.best_value()

    def penalty(steps):
        return kinked(x_opt + steps) - [plain(x) for x in x_opt + steps]

    a, b = np.random.default_rng(function).normal(0, 0.01, (2, 11, 5))
    assert penalty(a).min() > 0
    assert penalty(3 * a) == pytest.approx(3 * penalty(a), rel=1e-5)
    assert (penalty(a + b) <= penalty(a) + penalty(b) + 1e-6).all()
    assert not np.allclose(penalty(-a), penalty(a))


def test_instances_do_not_drift():
    """Our own values. The constraints come from NumPy's generator, which a release may change."""
    values = [metaopt.problem("kinked-bbob", function, 1, 10)(np.zeros(10)) for function in (1, 15)]
    assert values == pytest.approx([1833.2086190061289, 2009.7411021931557], rel=1e-9)


def test_a_run_searches_the_function_that_a_call_evaluates():
    problem = metaopt.problem("kinked-bbob", 1, 2, 3)
    results = metaopt.compare(["cma-es"], [problem], 5000, runs=1)
    assert results.runs["error"][0] <= 1e-8
    assert metaopt.minimize(problem, problem.bounds, method="cma-es").fun < problem.optimum + 1e-8
    plain = metaopt.compare(["cma-es"], "bbob:f1:i2:d3", 5000, runs=1)
    assert results.runs["evaluations"][0] > 1.5 * plain.runs["evaluations"][0]
