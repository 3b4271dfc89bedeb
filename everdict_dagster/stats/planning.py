"""What cases and trials a drop needs, from how an agent's cases have passed so far."""

import math

import numpy as np

from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.records.results.planning import Setting
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats import paired
from everdict_dagster.stats.simulation import Simulation

TRIALS = (1, None, 2, 4, 8)
"""None is `auto`."""
_NIGHTS = 200


def flip_rate(passed: Floats, trials: Floats) -> float | None:
    repeated = trials > 1
    passes, runs = passed[repeated], trials[repeated]
    return float(np.mean(2 * passes * (runs - passes) / (runs * (runs - 1)))) if repeated.any() else None


def setting(
    passed: Floats, trials: Floats, gate: GateSpec, drop: float, asked: int | None, usd: float | None
) -> Setting:
    """By simulating nights through the gate itself. Seeded, so that the same history gives the same answer."""
    chance, flips = np.random.default_rng(0), flip_rate(passed, trials)
    simulation, unchanged, worse = Simulation(gate, asked, chance), [], []
    for _ in range(_NIGHTS):
        chances = _plausible_chances(passed, trials, flips, chance)
        baseline = simulation.baseline(chances)
        unchanged.append(simulation.night(baseline, chances))
        worse.append(simulation.night(baseline, _with_cases_broken(chances, drop, chance)))
    runs = float(np.mean([night.runs for night in unchanged]))
    needed = math.ceil(paired.margin(gate.alpha) * (drop + (flips or 0) / (asked or gate.max_trials)) / drop**2)
    caught = float(np.mean([night.decision == "block" for night in worse]))
    # The formula knows only the test over cases. Whether the present cases are enough, the simulation has shown.
    needed = min(needed, len(passed)) if caught >= paired.POWER else max(needed, len(passed) + 1)
    return Setting(
        trials=asked or "auto",
        runs=runs,
        usd=None if usd is None else runs * usd,
        caught=caught,
        red_when_unchanged=None if flips is None else float(np.mean([night.decision != "pass" for night in unchanged])),
        cases_needed=needed,
        usd_with_cases_needed=None if usd is None else runs / len(passed) * needed * usd,
    )


def _plausible_chances(passed: Floats, trials: Floats, flips: float | None, chance: np.random.Generator) -> Floats:
    """A case that passed four times of four may still be flaky. How likely that is, the other cases tell."""
    seen: Floats = passed / trials
    if not flips:
        return seen
    rate = float(seen.mean())
    within = min(0.99, flips / (2 * rate * (1 - rate)))
    strength = within / (1 - within)  # of the beta distribution that has this rate and this flakiness
    return chance.beta(rate * strength + passed, (1 - rate) * strength + trials - passed)


def _with_cases_broken(chances: Floats, drop: float, chance: np.random.Generator) -> Floats:
    """Whole cases break, which is harder to see than the same drop spread over all."""
    order, worse = chance.permutation(len(chances)), chances.copy()
    left_to_lose = drop * len(chances) - (np.cumsum(chances[order]) - chances[order])
    worse[order] -= np.clip(left_to_lose, 0, chances[order])
    return worse
