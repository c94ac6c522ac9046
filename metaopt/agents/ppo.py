"""Proximal policy optimization (Schulman et al., arXiv:1707.06347)."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor
from torch.distributions import Normal

from metaopt.agents.agent import Agent, Metrics, mean_of_each
from metaopt.agents.experience import Experience, Flags, Singles, Transition
from metaopt.agents.networks import RunningMoments
from metaopt.agents.settings import PPOSettings
from metaopt.kernels.arrays import Floats


def advantages(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    terminated: Flags,
    ended: Flags,
    gamma: float,
    gae_lambda: float,
) -> Floats:
    """GAE (arXiv:1506.02438, equation 16), with time as the first axis.

    A truncation bootstraps and a termination does not; both end the sum.
    """
    result = rewards + gamma * ~terminated * next_values - values
    for t in reversed(range(len(result) - 1)):
        result[t] += gamma * gae_lambda * ~ended[t] * result[t + 1]
    return result


class _Batch(NamedTuple):
    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    values: Tensor  # these two are on the critic's standardised scale
    targets: Tensor


class PPO(Agent):
    settings: PPOSettings

    def __init__(
        self,
        experience: Experience,
        settings: PPOSettings,
        steps: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        super().__init__(experience, settings, steps, seed, device)
        self.samples_at_test = settings.sample_at_test
        self.return_moments = RunningMoments(1).to(self.device)
        self.critic.add_module("return_moments", self.return_moments)  # to be saved with it
        self.actor.head.bias.data[: self.layout.logits] = self._tensor(
            np.log(experience.action_prior)
        )

    def learn(self) -> Metrics:
        settings, learning_rate = self.settings, self._schedule_learning_rate()
        steps = self._collect()
        batch, metrics = self._prepare(steps)
        records = []
        for _ in range(settings.epochs):
            shuffled = torch.as_tensor(self.rng.permutation(len(batch.actions)), device=self.device)
            for chosen in shuffled.chunk(settings.minibatches):
                records.append(self._update(_Batch(*(column[chosen] for column in batch))))
        if settings.normalise:  # only now, so that the batch's probabilities stayed valid
            self.actor.moments.include(batch.observations[:, : self.actor.inputs])
            self.critic.moments.include(batch.observations)
        return metrics | mean_of_each(records) | {"learning_rate": learning_rate}

    @torch.no_grad()
    def _act(self, observations: Singles) -> Floats:
        outputs = self.actor(self._tensor(observations)).cpu().numpy()
        deviations = self.actor.log_deviation.exp().cpu().numpy()
        uniforms = self.rng.random((len(outputs), self.layout.width))
        return self.layout.sample(outputs, deviations, uniforms)

    def _collect(self) -> Transition:
        """Transitions with time as their first axis."""
        experience = self.experience
        if self.settings.whole_episodes:
            steps = experience.whole_episodes(self._act)
        else:
            left = math.ceil((self.total_steps - experience.steps) / experience.count)
            length = max(1, min(self.settings.fragment, left))
            steps = [experience.step(self._act(experience.observations)) for _ in range(length)]
        return Transition(*map(np.stack, zip(*steps, strict=True)))

    def _values(self, observations: Singles) -> Floats:
        outputs = self.critic(self._tensor(observations).flatten(0, 1))
        values = outputs * self.return_moments.scale + self.return_moments.mean
        return values.cpu().numpy().reshape(observations.shape[:2])

    @torch.no_grad()
    def _prepare(self, steps: Transition) -> tuple[_Batch, Metrics]:
        settings, valid = self.settings, steps.valid
        values, next_values = (
            self._values(steps.observations),
            self._values(steps.next_observations),
        )
        gains = advantages(
            steps.rewards, values, next_values, steps.terminated, steps.ended,
            settings.gamma, settings.gae_lambda,
        )[valid]  # fmt: skip
        old_values = self._tensor(values[valid])
        targets = old_values + self._tensor(gains)
        if settings.normalise:
            self.return_moments.include(targets[:, None])
        observations = self._tensor(steps.observations[valid])
        actions, outputs = self._tensor(steps.actions[valid]), self.actor(observations)
        batch = _Batch(
            observations,
            actions,
            self._log_probability_and_entropy(outputs, actions)[0],
            self._tensor((gains - gains.mean()) / max(gains.std(), 1e-8)),
            self.return_moments(old_values),
            self.return_moments(targets),
        )
        metrics: Metrics = {
            "mean_reward": steps.rewards[valid].mean(),
            "action": self.layout.summary(steps.actions[valid]),
        }
        if self.layout.choices:
            logits = outputs.cpu().numpy()
            means = [softmax(logits[:, part], axis=1).mean(axis=0) for part in self.layout.slices]
            metrics["probability"] = np.concatenate(means)
        return batch, metrics

    def _log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        layout = self.layout
        log_probability = entropy = outputs.new_zeros(len(outputs))
        for k, part in enumerate(layout.slices):
            logs = outputs[:, part].log_softmax(dim=1)
            log_probability = log_probability + logs.gather(1, actions[:, k, None].long())[:, 0]
            entropy = entropy - (logs.exp() * logs).sum(dim=1)
        if layout.continuous:
            deviation = self.actor.log_deviation.exp()
            normal = Normal(outputs[:, layout.logits :], deviation, validate_args=False)
            values = actions[:, len(layout.choices) :]
            log_probability = log_probability + normal.log_prob(values).sum(dim=1)
            entropy = entropy + normal.entropy().sum(dim=1)
        return log_probability, entropy

    def _update(self, batch: _Batch) -> dict[str, Tensor]:
        settings = self.settings
        outputs = self.actor(batch.observations)
        log_probability, entropy = self._log_probability_and_entropy(outputs, batch.actions)
        log_ratio = log_probability - batch.log_probabilities
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        policy_loss = -torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()

        values = self.critic(batch.observations)[:, 0]
        errors = (values - batch.targets) ** 2
        if settings.value_clip:
            near = values.clamp(
                batch.values - settings.value_clip, batch.values + settings.value_clip
            )
            errors = torch.maximum(errors, (near - batch.targets) ** 2)
        value_loss, entropy = errors.mean(), entropy.mean()

        loss = policy_loss + 0.5 * value_loss - settings.entropy * entropy
        return self._descend(loss) | {
            "loss": loss,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "ratio": ratio.mean(),
            "kl": (ratio - 1 - log_ratio).mean(),
        }
