"""Calls that one kernel makes of others, against the same calls from Python."""

import copy
from typing import NamedTuple

import numba
import numpy as np
import pytest

from metaopt.kernels.arrays import record_type
from metaopt.kernels.chain import Chain, run_chain
from metaopt.kernels.compile import kernel


class Terms(NamedTuple):
    factor: float
    table: np.ndarray
    negates: bool
    offset: int


@numba.njit
def follow(chain, rows, count):
    run_chain(chain, rows, count)


@kernel
def add(terms, records, out, rows):
    for k, row in enumerate(rows):
        term = terms.factor * terms.table[row, 1] + terms.offset + records[row].count + k
        out[row] += -term if terms.negates else term


def arguments(seed):
    rng = np.random.default_rng(seed)
    records = np.zeros(5, record_type(flag=bool, count=int))
    records["count"] = rng.integers(9, size=5)
    table = rng.normal(size=(10, 6))[::-2, ::3]
    return Terms(rng.normal(), table, seed % 2 == 1, -seed), records, np.zeros(5)


def test_every_kind_of_argument_arrives_and_may_be_replaced():
    chain, rows = Chain(), np.array([3, 0, 4, 1])
    for seed in range(3):
        given, expected = arguments(seed), arguments(seed)
        follow(chain(add, [(add, *given)] * 2), rows, 3)
        add(*expected, rows[:3])
        assert given[2].tolist() == (2 * expected[2]).tolist() and given[2][3] != 0


def test_a_copy_points_to_nothing_of_the_original():
    chain, given = Chain(), arguments(0)
    addresses = chain(add, [(add, *given)])
    twin, copied = copy.deepcopy((chain, given))
    assert twin(add, [(add, *copied)]) != addresses


def test_a_checked_index_still_raises():
    def write(out, rows):
        out[rows[0]] = 1.0

    chain = Chain()
    with pytest.raises(IndexError):
        follow(chain(add, [(kernel(write, boundscheck=True), np.zeros(2))]), np.array([2]), 1)
