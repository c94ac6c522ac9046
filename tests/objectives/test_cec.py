"""Our CEC suites against the organisers' values and minionpy, and our generated instances."""

import copy
import csv
import itertools
import pickle
from pathlib import Path

import minionpy
import numpy as np
import pytest
from scipy import stats

import metaopt
from metaopt.kernels.arrays import aligned_zeros

FUNCTIONS = [("cec2021", f) for f in range(1, 11)] + [("cec2022", f) for f in range(1, 13)]
SWITCHES = ("bias", "shift", "rotation")
LABELS = ["".join(digits) for digits in itertools.product("01", repeat=3)]
MINION_DATA = Path(minionpy.__file__).parent / "cec_input_data" / "input_data_2022"
every_function = pytest.mark.parametrize(("suite", "function"), FUNCTIONS)


def instance_of(problem):
    return problem.suite.instance(problem.function, problem.instance, problem.dim)


def test_values_equal_the_official_codes(reference_data):
    with (reference_data / "cec_values.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {(row["suite"], int(row["function"])) for row in rows} == set(FUNCTIONS)
    for row in rows:
        switches = {switch: switch in row["setting"].split("+") for switch in SWITCHES}
        problem = metaopt.problem(
            row["suite"], int(row["function"]), 0, int(row["dim"]), data=reference_data, **switches
        )
        value = problem(np.array(row["x"].split(), float))
        assert value == pytest.approx(float(row["value"]), rel=1e-9, abs=0), problem


@pytest.mark.parametrize("dim", [10, 20])
@pytest.mark.parametrize("function", range(1, 13))
def test_cec2022_equals_minionpys(function, dim):
    """minionpy installs its own copy of the official files, which both sides read here."""
    ours = metaopt.problem("cec2022", function, 0, dim, data=MINION_DATA)
    theirs = minionpy.CEC2022Functions(function, dim)
    rng = np.random.default_rng(function)
    # Far outside the box, Schwefel folds and a composition's weights underflow.
    anywhere = [rng.uniform(-width, width, (50, dim)) for width in (100, 400, 1e4)]
    near = [
        centre + scale * rng.normal(size=(5, dim))
        for centre in instance_of(ours).shifts
        for scale in (10, 1, 1e-2, 1e-5, 0)
    ]
    x = np.vstack(anywhere + near)
    np.testing.assert_allclose(ours(x), theirs(x.tolist()), rtol=1e-9)
    assert ours.optimum == theirs.f_opt


@every_function
def test_the_optimum_is_reached_and_not_undercut(suite, function):
    rng = np.random.default_rng(0)
    for label, dim in itertools.product(LABELS, (7, 10, 33, 100)):
        problem = metaopt.problem(f"{suite}-{label}", function, 3, dim)
        best = instance_of(problem).shifts[0]
        assert abs(problem(best) - problem.optimum) < 1e-10, problem
        others = best + rng.normal(size=(40, dim)) * np.logspace(-6, 2, 40)[:, None]
        assert problem(others).min() > problem.optimum - 1e-10, problem
        assert (problem.optimum > 0) == (label[0] == "1")


@every_function
def test_a_point_gives_the_same_bits_in_any_batch_and_nan_gives_nan(suite, function):
    for label, dim in itertools.product(("011", "010"), (7, 8, 10, 17, 100)):
        problem = metaopt.problem(f"{suite}-{label}", function, 1, dim)
        x = np.random.default_rng(dim).uniform(-100, 100, (41, dim))
        x[range(7), range(-7, 0)] = np.nan
        values = problem(x)
        assert np.isnan(values).tolist() == [k < 7 for k in range(41)]
        np.testing.assert_array_equal(values, [problem(point) for point in x])
        np.testing.assert_array_equal(values[3:], problem(x[3:]))


def test_slots_are_reused_by_problems_of_any_kind_and_size():
    rng = np.random.default_rng(0)
    problems = metaopt.problem_set("cec2022:d7,12,20")
    evaluator = problems.groups[0].suite.evaluator(6, 20)
    for _ in range(20):
        loaded = [problems.draw(rng) for _ in range(6)]
        assert [evaluator.load(*pair) for pair in enumerate(loaded)] == [p.optimum for p in loaded]
        points, values = rng.uniform(-1, 1, (6, 16, 24)), aligned_zeros(6, 16)
        counts = rng.permutation([0, 1, 2, 8, 9, 16])
        evaluator.evaluate(rng.permutation(6), points, counts, values, True)
        for slot, (problem, count) in enumerate(zip(loaded, counts, strict=True)):
            alone = problem(100 * points[slot, :count, : problem.dim])
            np.testing.assert_array_equal(values[slot, :count], alone)


def test_generated_instances_are_uniform():
    problems = metaopt.problem_set("cec2021:f5:i1-2000:d3").problems()
    shifts, matrices, orders = map(np.array, zip(*map(instance_of, problems), strict=True))
    # Each entry of a uniformly random orthogonal 3×3 matrix is uniform on [−1, 1].
    for sample in (*matrices.reshape(-1, 9).T, *shifts.reshape(-1, 3).T / 80):
        assert np.abs(sample).max() <= 1
        assert stats.kstest(sample, stats.uniform(-1, 2).cdf).pvalue > 1e-3
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("dim", [2, 10, 100])
def test_generated_rotations_are_orthogonal_and_distinct(dim):
    matrices = instance_of(metaopt.problem("cec2022", 12, 999_999, dim)).matrices
    assert len(np.unique(matrices[:, 0, 0])) == 6
    assert np.abs(matrices @ matrices.transpose(0, 2, 1) - np.eye(dim)).max() < 1e-10


def test_generated_instances_do_not_drift():
    """Our own values: if they change, stored results no longer describe the same problems."""
    values = [
        metaopt.problem(*key, 1, 10)(np.zeros(10)) for key in (("cec2021", 7), ("cec2022", 12))
    ]
    assert values == pytest.approx([553058778.1633656, 4074.2259830336734], rel=1e-9)


def test_hybrids_start_at_the_dimension_that_their_parts_need():
    assert np.isfinite(metaopt.problem("cec2021", 7, 1, 6)(np.ones(6)))
    with pytest.raises(metaopt.InputError, match="cec2021 function 7 must be from 6 to 100, not 5"):
        metaopt.problem("cec2021", 7, 1, 5)


def test_each_setting_has_its_own_name_which_finds_it_again():
    problems = [
        metaopt.problem("cec2021", 8, **dict(zip(SWITCHES, setting, strict=True)))
        for setting in itertools.product((False, True), repeat=3)
    ]
    assert [p.suite.name for p in problems] == [f"cec2021-{s}" for s in LABELS[:7]] + ["cec2021"]
    assert len(set(problems)) == len({p(np.ones(10)) for p in problems}) == 8
    for problem in problems:
        assert set(metaopt.problem_set(str(problem)).problems()) == {problem}
    assert metaopt.problem("CEC2021-111", 8) in set(problems)
    with pytest.raises(metaopt.InputError, match="only for instance 0"):
        metaopt.problem("CEC2021-111", 8, data=MINION_DATA)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_copy_is_equal_even_after_use(clone):
    problem = metaopt.problem("cec2022", 11, 0, 10, data=MINION_DATA, bias=False)
    value = problem(np.ones(10))
    assert {clone(problem)} == {problem}
    assert clone(problem)(np.ones(10)) == value


@pytest.mark.parametrize(
    ("suite", "options", "message"),
    [
        ("cec2021", {"function": 11}, "function must be from 1 to 10"),
        ("cec2022", {"dim": 101}, "from 2 to 100"),
        ("cec2021", {"shift": "no"}, "shift must be true or false"),
        ("cec2021-101", {"shift": True}, "contradicts shift"),
        ("cec2021-12", {}, "unknown suite 'cec2021-12'"),
        ("cec2021", {"data": 3}, "must be a path"),
        ("bbob", {"rotation": False}, "bbob has no bias, shift or rotation switch"),
    ],
)
def test_a_problem_that_does_not_exist_is_refused(suite, options, message):
    with pytest.raises(metaopt.InputError, match=message):
        metaopt.problem(suite, **{"function": 1} | options)
