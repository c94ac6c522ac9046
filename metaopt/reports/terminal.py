"""A comparison as plain text."""

from metaopt.evaluation.study import Study
from metaopt.reports.narrative import caveats, judgements, scope
from metaopt.reports.overall_tables import score_table
from metaopt.reports.table import as_text
from metaopt.storage.merging import Source


def summary(results: Source) -> str:
    """The scores, the verdict and its caveats."""
    study = Study.of(results)
    paragraphs = [scope(study), as_text(score_table(study, study.shown))]
    for each in judgements(study):
        findings = (f"  - {finding}" for finding in each.findings)
        paragraphs.append("\n".join([each.headline, *findings, each.coverage]))
    paragraphs.append("\n".join(f"Note: {note}" for note in caveats(study)))
    return "\n\n".join(filter(None, paragraphs))
