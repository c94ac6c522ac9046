"""The statistics of the benchmark against published results, and a cheap slice of it."""

import csv
import importlib.util
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import metaopt

_SPEC = importlib.util.spec_from_file_location(
    "published", Path(__file__).parents[2] / "benchmarks" / "published.py"
)
published = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(published)


def test_a_published_mean_is_taken_at_its_printed_precision():
    assert published.welch_p(np.full(30, 229.2844), 229.284, 1e-13, 30, 6)[0] == 0.5
    assert published.welch_p(np.full(30, 229.2846), 229.284, 1e-13, 30, 6)[0] < 1e-9


def test_welchs_test_from_summaries_equals_the_one_from_runs():
    ours, theirs = np.random.default_rng(0).normal([[6], [5]], [[2], [1]], (2, 30))
    expected = stats.ttest_ind(ours, theirs, equal_var=False, alternative="greater").pvalue
    worse, _ = published.welch_p(ours, theirs.mean(), theirs.std(ddof=1), 30, 15)
    assert worse == pytest.approx(expected)


def test_madde_matches_its_authors_on_cec2021_f3(reference_data):
    problem = metaopt.problem("cec2021", 3, 0, 10, data=reference_data)
    ours = published.our_errors(published.Cache(None), "madde", problem)
    assert min(published.welch_p(ours, 13.9954, 1.15381, 30, 6)) > 0.01


@pytest.mark.parametrize(
    ("ours", "theirs"), [("l-shade", "LSHADE"), ("ipop-cma-es", "IPOP-CMA-ES")]
)
def test_baselines_score_like_independent_implementations(reference_data, ours, theirs):
    with (reference_data / "bbob10_reference.csv").open() as file:
        errors = [float(r["final_error"]) for r in csv.DictReader(file) if r["algorithm"] == theirs]
    assert len(errors) == 120
    score = metaopt.compare([ours], "bbob:f1-24:i1-5:d10", 20_000, runs=5).scores()[ours]
    assert score <= np.log10(np.maximum(errors, 1e-8)).mean() + 0.2
