"""What PPO and DQN have in common: a second network, and gradient descent on both."""

from torch import Tensor

from metaopt.agents.agent import Agent
from metaopt.agents.descent import Descent
from metaopt.agents.networks import Critic
from metaopt.agents.settings import GradientSettings
from metaopt.settings import scheduled

EPOCH = 1024  # episodes; the unit of RL-DAS's decays


class ActorCritic(Agent):
    settings: GradientSettings

    def _add_critic(self, critic: Critic) -> None:
        self.critic = critic.to(self.device)
        networks = {"actor": self.actor, "critic": self.critic}
        self.descent = Descent(networks, self.settings.update_rule, adam_epsilon=1e-5)

    def _schedule_learning_rate(self) -> float:
        settings = self.settings
        rate = scheduled(settings.learning_rate, self.experience.steps)
        if isinstance(settings.learning_rate, float):
            rate *= 1 - self.progress * (1 - settings.final_learning_rate_share)
            rate *= settings.learning_rate_decay ** (self.experience.episodes // EPOCH)
        self.descent.set_learning_rate(rate)
        return rate

    def _descend(self, loss: Tensor) -> dict[str, Tensor]:
        settings = self.settings
        return self.descent.step(loss, settings.max_gradient_norm, settings.joint_gradient_norm)
