"""Building a judge that is a Python function."""

from everdict_dagster.judges.prompted import UnavailableJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build.models import Resolved
from everdict_dagster.operations.build.references import judge_ref
from everdict_dagster.operations.context import Context
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec


def build_function_judge(context: Context, spec: PythonJudgeSpec, resolved: Resolved) -> Judge:
    return UnavailableJudge(judge_ref(spec, resolved), "This kind cannot be used.")
