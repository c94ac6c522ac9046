"""The table of each agent's gap between the problems that it trained on and those of the test."""

import math

import numpy as np

from metaopt.objectives.problem_set import TRAINING_INSTANCES, spell_problems
from metaopt.objectives.suites import is_built_in
from metaopt.reports.table_formats import Table
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import t_interval
from metaopt.results.verdict import cases_by_overlap
from metaopt.solvers.method import About


def training_scores(aligned: AlignedResults, agent: str) -> tuple[float, float]:
    """The tested checkpoints' mean validation score, and that of random actions on those runs.

    Each is NaN without its log, and where it may be a rank, for lack of an optimum.
    """
    results, scores = aligned.results, []
    with_optimum = {*aligned.with_optimum.cases["suite"].tolist()} - {"applied"}
    for member in aligned.groups[agent].members:
        training, trace = (
            results.about.get(member, About()).training,
            results.traces.get(member, {}),
        )
        suites = {group["suite"] for group in training.get("trained_on", ())} - with_optimum
        if not all(is_built_in(suite) and suite != "applied" for suite in suites):
            return math.nan, math.nan
        by_step = dict(trace["score"].tolist()) if "score" in trace else {}
        random = trace["random_score"][0, 1] if len(trace.get("random_score", ())) else math.nan
        scores.append((by_step.get(training.get("steps"), math.nan), random))
    own, random = np.mean(scores, axis=0).tolist()
    return own, random


def trained_on(aligned: AlignedResults, agent: str) -> str:
    """Without the instances, if they were the usual fresh ones."""
    about = aligned.results.about.get(aligned.groups[agent].members[0], About())
    return spell_problems(about.training.get("trained_on", ()), but=TRAINING_INSTANCES)


def gap_table(aligned: AlignedResults) -> Table:
    rows, known = [], aligned.with_optimum
    for agent in aligned.with_role("agent") if len(known.cases) else ():
        own, random = training_scores(aligned, agent)
        for label, cases in cases_by_overlap(known, agent).items() if not math.isnan(own) else ():
            part = known.on(cases)
            test = t_interval(part.log_errors(agent), part.sampling_of(agent))
            controls = [part.score(name) for name in aligned.with_role("random", agent)]
            expected = controls[0] - random if controls else math.nan
            gap = float(test.mean) - own
            figures = own, *map(float, test), gap, gap - expected
            rows.append([agent, trained_on(aligned, agent), label, *figures])
    return Table(
        "generalisation",
        "The gap between training and test",
        "The training score is the tested checkpoint's on its validation runs, which have the "
        "functions and the budget of its training, and which picked it. The gap is the test score "
        "less that. Harder problems or another budget move it too, so the last column takes off "
        "the gap of random actions: above 0, the agent has lost some of its lead over them.",
        [("method", ""), ("trained on", ""), ("tested on", ""), ("training", ".2f"),
         ("test", ".2f"), ("95% low", ".2f"), ("95% high", ".2f"), ("gap", "+.2f"),
         ("beyond random", "+.2f")],
        rows,
    )  # fmt: skip
