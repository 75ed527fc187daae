"""The Marine Predators Algorithm (Faramarzi et al., 2020), and random search to compare it with."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Position = NDArray[np.float64]
_P, _FADS, _LEVY_INDEX = 0.5, 0.2, 1.5


class Trials:
    """A cost under a budget, which remembers the best position that it was asked for.

    The budget is a number of evaluations; `elapsed` may add another, as the share of it used.
    """

    def __init__(
        self,
        cost: Callable[[Position], float],
        evaluations: int,
        elapsed: Callable[[], float] = lambda: 0.0,
    ):
        self._cost, self._evaluations, self._elapsed = cost, evaluations, elapsed
        self.count, self.lowest, self.best = 0, math.inf, np.zeros(0)

    @property
    def spent(self) -> float:
        """The share of the budget that is used. From 1 on, nothing more is evaluated."""
        return max(self.count / self._evaluations, self._elapsed()) if self.count else 0.0

    def __call__(self, position: Position) -> float:
        if self.spent >= 1:
            return math.inf
        cost = self._cost(position)
        self.count += 1
        if cost < self.lowest:
            self.lowest, self.best = cost, position.copy()
        return cost


def marine_predators(
    trials: Trials, lower: Position, upper: Position, *, agents: int, rng: np.random.Generator
) -> None:
    """Minimise within bounds until the budget is spent. The answer is `trials.best`.

    Each of the algorithm's three phases takes a third of the budget.
    """
    shape = (agents, len(lower))
    prey, costs = rng.uniform(lower, upper, shape), np.full(agents, np.inf)

    def settle(moved: Position) -> None:
        """Let each agent keep the better of its two positions."""
        for agent, position in enumerate(np.clip(moved, lower, upper)):
            if (cost := trials(position)) <= costs[agent]:
                prey[agent], costs[agent] = position, cost

    settle(prey)
    while (t := trials.spent) < 1:
        elite, pull = trials.best, (1 - t) ** (2 * t)
        brownian, levy, chance = rng.normal(size=shape), 0.05 * _levy(shape, rng), rng.random(shape)
        if t < 1 / 3:
            settle(prey + _P * chance * brownian * (elite - brownian * prey))
        elif t < 2 / 3:
            exploring = prey + _P * chance * levy * (elite - levy * prey)
            exploiting = elite + _P * pull * brownian * (brownian * elite - prey)
            settle(np.concatenate([exploring[: agents // 2], exploiting[agents // 2 :]]))
        else:
            settle(elite + _P * pull * levy * (levy * elite - prey))

        if rng.random() < _FADS:
            settle(prey + pull * rng.uniform(lower, upper, shape) * (rng.random(shape) < _FADS))
        else:
            r = rng.random()
            settle(prey + (_FADS * (1 - r) + r) * (rng.permutation(prey) - rng.permutation(prey)))


def random_search(
    trials: Trials, lower: Position, upper: Position, rng: np.random.Generator
) -> None:
    """Try uniformly random positions within bounds until the budget is spent."""
    while trials.spent < 1:
        trials(rng.uniform(lower, upper))


def _levy(shape: tuple[int, int], rng: np.random.Generator) -> Position:
    """Draw Levy steps by Mantegna's method."""
    b = _LEVY_INDEX
    spread = math.gamma(1 + b) * math.sin(math.pi * b / 2)
    spread /= math.gamma((1 + b) / 2) * b * 2 ** ((b - 1) / 2)
    return np.asarray(
        rng.normal(0, spread ** (1 / b), shape) / np.abs(rng.normal(size=shape)) ** (1 / b)
    )
