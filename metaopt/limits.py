"""The largest job and the largest file that metaopt takes. docs/limits.md lists them."""

import math

from metaopt.errors import InputError, whole_number

MAX_DIM = 100_000
MAX_SUITE_DIM = 100
MAX_INSTANCE = 999_999
MAX_BUDGET = 10**12
MAX_SEED = 2**63 - 1
MAX_PROBLEMS = 1_000_000
MAX_RUNS = 100_000
MAX_ROWS = 10_000_000
MAX_ENVS = 100_000
MAX_WORKERS = 1_024
MAX_MEMBERS = 1_000
MAX_ROUNDS = 100_000
MAX_WIDTH = 65_536
MAX_SETTING = 10**12
MAX_TEXT_BYTES = 10**7
MAX_CSV_BYTES = 4 * 10**9
MAX_STORED_BYTES = 10**11

EVERY_CORE = -1  # as a number of workers


def checked_budget(budget: object) -> int:
    return whole_number("budget", budget, 1, MAX_BUDGET)


def checked_workers(workers: object) -> int:
    count = whole_number("workers", workers, -math.inf)
    if count != EVERY_CORE and not 1 <= count <= MAX_WORKERS:
        raise InputError(
            f"workers must be from 1 to {MAX_WORKERS:,}, or {EVERY_CORE} for every core, "
            f"not {count}"
        )
    return count
