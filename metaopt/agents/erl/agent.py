"""A generation of ERL-Re².

The paper's cycle is cut after the population has been judged, and not after the updates. So when
`learn` returns, every head in the actor has just been tried on the encoder beside it.
"""

import contextlib
import time
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from metaopt.agents.actor_critic import mean_of_each
from metaopt.agents.agent import Agent, Metrics
from metaopt.agents.erl import OPERATOR_FILE, ERLSettings
from metaopt.agents.erl.evolution import HeadPopulation, Individual, Variation, operator_statistics
from metaopt.agents.erl.gradients import GradientLearner
from metaopt.agents.erl.networks import ERLActor
from metaopt.agents.erl.play import Rollouts, actions_of, play, play_heads, surrogate_fitness
from metaopt.agents.experience import Experience, Singles
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.actor import to_floats
from metaopt.agents.networks.layers import SINGLES
from metaopt.agents.replay import ReplayBuffer, Sample
from metaopt.inputs.errors import InputError
from metaopt.inputs.settings import scheduled
from metaopt.kernels.arrays import Floats
from metaopt.workers.local import ProgressBar

_DEFAULT_WARM_UP, _MOST_WARM_UP_SHARE = 10_000, 0.1
_OPERATOR_EPISODES = 5
_LONGEST_STRETCH = 10_000  # steps; a longer episode of the RL policy goes on in the next generation


class ERL(Agent):
    settings_type = ERLSettings
    settings: ERLSettings
    actor: ERLActor

    def __init__(
        self,
        experience: Experience,
        settings: ERLSettings,
        steps: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        if experience.layout.members:
            raise InputError("erl-re2 takes one action for a run, not one for each member; use ppo")
        if experience.layout.choices:
            raise InputError(
                f"erl-re2 needs continuous actions, not {experience.layout.space}; "
                "use another env, such as parameter, or ppo"
            )
        super().__init__(experience, settings, steps, seed, device)
        self.generation, self._updates_due = 0, 0.0
        self._take_heads_from_actor()
        if settings.render:
            experience.spare([0], "human")  # fails now if it cannot

    @classmethod
    def make_actor(
        cls, inputs: int, layout: ActionLayout, settings: ERLSettings, generator: torch.Generator
    ) -> ERLActor:
        return ERLActor(inputs, layout, settings, generator)

    def start_from(self, weights: dict[str, Tensor]) -> None:
        super().start_from(weights)
        self._take_heads_from_actor()

    def _take_heads_from_actor(self) -> None:
        experience, settings = self.experience, self.settings
        columns = experience.visible + experience.hints
        if settings.evolution:
            self.population = HeadPopulation(self.actor, columns, settings)
        if settings.rl:
            self.gradients = GradientLearner(self.actor, experience.hints, settings, self.generator)
            self._replay = ReplayBuffer(settings.replay_size, settings.n_step, settings.gamma)
            self._rl_states = torch.zeros(0, columns, **SINGLES)

    def learn(self) -> Metrics:
        settings, metrics, self.new_rows = self.settings, Metrics(), {}
        if settings.rl or self._is_warming_up:
            with _timed(metrics, "sampling"):
                played = self._explore()
            metrics["action"] = self.layout.summary(played.steps.actions[played.steps.valid])
            if self._is_warming_up:
                self._updates_due = 0.0
                return metrics
        if settings.rl:
            with _timed(metrics, "update"):
                metrics |= self._update()
        self.generation += 1
        fitness = None
        if settings.evolution:
            if settings.rl and self.generation % settings.sync_interval == 0:
                self.population.admit(self._rl_policy)
            with _timed(metrics, "sampling"):
                fitness = self._evaluate_population(metrics)
            if fitness is None and self.generation == 1:
                warnings.warn(
                    f"{self.total_steps:,} steps were too few for a single update of the "
                    "population; raise steps, or lower population_size or fitness_episodes",
                    stacklevel=1,
                )
        # Drawn whether or not all are used, so that watching a training does not change it.
        seeds = self._seeds(settings.test_episodes + _OPERATOR_EPISODES)
        with _timed(metrics, "tests"):
            metrics |= self._test(fitness, seeds[: settings.test_episodes])
        if fitness is not None:
            with _timed(metrics, "evolution"):
                variations = self.population.evolve(fitness, self.rng)
            if settings.operator_interval and self.generation % settings.operator_interval == 0:
                with _timed(metrics, "tests"):
                    self._report(variations, seeds[settings.test_episodes :])
            metrics |= {f"rl_{fate}_rate": r for fate, r in self.population.rates().items()}
        return metrics

    @property
    def _is_warming_up(self) -> bool:
        settings, steps = self.settings, self.settings.warm_up_steps
        if steps is None:
            steps = min(_DEFAULT_WARM_UP, int(_MOST_WARM_UP_SHARE * self.total_steps))
        return self.experience.steps < steps and (settings.rl or settings.normalize_observations)

    @property
    def _frames_left(self) -> int:
        return self.total_steps - self.experience.steps

    @property
    def _rl_head(self) -> Tensor:
        return self.gradients.head.weights.detach()

    @property
    def _rl_policy(self) -> Individual:
        return Individual(self._rl_head.clone(), self._rl_states)

    def _seeds(self, count: int) -> list[int]:
        return self.rng.integers(2**31, size=count).tolist()  # validation's lie above

    def _explore(self) -> Rollouts:
        """The RL policy's episodes, or the warm-up's, in the main environments."""
        settings, experience, actor = self.settings, self.experience, self.actor
        shape, is_random = (experience.count, self.layout.continuous), self._is_warming_up

        def choose(observations: Singles) -> Floats:
            if is_random:
                return self.rng.uniform(-1, 1, shape)
            noise = self.rng.normal(0, settings.exploration_noise, shape)
            return self.layout.clip(actions_of(actor, self._rl_head[None], observations) + noise)

        played = play(experience, choose, horizon=_LONGEST_STRETCH, frames=self._frames_left)
        if is_random and settings.normalize_observations:
            actor.filter.include(played.states(0).numpy()[:, : actor.inputs])
        if settings.rl:
            self._rl_states = self._rl_policy.having_seen(played.states(0)).states
            self._store(played)
        return played

    def _store(self, played: Rollouts) -> None:
        self._replay.add_episodes(played.episodes)
        self._updates_due += self.settings.updates_per_frame * played.frames

    def _update(self) -> Metrics:
        settings, count = self.settings, int(self._updates_due)
        self._updates_due -= count
        rate = scheduled(settings.learning_rate, self.experience.steps)
        self.gradients.set_learning_rate(rate)
        heads = self.population.heads if settings.evolution else self._rl_head[None][:0]
        batches = (self._batch(settings.batch_size) for _ in range(count))
        figures = mean_of_each([self.gradients.update(batch, heads, self.rng) for batch in batches])
        return figures | {"learning_rate": rate}

    def _batch(self, size: int) -> Sample:
        before, *between, after = self._replay.sample(size, self.rng)
        actions, returns, discounts = map(self.tensor, between)
        return Sample(self.actor.read(before), actions, returns, discounts, self.actor.read(after))

    def _evaluate_population(self, metrics: Metrics) -> Floats | None:
        """The population's fitness; None if the training's steps run out first."""
        settings, population, heads = self.settings, self.population, self.population.heads
        if self._frames_left <= 0:
            return None
        is_full = not settings.rl or self.rng.random() < settings.full_fitness_probability
        horizon = np.inf if is_full else settings.surrogate_steps
        seeds = self._seeds(settings.episodes_per_member)
        played, spare = play_heads(
            self.experience, self.actor, heads, seeds, horizon, self._frames_left
        )
        self.experience.steps += played.frames
        if settings.rl:
            self._store(played)
        population.members = [
            each.having_seen(played.states(k)) for k, each in enumerate(population.members)
        ]
        if played.unfinished and played.steps.valid.shape[2] < horizon:
            return None
        if is_full:
            self.experience.count_episodes_of(spare)
            fitness = played.returns
        else:
            fitness = surrogate_fitness(
                played.steps,
                settings.surrogate_steps,
                settings.gamma,
                lambda seen: to_floats(self.gradients.values_of(heads, self.actor.read(seen))),
            )
        metrics["best_fitness" if is_full else "best_surrogate_fitness"] = fitness.max()
        return np.where(np.isnan(fitness), -np.inf, fitness)

    def _test(self, fitness: Floats | None, seeds: list[int]) -> Metrics:
        """Put the heads into the actor, and choose the better of champion and RL policy."""
        settings, actor, rivals = self.settings, self.actor, {}
        heads = actor.heads.detach()
        if settings.evolution:
            heads[: actor.members] = self.population.heads
            champion = self.population.protected[0] if fitness is None else int(fitness.argmax())
            actor.champion.fill_(champion)
            rivals["champion_return"] = champion
        if settings.rl:
            heads[-1], rivals["rl_return"] = self._rl_head, actor.members
        slots = [*rivals.values()]
        returns = play_heads(self.experience, actor, heads[slots], seeds)[0].returns
        actor.chosen.fill_(slots[returns.argmax()])
        if settings.render:
            shown = heads[slots[:1]]
            play_heads(self.experience, actor, shown, seeds[:1], render_mode="human")
        return dict(zip(rivals, returns, strict=True)) | {"best_return": returns.max()}

    def _report(self, variations: list[Variation], seeds: list[int]) -> None:
        def mean_return(head: Tensor) -> float:
            return play_heads(self.experience, self.actor, head[None], seeds)[0].returns[0]

        row = operator_statistics(variations, mean_return)
        row = {"generation": self.generation, "steps": self.experience.steps} | row
        self.new_rows = {OPERATOR_FILE: [row]}
        if self.settings.print_operators:
            ProgressBar.write(", ".join(f"{name} {value:.7g}" for name, value in row.items()))


@contextlib.contextmanager
def _timed(metrics: Metrics, name: str) -> Iterator[None]:
    began, key = time.perf_counter(), f"seconds/{name}"
    yield
    metrics[key] = metrics.get(key, 0.0) + time.perf_counter() - began
