import numpy as np
import pytest

from napari_pe.tabular.training.mpa import Trials, marine_predators, random_search

FUNCTIONS = {
    "sphere": (lambda x: x @ x, 100),
    "shifted sphere": (lambda x: (x - 30) @ (x - 30), 100),
    "rosenbrock": (lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum(), 30),
    "rastrigin": (lambda x: (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(), 5.12),
}


def search(name, seed, method=lambda *a, rng: marine_predators(*a, agents=25, rng=rng)):
    """50 dimensions and 25 agents; 500 iterations, each of which evaluates every agent twice."""
    cost, reach = FUNCTIONS[name]
    trials = Trials(cost, 25 * 500 * 2)
    method(trials, np.full(50, -reach), np.full(50, reach), rng=np.random.default_rng(seed))
    assert trials.count == 25_000
    return trials.lowest


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("sphere", 1e-24, 1e-19), ("rosenbrock", 44, 48), ("rastrigin", 0, 1e-12)],
)
def test_mpa_reaches_the_published_values(name, low, high):
    assert low <= np.median([search(name, seed) for seed in range(3)]) <= high


def test_mpa_beats_random_search_away_from_the_origin_too():
    assert search("shifted sphere", 0) < search("shifted sphere", 0, random_search) / 50


def test_a_time_budget_ends_the_search_and_keeps_the_best():
    seen = []
    trials = Trials(lambda x: seen.append(x @ x) or seen[-1], 1000, lambda: len(seen) / 40)
    marine_predators(trials, -np.ones(3), np.ones(3), agents=6, rng=np.random.default_rng(0))
    assert (trials.count, trials.best @ trials.best) == (40, min(seen))
