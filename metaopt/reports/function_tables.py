"""The tables that go function by function."""

import math
from collections import Counter

import numpy as np

from metaopt.evaluation import statistics
from metaopt.evaluation.exposure import LABELS
from metaopt.evaluation.intervals import ALPHA
from metaopt.evaluation.study import Study
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.reports.table import Table
from metaopt.storage.ranks import groups_of
from metaopt.storage.results import CONTROLS
from metaopt.storage.runs_csv import PROBLEM_COLUMNS, number_rows, problem_name

Tests = dict[tuple[str, str], dict[str, statistics.RankTest]]  # by method and rival, then function

_SIGNS = {"win": "+", "tie": "=", "loss": "−"}


def run_rank_tests(study: Study) -> Tests:
    """Each agent, or else the best method, against its controls and all others."""
    # The best of k equal methods was the likeliest to beat any other by luck.
    tests, level = {}, ALPHA if study.named("agent") else ALPHA / max(1, len(study.shown) / 2)
    for method in study.named("agent") or study.ranked(study.shown)[:1]:
        rivals = [name for name in study.shown if not study.entrants[name].agent]
        for role in CONTROLS:
            rivals += study.ranked(study.named(role, method))[:1]
        for rival in rivals:
            if rival != method:
                tests[method, rival] = statistics.rank_tests(study, method, rival, level)
    return tests


def _errors(study: Study, name: str) -> np.ndarray:
    """As the CEC competitions report them, with 0 for one that reached the target."""
    errors = study.errors(name)
    return np.where((errors <= TARGET_ERROR) & ~study.best_seen, 0.0, errors)


def _spread(errors: np.ndarray) -> float:
    return float(errors.std(ddof=1)) if errors.size > 1 else math.nan


def win_table(tests: Tests) -> Table:
    rows, level = [], ALPHA
    for pair, by_function in tests.items():
        level = next(iter(by_function.values())).level
        counts = Counter(test.outcome for test in by_function.values())
        effect = np.mean([test.effect for test in by_function.values()])
        rows.append([*pair, counts["win"], counts["tie"], counts["loss"], effect])
    return Table(
        "wins",
        "Wins, ties and losses",
        f"Functions on which a rank-sum test tells the two apart at {100 * level:.2g}%, after "
        "Holm's correction over the functions."
        + " That is below 5% since the method was picked as the best." * (level < ALPHA)
        + " A is the chance that one of the method's runs beats one of the rival's.",
        [("method", ""), ("rival", ""), ("wins", "d"), ("ties", "d"), ("losses", "d"),
         ("mean A", ".2f")],
        rows,
    )  # fmt: skip


def rank_test_table(tests: Tests) -> Table:
    return Table(
        "rank-tests",
        "Rank tests per function",
        "Two-sided Wilcoxon rank-sum tests of the final errors, floored at 1e-8, or of the best "
        "values where the optimum is unknown. Runs within rounding are tied, and small samples "
        "get exact tests.",
        [("method", ""), ("rival", ""), ("function", ""), ("p", ".2g"), ("Holm's p", ".2g"),
         ("A", ".2f"), ("outcome", "")],
        [
            [*pair, function, test.p_value, test.adjusted, test.effect, test.outcome]
            for pair, by_function in tests.items()
            for function, test in by_function.items()
        ],
    )  # fmt: skip


def error_table(study: Study, tests: Tests) -> Table:
    """The table that papers print: a row per function and a column per method."""
    first = next(iter(tests), (study.shown[0],))[0]
    names, columns = [first, *(rival for method, rival in tests if method == first)], []
    for name in names:
        errors, own = _errors(study, name), tests.get((first, name))
        columns.append(
            [
                f"{errors[:, cases].mean():.2e}"
                + f" ± {_spread(errors[:, cases]):.1e}" * (errors[:, cases].size > 1)
                + (f" {_SIGNS[own[function].outcome]}" if own else "")
                for function, cases in study.functions.items()
            ]
        )
    return Table(
        "errors",
        "Final errors",
        "Mean ± standard deviation. An error within 1e-8 of a known optimum counts as 0. The first "
        "method wins (+), ties (=) or loses (−) the rank test against each other one.",
        [("function", ""), *((name, "") for name in names)],
        list(zip(study.functions, *columns, strict=True)),
        most_columns=5,
    )


def best_seen_table(study: Study) -> Table:
    unknown, rows = study.results.best_seen, []
    runs, spans = study.results.runs[unknown], study.spans[unknown]
    for part in groups_of(number_rows(runs, PROBLEM_COLUMNS)):
        if len(own := runs[part]):
            holders = own["method"][spans[part, 0] <= spans[part, 1].min()].tolist()
            rows.append([
                problem_name(own[0]), own["best"].min(), len(holders), len(own),
                ", ".join(dict.fromkeys(holders)),
            ])  # fmt: skip
    return Table(
        "best-seen",
        "Best values seen",
        "These problems have no known optimum, so their errors count from the best value that any "
        "run reached. A run reaches it by coming within rounding.",
        [("problem", ""), ("best value", ".10g"), ("runs that reach it", ",d"), ("of", ",d"),
         ("reached by", "")],
        rows,
    )  # fmt: skip


def function_table(study: Study) -> Table:
    rows = []
    for function, cases in study.functions.items():
        part = study.on(cases)
        known = part.with_optimum
        for name in study.shown:
            errors, area = _errors(part, name), statistics.mean_area_over_curve(known, name)
            judged, spent = known.errors(name), known.column(name, "evaluations")
            codes = np.unique(study.results.exposure[part.entrants[name].rows])
            rows.append([
                function, name, part.score(name), errors.mean(), _spread(errors), np.median(errors),
                statistics.success_rate(judged), statistics.expected_running_time(judged, spent),
                area,
                ", ".join(LABELS[code] for code in codes if code >= 0),
            ])  # fmt: skip
    return Table(
        "functions",
        "Measures per function",
        "Mean, std and median are of the final error. ERT is the expected running time to 1e-8, "
        "in evaluations."
        + " The score is a rank only where the function's optimum is unknown." * study.is_ranked,
        [("function", ""), ("method", ""), ("score", ".2f"), ("mean", ".2e"), ("std", ".2e"),
         ("median", ".2e"), ("success", ".0%"), ("ERT", ",.0f"), ("AOCC", ".3f"),
         ("tested on", "")],
        rows,
    )  # fmt: skip
