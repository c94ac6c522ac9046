"""What an agent trains on and how it is validated: one of metaopt's environments, or any other."""

import copy
import os
import sys
import warnings
from abc import ABC, abstractmethod
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from metaopt.agents.config import Config
from metaopt.agents.experience import Experience
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.policy import Policy
from metaopt.envs.vector import OptimizerVectorEnv
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats
from metaopt.solvers.lookup import find_methods
from metaopt.solvers.policy_method import PolicyMethod, RandomActions
from metaopt.training.validation import Validation
from metaopt.workers.pool import Workers

_LONGEST_EPISODE = 10_000  # steps, where a whole one is needed and there is no time limit
_EVALUATIONS_PER_STEP = 200  # roughly, to judge whether workers are worth starting

Figures = dict[str, float]
_Envs = VectorEnv[Any, Any, Any]


class Task(ABC):
    experience: Experience
    feature_names: list[str]
    action_names: list[str]
    headline: str  # the figure that the progress bar shows
    # Of the latest validation's episodes: the cost, evaluations, and whether the cost is an error.
    outcomes: Floats

    @abstractmethod
    def validate(self, policy: Policy) -> Figures:
        """Test on episodes that training never sees, the same ones each time."""

    def baseline_figures(self) -> Figures:
        """Other methods on the same episodes."""
        return {}

    @abstractmethod
    def badness(self, figures: Figures) -> tuple[float, ...]:
        """A key to sort validations by. The best checkpoint has the lowest."""

    @abstractmethod
    def snapshot(self) -> Any:
        """The environments' episodes under way, as arrays and plain values."""

    @abstractmethod
    def restore(self, snapshot: Any) -> bool:
        """Play those episodes again. Returns whether they came out as they were."""


class OptimizerTask(Task):
    """One of metaopt's environments, validated on held-out instances beside some baselines."""

    headline = "score"

    def __init__(self, config: Config, seed: int) -> None:
        self._run = run = config.run
        self._is_validated = False
        self._envs = envs = self._make_envs(config.learning.envs)
        actions = envs.episodes.actions
        names = actions.baselines if run.baselines is None else run.baselines
        baselines = find_methods(names) if names else []
        for baseline in baselines:
            baseline.check(envs.problems.dims, envs.episodes.engine.budget)
        self.feature_names, self.action_names = [*envs.episodes.features.names], [*actions.names]
        workers = Workers(run.workers, run.ray)
        envs.spread(workers, run.steps * _EVALUATIONS_PER_STEP)
        self.experience = Experience(
            envs,
            seed,
            hints=["log_error"] if config.learning.critic_sees_error else [],
            logged=["log_error", "descent", "evaluations"],
            action_prior=actions.prior,
            make_envs=self._make_envs,
            layout=ActionLayout.of(envs.episodes),
        )
        self.experience.has_idle_core = workers.caller_works and workers.count > 1
        chooser = RandomActions(self.experience.layout, actions.prior)
        rivals = [
            PolicyMethod("random-actions", run.env_id, run.action_options, chooser),
            *baselines,
        ]
        self.validation = Validation(
            envs.problems, envs.budgets, run.validation_episodes, rivals, workers
        )

    def validate(self, policy: Policy) -> Figures:
        agent = PolicyMethod("agent", self._run.env_id, self._run.action_options, policy)
        runs = self.validation.run(agent)
        if runs["best_seen"].any() and not self._is_validated:
            warnings.warn(
                "where the optimum is unknown, rewards use the best value seen in earlier "
                "episodes, and the validation score is a rank among the baselines' runs",
                stacklevel=2,
            )
        self._is_validated = True
        costs = np.where(runs["best_seen"], runs["best"], runs["error"])
        self.outcomes = np.column_stack([costs, runs["evaluations"], ~runs["best_seen"]])
        return self.validation.figures(runs)

    def baseline_figures(self) -> Figures:
        return {
            f"{key}/{name}": value
            for name, runs in self.validation.rival_runs.items()
            for key, value in self.validation.figures(runs).items()
        }

    def badness(self, figures: Figures) -> tuple[float, ...]:
        by_descent = self._run.best_by == "descent"
        return -figures["descent"] if by_descent else figures["score"], figures["evaluations"]

    def snapshot(self) -> Any:
        return self._envs.snapshot()

    def restore(self, snapshot: Any) -> bool:
        return self._envs.restore(snapshot)

    def _make_envs(self, count: int, render_mode: Any = None) -> OptimizerVectorEnv:
        run = self._run
        return OptimizerVectorEnv(
            count, run.env_id, run.problems, run.budget, run.reward, run.cec_data,
            AutoresetMode.DISABLED, render_mode, run.budget_per_dim,
            work_limit=run.work_limit, **run.action_options,
        )  # fmt: skip


class GymnasiumTask(Task):
    """Any other environment, validated by its mean return."""

    headline = "return"

    def __init__(self, config: Config, seed: int) -> None:
        self._run = run = config.run
        if run.workers not in (None, 1) or run.ray:
            warnings.warn(
                f"{run.env} runs in this process; only metaopt's environments use workers",
                stacklevel=2,
            )
        # Above every training seed, and the same for all members of a population.
        self._validation_seed = int(np.random.default_rng([run.seed, 1]).integers(2**31, 2**32))
        envs: Any = self._make_envs(config.learning.envs, wrappers=[Replayable])
        self._each_env: list[Replayable] = envs.envs
        self.experience = Experience(envs, seed, make_envs=self._make_limited_envs)
        self.feature_names = [str(k) for k in range(self.experience.visible)]
        self.action_names = [str(k) for k in range(self.experience.layout.outputs)]

    def validate(self, policy: Policy) -> Figures:
        count, seed = self._run.validation_episodes, self._validation_seed
        experience = Experience(self._make_limited_envs(count), seed)
        experience.layout = policy.layout
        rng, shape = np.random.default_rng(seed), (count, experience.layout.width)
        memory = policy.new_memory(count)
        steps = experience.whole_episodes(
            lambda seen: policy.act(seen, rng.random(shape), memory, experience.masks)
        )
        experience.close()
        returns = np.sum([step.rewards * step.valid for step in steps], axis=0)
        self.outcomes = np.column_stack([-returns, np.zeros((count, 2))])
        return {"return": float(returns.mean())}

    def badness(self, figures: Figures) -> tuple[float, ...]:
        return (-figures["return"],)

    def snapshot(self) -> Any:
        return [env.snapshot() for env in self._each_env]

    def restore(self, snapshot: Any) -> bool:
        return all(env.restore(each) for env, each in zip(self._each_env, snapshot, strict=True))

    @property
    def _is_mujoco(self) -> bool:
        maker = getattr(gymnasium.registry.get(self._run.env), "entry_point", "")
        return str(maker).startswith("gymnasium.envs.mujoco.")

    def _make_limited_envs(self, count: int, render_mode: str | None = None) -> _Envs:
        envs: Any = self.experience.envs
        if render_mode and render_mode not in envs.metadata.get("render_modes", ()):
            raise InputError(f"{self._run.env} has no render mode {render_mode!r}")
        has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
        if render_mode and self._is_mujoco and not has_display:  # its viewer would abort Python
            raise InputError(f"rendering {self._run.env} needs a display, and DISPLAY is not set")
        limit = getattr(envs.get_attr("spec")[0], "max_episode_steps", None) or _LONGEST_EPISODE
        shown = {"render_mode": render_mode} if render_mode else {}
        return self._make_envs(count, max_episode_steps=limit, **shown)

    def _make_envs(self, count: int, **keywords: Any) -> _Envs:
        name, manual = self._run.env, {"autoreset_mode": AutoresetMode.DISABLED}
        try:
            return gymnasium.make_vec(name, count, "sync", manual, **keywords)
        except (gymnasium.error.Error, ImportError) as error:
            if self._is_mujoco:
                cure = 'in metaopt\'s folder, run pip install ".[mujoco]"'
                raise InputError(f"{name} needs the mujoco extra; {cure}") from error
            raise InputError(f"cannot make {name}: {error}") from None


class Replayable(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Notes how the episode under way began, and its actions.

    That fixes the episode if the environment draws only from `np_random` and `reset` forgets the
    episodes before, as Gymnasium asks of it.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._seed: int | None = None
        self._generator: Any = None  # its state before a reset without a seed
        self._actions: list[Any] = []
        self._observation: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._seed, self._actions = seed, []
        self._generator = self.np_random.bit_generator.state if seed is None else None
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._actions.append(action if np.isscalar(action) else copy.deepcopy(action))
        result = self.env.step(action)
        self._observation = result[0]
        return result

    def snapshot(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "generator": self._generator,
            "actions": self.action_space.to_jsonable(self._actions),
            "observation": self._seen(),
        }

    def restore(self, snapshot: dict[str, Any]) -> bool:
        """Returns whether the episode came out as it was."""
        if snapshot["generator"] is not None:
            self.np_random.bit_generator.state = snapshot["generator"]
        self.reset(seed=snapshot["seed"])
        for action in self.action_space.from_jsonable(snapshot["actions"]):
            if any(self.step(action)[2:4]):
                return False
        return np.array_equal(self._seen(), snapshot["observation"], equal_nan=True)

    def _seen(self) -> Any:
        return np.array(spaces.flatten(self.observation_space, self._observation), np.float64)
