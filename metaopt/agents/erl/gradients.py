"""The half that learns by gradients: TD3 (arXiv:1802.09477), the PeVFA and the encoder."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from metaopt.agents.actor_critic import GradientDescent, flat_weights
from metaopt.agents.agent import State, restore, state_of
from metaopt.agents.erl import ERLSettings
from metaopt.agents.erl.networks import ERLActor, PolicyValue, act
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.replay import Sample

_TARGET_NOISE_LIMIT, _POLICY_DELAY = 0.5, 2


class GradientLearner:
    """Trains the encoder and the critic of `actor` in place, and its own copy of the RL head."""

    def __init__(
        self, actor: ERLActor, hints: int, settings: ERLSettings, generator: torch.Generator
    ) -> None:
        assert actor.critic is not None
        self.settings, self.layout, self.updates = settings, actor.layout, 0
        self.encoder, self.critic = actor.encoder, actor.critic
        self.head = _Head(actor.heads[-1])
        policy = {"encoder": self.encoder, "head": self.head}
        values: dict[str, nn.Module] = {"critic": self.critic}
        if settings.evolution:
            features = self.encoder.width
            read = actor.inputs + actor.layout.continuous
            read = features if settings.value_input == "features" else read
            value = PolicyValue(read + hints, features, settings, generator)
            self.value = values["value"] = value.to(actor.heads.device)
        self.targets = nn.ModuleDict(copy.deepcopy(policy | values))
        self._target_weights = [flat_weights(each).detach() for each in self.targets.values()]
        self.policy_descent, self.value_descent = GradientDescent(policy), GradientDescent(values)
        self._weights = [
            each.detach()
            for descent in (self.policy_descent, self.value_descent)
            for each in descent.weights.values()
        ]

    def set_learning_rate(self, rate: float) -> None:
        self.value_descent.set_learning_rate(rate)
        self.policy_descent.set_learning_rate(rate * self.settings.policy_learning_rate_share)

    def update(
        self, batch: Sample, population: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """One step of the values; every second time, one of the policy and the targets too."""
        settings = self.settings
        pool = torch.cat([population, self.head.weights.detach()[None]])
        figures = {"critic_loss": self._critic_loss(batch, rng)}
        if settings.evolution:
            drawn = pool if settings.value_all_policies else pool[rng.integers(len(pool))][None]
            figures["value_loss"] = self._value_loss(batch, drawn)
        figures["loss"] = loss = torch.stack([*figures.values()]).sum()
        figures |= self.value_descent.step(loss, settings.max_gradient_norm)
        self.updates += 1
        if self.updates % _POLICY_DELAY == 0:
            figures |= self._improve_policy(batch.observations, pool, rng)
            for target, weights in zip(self._target_weights, self._weights, strict=True):
                target.lerp_(weights, settings.tau)
        return {name: figure.detach() for name, figure in figures.items()}

    @torch.no_grad()
    def values_of(self, heads: Tensor, observations: Tensor) -> Tensor:
        """min(P₁, P₂)(s, π(s), W), for a block of observations for each head."""
        inputs = self._value_inputs(observations, heads, self.encoder(observations))
        return self.value(inputs, heads).amin(dim=0)

    def state_dict(self) -> State:
        return state_of(self, but=["encoder", "critic"])  # these two are the actor's

    def load_state_dict(self, state: State) -> None:
        restore(self, state)

    def _critic_loss(self, batch: Sample, rng: np.random.Generator) -> Tensor:
        targets, layout, later = self.targets, self.layout, batch.later_observations
        with torch.no_grad():
            noise = rng.normal(0, self.settings.target_noise, batch.actions.shape)
            noise = noise.clip(-_TARGET_NOISE_LIMIT, _TARGET_NOISE_LIMIT)
            actions = targets["head"](targets["encoder"](later), layout) + later.new_tensor(noise)
            actions = actions.clamp(later.new_tensor(layout.low), later.new_tensor(layout.high))
            later_values = targets["critic"](later, actions).amin(dim=0)
            goals = batch.returns + batch.discounts * later_values
        return _squared_errors(self.critic(batch.observations, batch.actions), goals)

    def _value_loss(self, batch: Sample, heads: Tensor) -> Tensor:
        later = batch.later_observations
        with torch.no_grad():
            inputs = self._value_inputs(later, heads, self.encoder(later))
            later_values = self.targets["value"](inputs, heads).amin(dim=0)
            goals = batch.returns + batch.discounts * later_values
            if self.settings.value_input == "features":
                inputs = self._value_inputs(
                    batch.observations, heads, self.encoder(batch.observations)
                )
            else:
                inputs = torch.cat([batch.observations, batch.actions], dim=1)
                inputs = inputs.expand(len(heads), -1, -1)
        return _squared_errors(self.value(inputs, heads), goals)

    def _improve_policy(
        self, observations: Tensor, pool: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        settings, features = self.settings, self.encoder(observations)
        # The same numbers, but `rl_weight` scales the gradient that reaches the encoder.
        weighted = features.detach().lerp(features, settings.rl_weight if settings.evolution else 1)
        loss = -self.critic(observations, self.head(weighted, self.layout), first=True).mean()
        figures = {"policy_loss": loss}
        if settings.evolution:
            heads = pool[rng.permutation(len(pool))[: settings.encoder_policies]]
            values = self.value(
                self._value_inputs(observations, heads, features), heads, first=True
            )
            figures["population_loss"] = -values.mean(dim=2).sum()
            loss = loss + settings.population_weight * figures["population_loss"]
        return figures | self.policy_descent.step(loss, settings.max_gradient_norm)

    def _value_inputs(self, observations: Tensor, heads: Tensor, features: Tensor) -> Tensor:
        """What the PeVFA reads when each head acts for itself: (s, π(s)), or else z(s)."""
        if self.settings.value_input == "features":
            parts = features, observations[..., self.encoder.inputs :]
        else:
            parts = observations, act(heads, features, self.layout)
        return torch.cat([part.expand(len(heads), -1, -1) for part in parts], dim=2)


class _Head(nn.Module):
    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.weights = nn.Parameter(weights.detach().clone())

    def forward(self, features: Tensor, layout: ActionLayout | None = None) -> Tensor:
        return act(self.weights, features, layout)


def _squared_errors(values: Tensor, goals: Tensor) -> Tensor:
    """The mean over the batch, summed over twins and policies."""
    return (
        nn.functional.mse_loss(values, goals.expand_as(values), reduction="sum") / goals.shape[-1]
    )
