"""The memory that training takes, estimated from the settings that the agents share."""

import contextlib
import itertools
from collections.abc import Sequence

from metaopt.agents.config import Config
from metaopt.agents.experience import Experience
from metaopt.agents.ppo.settings import PPOSettings
from metaopt.agents.settings import AgentSettings
from metaopt.inputs.errors import InputError
from metaopt.inputs.limits import array_bytes, require_memory
from metaopt.training.tuning.settings import TuningConfig
from metaopt.workers.pool import Workers

_FLOAT = 4  # bytes
_COPIES_OF_A_WEIGHT = 5  # itself, its gradient, Adam's two moments, and a checkpoint or a target
_COPIES_OF_AN_OBSERVATION = 6  # before and after a step, each as collected, stacked and filtered


def require_room_to_learn(config: Config, experience: Experience) -> None:
    require_memory(_needs(config, experience))


def require_room_to_tune(
    tuning: TuningConfig, pool: Workers, config: Config, experience: Experience
) -> None:
    """Judged by the top of each range. All members' states are kept here, and saved as one."""
    require_room_to_learn(config, experience)
    members = tuning.tuning.members
    with contextlib.suppress(InputError):  # a repair may refuse this corner
        highest = {name: max(each.points) for name, each in tuning.space.ranges.items()}
        config = tuning.of_member(tuning.space.settle(highest))
    needs, at_once = _needs(config, experience), min(pool.count, members) * (pool.ray is None)
    networks, _, replay, _ = needs.values()
    filled = min(1.0, config.run.steps / (_count(config.learning, "replay_size") or 1))
    require_memory(
        {f"{name}, times {at_once:,} at once": at_once * size for name, size in needs.items()}
        | {f"the states of {members:,} members": 2 * members * (networks + filled * replay)}
    )


def _needs(config: Config, experience: Experience) -> dict[str, int]:
    settings = config.learning
    floats = _floats(settings, experience, config.run.steps)
    envs = array_bytes("the environments", lambda: experience.envs) // experience.count
    needs = {name: _FLOAT * count for name, count in floats.items()}
    return needs | {f"{settings.envs:,} environments": envs * settings.envs}


def _floats(settings: AgentSettings, experience: Experience, steps: int) -> dict[str, int]:
    inputs, outputs = experience.visible + experience.hints, experience.layout.outputs
    widths, memory = [inputs, *settings.hidden], _count(settings, "lstm_width")
    actor = _weights([*widths, outputs]) + 4 * memory * (widths[-1] + memory)
    critic_widths = [inputs, *getattr(settings, "critic_hidden", ())]
    # Critics with widths of their own come as two pairs of twins.
    critics = 4 * _weights(critic_widths) or actor * (not getattr(settings, "shared_layers", False))
    heads = _count(settings, "population_size") * widths[-1] * outputs
    batch = _count(settings, "batch_size")
    if isinstance(settings, PPOSettings):
        batch = min(settings.steps_per_batch, steps + settings.envs)
    per_step = _COPIES_OF_AN_OBSERVATION * inputs + 2 * sum(widths + critic_widths) + 8 * memory
    replay = _count(settings, "replay_size")
    return {
        "the networks": _COPIES_OF_A_WEIGHT * (actor + critics) + heads,
        f"a batch of {batch:,} steps": batch * per_step,
        f"a replay buffer of {replay:,} steps": replay * (2 * inputs + experience.layout.width + 2),
    }


def _weights(widths: Sequence[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))


def _count(settings: AgentSettings, name: str) -> int:
    """A setting that only some agents have."""
    return value if isinstance(value := getattr(settings, name, 0), int) else 0
