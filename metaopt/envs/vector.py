"""Gymnasium's interface: the native vector environment, and the single one as a batch of one."""

import contextlib
import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from metaopt.engine.ledger import log_error
from metaopt.envs.episodes import Budgets, Episodes, Observations
from metaopt.envs.parts import with_member_axis
from metaopt.envs.registry import find_entry
from metaopt.envs.rewards import PUBLISHED, REWARDS, BestSeen, Progress, Reward
from metaopt.envs.runners import NO_ROWS, Runners
from metaopt.envs.user_parts import find_reward
from metaopt.inputs.contracts import without_tensors
from metaopt.inputs.errors import InputError, choose, fold, unknown, whole_number
from metaopt.inputs.limits import MAX_ENVS, array_bytes, require_memory
from metaopt.inputs.references import resolve
from metaopt.kernels.arrays import Floats, Ints
from metaopt.objectives.parsing import ProblemsLike, problem_set
from metaopt.optimizers.catalogue import imported_methods
from metaopt.workers.pool import Workers


def _checked_actions(space: Space[Any], actions: Any, count: int, rows: Ints) -> Any:
    """Of a batch of `count` actions, those for `rows`. Continuous ones may lie outside the box."""
    if isinstance(space, spaces.Tuple):
        if not isinstance(actions, tuple | list) or len(actions) != len(space):
            raise InputError(f"an action must be a tuple of {len(space)} parts, as in {space}")
        pairs = zip(space, actions, strict=True)
        return tuple(_checked_actions(part, given, count, rows) for part, given in pairs)
    shape = (count, *(space.shape or ()))
    try:
        array = np.asarray(without_tensors(actions))
    except ValueError:
        raise InputError(f"expected actions of shape {shape}, not rows of unequal length") from None
    if array.shape != shape:
        raise InputError(f"expected actions of shape {shape}, not {array.shape}")
    array = array[rows]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        options = space.n if isinstance(space, spaces.Discrete) else space.nvec.max()
        if array.dtype.kind not in "iu":
            raise InputError(f"actions must be whole numbers, not {array.dtype}")
        if len(wrong := array[(array < 0) | (array >= options)]):
            raise InputError(f"an action must be from 0 to {options - 1}, not {wrong[0]}")
        return array.astype(np.int64, copy=False)
    if (array.dtype.kind not in "iuf" and array.dtype != space.dtype) or np.isnan(array).any():
        raise InputError("actions must be numbers, and not NaN")
    return array


_AUTORESET_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED)
_ERROR_RANGE = (1e-300, 1e300)  # keeps every reward finite


class OptimizerVectorEnv(VectorEnv[Any, Any, Any]):
    """Each episode is one run on a problem drawn from `problems`.

    A spent budget is `terminated`, not `truncated`, since the observation holds the share used.
    `info` has each run's `best` value, its `error`, `log_error` and `descent`, and `evaluations`.
    Where `best_seen` is true the optimum is unknown, and errors are those of `BestSeen`.
    With autoreset disabled, an ended row rests, with reward 0, until it is reset. `workers` and
    `ray` spread the rows over processes. Further keywords go to `Episodes`.
    """

    def __init__(
        self,
        num_envs: int = 1,
        env: str = "portfolio",
        problems: ProblemsLike | None = None,
        budget: int | None = None,
        reward: str | Reward | None = None,
        cec_data: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: None = None,
        budget_per_dim: int | Sequence[int] | None = None,
        workers: int | None = 1,
        ray: str | None = None,
        work_limit: int | None = None,
        **options: Any,
    ) -> None:
        entry = find_entry(env)
        modes = {name: mode for mode in _AUTORESET_MODES for name in (mode.value, mode.name)}
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = modes[choose("autoreset mode", mode, modes)]
        self.metadata = {"autoreset_mode": self.autoreset_mode, "ended_rows_rest": True}
        if render_mode is not None:
            raise InputError(f"{entry.name} has no render mode, so not {render_mode!r}")
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_ENVS)
        self.problems = problem_set(entry.problems if problems is None else problems, cec_data)
        reward = entry.reward if reward is None else reward
        is_published = isinstance(reward, str) and fold(reward) == PUBLISHED
        self._reward = None if is_published else find_reward(reward)
        is_unset = budget is None and budget_per_dim is None
        self.budgets = Budgets(entry.budget if is_unset else budget, budget_per_dim, work_limit)
        dims = self.problems.dims
        # As objects, because a worker may not be able to import them.
        options |= {
            part: resolve(options[part]) for part in ("actions", "features") if part in options
        }
        if options.get("pool"):
            options["pool"] = imported_methods(options["pool"])
        options["max_constraints"] = max(each.constraints for each in self.problems.traits)
        largest = max(map(self.budgets.largest, dims))
        make_episodes = functools.partial(Episodes, env, dims=dims, budget=largest, **options)
        name = f"{self.num_envs:,} environment{'s' * (self.num_envs > 1)} in {dims[-1]:,}-D"
        each = array_bytes(
            name, functools.partial(make_episodes, 1)
        ) + self.problems.evaluator_bytes(dims[-1])
        require_memory({name: self.num_envs * each})
        self._runners = Runners(make_episodes, self.num_envs, self.problems)
        self.episodes = self._runners.local  # holds only the episodes that run in this process

        features, actions = self.episodes.features, self.episodes.actions
        if is_published and actions.published_rewards is None:
            raise InputError(
                f"these actions have no {PUBLISHED} reward; take one of {', '.join(REWARDS)}"
            )
        self.feature_names, self.action_names = features.names, actions.names
        self.single_observation_space = spaces.Box(
            -features.limit, features.limit, self.episodes.observations.shape[1:], np.float32
        )
        self.single_action_space = with_member_axis(actions.space, actions.member_axis)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

        self.generators: dict[int, np.random.Generator] = {}  # each draws one row's episodes
        self.best_seen, self._first_errors = BestSeen(self.num_envs), np.zeros(self.num_envs)
        self._steps = np.zeros(self.num_envs, np.int64)
        self._started = np.zeros(self.num_envs, np.bool_)
        self._ended = np.zeros(self.num_envs, np.bool_)
        self._cleanup = contextlib.ExitStack()
        if workers != 1 or ray is not None:
            self.spread(Workers(workers, ray), math.inf)
            self._runners.wait()

    def spread(self, workers: Workers, evaluations: float) -> None:
        """Run later episodes on `workers` until `close`. About `evaluations` are to come."""
        workers.fit(self._runners.recipe, evaluations)
        with contextlib.ExitStack() as cleanup:
            self._runners.spread(cleanup.enter_context(workers))
            self._cleanup.push(cleanup.pop_all())
        weakref.finalize(self, self._cleanup.close)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observations, dict[str, Any]]:
        """Row i is seeded with `seed + i`. `options["reset_mask"]` picks the rows to reset."""
        for key in options or {}:
            if key != "reset_mask":
                raise unknown("reset option", key, ["reset_mask"])
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise InputError(f"reset_mask must be a boolean array of shape ({self.num_envs},)")
        seeds: Sequence[int | None]
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seeds = range(seed, seed + self.num_envs)
        else:
            seeds = [None] * self.num_envs if seed is None else seed
        if len(seeds) != self.num_envs:
            raise InputError(f"expected {self.num_envs} seeds, not {len(seeds)}")
        rows = np.flatnonzero(mask)
        for row in rows.tolist():
            if seeds[row] is not None or row not in self.generators:
                self.generators[row] = seeding.np_random(seeds[row])[0]
                self.best_seen.forget(row)
        self._advance(NO_ROWS, NO_ROWS, rows)
        return self._runners.observations.copy(), self._info(mask)

    def step(self, actions: Any) -> tuple[Observations, Floats, Any, Any, dict[str, Any]]:
        manual = self.autoreset_mode == AutoresetMode.DISABLED
        if not self._started.all() or (manual and self._ended.all()):
            raise ResetNeeded("no episode is under way; call reset() first")
        runners, finished = self._runners, self._runners.status["finished"]
        rows = np.flatnonzero(~finished)
        actions = _checked_actions(self.single_action_space, actions, self.num_envs, rows)
        before = self._errors()
        restarting = NO_ROWS if manual else np.flatnonzero(self._ended)
        self._advance(rows, actions, restarting)
        self._steps[rows] += 1

        rewards = np.zeros(self.num_envs)
        if self._reward is None:
            rewards[rows] = runners.status["published_reward"][rows]
        else:
            progress = Progress(
                first=np.clip(self._first_errors[rows], *_ERROR_RANGE),
                before=before[rows],
                after=self._errors()[rows],
                finished=finished[rows],
                steps=self._steps[rows],
                most_steps=runners.status["most_steps"][rows],
                spent=runners.status["used"][rows] / runners.status["budget"][rows],
            )
            rewards[rows] = self._reward(progress)
        self._ended = finished.copy()
        self._ended[restarting] = False
        truncated = np.zeros(self.num_envs, np.bool_)
        info = self._info(self._started)
        return runners.observations.copy(), rewards, self._ended.copy(), truncated, info

    def snapshot(self) -> dict[str, Any]:
        """Arrays and plain values from which `restore` goes on. Needs an earlier `spread`."""
        rows = self._first_errors, self._steps, self._started, self._ended
        return {
            "generators": {row: each.bit_generator.state for row, each in self.generators.items()},
            "rows": [each.copy() for each in rows],
            "best_seen": self.best_seen.snapshot(self._runners.numbers_of),
            "runners": self._runners.snapshot(),
        }

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Returns whether the episodes under way came out as they were."""
        for row, state in snapshot["generators"].items():
            self.generators.setdefault(row, seeding.np_random(0)[0]).bit_generator.state = state
        self._first_errors[:], self._steps[:], self._started[:], self._ended[:] = snapshot["rows"]
        self.best_seen.restore(snapshot["best_seen"], self._runners.problem_at)
        return self._runners.restore(snapshot["runners"])

    def close_extras(self, **kwargs: Any) -> None:
        self._cleanup.close()

    def _advance(self, stepped: Ints, actions: Any, begun: Ints) -> None:
        """Step some rows and begin new episodes in `begun`, in one trip to the workers."""
        if not len(begun):
            self._runners.advance(stepped, actions, begun, [])
            return
        generators = [self.generators[row] for row in begun]
        problems = [self.problems.draw(generator) for generator in generators]
        seeds = [int(generator.integers(2**62)) for generator in generators]
        budgets = [self.budgets.draw(p.dim, g) for p, g in zip(problems, generators, strict=True)]
        status, best_seen = self._runners.status, self.best_seen
        for row in begun[best_seen.applies[begun]].tolist():
            best_seen.end(row, float(status["best"][row]))
        starts = list(zip(problems, seeds, budgets, strict=True))
        self._runners.advance(stepped, actions, begun, starts)
        self._first_errors[begun] = status["first_error"][begun]
        for k in np.flatnonzero(~status["knows_optimum"][begun]):
            row = int(begun[k])
            best_seen.begin(row, problems[k], float(status["best"][row]))
        if len(unknown_rows := begun[best_seen.applies[begun]]):
            self._first_errors[unknown_rows] = self._errors()[unknown_rows]
        self._steps[begun], self._started[begun], self._ended[begun] = 0, True, False

    def _errors(self) -> Floats:
        errors, best_seen = self._runners.status["error"], self.best_seen
        if best_seen.applies.any():
            stand_ins = best_seen.errors(self._runners.status["best"])
            errors = np.where(best_seen.applies, stand_ins, errors)
        return np.minimum(errors, _ERROR_RANGE[1])

    def _info(self, mask: NDArray[np.bool_]) -> dict[str, Any]:
        errors = self._errors()
        info = {
            "error": errors,
            "log_error": log_error(errors),
            "descent": 1 - errors / np.clip(self._first_errors, *_ERROR_RANGE),
            "evaluations": self._runners.status["used"].copy(),
            "best": self._runners.status["best"].copy(),
            "best_seen": self.best_seen.applies.copy(),
        }
        return info | {f"_{key}": mask.copy() for key in info}


def _first_entries(info: dict[str, Any]) -> dict[str, Any]:
    return {key: values[0].item() for key, values in info.items() if not key.startswith("_")}


class OptimizerEnv(gymnasium.Env[Observations, Any]):
    """Takes the keywords of `OptimizerVectorEnv`.

    It renders nothing. `render_mode` is ignored, since Stable-Baselines3 always asks for one.
    """

    def __init__(self, render_mode: str | None = None, **keywords: Any) -> None:
        self.batch = OptimizerVectorEnv(1, autoreset_mode=AutoresetMode.DISABLED, **keywords)
        self.observation_space = self.batch.single_observation_space
        self.action_space = self.batch.single_action_space
        self.feature_names, self.action_names = self.batch.feature_names, self.batch.action_names

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        self.batch.generators[0] = self.np_random
        if seed is not None:
            self.batch.best_seen.forget(0)
        observations, info = self.batch.reset(options=options)
        return observations[0], _first_entries(info)

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        if isinstance(self.action_space, gymnasium.spaces.Tuple) and np.iterable(action):
            batched: Any = tuple([part] for part in action)
        else:
            batched = [action]
        observations, rewards, terminated, _, info = self.batch.step(batched)
        return observations[0], float(rewards[0]), bool(terminated[0]), False, _first_entries(info)

    def close(self) -> None:
        self.batch.close()
