"""DQN: act ε-greedily, and fit the action values to n-step targets from a replay buffer.

With a member axis, each member has action values, and the run's value is the mean of the chosen
ones, as in value decomposition (Sunehag et al., arXiv:1706.05296).
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from metaopt.agents.actor_critic import EPOCH, ActorCritic, mean_of_each
from metaopt.agents.agent import Metrics
from metaopt.agents.dqn import DQNSettings
from metaopt.agents.experience import Experience
from metaopt.agents.networks.actor import masked
from metaopt.agents.networks.layers import Critic, Trunk, over_members
from metaopt.agents.replay import ReplayBuffer
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats


class DQN(ActorCritic):
    settings_type = DQNSettings
    settings: DQNSettings

    def __init__(
        self,
        experience: Experience,
        settings: DQNSettings,
        steps: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        if len(experience.layout.choices) != 1 or experience.layout.continuous:
            raise InputError(
                f"dqn needs one discrete action, not {experience.layout.space}; use ppo"
            )
        super().__init__(experience, settings, steps, seed, device)
        # All actions start tied: random weights would give a greedy agent arbitrary favourites.
        nn.init.zeros_(self.actor.head.weight)
        trunk = Trunk(experience.visible, self.layout, settings, self.generator, experience.hints)
        self._add_critic(Critic(trunk, self.generator))
        self._target_actor, self._target_critic = copy.deepcopy((self.actor, self.critic))
        self._replay = ReplayBuffer(settings.replay_size, settings.n_step, settings.gamma)
        self._updates = 0

    @property
    def epsilon(self) -> float:
        settings = self.settings
        moved = min(self.progress / settings.exploration_share, 1.0)
        linear = settings.epsilon_start + moved * (settings.epsilon_end - settings.epsilon_start)
        return linear * settings.epsilon_decay ** (self.experience.episodes // EPOCH)

    def q_values(self, observations: Tensor, of_target: bool = False) -> Tensor:
        outputs = (self._target_actor if of_target else self.actor)(observations)
        if not self.settings.dueling:
            return outputs
        values = (self._target_critic if of_target else self.critic)(observations)
        values = values[:, None] if values.ndim < outputs.ndim else values
        return values + outputs - outputs.mean(dim=-1, keepdim=True)

    def abandon_episodes(self) -> None:
        self._replay.abandon_episodes()

    def learn(self) -> Metrics:
        metrics: Metrics = {
            "learning_rate": self._schedule_learning_rate(),
            "epsilon": self.epsilon,
        }
        experience = self.experience
        with torch.no_grad():
            q_values = self.q_values(self.tensor(experience.observations)).cpu()
        allowed = masked(q_values, experience.masks).numpy()
        greedy = self.layout.likeliest(allowed, self.rng.random((*q_values.shape[:-1], 1)))
        transition = experience.step(self._explore(greedy))
        self._replay.add(transition, experience.next_masks)
        if len(self._replay) >= self.settings.batch_size:
            metrics |= mean_of_each([self._update() for _ in range(self.settings.updates_per_step)])
        return metrics | {
            "mean_reward": transition.rewards.mean(),
            "action": self.layout.summary(transition.actions),
            "q_value": q_values.flatten(0, -2).numpy().mean(axis=0),
        }

    def _explore(self, greedy: Floats) -> Floats:
        prior, masks = self.experience.action_prior, self.experience.masks
        logits = np.log(prior) + np.zeros_like(greedy)
        logits = logits if masks is None else np.where(masks, logits, -np.inf)
        drawn = np.concatenate(self.rng.random((2, *greedy.shape)), axis=-1)
        drawn = self.layout.share(drawn, self.settings.shared_noise, self.rng)
        random = self.layout.sample(logits, np.zeros(0), drawn[..., :1])
        return np.where(drawn[..., 1:] < self.epsilon, random, greedy)

    def _update(self) -> dict[str, Tensor]:
        settings = self.settings
        if self._updates % settings.target_interval == 0:
            self._target_actor.load_state_dict(self.actor.state_dict())
            self._target_critic.load_state_dict(self.critic.state_dict())
        self._updates += 1
        sample = self._replay.sample(settings.batch_size, self.rng)
        observations, actions, returns, discounts, later = map(self.tensor, sample)
        later, masks = later.tensor_split([observations.shape[1]], dim=1)
        with torch.no_grad():
            later_values = self.q_values(later, of_target=True)
            chooser = self.actor(later) if settings.double else later_values
            chooser = masked(chooser, masks if masks.numel() else None)
            best = self._of_run(later_values, chooser.argmax(dim=-1, keepdim=True), later)
        taken = self._of_run(self.q_values(observations), actions.long(), observations)
        # Squared, not Huber: returns here are skewed, and it is their mean that counts.
        loss = nn.functional.mse_loss(taken, returns + discounts * best)
        return self._descend(loss) | {"loss": loss}

    def _of_run(self, q_values: Tensor, actions: Tensor, observations: Tensor) -> Tensor:
        chosen = q_values.gather(-1, actions)[..., 0]
        return over_members(chosen, observations) if self.layout.members else chosen
