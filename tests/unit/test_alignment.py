import os
from collections import Counter

import numpy as np
import pytest

from everdict_dagster.operations.people.alignment import choosing
from everdict_dagster.operations.people.alignment.choosing import Candidate
from everdict_dagster.operations.people.alignment.labelled import SPLITS, Labelled
from everdict_dagster.operations.people.alignment.reading import Reading
from everdict_dagster.operations.results.sample import Consensus
from everdict_dagster.records.data.scores import JudgeRef, Score
from tests.support.samples import split_of_task

JUDGE = JudgeRef(id="j", version="1", digest="d", kind="model")


def test_the_split_never_changes():
    assert Counter(split_of_task(f"c{n}") for n in range(1000)) == {"dev": 319, "test": 355, "train": 326}


def outcome_on_noise(random, cases, trials, base_rate):
    """Four wordings or models, each with a fitted threshold too. The trials of a case are much alike."""
    said = random.random(cases) < base_rate
    runs = [
        Labelled(f"{n}/{t}", "e", f"c{n}", t, split_of_task(f"c{n}"), [], Consensus(None, None, bool(said[n])))
        for n in range(cases)
        for t in range(trials)
    ]
    train, dev, test = ([one for one in runs if one.split == name] for name in SPLITS)
    candidates = []
    for cost in (1, 1, 2, 0.1):
        values = np.repeat(random.random(cases), trials) + random.normal(0, 0.05, len(runs))
        reading = Reading(JUDGE, {one.run_id: Score(value=value) for one, value in zip(runs, values, strict=True)})
        for cut in (0.3, choosing.fit(reading, train) or 0.3):
            candidates.append(Candidate("", None, reading.cut_at(cut), cost))
    return choosing.outcome_of(candidates[0], choosing.choice(candidates, dev).chosen, test)


@pytest.mark.slow
@pytest.mark.parametrize(("cases", "trials", "base_rate"), [(40, 1, 0.5), (200, 1, 0.8), (60, 3, 0.5)])
def test_labels_that_are_noise_seldom_give_a_gain(cases, trials, base_rate):
    random, rounds = np.random.default_rng(cases), int(os.environ.get("EVERDICT_TEST_ROUNDS", 60))
    outcomes = Counter(outcome_on_noise(random, cases, trials, base_rate) for _ in range(rounds))
    print(cases, trials, base_rate, dict(outcomes))
    assert outcomes["better"] + outcomes["cheaper"] <= 0.05 * rounds
