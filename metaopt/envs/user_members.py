"""Users' features and actions for each member, on the compiled DE and PSO of `members`.

Their methods take all runs of a batch at once, as arrays by run and member, and keep no state.
"""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from metaopt.engine.engine import Engine
from metaopt.envs.members import MemberActions
from metaopt.envs.parts import PRESENT, ActionSet, FeatureSet
from metaopt.envs.user_checks import checked_features, names_and_space
from metaopt.inputs.contracts import check_contract, checked_names, class_of, without_tensors
from metaopt.inputs.errors import InputError, choose
from metaopt.kernels.arrays import Floats, Ints

_SETTINGS = {
    "de": ("mutation", "crossover", "f", "cr", "pbest"),
    "pso": ("inertia", "cognitive", "social", "cr", "pbest", "linearity"),
}
_SHARE: Mapping[str, Any] = {"choices": (), "low": 0, "high": 1}
_FEWEST_FOR_TWO_DIFFERENCES = 6


def _within(space: Any, actions: Any) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(map(_within, space, actions))
    if isinstance(space, spaces.Discrete):
        return actions.copy()
    return np.clip(actions, space.low, space.high, dtype=np.float64)


class UserMemberActions(MemberActions):
    steered: ClassVar = dict.fromkeys(_SETTINGS, ())

    def __init__(self, part: Any, optimizer: str = "de", period: int | None = None) -> None:
        check_contract("an action set", part, {"__init__": (), "steer": ("actions",)})
        super().__init__(optimizer, period)
        self.names, self.space = names_and_space(class_of(part))
        self._part, self._owner = part(), f"{class_of(part).__name__}.steer"
        self._rules = {field.name: field.metadata for field in dataclasses.fields(self._params)}

    def _steer(self, rows: Ints, actions: Any) -> None:
        given = self._part.steer(_within(self.space, actions))
        if not isinstance(given, Mapping):
            raise InputError(f"{self._owner} must return a dict of settings, not {given!r}")
        for key, values in given.items():
            name = choose(f"{self.family} setting", key, _SETTINGS[self.family])
            values, shape = np.asarray(without_tensors(values)), (len(rows), self.member_axis)
            if values.shape not in ((), shape):
                raise InputError(
                    f"{self._owner} must give one {name}, or one for each run and member, shape "
                    f"{shape}, not {values.shape}"
                )
            self.optimizer.settings[name][rows] = self._checked(name, values)

    def _checked(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        """Kernels check nothing."""
        rules = self._rules.get(name, _SHARE)
        if choices := rules["choices"]:
            return self._numbered(name, values.astype(str), choices)
        low, high = rules["low"], rules["high"]
        is_numeric = values.dtype.kind in "biuf"
        if len(
            wrong := values[~((low <= values) & (values <= high))] if is_numeric else values.flat
        ):
            raise InputError(f"{self._owner} gave {name} = {wrong[0]}; it must be {low} to {high}")
        return values

    def _numbered(self, name: str, values: NDArray[np.str_], choices: tuple[str, ...]) -> Ints:
        order = np.argsort(choices)
        numbers = order[np.searchsorted(choices, values, sorter=order) % len(choices)]
        if (is_odd := np.take(choices, numbers) != values).any():
            numbers = np.array(numbers)
            for text in np.unique(values[is_odd]).tolist():  # in another spelling, or wrong
                numbers[values == text] = choices.index(choose(name, text, choices))
        fewest = self.optimizer.population.census["final_size"][0]
        if fewest < _FEWEST_FOR_TWO_DIFFERENCES:
            for text in (choices[k] for k in np.unique(numbers) if choices[k].endswith("/2")):
                raise InputError(f"{text} needs 6 members, and this population ends with {fewest}")
        return numbers


class MembersView:
    """What features may know of some runs in one dimension. Nothing here leads to the optimum.

    Arrays are copies, by run and member. Their entries for members that are not `present` are NaN.
    """

    def __init__(self, engine: Engine, actions: MemberActions, rows: Ints) -> None:
        self._actions, self._rows, status = actions, rows, engine.board.status[rows]
        self._population = actions.optimizer.population
        self.dim, self.progress = (
            int(status["dim"][0]),
            (status["used"] / status["budget"])[:, None],
        )
        self.size = self._population.census["size"][rows, None]
        self.present = np.arange(actions.member_axis) < self.size
        self.best = status["best"][:, None]
        self.best_point = engine.board.best_points[rows, None, : self.dim]

    @cached_property
    def points(self) -> Floats:
        return self._of_members(self._population.members[..., : self.dim])

    @cached_property
    def values(self) -> Floats:
        return self._of_members(self._population.values)

    @cached_property
    def gains(self) -> Floats:
        return self._of_members(self._population.gains)

    @cached_property
    def ranks(self) -> Floats:
        return self._of_members(self._actions.records["rank"])

    @cached_property
    def stagnation(self) -> Floats:
        return self._of_members(self._actions.records["stagnation"])

    def _of_members(self, array: NDArray[Any]) -> Floats:
        taken = array[self._rows, : self._actions.member_axis].astype(np.float64, copy=False)
        taken[~self.present] = np.nan
        return taken


class UserMemberFeatures(FeatureSet):
    """The features of `built_in` come first, if it is given."""

    def __init__(
        self, part: Any, engine: Engine, actions: ActionSet, built_in: FeatureSet | None
    ) -> None:
        check_contract("a feature set", part, {"__init__": (), "observe_members": ("members",)})
        if not isinstance(actions, MemberActions):
            raise InputError(
                f"{class_of(part).__name__}.observe_members needs the members environment, or an "
                "action set with steer"
            )
        self._part, self._engine, self._actions, self._built_in = part(), engine, actions, built_in
        self._user_names, self.member_axis = checked_names(class_of(part)), actions.member_axis
        self.names = (*(built_in.names if built_in else [PRESENT]), *self._user_names)

    def reset(self, rows: Ints) -> None:
        pass

    def observe(self, rows: Ints) -> NDArray[np.float32]:
        out = np.empty((len(rows), self.member_axis, len(self.names)), np.float32)
        dims, first = self._engine.board.status["dim"][rows], -len(self._user_names)
        if self._built_in:
            out[..., :first] = self._built_in.observe(rows)
        for dim in np.unique(dims):
            view = MembersView(self._engine, self._actions, rows[dims == dim])
            present = view.present.copy()
            seen = self._part.observe_members(view)
            out[dims == dim, :, 0] = np.where(present, 1.0, -1.0)
            out[dims == dim, :, first:] = checked_features(
                self._part, seen, self._user_names, present
            )
        return out
