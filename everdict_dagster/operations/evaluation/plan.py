"""The plan of a piece of work: what runs, what judges and what it may cost, resolved and checked once."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

from everdict_dagster.judges.function_columns import OpenColumns
from everdict_dagster.judges.graders import GradersJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.judges.slots import OpenSlots
from everdict_dagster.operations.build.judges import build_graders, build_judge, judge_refs, with_overrides
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.providers.pace import Pace
from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.outcomes import MEASURES, Outcomes
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import BudgetSpec, SuiteSpec
from everdict_dagster.store.registry import Entry

if TYPE_CHECKING:
    from everdict_dagster.judges.pairwise import PairwiseJudge
    from everdict_dagster.operations.build.harnesses import Agent
    from everdict_dagster.providers.model import Model


@dataclass(frozen=True)
class Backfill:
    """A budget for all the work that has this id, in place of each evaluation's."""

    id: str
    budget: BudgetSpec


@dataclass(frozen=True)
class Plan:
    context: Context
    suite: SuiteSpec
    agent: "Agent | None"
    judges: list[Judge]
    graders: GradersJudge
    """One of the judges of each evaluation whose cases declare any."""
    by_own_judges: bool
    """False if other judges stand in for the suite's. Its scorecards then decide nothing."""
    entries: list[Entry]
    """The versions to register before the work begins."""
    baseline: str | None
    """Chosen by the caller, over the suite's."""
    fresh: bool
    backfill: Backfill | None
    stop_early: bool = False
    promote: bool = False
    """The evaluation is made as the suite's next baseline."""
    keeps_agent: bool = False
    """The caller closes it: starting an agent again for each batch of runs may take seconds."""
    at_hand: dict[str, deque[Run]] = field(default_factory=dict)
    """By evaluation, the runs that were imported just now, and need not be read back."""
    pairwise: "PairwiseJudge | None" = None
    """The one that holds an evaluation against its baseline."""
    leaves_batches: bool = False
    """An orchestrator collects the judges' batches later, so nobody waits for them."""
    only_collects: bool = False
    """Nothing that has failed in a batch is sent again."""
    paces: dict[object, Pace] = field(default_factory=dict)
    tried: set[str] = field(default_factory=set)
    """The evaluations whose pending scores have had their try in this piece of work."""
    mentioned: set[str] = field(default_factory=set)
    """The tokens of the uncollected batches that it has told of."""
    _prepared: list[Judge] = field(default_factory=list)

    @property
    def budget(self) -> BudgetSpec | None:
        return self.backfill.budget if self.backfill else self.suite.budget

    @property
    def every_judge(self) -> list[Judge]:
        return [self.graders, *self.judges]

    def judges_of(self, evaluation: Evaluation) -> list[Judge]:
        return self.every_judge if evaluation.graders else self.judges

    def refs_of(self, evaluation: Evaluation) -> list[JudgeRef]:
        """All that scores it: what came with its runs, its cases' graders, and the plan's judges."""
        graders = [evaluation.graders.replace(digest=self.graders.ref.digest)] if evaluation.graders else []
        return [*evaluation.recorded_scores, *graders, *(judge.ref for judge in self.judges)]

    def check(self, evaluation: Evaluation) -> None:
        """Before a stored evaluation is judged."""
        self.check_header(evaluation)
        self.check_slots(self._stored_runs(evaluation), f" in the evaluation {evaluation.name!r}")

    def open_slots(self) -> OpenSlots:
        templates = {str(judge.ref): judge.template for judge in self.judges if judge.template}
        return OpenColumns(templates, self.suite.traces.evidence if self.suite.traces else (), self.judges)

    def check_slots(self, runs: Iterable[Run], where: str = "") -> None:
        """Reads only as many runs as it takes to find each slot of the judges' templates."""
        slots, remaining = self.open_slots(), iter(runs)
        while slots.are_open and (run := next(remaining, None)):
            slots.note(run)
        slots.check(where)

    def _stored_runs(self, evaluation: Evaluation) -> Iterator[Run]:
        """For an agent's evaluation its cases stand in, since its runs may be yet to come."""
        store = self.context.store
        if evaluation.harness and evaluation.dataset:
            yield from (Run(case, []) for case in store.cases(evaluation.dataset.digest))
        else:
            with store.read(evaluation) as reader:
                run_ids = set(reader.run_ids(None, None))
            yield from store.stream_runs(evaluation, run_ids)

    def check_header(self, evaluation: Evaluation) -> None:
        """What can be told only from an evaluation's header. Nothing has been written or paid for yet."""
        _check_voters(self.suite, self.refs_of(evaluation))
        if evaluation.graders:
            _check_priced(self, [self.graders.model])

    def check_new(self, header: Evaluation, case_ids: Collection[str] | None = None) -> None:
        """A gate that names what cannot be there would block whatever the agent did."""
        self.check_header(header)
        if self.promote:
            if self.baseline:
                raise InputError(
                    "An evaluation that is to be the baseline is compared with none. Leave --baseline out."
                )
            baselines.check_promotable(self.suite, header)
        _check_gated_metrics(self, self.refs_of(header))
        if case_ids is not None and self.suite.gate:
            _check_critical(self, header, [case for case in self.suite.gate.critical if case not in case_ids], case_ids)

    def prepare(self, judges: Iterable[Judge]) -> None:
        """Raises if one of them cannot run at all."""
        for judge in judges:
            if judge not in self._prepared:
                judge.prepare()
                self._prepared.append(judge)

    def finish(self, evaluation: Evaluation) -> Scorecard:
        from everdict_dagster.operations.results.scorecard import finish_scorecard

        if not self.by_own_judges:
            self._refresh_own(evaluation)
        judges = self.refs_of(evaluation)
        return finish_scorecard(
            self.context,
            self.suite,
            evaluation,
            judges,
            baseline=self.baseline,
            own=self.by_own_judges,
            promote=self.promote,
        )

    def _refresh_own(self, evaluation: Evaluation) -> None:
        """Beside the others, the suite's own judges may have filled in scores that they lacked."""
        from everdict_dagster.operations.results.scorecard import finish_scorecard

        if (own := self.context.store.scorecard(self.suite.id, evaluation.name)) and own.pending:
            with self.context.store.read(evaluation, own.judges) as reader:
                pending = reader.pending()
            if pending != own.pending:
                finish_scorecard(self.context, self.suite, evaluation, own.judges, baseline=None, own=True)


def make_plan(
    context: Context,
    suite: SuiteSpec,
    *,
    evaluations: Collection[str | None] = (),
    agent: "Agent | None" = None,
    other_judges: Sequence[str] = (),
    baseline: str | None = None,
    fresh: bool = False,
    backfill: Backfill | None = None,
    stop_early: bool | None = None,
    promote: bool = False,
) -> Plan:
    """Every interface comes through here, so all refuse the same mistakes before anything is paid for.

    `evaluations` names those that the work is on. `other_judges` are other versions of the suite's, or further ones.
    """
    for name in evaluations:
        if name is not None:
            check_name("an evaluation", name)
    if agent and suite.user:
        from everdict_dagster.operations.build.users import with_user

        agent = with_user(context, agent, suite.user)
    judges, entries = [], list(agent.entries if agent else ())
    for reference in with_overrides(suite, other_judges):
        judge, used = build_judge(context, spec := context.resolve("judge", reference))
        if spec.kind == "pairwise":
            from everdict_dagster.judges.pairwise import not_for_one_run

            raise not_for_one_run(spec.id)
        # One that only the store has cannot be mended, so it stays a visible skip.
        if judge.unavailable and any(spec.reference == declared.reference for declared in context.config.judges):
            raise InputError(f"The judge {judge.ref} cannot be used. {judge.unavailable}")
        judges.append(judge)
        entries += used
    own = not other_judges or [judge.ref for judge in judges] == judge_refs(context, suite.judges)
    stop_early = (suite.policy.stop_early if stop_early is None else stop_early) and own and not promote
    if stop_early and suite.policy.preference:
        raise InputError("A gate with a `preference` needs every case, so it cannot stop early.")
    if stop_early and not suite.is_gated:  # only a gate can say when to stop
        suite = suite.replace(gate=suite.policy, trials=suite.trials or 1)
    graders = build_graders(context, suite)
    plan = Plan(context, suite, agent, judges, graders, own, entries, baseline, fresh, backfill, stop_early, promote)
    context.store.registry.check(entries)
    _check_priced(plan, [*(agent.models if agent else ()), *(model for one in judges for model in one.models)])
    _share_paces(plan, judges)
    baselines.check_usable(context, suite, baseline, making=evaluations)
    return _with_pairwise(plan, suite.policy.preference.judge, evaluations) if suite.policy.preference else plan


def make_pairwise_plan(context: Context, suite: SuiteSpec, judge: str, baseline: str, *, fresh: bool) -> Plan:
    """For a comparison of stored evaluations, in which no other judge has a part."""
    plan = Plan(context, suite, None, [], build_graders(context, suite), False, [], baseline, fresh, None)
    return _with_pairwise(plan, judge, ())


def _with_pairwise(plan: Plan, reference: str, making: Collection[str | None]) -> Plan:
    from everdict_dagster.judges.pairwise import PairwiseJudge
    from everdict_dagster.operations.results.compare import file_has_no_outputs

    context = plan.context
    judge, entries = build_judge(context, context.resolve("judge", reference))
    if judge.unavailable:
        raise InputError(f"The judge {judge.ref} cannot be used. {judge.unavailable}")
    if not isinstance(judge, PairwiseJudge):
        raise InputError(
            f"The judge {judge.ref} scores one run at a time, and a preference takes one of `kind: pairwise`. "
            "To compare by its scores, list it among the suite's `judges`."
        )
    name = plan.baseline or plan.suite.baseline
    if name and name not in making and isinstance(baselines.find(context, plan.suite, chosen=plan.baseline), Outcomes):
        raise file_has_no_outputs()
    plan = replace(plan, pairwise=judge, entries=[*plan.entries, *entries])
    context.store.registry.check(plan.entries)
    _check_priced(plan, [judge.model])
    _share_paces(plan, [judge])
    return plan


def _share_paces(plan: Plan, judges: Iterable[Judge]) -> None:
    for judge in judges:
        for model in judge.models:
            model.pace = plan.paces.setdefault(model.endpoint, Pace(plan.suite.concurrency))


def _check_priced(plan: Plan, models: "Iterable[Model | None]") -> None:
    for model in models:
        if model and plan.budget and plan.budget.usd is not None and not model.has_price:
            raise InputError(
                f"The suite {plan.suite.id!r} has a budget in dollars, but the price of {model.spec.model} is unknown. "
                "Give its binding a `price: {input: ..., output: ...}` for a million tokens, or budget in `tokens`."
            )


def _check_voters(suite: SuiteSpec, judges: Sequence[JudgeRef]) -> None:
    known = {name: judge for judge in judges for name in (judge.metric, judge.id)}
    named = suite.verdict or []
    for name in named:
        # Graders may be named beside others for the sake of datasets that have some.
        if name not in known and (name != "graders" or len(named) == 1):
            hint = suggest(name, (judge.id for judge in judges))
            raise InputError(f"The `verdict` of the suite {suite.id!r} names {name!r}, which does not score it.{hint}")
        if name in known and known[name].gives_verdict is False:
            raise InputError(f"The `verdict` of the suite {suite.id!r} names {name!r}, which gives no pass or fail.")


def _check_gated_metrics(plan: Plan, judges: Sequence[JudgeRef]) -> None:
    if (suite := plan.suite).gate is None:
        return
    parts = [f"{judge.ref.metric}:{part}" for judge in plan.judges for part in judge.parts]
    metrics = [*MEASURES, *(judge.metric for judge in judges), *(part for part in parts if not part.endswith("*"))]
    floors = ["verdict", *metrics, *(judge.id for judge in judges)]
    beginnings = tuple(part.removesuffix("*") for part in parts if part.endswith("*"))
    has_graders = any(judge.is_graders for judge in judges)
    for key, named, known in (("metrics", suite.gate.metrics, metrics), ("floors", suite.gate.floors, floors)):
        for name in named:
            # A grader may print any metric, so beside one only a near miss is sure to be a slip.
            may_be_a_graders = has_graders and not get_close_matches(name, known, cutoff=0.85)
            if not (name in known or name.startswith(beginnings) or may_be_a_graders):
                raise InputError(
                    f"The gate of the suite {suite.id!r} has {name!r} among its `{key}`, and nothing measures that."
                    + suggest(name, known)
                )


def _check_critical(plan: Plan, header: Evaluation, absent: list[str], case_ids: Collection[str]) -> None:
    """One that only the baseline has is left to the gate, which counts it as missing."""
    if not absent:
        return
    is_baseline = baselines.name_of(plan.context, plan.suite, header, plan.baseline) in (None, header.name)
    before = [] if is_baseline else baselines.export(plan.context, plan.suite, plan.baseline, header).outcomes.case_ids
    for case_id in absent:
        if case_id not in before:
            raise InputError(
                f"The gate of the suite {plan.suite.id!r} has the `critical` case {case_id!r}, which its dataset lacks."
                + suggest(case_id, case_ids)
            )
