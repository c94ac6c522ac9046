"""The built-in suites, by name."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from metaopt.inputs.errors import InputError, choose, fold, true_or_false, whole_number
from metaopt.inputs.text_files import PathLike, given_path
from metaopt.objectives.applied import Applied
from metaopt.objectives.bbob.constrained import ConstrainedBBOB
from metaopt.objectives.bbob.kinked import KinkedBBOB
from metaopt.objectives.bbob.largescale import LargeScaleBBOB
from metaopt.objectives.bbob.mixint import MixedIntegerBBOB
from metaopt.objectives.bbob.mixtures import MABBOB
from metaopt.objectives.bbob.noisy import NoisyBBOB
from metaopt.objectives.bbob.suite import BBOB
from metaopt.objectives.bbob.synthetic import Synthetic
from metaopt.objectives.cec.definitions import CEC2021, CEC2022
from metaopt.objectives.cec.suite import SWITCHES, CECSuite
from metaopt.objectives.problem import Problem, Suite
from metaopt.objectives.problem_set import DEFAULT_DIM

SUITES: dict[str, Suite] = {
    "bbob": BBOB(),
    "bbob-noisy": NoisyBBOB(),
    "bbob-mixint": MixedIntegerBBOB(),
    "bbob-constrained": ConstrainedBBOB(),
    "bbob-largescale": LargeScaleBBOB(),
    "ma-bbob": MABBOB(),
    "kinked-bbob": KinkedBBOB(),
    "synthetic": Synthetic(),
    "cec2021": CECSuite("cec2021", CEC2021),
    "cec2022": CECSuite("cec2022", CEC2022),
    "applied": Applied(),
}


def problem(
    suite: str,
    function: int,
    instance: int = 1,
    dim: int | None = None,
    *,
    data: PathLike | None = None,
    bias: bool | None = None,
    shift: bool | None = None,
    rotation: bool | None = None,
) -> Problem:
    """One benchmark problem: `p(x)` evaluates it, and it has `p.bounds` and `p.optimum`.

    `dim` is 10 unless given, or the function has a dimension of its own, as the applied ones do.
    Instance 0 of a CEC suite is the official one, read from the folder `data`. Its `bias`, `shift`
    and `rotation` are on unless switched off here or by a label, as in "cec2021-011".
    """
    switches = zip(SWITCHES, (bias, shift, rotation), strict=True)
    found = find_suite(suite, {name: on for name, on in switches if on is not None}, data)
    function = whole_number("function", function)
    instance = whole_number("instance", instance)
    dim = whole_number("dim", found.fixed_dim(function) or DEFAULT_DIM if dim is None else dim)
    found.check(function, instance, dim)
    if data is not None and not (isinstance(found, CECSuite) and instance == 0):
        raise InputError("data is read only for instance 0 of a CEC suite, the official one")
    return Problem(found, function, instance, dim)


def find_suite(
    name: object,
    switches: Mapping[str, object],
    cec_data: PathLike | None = None,
    suites: Mapping[str, Suite] = SUITES,
) -> Suite:
    """The suite of that name, under the setting that its label and `switches` give."""
    family, labelled = split_label(name) if isinstance(name, str) else (name, {})
    suite = suites[choose("suite", family, suites)]
    setting: dict[str, Any] = dict(labelled)
    for switch, value in switches.items():
        setting[switch] = true_or_false(switch, value)
        if labelled and labelled[switch] != setting[switch]:
            raise InputError(f"the label of {name} contradicts {switch} = {value}")
    if not isinstance(suite, CECSuite):
        if setting:
            raise InputError(f"{suite.name} has no bias, shift or rotation switch")
        return suite
    folder = None if cec_data is None else given_path("the CEC data", cec_data).absolute()
    return replace(suite, data=folder, **setting)


def split_label(name: str) -> tuple[str, dict[str, bool]]:
    """A suite's name without its label, and the switches that the label sets, as in cec2021-011."""
    found = re.fullmatch(r"(.+)[-_]([01]{3})", name.strip())
    if not found:
        return name, {}
    return found[1], {
        switch: digit == "1" for switch, digit in zip(SWITCHES, found[2], strict=True)
    }


def is_built_in(name: str) -> bool:
    return fold(split_label(name)[0]) in SUITES
