"""ERL-Re²'s selection, crossovers and mutations."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces

from metaopt.agents.erl import ERLSettings, evolution
from metaopt.agents.erl.evolution import HeadPopulation, Individual, operator_statistics, select
from metaopt.agents.erl.networks import ERLActor, act
from metaopt.agents.networks.actions import ActionLayout

ACTIONS, FEATURES, INPUTS = 3, 10, 2


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def population_of(size, states=20, **options):
    settings = ERLSettings(population_size=size, hidden=FEATURES, critic_hidden=4, **options)
    layout, generator = ActionLayout(spaces.Box(-1, 1, (ACTIONS,))), torch.Generator()
    actor = ERLActor(INPUTS, layout, settings, generator)
    population = HeadPopulation(actor, INPUTS, settings)
    population.members = [
        each.having_seen(torch.randn(states, INPUTS, generator=generator))
        for each in population.members
    ]
    return population, actor


def test_crossover_moves_whole_rows_and_nothing_else(rng):
    first, second = population_of(2)[0].members
    before, moved = torch.stack([first.head, second.head]), np.zeros((400, 2, ACTIONS), bool)
    for trial in moved:
        after = torch.stack([child.head for child in evolution.cross_rows(first, second, rng)])
        trial[:] = (after == before.flip(0)).all(dim=2)
        assert (trial ^ (after == before).all(dim=2).numpy()).all()  # bias and weights go together
    assert torch.equal(torch.stack([first.head, second.head]), before)
    # An action is spared by each of 0 to 5 draws with probability 2/3, and else goes either way.
    expected = (1 - np.mean((2 / 3) ** np.arange(6))) / 2
    np.testing.assert_allclose(moved.mean(axis=0), expected, atol=0.07)


def test_mutating_one_action_changes_only_that_action(rng):
    population, actor = population_of(2)
    parent = population.members[0]
    head = parent.head.clone()
    evolution.mutate_row(head.numpy()[1, :-1], 0.7, 0.05, rng)
    assert (head != parent.head).sum(dim=1).tolist() == [0, 7, 0]
    features = actor.encoder(parent.states)
    assert (act(head, features) != act(parent.head, features)).any(dim=0).tolist() == [0, 1, 0]


@pytest.mark.parametrize(("fraction", "count"), [(0, 0), (0.29, 2), (0.7, 7), (1, 10)])
def test_mutation_changes_a_share_of_each_row_and_no_bias(fraction, count, rng):
    parent = population_of(2)[0].members[0]
    changed = evolution.mutate_rows(parent, fraction, 0.2, rng).head != parent.head
    assert changed.sum(dim=1).tolist() == [count] * ACTIONS
    assert not changed[:, -1].any()


def test_each_row_mutates_in_one_of_three_ways(rng):
    rows = np.full((1_000, 400), 50.0)
    for row in rows:
        evolution.mutate_row(row, 1.0, 0.2, rng)
    for mean, deviation, share in ((50, 500, 0.2), (0, 1, 0.2), (50, 5, 0.6)):
        alike = np.isclose(rows.std(axis=1), deviation, rtol=0.2)
        assert alike.mean() == pytest.approx(share, abs=0.04)
        assert rows[alike].mean() == pytest.approx(mean, abs=0.02 * deviation)
    evolution.mutate_row(huge := np.full(50, 1e6), 1.0, 0.0, rng)
    assert huge.max() == 1e6


def test_proximal_noise_is_divided_by_the_jacobians_norm(rng):
    population, actor = population_of(2)
    parent = population.members[0]
    features = actor.encoder(parent.states).detach()
    features[:, 0], features[:, 1] = 0.0, 1e-6
    jacobian = torch.autograd.functional.jacobian(lambda h: act(h, features).sum(0), parent.head)
    expected = jacobian.square().sum(dim=0).sqrt()[:, :-1]
    expected[:, 0], expected[:, 1] = 1.0, 0.01
    torch.testing.assert_close(evolution.sensitivity(parent.head, features), expected)

    scale = evolution.sensitivity(parent.head, actor.encoder(parent.states))
    mutants = [evolution.mutate_proximally(parent, 0.05, actor, rng).head for _ in range(100)]
    changes = torch.stack(mutants) - parent.head
    assert (changes[..., :-1] * scale).std().item() == pytest.approx(0.05, rel=0.05)
    assert not changes[..., -1].any()


def test_distillation_imitates_the_parent_that_the_critic_prefers_in_each_state(rng):
    population, actor = population_of(2, states=4_500)
    up, down = (each._replace(head=torch.zeros_like(each.head)) for each in population.members)
    up.head[:, -1], down.head[:, -1] = 0.1, -0.1
    actor.critic.forward = lambda states, actions, first: (states[:, 0] * actions[:, 0])[None]
    child = evolution.distil(up, down, actor, rng)
    kept = torch.cat([up.states[-4_000:], down.states[-4_000:]])
    assert torch.equal(child.states[:, 0].sort().values, kept[:, 0].sort().values)
    actions = act(child.head, actor.encoder(kept))
    assert actions[kept[:, 0] > 0.5].mean() > 0.04
    assert actions[kept[:, 0] < -0.5].mean() < -0.04


@pytest.mark.parametrize("pairs", ["fitness", "distance"])
def test_distillation_takes_the_best_pairs_first(pairs, monkeypatch, rng):
    population, _ = population_of(12, crossover="distillation", distillation_pairs=pairs)
    fitness, places = 2.0 ** np.arange(12), rng.permutation(12) ** 2 / 200
    for member, place in zip(population.members, places, strict=True):
        member.head[:], member.head[:, -1] = 0, np.arctanh(place)  # its actions are `place`
    slots = {id(member): slot for slot, member in enumerate(population.members)}
    monkeypatch.setattr(evolution, "distil", lambda stronger, *_: stronger)
    elites, winners, _ = select(fitness, np.random.default_rng(1))
    variations = population.evolve(fitness, np.random.default_rng(1))
    taken = [[slots[id(p)] for p in parents] for parents, _ in variations if len(parents) == 2]

    def merit(pair):
        return fitness[pair].sum() if pairs == "fitness" else np.ptp(places[pair])

    possible = [[*pair] for pair in itertools.combinations({*elites, *winners}, 2)]
    assert len(taken) >= 3
    assert [*map(merit, taken)] == sorted(map(merit, possible), reverse=True)[: len(taken)]
    assert all(stronger > weaker for stronger, weaker in taken)


def test_tournaments_of_three_pick_the_winners(rng):
    fitness, wins = np.array([3.0, 5, 1, 4, 2]), np.zeros(5)
    for _ in range(2_000):
        elites, winners, discarded = select(fitness, rng)
        assert elites == [1] and len(winners) % 2 == 0
        assert sorted([*{*elites, *winners}, *discarded]) == [*range(5)]
        wins[winners] += 1
    once = (fitness / 5) ** 3 - ((fitness - 1) / 5) ** 3
    np.testing.assert_allclose(wins / 2_000, 1 - (1 - once) ** 4, atol=0.03)


@pytest.mark.parametrize("size", [2, 3, 5, 10])
@pytest.mark.parametrize(
    "options", [{}, {"mutation": "proximal", "vary_mutation_magnitude": True}], ids=["rows", "prox"]
)
def test_the_elites_survive_variation_and_the_rl_policy(size, options, rng):
    population, _ = population_of(size, **options)
    newcomer, changed = Individual(torch.ones(ACTIONS, FEATURES + 1), torch.ones(1, INPUTS)), 0
    for _ in range(30):
        before, fitness = population.heads, rng.normal(size=size)
        population.evolve(fitness, rng)
        changed += not (population.heads[:, None] == before).all(dim=(2, 3)).any(dim=1).all()
        population.admit(newcomer)
        elites = np.argsort(-fitness)[: max(1, size // 5)]
        assert torch.equal(population.heads[population.protected], before[elites.tolist()])
        free = (slot % size for slot in itertools.count(fitness.argmin()))
        assert (
            population.members[next(k for k in free if k not in population.protected)] is newcomer
        )
    assert changed > 15


def test_nine_in_ten_mutate_of_which_three_quarters_pass_the_gate(rng):
    population, _ = population_of(10, rl=False)
    variations = [
        variation for _ in range(150) for variation in population.evolve(rng.random(10), rng)
    ]
    mutants = sum(len(variation.parents) == 1 for variation in variations)
    assert mutants / (150 * 8) == pytest.approx(0.9 * 0.75, abs=0.04)


def test_the_rl_policys_fate_is_counted_once(rng):
    population, _ = population_of(5)
    for rank in [4] * 3 + [2] * 100 + [0] * 100:
        population.admit(population.members[0])
        fitness = np.roll(np.arange(5.0), population.newcomer - rank)
        population.evolve(fitness, rng)
    population.evolve(fitness, rng)
    elite, selected, discarded = population.fates
    assert elite == 3 and selected + discarded == 200
    assert selected == pytest.approx(48 + 3, abs=15)  # the odds of winning a tournament


def test_operator_statistics_average_each_kind_of_birth():
    def individuals(*returns):
        return tuple(Individual(torch.tensor(each), None) for each in returns)

    variations = [((1, 2), (3, 7)), ((3, 6), (5, 9)), ((10,), (20,))]
    row = operator_statistics([[individuals(*side) for side in each] for each in variations], float)
    assert row == {
        "cros_parent1_fit": 2, "cros_parent2_fit": 4, "cros_child_fit": 6, "cros_child1_fit": 4,
        "cros_child2_fit": 8, "mut_parent_fit": 10, "mut_child_fit": 20,
    }  # fmt: skip
    assert np.isnan([*operator_statistics([], float).values()]).all()
