"""Making the candidates of `judge align`. It is handed no test run."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from everdict_dagster.operations.people.alignment import rewriting
from everdict_dagster.operations.people.alignment.choosing import Candidate, choice, fit
from everdict_dagster.operations.people.alignment.labelled import Labelled
from everdict_dagster.operations.people.alignment.reading import Reading, read
from everdict_dagster.operations.people.alignment.rewriting import Mistake, NotTriedError
from everdict_dagster.operations.people.alignment.scoring import OutOfBudgetError, Scorer, usable
from everdict_dagster.records.base.errors import SetupError
from everdict_dagster.records.data.scores import JudgeRef, Score
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.models import ModelRef
from everdict_dagster.records.specs.prompted_judges import ModelJudgeSpec
from everdict_dagster.reports.page import counted, exact

CURRENT = "as it stands"


def scored_by(
    scorer: Scorer,
    judge: JudgeRef,
    spec: JudgeSpec | None,
    runs: Sequence[Labelled],
    threshold: float | None = None,
    basis: dict[str, Score] | None = None,
) -> tuple[Reading, float | None]:
    """With the cost of a run. An earlier reading's `basis` has these runs read in the same way."""
    if spec is None:
        scored, cost = scorer.stored(judge, runs), None
    else:
        judge, scored = usable(scorer.context, spec).ref, scorer.score(spec, runs)
        cost = scored.worth.usd / len(scored.scores) if scored.worth.usd is not None and scored.scores else None
    scored.basis = basis or scored.basis
    return read(judge, scored, scorer.suite.labels, threshold, as_verdicts=True), cost


class Search:
    def __init__(self, scorer: Scorer, judge: JudgeRef, train: list[Labelled], dev: list[Labelled]) -> None:
        self._scorer, self._judge, self._train, self._dev = scorer, judge, train, dev
        self.candidates: list[Candidate] = []
        self.notes: list[str] = []

    def add(self, name: str, spec: JudgeSpec | None, quoted: Collection[str] = ()) -> None:
        """As it is, and with a fitted threshold. Cases that it quotes would flatter the fit."""
        train = [one for one in self._train if one.case_id not in quoted]
        reading, cost = scored_by(self._scorer, self._judge, spec, [*train, *self._dev])
        self.candidates.append(Candidate(name, spec, reading, cost))
        self.notes += reading.notes if name == CURRENT else [f"{name}: {note}" for note in reading.notes]
        if (cut := fit(reading, train)) is not None and (refit := reading.cut_at(cut)).said != reading.said:
            label = f"threshold {exact(cut)}" if name == CURRENT else f"{name}, threshold {exact(cut)}"
            self.candidates.append(Candidate(label, spec, refit, cost, cut))

    def vary(self, spec: ModelJudgeSpec, models: Sequence[ModelRef], held_out: Collection[str]) -> None:
        """`held_out` has the tasks of dev and test. To quote one would let the judge learn its label by heart."""
        runs, reading = self._scorer.runs, self.candidates[-1].reading
        mistakes = [
            Mistake(one, run, reading.scores[one.run_id])
            for one in reading.comparable(self._train)
            if reading.said[one.run_id] != one.people.passed and (run := runs.get(one.run_id))
        ]
        found, mistakes = len(mistakes), [one for one in mistakes if one.run.case.question.strip() not in held_out]
        if withheld := found - len(mistakes):
            self.notes.append(
                f"Not quoted: {withheld:,} of {counted(found, 'disagreement')} on train, "
                "whose task is also in dev or test."
            )
        inlined = partial(rewriting.inlined, self._scorer.context, spec)
        quoted: set[str] = set()

        def examples() -> None:
            shown, cases = rewriting.with_examples(inlined(), mistakes)
            quoted.update(cases)
            self.add("examples", shown, cases)

        self._attempt("examples", examples)
        self._attempt(
            "a revised rubric", lambda: self.add("revised rubric", rewriting.revised(self._scorer, inlined(), mistakes))
        )
        wording = choice(self.candidates, self._dev).chosen
        assert wording.spec is not None
        words = next(one.name for one in self.candidates if one.spec is wording.spec)
        for model in models:
            name = f"model {model.ref}" if words == CURRENT else f"{words}, model {model.ref}"
            other = wording.spec.replace(model=model)
            self._attempt(name, partial(self.add, name, other, quoted if words == "examples" else ()))

    def _attempt(self, what: str, make: Callable[[], None]) -> None:
        try:
            make()
        except OutOfBudgetError:
            self.notes.append(f"Not tried: {what}, for want of budget. The same command goes on from there.")
        except (NotTriedError, SetupError) as why:
            self.notes.append(f"Not tried: {what}: {str(why).rstrip('.')}.")
