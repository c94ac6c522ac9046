"""The contract between an agent, built in or a user's, and the trainer.

An agent's *state* is made of tensors and plain values, which `torch.load(weights_only=True)` reads.
It is stored by attribute name, so journals rely on the names of the built-in agents' attributes.
"""

import contextlib
import copy
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from metaopt.agents.experience import Experience, Transition
from metaopt.agents.networks.actions import ActionLayout
from metaopt.agents.networks.actor import Actor, HeadedActor
from metaopt.agents.networks.layers import Trunk
from metaopt.agents.networks.policy import Policy
from metaopt.agents.settings import AgentSettings
from metaopt.inputs.errors import InputError
from metaopt.kernels.arrays import Floats

State = dict[str, Any]

_PLAIN = (type(None), bool, int, float, str)
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, deque, set)}
_PACKED = "metaopt packed"  # marks what `pack` made of an entry in a `state_dict`

# Numbers to log. An array has one entry per output of the actor.
Metrics = dict[str, float | Floats]


class Agent(ABC):
    """Trains `actor` on `experience` for `steps` steps.

    A subclass writes `learn`. It may name its own `settings_type`, and build another network in
    `make_actor`. It draws its random numbers from `rng` and `generator`.
    """

    settings_type: ClassVar[type[AgentSettings]] = AgentSettings

    def __init__(
        self, experience: Experience, settings: Any, steps: int, seed: int, device: str = "cpu"
    ) -> None:
        self.experience, self.settings, self.total_steps = experience, settings, steps
        self.layout, self.device = experience.layout, find_device(device)
        self.rng = np.random.default_rng(seed)
        self.generator = torch.Generator().manual_seed(int(self.rng.integers(2**62)))
        actor = self.make_actor(experience.visible, self.layout, settings, self.generator)
        self.actor: Any = actor.to(self.device)
        # By file name, the rows that the latest `learn` adds to further tables. Each has `steps`.
        self.new_rows: dict[str, list[dict[str, float]]] = {}

    @classmethod
    def make_actor(
        cls, inputs: int, layout: ActionLayout, settings: Any, generator: torch.Generator
    ) -> Actor:
        """The untrained network that acts. A checkpoint's weights are loaded into one."""
        return HeadedActor(Trunk(inputs, layout, settings, generator), layout, generator)

    @abstractmethod
    def learn(self) -> Metrics:
        """Collect some experience and learn from it."""

    @property
    def progress(self) -> float:
        return min(self.experience.steps / self.total_steps, 1.0)

    def policy(self) -> Policy:
        return Policy(self.actor, self.settings.samples)

    def state(self) -> State:
        """All that it has learned and counted, without its settings and its environments.

        That is every attribute that has a `state_dict`, or is a generator, a tensor, or numbers,
        text, arrays and transitions in any of Python's containers.
        """
        return state_of(self, but=["total_steps"])

    def restore(self, state: State) -> None:
        """Go on from `state`. In a tuning, the settings may have changed since."""
        restore(self, state)

    def start_from(self, weights: dict[str, torch.Tensor]) -> None:
        """Begin with a checkpoint's actor, where nothing more of its training was kept."""
        self.actor.load_state_dict(weights)

    def abandon_episodes(self) -> None:  # noqa: B027
        """Forget the episodes under way, after a `restore` into environments that start afresh."""

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise InputError(f"device {name!r} cannot be used: {cause}") from None
    return device


def state_of(owner: object, but: Collection[str] = ()) -> State:
    """A copy of each attribute that has a `state_dict`, or is a generator, tensor or plain data."""
    state = {}
    for name, value in vars(owner).items():
        if name not in but:
            with contextlib.suppress(_NoData):
                state[name] = _state(value)
    return state


def restore(owner: object, state: State) -> None:
    """The inverse of `state_of`, on an object that was made alike."""
    for name, stored in copy.deepcopy(state).items():
        present: Any = getattr(owner, name, None)
        if hasattr(present, "load_state_dict"):
            present.load_state_dict(_as_it_was(stored))
        elif isinstance(present, np.random.Generator):
            present.bit_generator.state = _as_it_was(stored)
        elif isinstance(present, torch.Generator):
            present.set_state(stored)
        elif isinstance(present, torch.nn.Parameter):
            present.data.copy_(stored)
        elif isinstance(stored, torch.Tensor):
            setattr(owner, name, stored.to(getattr(present, "device", "cpu")))
        elif isinstance(stored, dict):
            raise InputError(f"to restore {type(owner).__name__}.{name}, make it in __init__")
        elif isinstance(present, deque | dict) and stored[0].endswith(("deque", "dict")):
            present.clear()  # in place, which keeps its longest length or its default
            (present.update if isinstance(present, dict) else present.extend)(unpack(stored))
        else:
            setattr(owner, name, unpack(stored))


def _state(value: Any) -> Any:
    if hasattr(value, "state_dict") and not isinstance(value, type):
        return _loadable(copy.deepcopy(value.state_dict()))
    if isinstance(value, np.random.Generator):
        return _loadable(value.bit_generator.state)
    if isinstance(value, torch.Generator):
        return value.get_state()
    # A tensor inside a container may be a view of a network's weights, so `pack` takes none.
    return value.detach().clone() if isinstance(value, torch.Tensor) else pack(value)


def pack(data: Any) -> tuple[str, Any]:
    """Numbers, text, arrays and transitions, in any containers, each with the name of its kind."""
    if type(data) in _PLAIN:
        return "plain", data
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind in "biuf":
        kind = "array" if isinstance(data, np.ndarray) else "scalar"
        return kind, torch.from_numpy(np.array(data))
    if isinstance(data, dict):
        return "dict", pack([*data.items()])
    if isinstance(data, Transition):
        return "transition", pack([*data])
    if type(data) not in _CONTAINERS.values():
        raise _NoData(f"a {type(data).__name__} is no plain data")
    if type(data) is deque and data.maxlen is not None:
        return "bounded deque", (data.maxlen, pack([*data]))
    if type(data) is list and all(type(each) in _PLAIN for each in data):
        return "plain", [*data]
    return type(data).__name__, [pack(each) for each in data]


def unpack(packed: tuple[str, Any]) -> Any:
    kind, content = packed
    match kind:
        case "plain":
            return content
        case "array" | "scalar":
            return content.numpy() if kind == "array" else content.numpy()[()]
        case "dict":
            return dict(unpack(content))
        case "transition":
            return Transition(*unpack(content))
        case "bounded deque":
            return deque(unpack(content[1]), content[0])
    return _CONTAINERS[kind](unpack(each) for each in content)


class _NoData(TypeError):
    pass


def _each_entry(state: Any, change: Callable[[Any], Any]) -> Any:
    """Changes dictionaries in place, since torch keeps notes in their attributes."""
    if isinstance(state, dict):
        for key, value in state.items():
            state[key] = change(value)
    return type(state)(map(change, state)) if type(state) in (list, tuple) else state


def _loadable(state: Any) -> Any:
    """A `state_dict` without what torch would save, but refuse to load."""
    if isinstance(state, np.ndarray | np.generic | deque | Transition):
        with contextlib.suppress(_NoData):
            return _PACKED, pack(state)
    return _each_entry(state, _loadable)


def _as_it_was(state: Any) -> Any:
    match state:
        case (str(mark), packed) if mark == _PACKED:
            return unpack(packed)
    return _each_entry(state, _as_it_was)
