"""ERL-Re² (Hao et al., arXiv:2210.17375): evolution and TD3 over one shared encoder.

This module holds its settings and presets, and loads no torch. The general defaults are those of
the authors' published run. agent.py holds a generation.

A *head* is a linear policy on the encoder's features: a row per action, of weights and then a bias.

It departs from the authors' code (github.com/yeshenpy/ERL-Re2 at 52330e9) in these points:

- The value function embeds each action's weights with its own bias. Their reshape misaligns them.
- The RL head and the encoder take their gradients before either steps.
- All members play the same episodes in a generation, so that fitness differs by the policy alone.
- The population does not vary during the warm-up, where it has no fitness.
- The surrogate fitness does not bootstrap from a termination at step H. It averages
  `fitness_episodes`, and it works with `value_input = "features"`.
- The RL policy never replaces any elite's copy, where theirs protects only the first.
- Distillation ranks parents by their own fitness, and measures distance by their present actions.
- Training stops at `steps`, within an episode if need be. A population that is cut short does not
  evolve, and its first elite stands as champion.
- Evolution alone, proximal mutation, distillation and the operator tools run.
"""

# ruff: noqa: RUF009 (`setting` makes a field, not a shared default)

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from metaopt.agents.settings import (
    GRADIENT_NORM,
    OR_A_SCHEDULE,
    PER_GENERATION,
    AgentSettings,
    Presets,
)
from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import MAX_ENVS, MAX_MEMBERS, MAX_WIDTH
from metaopt.inputs.settings import Schedule, setting

OPERATOR_FILE = "population.csv"

# An episode has few steps and a noisy return, so the critic tells policies apart far sooner than
# their fitness does. The RL policy gets most episodes, and the population stays close to it.
_PRESET: dict[str, Any] = {
    "steps": 400_000, "envs": 160, "gamma": 1.0, "normalize_observations": True, "hidden": (64,),
    "activation": "relu", "critic_hidden": (64, 64), "embedding_width": 32,
    "critic_sees_error": True, "exploration_noise": 0.35, "n_step": 5, "batch_size": 256,
    "updates_per_frame": 0.02, "tau": 0.02, "policy_learning_rate_share": 0.3, "sync_interval": 1,
    "population_size": 4, "fitness_episodes": 16, "full_fitness_probability": 1.0,
    "mutation_fraction": 0.2, "large_mutation_probability": 0.0, "test_episodes": 16,
}  # fmt: skip
# The same episodes and updates, where an episode has twenty times as many steps.
_PER_GENERATION = _PRESET | {"steps": 8_000_000, "n_step": 100, "updates_per_frame": 0.001}
_SYNCED_EACH_GENERATION = ("HalfCheetah", "Hopper", "Ant", "Walker2d", "Humanoid")  # as published
_SHORT = 4  # a run that is this many times shorter than the preset's is short
_FEWEST_UPDATES = 300

# The settings that have no effect without some part of the algorithm.
_OF_BOTH_HALVES = (
    "embedding_width", "value_input", "value_all_policies", "encoder_policies", "rl_weight",
    "population_weight", "full_fitness_probability", "surrogate_steps", "sync_interval",
)  # fmt: skip
_OF_RL = (
    "critic_hidden", "learning_rate", "max_gradient_norm", "replay_size", "batch_size", "gamma",
    "updates_per_frame", "tau", "target_noise", "n_step",
    "policy_learning_rate_share",
)  # fmt: skip
_OF_ROW_MUTATION = ("mutation_fraction", "large_mutation_probability")
_OF_PROXIMAL_MUTATION = ("mutation_magnitude", "vary_mutation_magnitude")
_OF_EVOLUTION = (
    "population_size", "fitness_episodes", "crossover", "distillation_pairs", "mutation",
    *_OF_ROW_MUTATION, *_OF_PROXIMAL_MUTATION, "operator_interval", "print_operators",
)  # fmt: skip


@dataclass(frozen=True)
class ERLSettings(AgentSettings):
    """These have other names in the authors' code, with its default where that differs.

    evolution: EA; rl: RL (off); warm_up_steps: init_steps; target_noise: TD3_noise;
    embedding_width: pr (128); value_input: OFF_TYPE; value_all_policies: use_all;
    encoder_policies: K (5); rl_weight: actor_alpha; population_weight: EA_actor_alpha;
    full_fitness_probability: theta; surrogate_steps: time_steps (1); sync_interval: sync_period;
    population_size: pop_size (10); fitness_episodes: num_evals; crossover: distil;
    distillation_pairs: distil_type; mutation: proximal_mut; mutation_fraction: frac (0.1);
    large_mutation_probability: prob_reset_and_sup; mutation_magnitude: mut_mag;
    vary_mutation_magnitude: mut_noise; operator_interval: opstat and opstat_freq;
    print_operators: verbose_crossover.
    """

    default_env: ClassVar[str] = "parameter"
    presets: ClassVar[Presets] = {
        env: _PER_GENERATION if env in PER_GENERATION else _PRESET for env in AgentSettings.presets
    }
    default_space: ClassVar[Mapping[str, str]] = {
        "learning_rate": "log:1e-4:3e-3",
        "tau": "log:0.002:0.05",
        "mutation_fraction": "log:0.04:1",
        "large_mutation_probability": "log:0.02:0.3",
    }

    envs: int = setting(1, "episodes of the RL policy in each generation", 1, MAX_ENVS)
    network: str = setting("mlp", "the network's body", choices=("mlp",), fixed=True)
    hidden: tuple[int, ...] = setting((400, 300), "the encoder's widths", 1, MAX_WIDTH, fixed=True)
    critic_hidden: tuple[int, ...] = setting(
        (400, 300), "the widths of the critics and of the value function", 1, MAX_WIDTH, fixed=True
    )
    normalize_observations: bool = setting(
        False, "use a mean/std filter, which is fitted during the warm-up", fixed=True
    )
    evolution: bool = setting(True, "evolve a population; without it this is TD3", fixed=True)
    rl: bool = setting(True, "learn by gradients; without it the encoder stays random", fixed=True)
    test_episodes: int = setting(
        10, "of the champion and of the RL policy in each generation", 1, MAX_ENVS // 2
    )
    render: bool = setting(False, "show an episode of the champion in each generation")

    learning_rate: Schedule = setting(1e-3, f"Adam's step size, {OR_A_SCHEDULE}", positive=True)
    policy_learning_rate_share: float = setting(
        1.0, "the encoder and the RL policy learn at this share of it", positive=True
    )
    max_gradient_norm: float = setting(10.0, GRADIENT_NORM)
    replay_size: int = setting(1_000_000, "transitions kept", 1, fixed=True)
    n_step: int = setting(1, "rewards summed before bootstrapping", 1)
    batch_size: int = setting(128, "transitions in each update", 1)
    warm_up_steps: int | None = setting(
        None, "random actions before learning; unless set, 10,000 or a tenth of steps if fewer"
    )
    updates_per_frame: float = setting(
        1.0, "updates for each step of one environment", high=1_000, positive=True
    )
    tau: float = setting(0.005, "how far the target networks move", high=1, positive=True)
    target_noise: float = setting(0.2, "the deviation of the noise on TD3's target actions")
    exploration_noise: float = setting(0.1, "the deviation of the noise on the RL policy's actions")
    sample_at_test: bool = setting(False, "every policy keeps that noise, also when it is tested")

    embedding_width: int = setting(
        64, "of the value function's policy embedding", 1, MAX_WIDTH, fixed=True
    )
    value_input: str = setting(
        "state-action", "what the value function reads beside the policy",
        choices=("state-action", "features"), fixed=True,
    )  # fmt: skip
    value_all_policies: bool = setting(False, "fit the value function to all policies, not to one")
    encoder_policies: int = setting(1, "K, the policies whose values the encoder raises", 1)
    rl_weight: float = setting(1.0, "of the RL policy's value in the encoder's loss")
    population_weight: float = setting(1.0, "of the K policies' values in the encoder's loss")
    sync_interval: int = setting(10, "generations between copies of the RL policy", 1)

    population_size: int = setting(5, "policies that evolve", 2, MAX_MEMBERS, fixed=True)
    fitness_episodes: int | None = setting(
        None, "of each member in each generation; unless set, envs", 1, MAX_ENVS
    )
    full_fitness_probability: float = setting(
        0.5, "θ, how often fitness is the whole return instead of the surrogate", high=1
    )
    surrogate_steps: int = setting(200, "H, the steps before the value function takes over", 1)
    crossover: str = setting("rows", "the kind of crossover", choices=("rows", "distillation"))
    distillation_pairs: str = setting(
        "fitness", "what ranks pairs of parents", choices=("fitness", "distance")
    )
    mutation: str = setting("rows", "the kind of mutation", choices=("rows", "proximal"))
    mutation_fraction: float = setting(0.7, "the share of a row's weights that mutate", high=1)
    large_mutation_probability: float = setting(
        0.05, "how often a row gets large noise, and how often it is reset", high=0.5
    )
    mutation_magnitude: float = setting(0.05, "the deviation of proximal mutation")
    vary_mutation_magnitude: bool = setting(False, "draw each mutation's magnitude around that")
    operator_interval: int = setting(0, "generations between rows of population.csv; 0 is off")
    print_operators: bool = setting(False, "print those rows too")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.evolution or self.rl):
            raise InputError("evolution and rl are both off, so nothing would learn")
        if not (self.hidden and self.critic_hidden):
            raise InputError("hidden and critic_hidden each need at least one layer")
        if self.evolution and self.population_size * self.episodes_per_member > MAX_ENVS:
            raise InputError(
                f"population_size ({self.population_size:,}) times fitness_episodes "
                f"({self.episodes_per_member:,}) must be at most {MAX_ENVS:,}"
            )
        if self.encoder_policies > self.population_size + 1 and self.evolution and self.rl:
            raise InputError(
                f"encoder_policies (K = {self.encoder_policies}) must be at most "
                f"population_size + 1 ({self.population_size + 1})"
            )
        if not self.rl and self.crossover == "distillation":
            raise InputError("distillation crossover needs rl, whose critic judges the parents")
        if self.normalize_observations and self.warm_up_steps == 0:
            raise InputError("normalize_observations needs warm_up_steps above 0")
        if self.rl and self.replay_size < self.batch_size:
            raise InputError(
                f"replay_size ({self.replay_size}) must be at least batch_size ({self.batch_size})"
            )

    @classmethod
    def preset(cls, env: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """A short run gets fewer episodes in a generation, and more updates for each step."""
        if env not in cls.presets:
            return {"sync_interval": 1} if env.partition("-")[0] in _SYNCED_EACH_GENERATION else {}
        preset = dict(cls.presets[env])
        steps = given.get("steps", preset["steps"])
        share = min(1.0, _SHORT * steps / preset["steps"])
        return preset | {
            **{key: math.ceil(share * preset[key]) for key in ("envs", "fitness_episodes")},
            "updates_per_frame": max(preset["updates_per_frame"], min(1, _FEWEST_UPDATES / steps)),
        }

    @property
    def samples(self) -> bool:
        return self.sample_at_test

    @property
    def episodes_per_member(self) -> int:
        return self.fitness_episodes or self.envs

    def overruled(self) -> dict[str, str]:
        reasons = (
            (_OF_ROW_MUTATION, "mutation", self.mutation != "rows"),
            (_OF_PROXIMAL_MUTATION, "mutation", self.mutation != "proximal"),
            (["distillation_pairs"], "crossover", self.crossover != "distillation"),
            (["print_operators"], "operator_interval", not self.operator_interval),
            (["warm_up_steps"], "rl", not self.rl and not self.normalize_observations),
            (["exploration_noise"], "rl", not self.rl and not self.sample_at_test),
            (_OF_RL + _OF_BOTH_HALVES, "rl", not self.rl),
            (_OF_EVOLUTION + _OF_BOTH_HALVES, "evolution", not self.evolution),
        )
        return {name: reason for names, reason, holds in reasons if holds for name in names}
