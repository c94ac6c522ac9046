"""What the tests of `minimize` and `AskTell` share."""

import numpy as np
import pytest

import metaopt

BOX = [(-5, 5)] * 3


def bowl(x):
    return float(np.sum((x - 0.7) ** 2))


class Recorder:
    """An objective that keeps every point and value."""

    def __init__(self, fun):
        self.fun, self.points, self.values = fun, [], []

    def __call__(self, x):
        self.points.append(x.copy())
        self.values.append(self.fun(x))
        return self.values[-1]


class Scatter:
    """A user's optimizer."""

    def __init__(self, dim, budget, rng):
        self.rng, self.centre = rng, np.zeros(dim)

    def ask(self):
        return (self.centre + 0.1 * self.rng.normal(size=(9, len(self.centre)))).clip(-1, 1)

    def tell(self, points, values):
        self.centre = points[values.argmin()]


def assert_same(result, expected):
    np.testing.assert_equal(dict(result), dict(expected))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "searches-agent"
    if not folder.exists():
        small = {"problems": "bbob:f1:d2", "budget": 400, "validation_episodes": 1}
        metaopt.train("ppo", folder, steps=100, validations=1, progress=False, **small)
    return folder


@pytest.fixture(params=[*metaopt.methods(), "trained", "own"])
def method(request):
    """Every built-in method, a training folder, and a user's optimizer."""
    if request.param == "trained":
        return request.getfixturevalue("trained")
    return Scatter if request.param == "own" else request.param
