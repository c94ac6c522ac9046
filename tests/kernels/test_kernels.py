"""The vector primitives, elementary functions and random streams, against NumPy and SciPy."""

import pickle
import platform
import re

import numba
import numpy as np
import pytest
from scipy import stats

from metaopt.kernels import lanes, maths, streams
from metaopt.kernels.arrays import aligned_zeros, padded
from metaopt.kernels.compile import DirectCalls, kernel
from metaopt.kernels.ranking import sort_indices
from metaopt.objectives.bbob import formulas


def mapped(function):
    @numba.njit
    def apply(x):
        out = np.empty_like(x)
        for start in range(0, len(x), 8):
            lanes.store(out, start, function(lanes.load(x, start)))
        return out

    return apply


def test_integer_and_flat_primitives_equal_their_numpy_definitions():
    def mixture(matrix):
        above = lanes.ones_where(lanes.lane_numbers() > lanes.splat_entry(matrix, 4))
        return [lanes.whole_lane(above + above, index) for index in range(8)]

    matrix = np.arange(6.0).reshape(2, 3)
    assert numba.njit(mixture)(matrix) == mixture(matrix) == [0, 0, 0, 0, 0, 2, 2, 2]


def wide(low, high):
    rng = np.random.default_rng(0)
    return rng.choice([-1.0, 1.0], 8000) * 10 ** rng.uniform(low, high, 8000)


def reduced(x):
    return 2 * np.pi * (x - np.rint(x))


@pytest.mark.parametrize(
    ("ours", "theirs", "x", "rtol", "atol"),
    [
        (maths.sin, np.sin, wide(-20, 12), 1e-15, 0),
        (maths.cos, np.cos, wide(-20, 12), 0, 5e-16),
        (maths.sin_turns, lambda x: np.sin(reduced(x)), wide(-20, 12), 0, 1e-15),
        (maths.cos_turns, lambda x: np.cos(reduced(x)), wide(-20, 12), 0, 1e-15),
        (maths.exp, np.exp, np.linspace(-708, 709, 8000), 1e-15, 0),
        (maths.small_exp, np.exp, np.linspace(-0.1, 0.1, 8000), 1e-15, 0),
        (maths.log, np.log, np.abs(np.r_[wide(-300, 300), 1 + wide(-15, -1)]), 1e-15, 0),
    ],
)
def test_elementary_functions_equal_numpys(ours, theirs, x, rtol, atol):
    compiled = mapped(ours)
    np.testing.assert_allclose(compiled(x), theirs(x), rtol=rtol, atol=atol)
    assert np.isnan(compiled(np.full(8, np.nan))).all()


def test_exp_and_log_at_their_limits():
    x = np.array([-np.inf, -1e9, -750, 0, 750, 1e9, np.inf, 0])
    assert mapped(maths.exp)(x).tolist() == [0, 0, 0, 1, np.inf, np.inf, np.inf, 1]
    x = np.array([0, 1, np.inf, 1, 1, 1, 1, 1.0])
    assert mapped(maths.log)(x)[:3].tolist() == [-np.inf, 0, np.inf]


def test_compiled_primitives_equal_their_numpy_definitions():
    def mixture(matrix, out):
        x = lanes.load_column(matrix, 3, 1)
        y = lanes.fma(x, 3.0, lanes.lane_numbers())
        z = lanes.where((x > 0.5) | (y <= -1.0), lanes.floor(y), -lanes.rint(y))
        lanes.store(out, 0, lanes.sqrt(lanes.absolute(z)) / lanes.splat(4))
        return lanes.lane_sum(y), lanes.lane(z, 5), lanes.any_lane(x > 0), lanes.any_lane(x > 9)

    matrix = np.random.default_rng(0).normal(size=(12, 3))
    expected, found = np.zeros((2, 8))
    assert numba.njit(mixture)(matrix, found) == mixture(matrix, expected)
    assert found.tolist() == expected.tolist()


@numba.njit
def draw(pool, count):
    out = np.empty((4, count))
    for k in range(count):
        out[0, k] = streams.uniform(pool[0])
        out[1, k] = streams.normal(pool[0])
        out[2, k] = streams.cauchy(pool[0])
        out[3, k] = streams.below(pool[0], 7)
    return out


def test_streams_follow_their_distributions():
    pool = streams.new_streams(1)
    streams.seed_stream(pool, 0, 0, "a problem")
    uniform, normal, cauchy, below = draw(pool, 200_000)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    assert stats.kstest(normal, "norm").pvalue > 1e-3
    assert stats.kstest(cauchy, "cauchy").pvalue > 1e-3
    assert stats.chisquare(np.bincount(below.astype(int), minlength=7)).pvalue > 1e-3
    assert abs(np.corrcoef(normal[:-8], normal[8:])[0, 1]) < 0.01


def test_vector_and_scalar_draws_are_splitmix64():
    @numba.njit
    def both(pool, out):
        lanes.store(out, 0, streams.uniform_lanes(pool[0]))
        for k in range(8):
            out[8 + k] = streams.uniform(pool[1])

    out = np.zeros(16)
    both(streams.new_streams(2), out)
    assert out[:8].tolist() == out[8:].tolist()
    assert out[0] == (0xE220A8397B1DCDAF >> 12) / 2**52  # its first output from state 0


def test_sort_indices_is_a_stable_argsort():
    compiled = numba.njit(lambda values, count, order: sort_indices(values, count, order))
    rng = np.random.default_rng(0)
    for count in (1, 7, 8, 9, 50, 181):
        values = rng.choice([-np.inf, -1.0, 0.0, 2.5, np.inf, *rng.normal(size=9)], padded(count))
        order = np.zeros(count, np.int64)
        compiled(values, count, order)
        assert order.tolist() == np.argsort(values[:count], kind="stable").tolist()


def test_aligned_zeros_start_on_a_cache_line():
    assert all(aligned_zeros(3, n).ctypes.data % 64 == 0 for n in range(1, 20))


def test_direct_calls_equal_plain_ones_and_survive_pickling():
    call, rows = DirectCalls(), np.arange(2)
    plain, direct = np.zeros((2, 3, 2, 5))
    plain_pool, direct_pool = streams.new_streams(2), streams.new_streams(2)
    for k in range(3):
        streams.fill_uniform(plain_pool, rows, plain[k])
        call = pickle.loads(pickle.dumps(call)) if k == 2 else call
        call(streams.fill_uniform, direct_pool, rows, direct[k])
    assert direct.tolist() == plain.tolist()
    assert plain.all()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
def test_a_formula_compiles_to_vector_instructions():
    @kernel
    def oscillated_rastrigin(z, spare, dim):
        formulas.oscillate(z, spare, dim)
        lanes.store(spare[0], 0, formulas.rastrigin(z, dim))

    oscillated_rastrigin(np.ones((8, 8)), np.ones((8, 8)), 8)
    (assembly,) = oscillated_rastrigin.inspect_asm().values()
    widths = re.findall(r"^\s+v?(?:add|sub|mul|div|fn?m(?:add|sub)\d+)([sp])d\s", assembly, re.M)
    assert widths.count("p") > 50
    assert widths.count("s") < 5  # on numbers that all lanes share
    assert not re.search(r"\$(sin|cos|exp|log)\b", assembly)
