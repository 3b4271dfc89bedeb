"""How often the gate is right, and with how many runs: real agents replayed by their chances of passing each case."""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import HERE, Result

from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats.simulation import Night, Simulation

DATA = Path(os.environ.get("EVERDICT_TEST_DATA", HERE.parent.parent / "shared/data"))
NIGHTS = int(os.environ.get("NIGHTS", "1000"))


def tau_bench() -> np.ndarray:
    rewards = defaultdict(list)
    for run in json.loads((DATA / "tau-bench/gpt-4o-airline.json").read_text()):
        rewards[run["task_id"]].append(run["reward"])
    return np.array([np.mean(task) for task in rewards.values()])


def cruxeval() -> np.ndarray:
    """A row for each model."""
    with (DATA / "cruxeval/output-pass-rates.csv").open() as file:
        return np.array([row[1:] for row in list(csv.reader(file))[1:]], float).T


def nights(pairs: list[tuple[np.ndarray, np.ndarray]], trials: int | None, *, stop_early: bool = False) -> list[Night]:
    """Each against a baseline of its own, so that lucky and unlucky baselines count as often as they come."""
    chance = np.random.default_rng(0)
    simulation = Simulation(GateSpec(), trials, chance)
    chosen = (pairs[number] for number in chance.integers(len(pairs), size=NIGHTS))
    return [simulation.night(simulation.baseline(before), after, stop_early=stop_early) for before, after in chosen]


def share(seen: list[Night], *decisions: str) -> str:
    return f"{np.mean([night.decision in decisions for night in seen]):.1%}"


def runs_a_case(seen: list[Night], cases: int) -> float:
    return float(np.mean([night.runs for night in seen])) / cases


def worse_by(chances: np.ndarray, drop: float) -> np.ndarray:
    return chances * (1 - drop / chances.mean())


def auto_trials(_: Path) -> Iterator[Result]:
    tau = tau_bench()
    auto, single = (nights([(tau, tau)], trials) for trials in (None, 1))
    told = [f"{share(seen, 'block', 'inconclusive')} red, {share(seen, 'block')} blocked" for seen in (auto, single)]
    yield Result("tau-bench, unchanged", told[0], f"one trial: {told[1]}", f"{runs_a_case(auto, 50):.2f} runs a case")
    auto, single = (nights([(tau, worse_by(tau, 0.15))], trials) for trials in (None, 1))
    told = [f"{share(seen, 'block')} blocked" for seen in (auto, single)]
    yield Result("15 points worse", told[0], f"one trial: {told[1]}", f"{runs_a_case(auto, 50):.2f} runs a case")


def stopping_early(_: Path) -> Iterator[Result]:
    models = cruxeval()

    def apart(least: float, most: float) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(one, other) for one in models for other in models if least <= one.mean() - other.mean() < most]

    changes = {
        "CRUXEval, unchanged": [(model, model) for model in models],
        "10 points worse": [(model, worse_by(model, 0.1)) for model in models],
        "Another model, 10 to 20 points worse": apart(0.1, 0.2),
        "Another model, over 20 points worse": apart(0.2, 1),
    }
    for work, pairs in changes.items():
        seen = nights(pairs, None, stop_early=True)
        told, runs = f"{share(seen, 'pass')} passed, {share(seen, 'block')} blocked", runs_a_case(seen, 1)
        yield Result(work, f"{told}, in {runs:.0f} runs", "all 800 cases once", f"{800 / runs:.1f}x")
