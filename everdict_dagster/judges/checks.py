"""The rules of the built-in judges. Each takes its config and a run, and gives a value, a pass and a detail."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from everdict_dagster.judges import likeness, patterns
from everdict_dagster.judges.answers.structures import json_in, literal
from everdict_dagster.judges.evidence import require_all_calls, require_observed_calls
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.records.base.json import ABSENT, Json, as_text, canonical, dump
from everdict_dagster.records.data import builtins
from everdict_dagster.records.data.redaction import EXPECTED_REDACTED, SECRETS_REMOVED
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Event, Usage, of_kind

type Finding = tuple[float, bool | None, str | None]
type Check = Callable[[Run], Finding]

_QUICK_CHARS = 2000
_MOST_FIELDS_NAMED = 20


def _verdict(passed: bool, why_not: str) -> Finding:
    return float(passed), passed, None if passed else why_not


def _brief(text: str) -> str:
    return repr(text if len(text) <= 200 else f"{text[:100]} ... {text[-100:]}")


def _answer(run: Run) -> str:
    if (answer := run.answer) is None:
        raise CannotJudgeError("missing_evidence", "The run has no answer.")
    return answer


def _require_whole(run: Run, part: str) -> None:
    """What a check did not find may have been in the text that was removed."""
    if part in (run.evidence or {}).get(SECRETS_REMOVED, ()):
        raise CannotJudgeError(
            "missing_evidence", f"The agent's {part} held a secret, which was removed, so this check cannot tell."
        )


def answer_match(config: builtins.AnswerMatch) -> Check:
    from everdict_dagster.judges.answers.match import match

    def check(run: Run) -> Finding:
        finding = compare(run)
        if finding[1] and config.expect is None and (run.evidence or {}).get(EXPECTED_REDACTED):
            raise CannotJudgeError(
                "missing_evidence", "Redaction changed the expected answer, so a match proves nothing."
            )
        return finding

    def compare(run: Run) -> Finding:
        expected, answer = run.case.expected if config.expect is None else config.expect, _answer(run)
        if not expected or expected.isspace():
            raise CannotJudgeError("missing_evidence", "The case has no expected answer.")
        found = match(expected, answer, run.case, config)
        if found.passed:
            return _verdict(True, "")
        if config.expect is not None:  # a case's own was scrubbed alike
            _require_whole(run, "answer")
        return _verdict(False, f"Expected {_brief(found.wanted or expected)}; the answer is {_brief(found.read)}.")

    return check


def regex(config: builtins.Regex) -> Check:
    why_not = f"The answer {'matches' if config.absent else 'does not match'} {config.pattern}"

    def check(run: Run) -> Finding:
        is_absent = patterns.search(config.pattern, _answer(run)) is None
        if is_absent:
            _require_whole(run, "answer")
        return _verdict(is_absent == config.absent, why_not)

    return check


def json_schema(config: builtins.JsonSchema) -> Check:
    import jsonschema
    import referencing.exceptions

    from everdict_dagster.judges.schemas import validator_of

    validator = validator_of(config.json_schema)

    def check(run: Run) -> Finding:
        value = run.output
        if value is None or isinstance(value, str):
            try:
                value = json_in(_answer(run))
            except ValueError as cause:
                return _verdict(False, f"The answer is not JSON: {cause}.")
        try:
            problem = jsonschema.exceptions.best_match(validator.iter_errors(value))
        except referencing.exceptions.Unresolvable as cause:
            raise CannotJudgeError("unsupported", f"The schema refers to one that it does not hold: {cause}") from cause
        if problem:
            _require_whole(run, "answer")
        return _verdict(problem is None, f"{problem.json_path}: {problem.message[:300]}" if problem else "")

    return check


def _expected(run: Run) -> str:
    if not (expected := run.case.expected or "").strip():
        raise CannotJudgeError("missing_evidence", "The case has no expected answer.")
    if (run.evidence or {}).get(EXPECTED_REDACTED):
        raise CannotJudgeError("missing_evidence", "Redaction changed the expected answer, so a match proves nothing.")
    return expected


def _similarity(measure: Callable[[str, str], float]) -> Callable[[builtins.Similarity], Check]:
    def with_floor(config: builtins.Similarity) -> Check:
        def check(run: Run) -> Finding:
            expected, answer = _expected(run), _answer(run)
            if len(expected) + len(answer) > _QUICK_CHARS:
                patterns.leave_glance()
            listed = literal(expected) if config.lists == "any" else None
            is_flat = isinstance(listed, list) and listed and not any(isinstance(one, list | dict) for one in listed)
            accepted = [as_text(one) for one in listed or () if one is not None] if is_flat else []
            value = max(measure(one.strip(), answer.strip()) for one in accepted or [expected])
            value = 1.0 if expected == answer else value
            detail = None if value == 1 else f"Expected {_brief(expected)}; the answer is {_brief(answer)}."
            return value, None if config.min is None else value >= config.min, detail

        return check

    return with_floor


def json_fields(config: builtins.JsonFields) -> Check:
    def check(run: Run) -> Finding:
        expected, given = literal(_expected(run)), run.output
        if not (isinstance(expected, dict) and expected):
            raise CannotJudgeError("missing_evidence", "The case's expected answer is not a JSON object with fields.")
        if given is None or isinstance(given, str):
            try:
                given = json_in(_answer(run))
            except ValueError as cause:
                return _verdict(False, f"The answer is not JSON: {cause}.")
        fields = [
            field
            for field in likeness.fields_of(expected, given, extras=config.extra == "forbid")
            if not any(f"{field[0]}/".startswith(f"{ignored}/") for ignored in config.ignore)
        ]
        if not fields:
            raise CannotJudgeError("missing_evidence", "The judge ignores every field of the expected answer.")
        wrong = [_difference(at, wanted, found) for at, wanted, found in fields if not likeness.is_same(wanted, found)]
        value = (len(fields) - len(wrong)) / len(fields)
        detail = f"Fields that differ, {len(wrong)} of {len(fields)}: {'; '.join(wrong[:_MOST_FIELDS_NAMED])}"
        return value, value >= config.min, detail if wrong else None

    return check


def _difference(at: str, expected: Json, given: Json) -> str:
    if given is ABSENT:
        return f"{at} is missing"
    return f"{at} is not expected" if expected is ABSENT else f"{at} is {dump(given)[:100]}, not {dump(expected)[:100]}"


def tool_calls(config: builtins.ToolCalls) -> Check:
    adapter = TypeAdapter(builtins.ExpectedCalls)

    def expected_of(run: Run) -> list[builtins.ExpectedCall] | None:
        if config.expect is not None:
            return config.expect
        given = run.case.metadata.get("expectedTools", run.case.metadata.get("expected_tools"))
        given = literal(given) if isinstance(given, str) else given
        if given is None and not config.forbid:
            raise CannotJudgeError(
                "missing_evidence", "Neither the judge's `expect` nor the case's `expectedTools` is set."
            )
        if given is None:
            return None
        if isinstance(given, str) and not re.search(r"""[][{}()'"]""", given):
            given = re.findall(r"[^,;\s]+", given)
        try:
            return adapter.validate_python(given)
        except ValidationError as cause:
            raise CannotJudgeError(
                "missing_evidence", f"`expectedTools` is not a list of calls: {dump(given)[:200]}"
            ) from cause

    def check(run: Run) -> Finding:
        expected, calls = expected_of(run), of_kind(run.trace, "tool_call")
        made = ", ".join(call["name"] for call in calls) or "none"
        if forbidden := [call["name"] for call in calls if call["name"] in config.forbid]:
            return _verdict(False, f"It called {forbidden[0]}, which is forbidden.")
        require_all_calls(run, when=_could_be_overturned(config, expected, calls))
        if expected is None:
            return _verdict(True, "")
        if _allows_no_call(config, expected):
            return _verdict(not calls, f"Expected no call. Made: {made[:500]}.")
        found = _are_found(config, expected, calls)
        if not found and any(call.args for call in expected):
            _require_whole(run, "calls")
        wanted = ", ".join(call.name + (dump(call.args) if call.args else "") for call in expected) or "none"
        passed = found and (config.mode != "exact" or len(calls) == len(expected))
        return _verdict(passed, f"Expected calls: {wanted}. Made: {made[:500]}.")

    return _if_calls_are_known(check)


def _allows_no_call(config: builtins.ToolCalls, expected: list[builtins.ExpectedCall]) -> bool:
    return not expected and (config.expect is None or not config.forbid)


def _are_found(config: builtins.ToolCalls, expected: list[builtins.ExpectedCall], calls: list[Event]) -> bool:
    return (_all_matched if config.mode == "any_order" else _in_order)(expected, calls)


def _could_be_overturned(
    config: builtins.ToolCalls, expected: list[builtins.ExpectedCall] | None, calls: list[Event]
) -> bool:
    """By one more call, when none of these is forbidden."""
    if expected is None:
        return True
    if config.mode == "exact" or _allows_no_call(config, expected):
        return len(calls) <= len(expected)
    return bool(config.forbid) or not _are_found(config, expected, calls)


def _if_calls_are_known(check: Check) -> Check:
    def checked(run: Run) -> Finding:
        require_observed_calls(run)
        return check(run)

    return checked


def _is_call(wanted: builtins.ExpectedCall, call: Event) -> bool:
    args: Json = call.get("args") if isinstance(call.get("args"), dict) else {}
    return call["name"] == wanted.name and all(
        key in args and canonical(args[key]) == canonical(value) for key, value in wanted.args.items()
    )


def _in_order(expected: list[builtins.ExpectedCall], calls: list[Event]) -> bool:
    remaining = iter(calls)
    return all(any(_is_call(wanted, call) for call in remaining) for wanted in expected)


def _all_matched(expected: list[builtins.ExpectedCall], calls: list[Event]) -> bool:
    """A call of its own for each expectation. A loose one gives up a call that only a strict one can use."""
    holder: dict[int, builtins.ExpectedCall] = {}

    def assign(wanted: builtins.ExpectedCall, tried: set[int]) -> bool:
        for position, call in enumerate(calls):
            if position not in tried and _is_call(wanted, call):
                tried.add(position)
                if position not in holder or assign(holder[position], tried):
                    holder[position] = wanted
                    return True
        return False

    return all(assign(wanted, set()) for wanted in expected)


def _measure(read: Callable[[Run], float]) -> Callable[[builtins.Ceiling], Check]:
    def with_ceiling(config: builtins.Ceiling) -> Check:
        def check(run: Run) -> Finding:
            value = read(run)
            if config.max is None:
                return value, None, None
            return (
                value,
                value <= config.max,
                f"{value:g} is over the limit of {config.max:g}." if value > config.max else None,
            )

        return check

    return with_ceiling


def steps(config: builtins.Ceiling) -> Check:
    count = _measure(lambda run: len(of_kind(run.trace, "tool_call")))(config)

    def check(run: Run) -> Finding:
        finding = count(run)
        require_all_calls(run, when=finding[1] is not False)
        return finding

    return _if_calls_are_known(check)


def _cost(run: Run) -> float:
    usage = Usage.of_trace(run.trace)
    if not usage.calls or usage.usd is None:
        detail = "A model call has no known price." if usage.calls else "The trace records no model call."
        raise CannotJudgeError("missing_evidence", detail)
    return usage.usd


def _latency(run: Run) -> float:
    if run.duration_ms is None:
        raise CannotJudgeError("missing_evidence", "The trace records no times.")
    return run.duration_ms


CHECKS: dict[str, Callable[[Any], Check]] = {
    "answer-match": answer_match,
    "regex": regex,
    "json-schema": json_schema,
    "json-fields": json_fields,
    "token-f1": _similarity(likeness.token_f1),
    "edit-similarity": _similarity(likeness.edit_similarity),
    "tool-calls": tool_calls,
    "steps": steps,
    "cost": _measure(_cost),
    "latency": _measure(_latency),
}
