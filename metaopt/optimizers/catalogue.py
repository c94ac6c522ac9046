"""The built-in optimizers, and the text that names one with its parameters: `de:f=0.7,cr=0.3`."""

import dataclasses
import importlib.util
import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from metaopt.inputs.errors import InputError, choose, fold
from metaopt.inputs.references import is_reference, resolve
from metaopt.inputs.settings import as_list
from metaopt.optimizers.base import Optimizer, OptimizerParams

# A line here makes an optimizer a method everywhere, and puts it through the shared tests.
OPTIMIZERS = {
    "random-search": "metaopt.optimizers.random_search:RandomSearch",
    "de": "metaopt.optimizers.de:DE",
    "pso": "metaopt.optimizers.pso:PSO",
    "jade": "metaopt.optimizers.jade:Jade",
    "shade": "metaopt.optimizers.shade:Shade",
    "l-shade": "metaopt.optimizers.l_shade:LShade",
    "jso": "metaopt.optimizers.jso:JSO",
    "nl-shade-rsp": "metaopt.optimizers.nl_shade_rsp:NLShadeRSP",
    "nl-shade-lbc": "metaopt.optimizers.nl_shade_lbc:NLShadeLBC",
    "l-srtde": "metaopt.optimizers.l_srtde:LSrtde",
    "madde": "metaopt.optimizers.madde:MadDE",
    "jde21": "metaopt.optimizers.jde21:JDE21",
    "cma-es": "metaopt.optimizers.cma.optimizer:CMAES",
    "ipop-cma-es": "metaopt.optimizers.cma.optimizer:IPOPCMAES",
    "bipop-cma-es": "metaopt.optimizers.cma.optimizer:BIPOPCMAES",
    "lq-cma-es": "metaopt.optimizers.cma.lq:LQCMAES",
    "sep-cma-es": "metaopt.optimizers.cma.separable:SeparableCMAES",
    "lm-ma-es": "metaopt.optimizers.cma.limited_memory:LMMAES",
    "bfgs": "metaopt.optimizers.bfgs:BFGS",
    "bobyqa": "metaopt.optimizers.bobyqa:BOBYQA",
    "slsqp": "metaopt.optimizers.slsqp:SLSQP",
    "nelder-mead": "metaopt.optimizers.nelder_mead:NelderMead",
    "coordinate-search": "metaopt.optimizers.coordinate:CoordinateSearch",
    "unmixed-search": "metaopt.optimizers.unmixing:UnmixedSearch",
}

_AUTO = "auto"  # spells None, which leaves a parameter to the paper's rule


class OptimizerSpec(NamedTuple):
    label: str  # one spelling for all ways to write the same name and given parameters
    optimizer: type[Optimizer]
    params: OptimizerParams


def optimizer_class(name: str) -> type[Optimizer]:
    return pkgutil.resolve_name(OPTIMIZERS[choose("optimizer", name, OPTIMIZERS)])


def is_built_in(optimizer: type[Optimizer]) -> bool:
    return f"{optimizer.__module__}:{optimizer.__qualname__}" in OPTIMIZERS.values()


def names_optimizer(given: object) -> bool:
    """Whether it is a built-in optimizer's name, alone or with parameters, right or wrong."""
    if not isinstance(given, str):
        return False
    name, colon, rest = given.partition(":")
    if fold(name) not in OPTIMIZERS:
        return False
    if not colon or "=" in rest or _is_parameter(name, rest):
        return True
    # A user may have a folder pso:v1, or a class Swarm in a module pso.
    is_module = Path(f"{name}.py").is_file() or importlib.util.find_spec(name)
    return not (Path(given).exists() or (is_reference(given) and is_module))


def parse_optimizer(text: str, defaults: Mapping[str, Any] | None = None) -> OptimizerSpec:
    """`defaults` replace the optimizer's own, and are not part of the label."""
    name, _, rest = text.partition(":")
    name = choose("optimizer", name, OPTIMIZERS)
    optimizer = optimizer_class(name)
    if not (names := optimizer.Params.names()) and rest.strip():
        raise InputError(f"{name} has no parameters, so it cannot take {rest.strip()!r}")
    try:
        given = _read_pairs(rest, optimizer.Params)
        params = optimizer.Params(**{**(defaults or {}), **given})
    except InputError as error:
        raise InputError(f"{name}: {error}; its parameters are {', '.join(names)}") from None
    label = spell(name, {key: getattr(params, key) for key in names if key in given})
    return OptimizerSpec(label, optimizer, params)


def spell(name: str, values: Mapping[str, Any]) -> str:
    """The text that `parse_optimizer` reads as this optimizer with exactly these values."""
    return f"{name}:{','.join(_pairs(values))}" if values else name


def describe_params(params: type[OptimizerParams]) -> str:
    """Each parameter with its default."""
    return ", ".join(_pairs(dataclasses.asdict(params())))


def split_methods(given: Any) -> list[Any]:
    """Several methods, which text separates with commas, as it does a method's parameters."""
    if not isinstance(given, str):
        return as_list(given)
    methods: list[str] = []
    for part in as_list(given):
        name, colon, rest = (methods[-1] if methods else "").partition(":")
        has_parameters = "=" in rest or (colon and names_optimizer(methods[-1]))
        # Bare digits are what a decimal comma leaves, and get their message with the method.
        is_pair = re.match(r"[\w -]*=|[0-9]+(e-?[0-9]+)?$", part) or _is_parameter(name, part)
        if has_parameters and is_pair:
            methods[-1] += f",{part}"
        else:
            methods.append(part)
    return methods


def imported_methods(given: Any) -> tuple[Any, ...]:
    """`split_methods`, with its object for each `module:attribute`, which a worker may not find."""
    methods = split_methods(given)
    return tuple(resolve(m) if is_reference(m) and not names_optimizer(m) else m for m in methods)


def _is_parameter(name: str, key: str) -> bool:
    return fold(name) in OPTIMIZERS and fold(key) in map(fold, optimizer_class(name).Params.names())


def _read_pairs(text: str, params: type[OptimizerParams]) -> dict[str, str | None]:
    if comma := re.search(r"[^,]*=\s*-?[0-9]+,\s*[0-9][^,=]*(?=,|$)", text):
        raise InputError(
            f"{comma[0].strip()!r} has a comma in its number; write numbers as in 0.7 or 1000"
        )
    fields = {fold(field.name): field for field in dataclasses.fields(params)}
    given: dict[str, str | None] = {}
    for pair in filter(None, as_list(text)):
        key, _, value = (part.strip() for part in pair.partition("="))
        if not (field := fields.get(fold(key))):
            raise InputError(f"unknown parameter {key!r}")
        if field.name in given:
            raise InputError(f"{field.name} is given twice")
        if not value:
            raise InputError(
                f"{field.name} needs a value, as in {field.name}={spell_value(field.default)}"
            )
        given[field.name] = None if field.default is None and fold(value) == _AUTO else value
    return given


def _pairs(values: Mapping[str, Any]) -> list[str]:
    return [f"{key}={spell_value(value)}" for key, value in values.items()]


def spell_value(value: Any) -> str:
    if isinstance(value, float):
        return repr(value + 0.0).removesuffix(".0")  # adding 0.0 makes one number of −0.0 and 0.0
    return _AUTO if value is None else str(value).lower()
