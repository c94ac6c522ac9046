"""The verdict and its caveats in words, for the report and the terminal alike."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from metaopt.evaluation.exposure import LABELS
from metaopt.evaluation.study import Study
from metaopt.evaluation.verdict import Finding, cases_by_exposure, verdict
from metaopt.storage.results import About


@dataclass(frozen=True)
class Judgement:
    headline: str
    findings: list[Finding]
    coverage: str


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def scope(study: Study) -> str:
    score = "the mean log10 of the final error, floored at 1e-8"
    if study.is_ranked:
        score = "a rank from 0 to 1, the share of all runs on the same problem that ended better"
    return (
        f"{counted(len(study.cases), 'run')} per method on "
        f"{counted(len(study.functions), 'function')}, {counted(study.budget, 'evaluation')} each. "
        f"The score is {score}; lower is better."
    )


def _coverage(study: Study, method: str) -> str:
    instances = [len(set(study.cases["instance"][part])) for part in study.functions.values()]
    sampled = "other instances and runs of" if min(instances) > 1 else "other runs on"
    entrant = study.entrants[method]
    if len(entrant.members) > 1:
        return f"The intervals cover other training seeds, and {sampled} these functions."
    alone = " With one training seed, they speak for this checkpoint, not its recipe."
    return f"The intervals cover {sampled} these functions." + alone * (entrant.role == "agent")


def judgements(study: Study) -> list[Judgement]:
    found = []
    for method, findings in itertools.groupby(verdict(study), key=lambda each: each.method):
        *others, last = cases_by_exposure(study, method)
        where = " and ".join(filter(None, [", ".join(others), last]))
        where = f" on {where}" if study.entrants[method].role == "agent" else ""
        headline = f"{method} scores {study.score(method):.2f}{where}. It is"
        found.append(Judgement(headline, list(findings), _coverage(study, method)))
    return found


def _missing_runs(study: Study) -> list[str]:
    gaps, notes = defaultdict(list), []
    for gap in study.gaps:
        gaps[gap.method].append(gap)
    for method, own in gaps.items():
        listed = "; ".join(f"{gap.problem} seed {gap.seeds[0]}" for gap in own[:3])
        total = sum(len(gap.seeds) for gap in own)
        more = "; …" * (total > len(own[:3]))
        notes.append(f"{method} lacks {counted(total, 'run')} that others have: {listed}{more}")
    if left_out := len(study.results.runs) - len(study.cases) * len(study.results.methods):
        notes.append(
            "So that all methods are judged on the same problems, the figures leave out "
            f"{counted(left_out, 'run')} without a counterpart. A report's tables/missing.csv "
            "lists what is missing."
        )
    return notes


def best_seen_notes(study: Study) -> list[str]:
    names = [name for name, cases in study.functions.items() if study.best_seen[cases].any()]
    listed = ", ".join(names[:4]) + ", …" * (len(names) > 4)
    return [
        f"The optimum is unknown for {len(names):,} of {counted(len(study.functions), 'function')} "
        f"({listed}). So scores and the verdict go by which runs ended better, not by how much, "
        "and scores change with the line-up. Errors there count from the best value seen, and "
        "there is no success rate, ERT or AOCC."
    ] * bool(names)


def caveats(study: Study) -> list[str]:
    notes = [*best_seen_notes(study), *study.results.notes, *_missing_runs(study)]
    for agent in study.named("agent"):
        if (seen := cases_by_exposure(study, agent).get(LABELS[0])) is not None:
            notes.append(
                f"{agent} was trained or validated on the problems of {len(seen):,} of its "
                f"{counted(len(study.cases), 'run')}, which flatters it."
            )
        for member in study.entrants[agent].members:
            if study.results.about.get(member, About()).training.get("steps") == 0:
                notes.append(f"{member} is the untrained network, from before its first step.")
        if not study.named("random", agent) and not study.is_shipped(agent):
            notes.append(f"{agent} has no controls, so these results cannot show that it learned.")
    runs = study.results.runs
    if len(over := np.unique(runs["method"][runs["evaluations"] > runs["budget"]])):
        notes.append(f"These used more evaluations than the budget: {', '.join(over)}.")
    if bare := [name for name in study.shown if not study.has_curves(name)]:
        notes.append(f"These have no curves, so plots of progress omit them: {', '.join(bare)}.")
    return notes
