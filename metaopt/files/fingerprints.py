"""What tells two problems or methods of one name apart, in results and in journals."""

import math
from collections.abc import Container, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from metaopt.files.formats import Unfit, check_shape
from metaopt.inputs.errors import name_key

_SHAPE = {str: {"parts": {str: str}, "values": {str: float | int}, "noise": str}}
_EVIDENCE_OF_NOISE = ("unlikely", "possible", "none", "seen")  # each overrules those before it
_MOST_VALUES = 48
# A part of code that writes files, until it has run and shown which of them it changes.
UNTRIED = "its being untried"


@dataclass(frozen=True)
class Fingerprint:
    """Only what two fingerprints both hold is compared."""

    parts: dict[str, str] = field(default_factory=dict)  # a digest of each, by its name
    values: dict[str, float] = field(default_factory=dict)  # by a digest of the point
    # "unlikely" or "possible" by the code; "none" or "seen" once a point was evaluated twice.
    noise: str = "unlikely"


Fingerprints = dict[str, Fingerprint]  # by a name such as "the problem bowl:f1:i1:d2"


def subject(kind: str, name: object) -> str:
    """The key of a problem's or a method's fingerprint."""
    return f"the {kind} {name_key(str(name))}"


def _agree(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6)  # float32 on another processor


def difference(first: Fingerprint, second: Fingerprint) -> str | None:
    """What shows that they are of two different things."""
    for name, ours in first.parts.items():
        theirs = second.parts.get(name, ours)
        pythons = {each.rpartition(":")[0] for each in (ours, theirs)} - {""}
        if ours != theirs and len(pythons) < 2:  # two Pythons compile the same code differently
            return name.replace("[]", "")
    if max(first.noise, second.noise, key=_EVIDENCE_OF_NOISE.index) in ("unlikely", "none"):
        for point, value in first.values.items():
            if not _agree(value, other := second.values.get(point, value)):
                return f"its value at one point: {value:.9g} against {other:.9g}"
    return None


def with_values(known: Fingerprint, seen: Iterable[tuple[str, float]]) -> Fingerprint:
    """The result does not depend on the order of `seen`."""
    values, evidence = dict(known.values), {known.noise}
    for point, value in seen:
        if point in values:
            evidence.add("none" if _agree(values[point], value) else "seen")
        values[point] = min(value, values.get(point, value))
    noise = max(evidence, key=_EVIDENCE_OF_NOISE.index)
    return Fingerprint(known.parts, dict(sorted(values.items())[:_MOST_VALUES]), noise)


def joined(first: Fingerprint, second: Fingerprint) -> Fingerprint:
    """All that two fingerprints of one thing hold."""
    noise = max(first.noise, second.noise, key=_EVIDENCE_OF_NOISE.index)
    values = dict(sorted((second.values | first.values).items())[:_MOST_VALUES])
    return Fingerprint(first.parts | second.parts, values, noise)


def without_state(before: Fingerprints, after: Mapping[str, Fingerprint]) -> Fingerprints:
    """Leaves out what changes while the code runs, such as counters, caches and logs."""
    return {
        name: replace(each, parts={k: v for k, v in each.parts.items() if now.get(k) == v})
        for name, each in before.items()
        for now in [after.get(name, each).parts]
    }


def without_parts(known: Fingerprint, names: Container[str]) -> Fingerprint:
    return replace(known, parts={k: v for k, v in known.parts.items() if k not in names})


def with_outputs(held: Fingerprint, present: Fingerprint) -> Fingerprint:
    """Takes over the files that untried code may have changed itself before it was killed."""
    files = {k: v for k, v in present.parts.items() if k.startswith("the file ")}
    return replace(held, parts=held.parts | files) if UNTRIED in held.parts else held


def as_stored(fingerprints: Fingerprints) -> dict[str, Any]:
    return {name: asdict(each) for name, each in fingerprints.items()}


def from_stored(document: Mapping[str, Any]) -> Fingerprints:
    """A document may have none."""
    check_shape(table := document.get("fingerprints", {}), _SHAPE, "fingerprints")
    for each in table.values():
        if each["noise"] not in _EVIDENCE_OF_NOISE:
            raise Unfit(f"a fingerprint has the unknown noise {each['noise']!r}")
    return {name: Fingerprint(**each) for name, each in table.items()}
