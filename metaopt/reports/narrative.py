"""The verdict and its caveats in words, for the page and the terminal alike."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from metaopt.inputs.errors import first_few
from metaopt.reports.table_formats import as_text
from metaopt.reports.tables import score_table
from metaopt.results.aligned import AlignedResults
from metaopt.results.budgets import is_judged_by_best_sample
from metaopt.results.merging import Source
from metaopt.results.overlap import LABELS
from metaopt.results.verdict import Finding, cases_by_overlap, verdict
from metaopt.solvers.method import About
from metaopt.solvers.shipped import PUBLISHED_AGENTS

_MOST_LACKING = 5  # methods with a note of their own


@dataclass(frozen=True)
class Judgement:
    headline: str
    findings: list[Finding]
    coverage: str


def summary(results: Source) -> str:
    """The scores, the verdict and its caveats."""
    aligned = AlignedResults.of(results)
    paragraphs = [scope(aligned), as_text(score_table(aligned, aligned.shown))]
    for each in judgements(aligned):
        findings = (f"  - {finding}" for finding in each.findings)
        paragraphs.append("\n".join([each.headline, *findings, each.coverage]))
    paragraphs.append("\n".join(f"Note: {note}" for note in caveats(aligned)))
    return "\n\n".join(filter(None, paragraphs))


def scope(aligned: AlignedResults) -> str:
    score = "the mean log10 of the final error, floored at 1e-8"
    if aligned.is_ranked:
        score = "a rank from 0 to 1, the share of all runs on the same problem that ended better"
    runs, budget = counted(len(aligned.cases), "run"), counted(aligned.budget, "evaluation")
    if (lowest := aligned.cases["budget"].min()) < aligned.budget:
        budget = f"{lowest:,} to {budget}"
    return (
        f"{runs} per method on {counted(len(aligned.functions), 'function')}, {budget} each. "
        f"The score is {score}; lower is better."
    )


def judgements(aligned: AlignedResults) -> list[Judgement]:
    """The best method's comes first."""
    found = {}
    for method, findings in itertools.groupby(verdict(aligned), key=lambda each: each.method):
        *others, last = cases_by_overlap(aligned, method)
        where = " and ".join(filter(None, [", ".join(others), last]))
        where = f" on {where}" if aligned.groups[method].role == "agent" else ""
        headline = f"{method} scores {aligned.score(method):.2f}{where}. It is"
        found[method] = Judgement(headline, list(findings), _coverage(aligned, method))
    return [found[method] for method in aligned.ranked(found)]


def _coverage(aligned: AlignedResults, method: str) -> str:
    instances = [len(set(aligned.cases["instance"][part])) for part in aligned.functions.values()]
    sampled = "other instances and runs of" if min(instances) > 1 else "other runs on"
    group = aligned.groups[method]
    if len(group.members) > 1:
        return f"The intervals cover other training seeds, and {sampled} these functions."
    alone = " With one training seed, they speak for this checkpoint, not its recipe."
    return f"The intervals cover {sampled} these functions." + alone * (group.role == "agent")


def caveats(aligned: AlignedResults) -> list[str]:
    notes = [*best_seen_notes(aligned), *_unequal_terms(aligned), *aligned.results.notes]
    notes += _missing_runs(aligned)
    unchecked = []
    for agent in aligned.with_role("agent"):
        if (seen := cases_by_overlap(aligned, agent).get(LABELS[0])) is not None:
            notes.append(
                f"{agent} was trained or validated on the problems of {len(seen):,} of its "
                f"{counted(len(aligned.cases), 'run')}, which flatters it."
            )
        for member in aligned.groups[agent].members:
            if aligned.results.about.get(member, About()).training.get("steps") == 0:
                notes.append(f"{member} is the untrained network, from before its first step.")
        is_published = agent in PUBLISHED_AGENTS and aligned.is_shipped(agent)
        unchecked += [agent] * (not aligned.with_role("random", agent) and not is_published)
    if len(unchecked) > 2:
        unchecked = [f"Each of {', '.join(unchecked)}"]
    notes += [
        f"{a} has no controls, so these results cannot show that it learned." for a in unchecked
    ]
    runs = aligned.results.runs
    if len(over := np.unique(runs["method"][runs["evaluations"] > runs["budget"]])):
        notes.append(f"These used more evaluations than the budget: {', '.join(over)}.")
    if bare := [name for name in aligned.shown if not aligned.has_curves(name)]:
        notes.append(f"These have no curves, so plots of progress omit them: {', '.join(bare)}.")
    return notes


def best_seen_notes(aligned: AlignedResults) -> list[str]:
    names = [name for name, cases in aligned.functions.items() if aligned.best_seen[cases].any()]
    share = f"{len(names):,} of {counted(len(aligned.functions), 'function')}"
    return [
        f"The optimum is unknown for {share} ({first_few(names)}). So scores and the verdict go by "
        "which runs ended better, not by how much, and scores change with the line-up. Errors "
        "there count from the best value seen, and there is no success rate, ERT or AOCC."
    ] * bool(names)


def _unequal_terms(aligned: AlignedResults) -> Iterator[str]:
    """Where methods did not have the same budgets, instances or judge."""
    cut = []
    for name in aligned.shown if aligned.results is not aligned.whole else ():
        every, budgets = aligned.all_runs(name), aligned.whole.runs["budget"]
        pairs = [
            (budgets[every[f][0]], aligned.cases["budget"][k[0]])
            for f, k in aligned.functions.items()
        ]
        if most := max((own for own, common in pairs if own > common), default=0):
            cut.append(f"{name} ({most:,})")
    if cut or aligned.uncut:
        yield (
            "The budgets differ. Expected running times, shares of targets and simulated restarts "
            "stay valid, and use every run in full. All else shows the runs as they stood at the "
            "smallest budget on each function"
            + f", which is unkind to a method that planned for more: {first_few(cut)}" * bool(cut)
            + "."
        )
    if aligned.is_by_targets:
        yield (
            "Where a longer run was not recorded at just that budget, each method's error is the "
            "last of COCO's targets that it had reached, or 158 if none. Scores are then coarser, "
            "and tell the same as shares of targets."
        )
    if aligned.uncut:
        yield (
            "These have a larger budget and no curves, so only the tables of running times and "
            f"shares have them: {', '.join(aligned.uncut)}."
        )
    if not aligned.is_paired:
        yield (
            "The methods ran on different instances, so runs are matched by function and "
            "dimension alone. Between such methods, intervals and tests are unpaired, and take "
            "the instances to be alike in difficulty. Expected running times and shares of "
            "targets use every run."
        )
    if is_judged_by_best_sample(aligned.whole):
        yield (
            "On noisy functions, COCO's data tell only the best point that a run evaluated. So "
            "every method's error there is of that point, and not of the one that it returned."
        )


def _missing_runs(aligned: AlignedResults) -> list[str]:
    gaps, notes = defaultdict(list), []
    if not aligned.is_paired and (lacking := [*dict.fromkeys(g.problem for g in aligned.gaps)]):
        notes.append(
            f"Not every method ran {counted(len(lacking), 'function')}: {first_few(lacking)}"
        )
    for gap in aligned.gaps if aligned.is_paired else ():
        gaps[gap.method].append(gap)
    for method, missing in [*gaps.items()][:_MOST_LACKING]:
        listed = "; ".join(f"{gap.problem} seed {gap.seeds[0]}" for gap in missing[:3])
        total = sum(len(gap.seeds) for gap in missing)
        more = "; …" * (total > len(missing[:3]))
        notes.append(f"{method} lacks {counted(total, 'run')} that others have: {listed}{more}")
    if len(gaps) > _MOST_LACKING:
        notes.append(f"These lack runs too: {', '.join([*gaps][_MOST_LACKING:])}.")
    if left_out := len(aligned.results.runs) - len(aligned.cases) * len(aligned.results.methods):
        notes.append(
            "So that all methods are judged on the same problems, the figures leave out "
            f"{counted(left_out, 'run')} without a counterpart."
            + " A report's tables/missing.csv lists what is missing."
            * aligned.is_paired
        )
    return notes


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
