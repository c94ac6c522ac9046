"""The `members` environment, and users' features and actions on it."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import metaopt
from metaopt.envs.episodes import Episodes
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

PROBLEMS = [metaopt.problem("bbob", f, 1, 9) for f in (3, 10)]
ROWS = np.arange(2)


def begun(budget=2_000, **options):
    episodes = Episodes("members", 2, [9], budget, period=1, **options)
    episodes.begin(ROWS, PROBLEMS, [0, 0])
    return episodes


def setting(**settings):
    return type("Fixed", (), {"names": ("a", "b"), "steer": lambda self, actions: settings})


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("de:population=20,final_population=6,archive=1", {"f": 0.7, "cr": 0.3}),
        ("de:population=20,final_population=20,archive=0", {"mutation": "BEST/2", "f": 0.4}),
        ("pso:population=20,pbest=0.2,linearity=0.5", {"inertia": 0.6, "cr": 0.8}),
    ],
)
def test_the_same_settings_for_all_members_are_the_baseline(method, settings):
    if method.startswith("de"):
        settings = {"mutation": "current-to-pbest/1", "cr": 0.9} | settings
    episodes = begun(optimizer=method, actions=setting(**settings))
    while not episodes.engine.finished.all():
        episodes.step(ROWS, np.zeros((2, 20), int))
    spelt = ",".join([method, *(f"{key}={value}" for key, value in settings.items())])
    baseline = find_method(spelt).run([Run(each, 0) for each in PROBLEMS], 2_000)
    np.testing.assert_array_equal(episodes.engine.ledger.curves, baseline.ledger.curves)


def test_each_member_follows_its_own_action():
    episodes = begun(optimizer="de:population=12,final_population=12")
    parents = episodes.actions.optimizer.population.members[:, :12, :9].copy()
    actions = np.zeros((2, 12, 2))
    actions[..., 1] = np.where(np.random.default_rng(0).random((2, 12)) < 0.5, -1, 1)
    episodes.step(ROWS, actions)
    changed = (episodes.engine.board.points[:, :12, :9] != parents).sum(axis=-1)
    np.testing.assert_array_equal(changed, np.where(actions[..., 1] > 0, 9, 1))


def test_members_keep_their_history_as_the_population_shrinks():
    views = []

    class Watch:
        names = ("rank",)
        keep_built_in = True

        def observe_members(self, members):
            keys = "points", "values", "gains", "ranks", "stagnation", "present"
            views.append({key: getattr(members, key)[0] for key in keys})
            return (members.ranks / members.size)[..., None]

    episodes = begun(600, optimizer="de:population=30", features=Watch)
    while episodes.engine.used[0] < 580:
        episodes.step(ROWS, np.zeros((2, 30, 2)))
        here, seen = views[-1]["present"], episodes.observations[0]
        np.testing.assert_array_equal(seen[:, 0], np.where(here, 1, -1))
        assert not seen[~here, 1:].any() and np.isnan(views[-1]["points"][~here]).all()
    assert here.sum() < 9
    moved = 0
    for before, now in itertools.pairwise(views):
        here = now["present"]
        np.testing.assert_array_equal(now["ranks"][here], now["values"][here].argsort().argsort())
        for i in np.flatnonzero(here):
            # Its parent is the member whose value it has, or has bettered by its gain.
            j = np.nanargmin(np.abs(before["values"] - now["values"][i] - now["gains"][i]))
            assert before["values"][j] == pytest.approx(now["values"][i] + now["gains"][i])
            assert now["stagnation"][i] == (0 if now["gains"][i] else before["stagnation"][j] + 1)
            moved += i != j
    assert moved > 5


def test_users_parts_fit_gymnasium_in_several_dimensions():
    class Mixed:
        names = ("rand", "best", "f")
        space = spaces.Tuple([spaces.Discrete(2), spaces.Box(0.1, 1, (1,))])

        def steer(self, actions):
            return {"mutation": np.where(actions[0], "best/1", "rand/1"), "f": actions[1][..., 0]}

    class Centre:
        names = ("centre",)

        def observe_members(self, members):
            return members.points.mean(axis=-1, keepdims=True)

    options = {"actions": Mixed, "features": Centre, "problems": "bbob:d2,5", "budget": 900}
    native, singles = (
        gymnasium.make_vec("metaopt/Members-v0", 4, mode, **options) for mode in (None, "sync")
    )
    np.testing.assert_equal(native.reset(seed=0), singles.reset(seed=0))
    native.action_space.seed(0)
    for _ in range(5):
        actions = native.action_space.sample()
        np.testing.assert_equal(native.step(actions), singles.step(actions))
    metaopt.check(Mixed, env="members")
    metaopt.check(Centre, env="members")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"f": np.nan}, "gave f = nan; it must be 0 to 2"),
        ({"cr": np.full((2, 70), 1.5)}, "gave cr = 1.5"),
        ({"cr": "high"}, "gave cr = high"),
        ({"cr": np.ones(70)}, r"shape \(2, 70\), not \(70,\)"),
        ({"mutation": 3}, "unknown mutation '3'"),
        ({"mutation": "rand/2"}, "rand/2 needs 6 members, and this population ends with 4"),
        ({"inertia": 0.5}, "unknown de setting 'inertia'"),
    ],
)
def test_settings_that_a_kernel_cannot_take_are_refused(settings, message):
    episodes = begun(optimizer="de:final_population=4", actions=setting(**settings))
    with pytest.raises(metaopt.InputError, match=message):
        episodes.step(ROWS, np.zeros((2, 70), int))


def test_features_by_member_need_members():
    class Flat:
        names = ("one",)

        def observe_members(self, members):
            return np.ones((len(members.size), 1))

    with pytest.raises(metaopt.InputError, match=r"shape \(2, 70, 1\), not \(2, 1\)"):
        begun(features=Flat)
    with pytest.raises(metaopt.InputError, match="needs the members environment"):
        Episodes("operator", 1, [2], 100, features=Flat)


def test_an_action_set_with_act_may_have_a_helper_called_steer():
    class Old:
        names = ("a", "b")

        def __init__(self, dim, budget, rng): ...
        def ask(self): ...
        def tell(self, points, values): ...
        def act(self, action): ...
        def steer(self, angle): ...

    assert Episodes("portfolio", 1, [2], 100, actions=Old).actions.member_axis == 0
