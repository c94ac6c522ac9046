"""Suites that a problem-set file defines, against the formulas written out plainly."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, pi, sin, sqrt

import metaopt
from metaopt.objectives.cec.definitions import BASICS

EXAMPLE = Path(__file__).parents[2] / "problems" / "cec-custom.toml"


def index(z):
    return np.arange(1, len(z) + 1)


def valleys(z):
    return 100 * ((z + 1) ** 2 - np.roll(z + 1, -1)) ** 2 + z**2


def pairs(z):
    return z**2 + np.roll(z, -1) ** 2


def schwefel(z):
    v = z + 420.9687462275036
    m = 500 - abs(v) % 500
    outside = np.sign(v) * m * sin(sqrt(m)) - (abs(v) - 500) ** 2 / (1e4 * len(z))
    return sum(418.9828872724338 - np.where(abs(v) <= 500, v * sin(sqrt(abs(v))), outside))


def groove(z, depth):
    p, q = sum(z - 1), sum((z - 1) ** 2)
    return depth(p, q) + (q / 2 + p) / len(z) + 0.5


def katsuura(z):
    powers, n = 2.0 ** np.arange(1, 33)[:, None], len(z)
    roughness = sum(abs(powers * z - np.floor(powers * z + 0.5)) / powers)
    return 10 / n**2 * (np.prod((1 + index(z) * roughness) ** (10 / n**1.2)) - 1)


def levy(z):
    w = 1 + z / 4
    ends = sin(pi * w[0]) ** 2 + (w[-1] - 1) ** 2 * (1 + sin(2 * pi * w[-1]) ** 2)
    return ends + sum(((w - 1) ** 2 * (1 + 10 * sin(pi * w + 1) ** 2))[:-1])


def ackley(z):
    return 20 + np.e - 20 * exp(-0.2 * sqrt(np.mean(z**2))) - exp(np.mean(cos(2 * pi * z)))


def schaffer_f7(z):
    s = sqrt(pairs(z)[:-1])
    return np.mean(sqrt(s) * (1 + sin(50 * s**0.2) ** 2)) ** 2


PLAIN = {
    "ackley": (1, ackley),
    "cigar": (1, lambda z: z[0] ** 2 + 1e6 * sum(z[1:] ** 2)),
    "discus": (1, lambda z: 1e6 * z[0] ** 2 + sum(z[1:] ** 2)),
    "elliptic": (1, lambda z: np.logspace(0, 6, len(z)) @ z**2),
    "griewank": (6, lambda z: 1 + z @ z / 4000 - np.prod(cos(z / sqrt(index(z))))),
    "griewank-rosenbrock": (0.05, lambda z: sum(valleys(z) ** 2 / 4000 - cos(valleys(z)) + 1)),
    "happy-cat": (0.05, lambda z: groove(z, lambda p, q: abs(q - len(z)) ** 0.25)),
    "hgbat": (0.05, lambda z: groove(z, lambda p, q: abs(q**2 - p**2) ** 0.5)),
    "katsuura": (0.05, katsuura),
    "levy": (1, levy),
    "rastrigin": (0.0512, lambda z: sum(z**2 - 10 * cos(2 * pi * z) + 10)),
    "rosenbrock": (0.02048, lambda z: sum(valleys(z)[:-1])),
    "schaffer-f6": (
        1,
        lambda z: sum(0.5 + (sin(sqrt(pairs(z))) ** 2 - 0.5) / (1 + 0.001 * pairs(z)) ** 2),
    ),
    "schaffer-f7": (1, schaffer_f7),
    "schwefel": (10, schwefel),
    "zakharov": (1, lambda z: z @ z + (index(z) @ z / 2) ** 2 + (index(z) @ z / 2) ** 4),
}


def basic(name, z):
    scale, formula = PLAIN[name]
    return formula(scale * z)


def placed(name, x, shift, matrix):
    if name != "lunacek":
        return basic(name, matrix @ (x - shift))
    t, dim = np.where(shift < 0, -0.2, 0.2) * (x - shift), len(x)
    s = 1 - 1 / (2 * sqrt(dim + 20) - 8.2)
    funnels = min(t @ t, dim + s * sum((t + 2.5 + sqrt(5.25 / s)) ** 2))
    return funnels + 10 * (dim - sum(cos(2 * pi * matrix @ t)))


def instance_of(problem):
    return problem.suite.instance(problem.function, problem.instance, problem.dim)


def assert_equals(problem, expected):
    x = np.random.default_rng(0).uniform(-100, 100, (17, problem.dim))
    np.testing.assert_allclose(problem(x), [expected(point) for point in x], rtol=1e-9)


@pytest.fixture
def define(tmp_path):
    def problems(function, settings="", name="mine"):
        path = tmp_path / "set.toml"
        path.write_text(
            f'[[suites.{name}]]\n{function}\n[[problems]]\nsuite = "{name}"\n'
            f"instances = 1\n{settings}"
        )
        return metaopt.problem_set(path).problems()

    return problems


@pytest.mark.parametrize("rotation", ["true", "false"])
@pytest.mark.parametrize("name", BASICS)
def test_each_basic_function_in_any_dimension(define, name, rotation):
    for problem in define(f'simple = "{name}"', f"dims = [2, 9, 16, 100]\nrotation = {rotation}"):
        (shift,), (matrix,), _ = instance_of(problem)
        assert np.array_equal(matrix, np.eye(problem.dim)) == (rotation == "false")
        assert_equals(problem, lambda x, o=shift, m=matrix: placed(name, x, o, m))


@pytest.mark.parametrize(
    ("dim", "lengths"), [(4, (1, 2, 1)), (10, (3, 3, 4)), (11, (3, 3, 5)), (30, (9, 9, 12))]
)
def test_a_hybrid_shares_out_the_coordinates(define, dim, lengths):
    names = ("elliptic", "rosenbrock", "levy")
    parts = [f'{{basic = "{n}", share = {s}}}' for n, s in zip(names, (0.3, 0.3, 0.4), strict=True)]
    (problem,) = define(f"optimum = -7\nhybrid = [{', '.join(parts)}]", f"dims = {dim}")
    (shift,), (matrix,), order = instance_of(problem)

    def expected(x):
        blocks = np.split((matrix @ (x - shift))[order], np.cumsum(lengths))
        return sum(map(basic, names, blocks)) - 7

    assert problem.optimum == -7
    assert_equals(problem, expected)


def test_the_example_composition_with_and_without_shift():
    problems = [p for p in metaopt.problem_set(EXAMPLE).problems() if p.function == 3]
    assert {p.suite.shift for p in problems} == {True, False}
    for problem in problems:
        shifts, matrices, _ = instance_of(problem)
        matrices = [*matrices[:2], np.eye(problem.dim)]
        offsets = np.array([0, 150, 300]) * problem.suite.shift
        assert shifts.any() == problem.suite.shift

        def expected(x, shifts=shifts, matrices=matrices, offsets=offsets):
            parts = map(placed, ("rastrigin", "lunacek", "elliptic"), [x] * 3, shifts, matrices)
            distances = ((x - shifts) ** 2).sum(axis=1)
            weights = exp(-distances / (2 * len(x) * np.array([100, 400, 900]))) / sqrt(distances)
            return np.average(np.array([*parts]) * [1, 0.5, 1e-6] + offsets, weights=weights)

        assert_equals(problem, expected)


def test_ten_parts_give_the_same_bits_alone_and_in_a_batch(define):
    for kind, dim in (("hybrid", 10), ("composition", 2)):
        (problem,) = define(f"{kind} = {list(PLAIN)[:10]}", f"dims = {dim}")
        x = np.random.default_rng(0).uniform(-100, 100, (16, dim))
        assert problem(x).tolist() == [problem(point) for point in x]
        assert abs(problem(instance_of(problem).shifts[0])) < 1e-10


def test_the_name_follows_the_functions_and_not_their_spelling(define):
    short = define('composition = ["levy", "happy-cat"]')
    spelled_out = define(
        "optimum = 0.0\n"
        'composition = ["Levy", {offset = 100, basic = "happy_cat", lambda = 1.0, sigma = 20}]'
    )
    other = define('composition = ["levy", {basic = "happy-cat", sigma = 21}]')
    assert {*short} == {*spelled_out} == {*pickle.loads(pickle.dumps(short))} != {*other}
    assert str(short) == str(spelled_out) != str(other)
    # Names seed runs and go into stored results, so they must not drift.
    assert str(short[0]) == "mine-170efb:f1:i1:d10"
    unbiased = define('composition = ["levy", "happy-cat"]', "bias = false")
    assert unbiased[0].suite.name == short[0].suite.name + "-011"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ('simple = "rastrign"', "did you mean 'rastrigin'"),
        ("optimum = 3", "exactly one of"),
        ('simple = "levy"\nhybrid = ["levy", "levy"]', "exactly one of"),
        ('hybird = ["levy", "levy"]', "did you mean 'hybrid'"),
        ('hybrid = "levy"', "list of 2 to 10 parts"),
        (f"composition = {['levy'] * 11}", "list of 2 to 10 parts"),
        ('hybrid = ["levy", "lunacek"]', "cannot be part of a hybrid"),
        ('hybrid = ["levy", {share = 2}]', "needs a basic function"),
        ('hybrid = ["levy", {basic = "levy", share = 0}]', "share must be from"),
        ('hybrid = ["levy", {basic = "levy", sigma = 2}]', "unknown key 'sigma'"),
        ('composition = ["levy", {basic = "levy", sigma = nan}]', "sigma must be from"),
        ('composition = ["levy", {basic = "levy", lambda = "two"}]', "lambda must be a number"),
        ('composition = ["levy", {basic = "levy", offset = -1}]', "offset must be from 0"),
        ('composition = [{basic = "levy", offset = 5}, "levy"]', "its offset must be 0"),
    ],
)
def test_a_bad_definition_is_named(define, function, message):
    with pytest.raises(
        metaopt.InputError, match=f"set.toml: line 1: function 1 of mine: .*{message}"
    ):
        define(function)


@pytest.mark.parametrize(
    ("name", "message"),
    [("cec2021", "is taken"), ("mine-010", "ends like a label"), ("2nd", "must be a letter")],
)
def test_a_bad_suite_name_is_refused(define, name, message):
    with pytest.raises(metaopt.InputError, match=message):
        define('simple = "levy"', name=name)
