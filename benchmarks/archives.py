"""Check what metaopt reads from other people's data against the tables that they published.

    python benchmarks/archives.py FOLDER

FOLDER holds files that are not in this repository:

- COCO archives, from github.com/numbbo/data-archive, and each year's pptables.html from
  github.com/numbbo/ppdata-archive, under any names that end in .html.
- sample_data.zip from github.com/IOHprofiler/IOHdata, and R.md, the page of
  github.com/IOHprofiler/IOHprofiler.github.io that prints its running times.
- MadDE, a copy of github.com/subhodipbiswas/MadDE, for the ranking of CEC2021.
"""

import argparse
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import metaopt
from metaopt.engine.ledger import TARGETS
from metaopt.results.aligned import AlignedResults
from metaopt.results.competitions import cec2021_scores
from metaopt.results.results import Results
from metaopt.results.runs_csv import runs_table
from metaopt.results.runtimes import runtimes

# Biswas et al., "Improving differential evolution through Bayesian hyperparameter optimization".
MADDE_SCORES = {
    "AGSK": 76.62, "LSHADE": 52.30, "LSHADE_cnEpSin": 47.17, "IMODE": 69.98, "j2020": 61.84,
    "MadDE": 100.00,
}  # fmt: skip


def published_rows(folder: Path, method: str) -> Iterator[tuple[str, np.ndarray, np.ndarray, str]]:
    """A function, the best ERTs of 2009, the method's as multiples of those, and its successes."""
    for page in sorted(folder.glob("*.html")):
        for table in page.read_text(encoding="utf-8").split("<table")[1:]:
            head, *rows = table.split("<tr>")[1:]
            title = re.search(r"f(\d+), (\d+)-D", head)
            for row in rows:
                name = re.sub("<.*?>", "", row.partition("</th>")[0]).split()[0]
                if title and name == method:
                    best = re.findall(r"<td>1e-?\d<br>(.*?)</td>", head.replace("&infin;", "inf"))
                    keys = re.findall(r'customkey="(.*?)">(.*?)</td>', row)
                    ratios = [np.inf if "&infin;" in text else float(key) for key, text in keys[:7]]
                    function = f"bbob:f{title[1]}:d{title[2]}"
                    yield function, np.array(best, float), np.array(ratios), keys[7][1]


def check_coco(archive: Path) -> None:
    aligned = AlignedResults.of(metaopt.load_results(archive))
    ((method, ours),) = ((name, runtimes(aligned, name)) for name in aligned.groups)
    agreeing, total, odd = 0, 0, []
    for function, best, ratios, solved in published_rows(archive.parent, method):
        if each := ours.get(function):
            # Where no entrant of 2009 reached a target, the table has the ERT itself.
            theirs = ratios * np.where(np.isfinite(best), best, 1)
            same = np.isclose(each.expected()[:7], theirs, rtol=1e-4, atol=0)
            same = np.append(same, solved == f"{each.successes}/{len(each.spent)}")
            agreeing, total = agreeing + same.sum(), total + len(same)
            odd += [function] * (not same.all())
    print(f"{archive.name}: {agreeing:,} of {total:,} figures agree", *odd[:8])


def check_iohprofiler(folder: Path) -> None:
    results = metaopt.load_results(folder / "sample_data.zip")
    runs = results.runs
    hits = results.hits[(runs["method"] == "RLS") & (runs["function"] == 1) & (runs["dim"] == 16)]
    page = (folder / "R.md").read_text(encoding="utf-8")
    rows = re.findall(r"\d+: +RLS +(\d+) (?: +[\d.]+){12} +([\d.]+) +25 +1$", page, re.MULTILINE)
    for value, theirs in dict(rows).items():
        # OneMax has whole values, up to 16. Some of its errors fall between two targets.
        if len(same := np.flatnonzero(np.floor(TARGETS) == 16 - int(value))):
            print(f"RLS reaches {value}: ERT {hits[:, same[0]].mean():.2f}, published {theirs}")


def check_cec2021(folder: Path) -> None:
    rows = []
    for file in sorted(folder.glob("*/Results/*.txt")):
        if found := re.fullmatch(r"(.+)_\((\d+)\)_(\d+)_(\d+)", file.stem):
            problem = f"cec2021-{found[2]}", int(found[3]), 0, int(found[4])
            finals = enumerate(np.loadtxt(file)[15])
            rows += [(found[1], *problem, seed, 1, 1, np.nan, error) for seed, error in finals]
    scores = cec2021_scores(AlignedResults.of(Results.bare(runs_table(rows))), [*MADDE_SCORES])
    for (name, theirs), ours in zip(MADDE_SCORES.items(), scores[:, -1], strict=True):
        print(f"{name} scores {ours:.2f}, published {theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")  # of runs that their authors never finished
    for archive in sorted(folder.glob("*.tgz")):
        check_coco(archive)
    check_iohprofiler(folder)
    check_cec2021(folder / "MadDE")


if __name__ == "__main__":
    main()
