"""Our mixtures against ioh's ManyAffine."""

import ioh
import numpy as np
import pytest

import metaopt
from metaopt.kernels.arrays import aligned_zeros
from metaopt.objectives.bbob.mixtures import mixture_weights

LAST_IN_IOH = 214_000  # a little further on, ioh's 32-bit seeds overflow and COCO's do not


@pytest.mark.parametrize(
    ("dim", "instances"),
    [
        (2, range(1, 61)),
        (5, [*range(1, 61), 999, 1_000, 10_000, LAST_IN_IOH]),
        (10, range(61, 100)),
        (40, range(1, 9)),
        (100, [2]),  # without f13, whose ridge ioh widens above 40-D
    ],
)
def test_values_equal_iohs(dim, instances):
    rng = np.random.default_rng(dim)
    for instance in instances:
        ours = metaopt.problem("ma-bbob", 1, instance, dim)
        theirs = ioh.problem.ManyAffine(instance, dim)
        np.testing.assert_allclose(mixture_weights(instance), theirs.weights, rtol=1e-14)
        x = np.vstack(
            [rng.uniform(-5, 5, (9, dim)), theirs.optimum.x + 0.1 * rng.normal(size=(4, dim))]
        )
        if theirs.weights[6]:  # ioh leaves the lowest step of f7 flat, where COCO tilts it
            steps = ioh.get_problem(7, instance, dim)
            x = x[np.array(steps(x - theirs.optimum.x + steps.optimum.x)) > steps.optimum.y]
        np.testing.assert_allclose(ours(x), theirs(x), rtol=1e-8, err_msg=str(ours))
        assert ours.optimum == pytest.approx(theirs.optimum.y, abs=1e-10)
        assert ours(theirs.optimum.x) == pytest.approx(ours.optimum, abs=1e-10)


def test_the_instances_compared_hold_every_function():
    assert sum(mixture_weights(instance) for instance in range(1, 61)).all()


def test_reloading_a_slot_leaves_the_others_alone():
    problems, rng = metaopt.problem_set("ma-bbob:d2,7,12"), np.random.default_rng(0)
    slots = np.arange(3)
    evaluator = problems.groups[0].suite.evaluator(3, 12)
    points, values = rng.uniform(-1, 1, (3, 16, 12)), aligned_zeros(3, 16)
    held = {slot: problems.draw(rng) for slot in slots}
    for slot in slots:
        evaluator.load(slot, held[slot])
    first_pool = evaluator._pool.evaluator
    for slot in rng.integers(3, size=100):
        held[slot] = problems.draw(rng)
        assert evaluator.load(slot, held[slot]) == held[slot].optimum
        evaluator.evaluate(slots, points, np.full(3, 11), values, True)
        for other, problem in held.items():
            expected = problem(5 * points[other, :11, : problem.dim])
            np.testing.assert_array_equal(values[other, :11], expected)
    assert evaluator._pool.evaluator is not first_pool  # it had to grow on the way
