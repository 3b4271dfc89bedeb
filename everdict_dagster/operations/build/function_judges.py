"""Building a judge that is a Python function. Nothing here imports the function."""

from everdict_dagster.judges.function_sources import with_source_digest
from everdict_dagster.judges.functions import FunctionJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.judges.unavailable import UnavailableJudge
from everdict_dagster.operations.build.models import Resolved
from everdict_dagster.operations.build.references import judge_ref
from everdict_dagster.operations.context import Context
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec


def build_function_judge(context: Context, spec: PythonJudgeSpec, resolved: Resolved) -> Judge:
    ref = judge_ref(spec, resolved)
    if spec.pass_threshold is not None:
        ref = ref.replace(gives_verdict=True)
    declared = [
        other.entrypoint
        for other in context.config.judges
        if isinstance(other, PythonJudgeSpec) and other.function_name == spec.function_name
    ]
    if context.caller and not declared:
        return UnavailableJudge(ref, f"The project does not declare {spec.function_name}, so it is not run.")
    # The store has only a function's name and digest, so a stored version works while that very code is at hand.
    for entrypoint in (spec.entrypoint, *declared):
        if with_source_digest(at_hand := spec.replace(entrypoint=entrypoint), context.folder) == at_hand:
            return FunctionJudge(ref, at_hand, context.folder, context.scrub)
    return UnavailableJudge(ref, f"The code of {spec.function_name} is no longer that of this version.")
