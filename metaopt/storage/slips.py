"""Finds slips of the pen in a bare CSV's names, which would make a second suite or method."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from metaopt.errors import InputError
from metaopt.objectives.suites import SUITES, split_label
from metaopt.storage.results import Results
from metaopt.storage.runs_csv import name_key, run_keys

_STRAY = ' .,;:!?"`“”'  # not ' * or +, which tell variants apart
_CLOSE = 0.7  # difflib's ratio; bbbo against bbob has 0.75


def _trimmed(name: str) -> str:
    name = re.sub(r"^([*_]+)(.+?)\1$", r"\2", re.sub(r"</?\w+>|&nbsp;", "", name))  # markup
    return "".join(c for c in name if unicodedata.category(c) != "Cf").strip(_STRAY)


def _built_in(name: str) -> str | None:
    """The suite that it spells but for marks and spaces, as `CEC 2021` does."""
    family = split_label(whole := name_key(_trimmed(name)))[0]
    letters = re.sub(r"[-\s.']", "", family)
    found = next((each for each in SUITES if each.replace("-", "") == letters), None)
    return found and found + whole.removeprefix(family)


def _refuse_typos(
    suites: Sequence[dict[str, str]], parts: Sequence[Results], sources: Sequence[str]
) -> None:
    """A suite with nearly another's name, whose runs are just those that the other lacks."""
    runs: dict[str, set[tuple]] = {}
    for part, meant in zip(parts, suites, strict=True):
        proper = {name_key(old): name_key(new) for old, new in meant.items()}
        for method, suite, *rest in run_keys(part.runs):
            runs.setdefault(proper.get(suite, suite), set()).add((method, *rest))
    for part, meant, source in zip(parts, suites, sources, strict=True):
        for name in {*part.runs["suite"].tolist()} - meant.keys() if not part.about else ():
            own = runs[key := name_key(name)]
            others = runs.keys() - {key} if not _built_in(name) else ()
            for other in difflib.get_close_matches(key, others, cutoff=_CLOSE):
                problems = {each[1:4] for each in runs[other]}
                if (
                    re.findall(r"\d+", key) == re.findall(r"\d+", other)
                    and abs(len(key) - len(other)) <= 1
                    and (len(own) <= len(runs[other]) or _built_in(other))
                    and own.isdisjoint(runs[other])
                    and any(each[1:4] in problems for each in own)
                ):
                    raise InputError(
                        f"{source} has the suite {name!r}, with only runs that {other} lacks; "
                        "correct the name, or make it more distinct"
                    )


def meant_names(
    parts: Sequence[Results], sources: Sequence[str]
) -> list[tuple[dict[str, str], dict[str, str]]]:
    """For each part, what its mistyped methods and suites stand for."""
    if all(part.about for part in parts):
        return [({}, {})] * len(parts)
    names = [{c: {*part.runs[c].tolist()} for c in ("method", "suite")} for part in parts]

    def meant(k: int, column: str) -> dict[str, str]:
        known = {name_key(name): name for each in names for name in sorted(each[column])}
        found = {
            name: (column == "suite" and _built_in(name))
            or known.get(name_key(_trimmed(name)), name)
            for name in sorted(names[k][column] if not parts[k].about else ())
        }
        return {old: new for old, new in found.items() if name_key(old) != name_key(new)}

    suites = [meant(k, "suite") for k in range(len(parts))]
    _refuse_typos(suites, parts, sources)
    return [(meant(k, "method"), each) for k, each in enumerate(suites)]
