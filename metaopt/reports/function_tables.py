"""The tables that go function by function."""

import math
from collections import Counter

import numpy as np

from metaopt.evaluation import statistics
from metaopt.evaluation.exposure import LABELS
from metaopt.evaluation.study import Study
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.reports.table import Table
from metaopt.storage.results import CONTROLS
from metaopt.storage.runs_csv import PROBLEM_COLUMNS, number_rows, problem_name

Tests = dict[tuple[str, str], dict[str, statistics.RankTest]]  # by method and rival, then function

_SIGNS = {"win": "+", "tie": "=", "loss": "−"}


def run_rank_tests(study: Study) -> Tests:
    """Each agent, or else the best method, against its controls and all others."""
    tests = {}
    for method in study.named("agent") or study.ranked(study.shown)[:1]:
        rivals = [name for name in study.shown if not study.entrants[name].agent]
        for role in CONTROLS:
            rivals += study.ranked(study.named(role, method))[:1]
        for rival in rivals:
            if rival != method:
                tests[method, rival] = statistics.rank_tests(study, method, rival)
    return tests


def _spread(errors: np.ndarray) -> float:
    return float(errors.std(ddof=1)) if errors.size > 1 else math.nan


def win_table(tests: Tests) -> Table:
    rows = []
    for pair, by_function in tests.items():
        counts = Counter(test.outcome for test in by_function.values())
        effect = np.mean([test.effect for test in by_function.values()])
        rows.append([*pair, counts["win"], counts["tie"], counts["loss"], effect])
    return Table(
        "wins",
        "Wins, ties and losses",
        "Functions on which a rank-sum test tells the two apart at 5%, after Holm's correction "
        "over the functions. The tests take the checkpoints as given. A is the chance that one "
        "of the method's runs beats one of the rival's.",
        [("method", ""), ("rival", ""), ("wins", "d"), ("ties", "d"), ("losses", "d"),
         ("mean A", ".2f")],
        rows,
    )  # fmt: skip


def rank_test_table(tests: Tests) -> Table:
    return Table(
        "rank-tests",
        "Rank tests per function",
        "Two-sided Wilcoxon rank-sum tests of the final errors, floored at 1e-8.",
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
        errors, own = study.errors(name), tests.get((first, name))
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
        "Mean ± standard deviation. The first method wins (+), ties (=) or loses (−) the rank "
        "test against each other one.",
        [("function", ""), *((name, "") for name in names)],
        list(zip(study.functions, *columns, strict=True)),
        most_columns=5,
    )


def best_seen_table(study: Study) -> Table:
    runs, rows = study.results.runs[study.results.best_seen], []
    problems = number_rows(runs, PROBLEM_COLUMNS)
    order = np.argsort(problems, kind="stable")
    for own in np.split(runs[order], np.flatnonzero(np.diff(problems[order])) + 1):
        if len(own):
            holders = own["method"][own["error"] <= TARGET_ERROR].tolist()
            rows.append([
                problem_name(own[0]), own["best"].min(), len(holders), len(own),
                ", ".join(dict.fromkeys(holders)),
            ])  # fmt: skip
    return Table(
        "best-seen",
        "Best values seen",
        "These problems have no known optimum, so their errors count from the best value that any "
        "run reached. A run reaches it by coming within 1e-8.",
        [("problem", ""), ("best value", ".10g"), ("runs that reach it", ",d"), ("of", ",d"),
         ("reached by", "")],
        rows,
    )  # fmt: skip


def function_table(study: Study) -> Table:
    rows = []
    for function, cases in study.functions.items():
        part = study.on(cases)
        for name in study.shown:
            errors, area = part.errors(name), statistics.mean_area_over_curve(part, name)
            codes = np.unique(study.results.exposure[part.entrants[name].rows])
            rows.append([
                function, name, part.score(name), errors.mean(), _spread(errors), np.median(errors),
                statistics.success_rate(errors),
                statistics.expected_running_time(errors, part.running_times(name)), area,
                ", ".join(LABELS[code] for code in codes if code >= 0),
            ])  # fmt: skip
    return Table(
        "functions",
        "Measures per function",
        "Mean, std and median are of the final error. ERT is the expected running time to 1e-8, "
        "in evaluations.",
        [("function", ""), ("method", ""), ("score", ".2f"), ("mean", ".2e"), ("std", ".2e"),
         ("median", ".2e"), ("success", ".0%"), ("ERT", ",.0f"), ("AOCC", ".3f"),
         ("tested on", "")],
        rows,
    )  # fmt: skip
