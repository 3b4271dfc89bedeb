"""Holding an evaluation to the floors of its gate."""

from collections.abc import Iterator

import numpy as np

from everdict_dagster.records.data.extents import in_order
from everdict_dagster.records.results.outcomes import Outcomes, Tally
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats.figures import SLACK
from everdict_dagster.stats.sequential import Draw


def _tallies(candidate: Outcomes, *, worst: bool) -> dict[str, Tally]:
    tallies = {name: metric.tally for name, metric in (candidate.metrics | candidate.measures).items()}
    tallies |= {judge.id: tallies[judge.metric] for judge in candidate.judges if judge.metric in tallies}
    return tallies | {
        "verdict": Tally(candidate.passed, candidate.runs, candidate.runs) if worst else candidate.verdict
    }


def unmet(candidate: Outcomes, gate: GateSpec, *, worst: bool = False) -> Iterator[str]:
    """Of a candidate that stopped early, those that the whole would not meet."""
    tallies = _tallies(candidate, worst=worst)
    for name, floor in gate.floors.items():
        value = tallies[name].mean if name in tallies else None
        if candidate.evaluation.stopped_early:
            draw = _draw(candidate, name, tallies.get(name))
            if draw and (-draw).p_all_above(-floor) <= gate.alpha / 2 and value is not None and value < floor:
                yield f"{name} is {value:.4g}, under its floor of {floor:g} by more than chance."
        elif value is None:
            yield f"{name} has a floor, but was not measured."
        elif value < floor - SLACK:
            yield f"{name} is {value:.4g}, under its floor of {floor:g}."


def are_sure(candidate: Outcomes, gate: GateSpec) -> bool:
    """Whether the whole of a candidate that stopped early would meet them all."""
    tallies = _tallies(candidate, worst=True)
    draws = ((_draw(candidate, name, tallies.get(name)), floor) for name, floor in gate.floors.items())
    return all(draw and draw.p_all_above(floor) <= gate.alpha for draw, floor in draws)


def _draw(candidate: Outcomes, name: str, tally: Tally | None) -> Draw | None:
    """None for a figure with no known range, or with weights: no share of its cases says enough about the rest."""
    stop, counting = candidate.evaluation.stopped_early, [judge for judge in candidate.judges if judge.unbounded]
    assert stop is not None
    if tally is None or name in candidate.measures or any(name in (judge.id, judge.metric) for judge in counting):
        return None
    places = {case_id: place for place, case_id in enumerate(candidate.case_ids) if tally.weight[place]}
    order = [places[case_id] for case_id in in_order(candidate.evaluation.name, places, stop.first)]
    values = tally.values[order]
    if not order or values.min() < 0 or values.max() > 1 or np.ptp(tally.case_weights[order]) > SLACK:
        return None
    return Draw(values, 0, 1, len(places.keys() & set(stop.first)), stop.of)
