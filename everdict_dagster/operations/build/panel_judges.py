"""Building a judge of pairs, and a jury."""

from everdict_dagster.judges.prompted import UnavailableJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build.models import Resolved
from everdict_dagster.operations.build.references import judge_ref
from everdict_dagster.operations.context import Context
from everdict_dagster.records.specs.panel_judges import JuryJudgeSpec, PairwiseJudgeSpec


def build_pairwise_judge(context: Context, spec: PairwiseJudgeSpec, resolved: Resolved) -> Judge:
    return UnavailableJudge(judge_ref(spec, resolved), "This kind cannot be used.")


def build_jury(context: Context, spec: JuryJudgeSpec, resolved: Resolved) -> Judge:
    return UnavailableJudge(judge_ref(spec, resolved), "This kind cannot be used.")
