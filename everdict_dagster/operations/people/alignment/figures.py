"""The figures of a calibration: a judge against people, against another judge, and people against each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from everdict_dagster.operations.people.alignment.labelled import Labelled
from everdict_dagster.operations.people.alignment.reading import Reading
from everdict_dagster.operations.results.sample import Consensus, consensus
from everdict_dagster.records.base.json import as_text
from everdict_dagster.records.data.judgments import Judgment
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.results.calibration import (
    Agreement,
    AmongPeople,
    Disagreement,
    LabelCount,
    PeoplePair,
    PersonAgreement,
    SameRuns,
)
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.stats import agreement, concordance, paired


def _word(answer: bool | str | None, yes: str, no: str) -> str:
    return answer if isinstance(answer, str) else (no, yes)[bool(answer)]


def _same(first: Sequence[object], second: Sequence[object]) -> list[bool]:
    return [one == other for one, other in zip(first, second, strict=True)]


def _share(flags: Sequence[bool]) -> float | None:
    return sum(flags) / len(flags) if flags else None


def agreement_of(reading: Reading, labelled: Sequence[Labelled], form: LabelForm, runs: Mapping[str, Run]) -> Agreement:
    used = reading.comparable(labelled)
    people, said, cases = reading.columns(used)
    accuracy = agreement.accuracy(_same(people, said), cases)
    kappa, kappa_ci = concordance.kappa_with_interval(people, said, cases)

    verdicts = [
        (passed, one.people.passed, one.case_id)
        for one in used
        if (passed := _passed(reading.said[one.run_id], form)) is not None and one.people.passed is not None
    ]
    tpr, tnr = (
        agreement.accuracy(
            [passed == side for passed, truth, _ in verdicts if truth == side],
            [case for _, truth, case in verdicts if truth == side],
        )
        for side in (True, False)
    )
    values = [
        (score.value, one.people.value)
        for one in ([] if form.is_yes_or_no else labelled)
        if (score := reading.scores.get(one.run_id)) and score.value is not None and one.people.value is not None
    ]
    if reading.by_label:  # the number of a choice may be only its name
        worth = form.choices if isinstance(form.choices, dict) else {}
        values = [
            (worth[str(reading.said[one.run_id])], one.people.value) for one in used if one.people.value is not None
        ]
    own, theirs = [value for value, _ in values], [value for _, value in values]
    sign = 1 if reading.by_label else reading.sign
    spearman, kendall = concordance.rank_correlations([sign * value for value in own], theirs)
    answered = [one for one in labelled if reading.answer_of(one.people) is not None]
    pairs = Counter(zip(said, people, strict=True)) if reading.by_label else {}
    return Agreement(
        judge=reading.name,
        n=len(used),
        unmeasured=len(answered) - len(used) if used else sum(one.run_id not in reading.scores for one in labelled),
        accuracy=accuracy.mean,
        accuracy_ci=accuracy.ci,
        kappa=kappa,
        kappa_ci=kappa_ci,
        tpr=tpr.mean,
        tpr_ci=tpr.ci,
        tnr=tnr.mean,
        tnr_ci=tnr.ci,
        always_yes=_share([truth for _, truth, _ in verdicts]),
        always_commonest=max(Counter(people).values()) / len(people) if people else None,
        threshold=reading.threshold,
        ranked=len(values),
        spearman=spearman,
        kendall=kendall,
        weighted_kappa=concordance.weighted_kappa(own, theirs) if reading.is_on_scale or reading.by_label else None,
        confusion=agreement.confusion([one[0] for one in verdicts], [one[1] for one in verdicts]),
        labels=[LabelCount(judge=str(one), people=str(other), runs=pairs[one, other]) for one, other in sorted(pairs)],
        disagreements=[
            _disagreement(reading, one, form, runs.get(one.run_id))
            for one, agrees in zip(used, _same(people, said), strict=True)
            if not agrees
        ],
    )


def _passed(said: bool | str, form: LabelForm) -> bool | None:
    if isinstance(said, bool):
        return said
    return form.passes(form.choices[said]) if isinstance(form.choices, dict) else None


def _disagreement(reading: Reading, one: Labelled, form: LabelForm, run: Run | None) -> Disagreement:
    score, said = reading.scores[one.run_id], reading.said[one.run_id]
    return Disagreement(
        evaluation=one.evaluation,
        case_id=one.case_id,
        trial=one.trial,
        run_id=one.run_id,
        split=one.split,
        task=run.case.task if run else None,
        output=as_text(run.output) if run else None,
        judge_said=_word(said, "pass", "fail"),
        judge_passed=_passed(said, form),
        judge_value=score.value,
        judge_reason=score.detail,
        people_said=_word(reading.answer_of(one.people), "yes", "no"),
        people_value=one.people.value,
        people_reasons=one.reasons,
    )


def same_runs(first: Reading, other: Reading, labelled: Sequence[Labelled]) -> SameRuns | None:
    shared = other.comparable(first.comparable(labelled))
    if not shared or first.by_label != other.by_label:
        return None
    (people, before, cases), after = first.columns(shared), other.columns(shared)[1]
    was, now = _same(people, before), _same(people, after)
    gains = np.bincount(np.unique(cases, return_inverse=True)[1], np.array(now, float) - np.array(was, float))
    kappa_delta, kappa_delta_ci = concordance.kappa_gain(people, before, after, cases)
    return SameRuns(
        n=len(shared),
        first_accuracy=sum(was) / len(was),
        accuracy=sum(now) / len(now),
        p_value=paired.sign_flip_p(gains.astype(float)),
        first_kappa=concordance.kappa(people, before),
        kappa=concordance.kappa(people, after),
        kappa_delta=kappa_delta,
        kappa_delta_ci=kappa_delta_ci,
    )


def _opinion(judgment: Judgment, form: LabelForm) -> Consensus:
    """One person's own, whatever their class weighs."""
    return consensus([judgment.replace(judge_class_id=None)], {}, form)


def _answer(opinion: Consensus, form: LabelForm) -> bool | str | None:
    return opinion.label if form.choices else opinion.passed


def among_people(
    labelled: Sequence[Labelled], reading: Reading, form: LabelForm, weights: Mapping[str, float]
) -> tuple[AmongPeople, list[PersonAgreement]]:
    votes: list[Counter[bool | str]] = []
    pairs: dict[tuple[str, str], list[tuple[Consensus, Consensus]]] = defaultdict(list)
    with_judge: dict[str, list[tuple[bool | str, bool | str]]] = defaultdict(list)
    with_others: dict[str, list[bool]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for run in labelled:
        opinions = {one.person: _opinion(one, form) for one in reversed(run.judgments)}
        answers = {person: said for person, one in opinions.items() if (said := _answer(one, form)) is not None}
        votes.append(Counter(answers.values()))
        counts.update(opinions.keys())
        for first, second in combinations(sorted(opinions), 2):
            pairs[first, second].append((opinions[first], opinions[second]))
        for person, opinion in opinions.items():
            if run.run_id in reading.said and (own := reading.answer_of(opinion)) is not None:
                with_judge[person].append((own, reading.said[run.run_id]))
            rest = [one for one in run.judgments if one.person != person]
            if rest and person in answers and (said := _answer(consensus(rest, weights, form), form)) is not None:
                with_others[person].append(answers[person] == said)
    people = agreement.among_people(votes).replace(
        pairs=[_pair(names, opinions, form) for names, opinions in sorted(pairs.items())],
        majorities=dict(
            Counter(_word(said, "yes", "no") for run in labelled if (said := _answer(run.people, form)) is not None)
        ),
    )
    return people, [
        PersonAgreement(
            person=person,
            labelled=count,
            n=len(both := with_judge[person]),
            accuracy=_share([own == said for own, said in both]),
            kappa=concordance.kappa([own for own, _ in both], [said for _, said in both]),
            shared=len(with_others[person]),
            with_others=_share(with_others[person]),
        )
        for person, count in sorted(counts.items())
    ]


def _pair(names: tuple[str, str], opinions: list[tuple[Consensus, Consensus]], form: LabelForm) -> PeoplePair:
    answers = [both for one, other in opinions if None not in (both := (_answer(one, form), _answer(other, form)))]
    values = [
        (one.value, other.value)
        for one, other in opinions
        if form.bounds and one.value is not None and other.value is not None
    ]
    return PeoplePair(
        first=names[0],
        second=names[1],
        runs=len(opinions),
        kappa=concordance.kappa([one for one, _ in answers], [other for _, other in answers]),
        weighted_kappa=concordance.weighted_kappa([one for one, _ in values], [other for _, other in values]),
    )
