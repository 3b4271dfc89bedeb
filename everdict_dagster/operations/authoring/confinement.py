"""What a judge may be when it comes from a caller of the server, and not from the operator."""

from collections.abc import Callable
from typing import Any

from everdict_dagster.operations.build.judges import JUDGE_KINDS
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.names import split_reference
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec, CodeJudgeSpec, JudgeSpec
from everdict_dagster.records.specs.models import ModelBinding, ModelRef
from everdict_dagster.records.specs.prompted_judges import ModelJudgeSpec

_WITH_PATTERNS = ("regex", "json-schema")


def confined(context: Context, spec: JudgeSpec) -> JudgeSpec:
    """The spec as it is registered and run: marked, so that it stays in Docker wherever it is used later."""
    if not JUDGE_KINDS[spec.kind].from_callers:
        raise InputError(
            f"`kind`: a {spec.kind} judge runs the operator's code, so only the project file can declare one."
        )
    return _BOUNDS[spec.kind](context, spec)


def _builtin(context: Context, spec: BuiltinJudgeSpec) -> JudgeSpec:
    if spec.grader in _WITH_PATTERNS:  # a pattern can take seconds for each run, outside any container
        raise InputError(f"`grader`: only the project file can declare a {spec.grader} judge. Send a code judge.")
    return spec


def _model(context: Context, spec: ModelJudgeSpec) -> JudgeSpec:
    return spec.replace(model=_operators_model(context, spec.model))


def _code(context: Context, spec: CodeJudgeSpec) -> JudgeSpec:
    model = spec.model and _operators_model(context, spec.model)
    if spec.path:
        raise InputError("`path` names a file of the host. Send its text as `code`.")
    if spec.network:
        raise InputError("`network` can be turned on only in the project file. Bind a `model` to call one.")
    operators = {judge.image for judge in context.config.judges if isinstance(judge, CodeJudgeSpec)}
    if (
        spec.image
        and spec.image not in operators
        and not (spec.image.startswith("everdict-") and "/" not in spec.image)
    ):
        raise InputError("`image` must be one that a judge of the project file uses, or a local one named everdict-*.")
    try:
        context.runtimes.docker(spec.runtime)
    except NotFoundError as cause:
        raise InputError(f"`runtime`: {cause}") from cause
    return spec.replace(model=model, docker_only=True)


_BOUNDS: dict[str, Callable[[Context, Any], JudgeSpec]] = {"builtin": _builtin, "model": _model, "code": _code}


def _operators_model(context: Context, binding: ModelBinding) -> ModelRef:
    """A bare model name would spend the operator's default key."""
    if isinstance(binding, str):
        name, version = split_reference(binding)
        binding = ModelRef(ref=name or binding or "?", version=version)
    try:
        context.resolve("model", binding.reference)
    except NotFoundError as cause:
        raise InputError(f"`model` must be one that the operator has declared. {cause}") from cause
    return binding
