"""What a function's bytecode shows it to change, and what it only reads."""

import dis
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import pairwise
from types import CodeType
from typing import Any

_CHANGING = {"append", "appendleft", "extend", "add", "update", "setdefault", "pop", "popleft", "insert", "clear"}
_OF_VARIABLES, OF_ATTRIBUTES = ("STORE_GLOBAL", "STORE_DEREF"), ("STORE_ATTR",)
LOADS, _CONSTANTS = ("LOAD_GLOBAL", "LOAD_DEREF"), ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")


def steps_of(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from steps_of(inner)


def changed_names(
    steps: list[dis.Instruction], values: Mapping[str, Any], stores: tuple[str, ...] = _OF_VARIABLES
) -> set[str]:
    """The names of what the code itself changes, such as a cache or a counter. They are no part of its rules."""

    def start(step: dis.Instruction) -> object:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    items_set = {start(step) for step in steps if step.opname == "STORE_SUBSCR"}
    names = {step.argval for step in steps if step.opname in stores}
    for step, following in pairwise(steps):
        if step.opname in (*LOADS, "LOAD_ATTR") and isinstance(values.get(step.argval), list | dict | set | deque):
            is_method = following.opname == "LOAD_ATTR"
            if following.argval in _CHANGING if is_method else start(step) in items_set:
                names.add(step.argval)
    return names


def only_read(steps: list[dis.Instruction], name: str, value: object) -> dict[object, object]:
    """Of a dict that the code changes, the entries that it only looks up by a constant are settings all the same."""
    read, written = set[object](), set[object]()
    for step, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname not in LOADS or step.argval != name:
            continue
        if second.opname in _CONSTANTS:
            (read if (third.opname, third.argrepr) == ("BINARY_OP", "[]") else written).add(second.argval)
        elif (second.opname, second.argval) == ("LOAD_ATTR", "get") and third.opname in _CONSTANTS:
            read.add(third.argval)
    return {key: item for key, item in value.items() if key in read - written} if isinstance(value, dict) else {}
