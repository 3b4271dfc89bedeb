"""Naming a judge once all that it depends on is known."""

from everdict_dagster.operations.build.models import Resolved
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.specs.judges import JudgeSpec


def judge_ref(spec: JudgeSpec, resolved: Resolved) -> JudgeRef:
    whole = digest(resolved.parts)
    return JudgeRef(
        id=spec.id,
        version=spec.version or whole[:12],
        digest=whole,
        kind=spec.kind,
        gives_verdict=spec.gives_verdict,
        direction=spec.direction or "higher_is_better",
    )
