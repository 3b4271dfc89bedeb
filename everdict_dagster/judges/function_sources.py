"""The digest of a judge's function: the files of one that is named, or the code and closure of one that is given."""

import dis
import enum
import functools
import inspect
import os
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import pairwise
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from everdict_dagster.harnesses import sources
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, digest, dump, dump_bytes, fingerprint, is_frame
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec

_CHANGING = {"append", "appendleft", "extend", "add", "update", "setdefault", "pop", "popleft", "insert", "clear"}
_NO_SETTING = re.compile(r"api_?key|secret|password|(^|_)token$|headers", re.IGNORECASE)
_LITERALS = (type(None), type(...), Number, str, bytes, slice, range, enum.Enum, PurePath, date, time, timedelta)
_OF_VARIABLES, _OF_ATTRIBUTES = ("STORE_GLOBAL", "STORE_DEREF"), ("STORE_ATTR",)
_LOADS, _CONSTANTS = ("LOAD_GLOBAL", "LOAD_DEREF"), ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_DEEPEST = 40


def with_source_digest(spec: PythonJudgeSpec, folder: Path) -> PythonJudgeSpec:
    if isinstance(spec.entrypoint, str):
        code = sources.source_digest(spec.entrypoint.partition(":")[0], folder)
    else:
        try:
            code = fingerprint(dump_bytes(_Description(folder).of(spec.entrypoint)))
        except Exception as cause:  # a user's objects may raise anything
            raise InputError(
                f"Cannot read what the function of the judge {spec.id} uses ({type(cause).__name__}). "
                "Put it in a file, and name it as `module:function`."
            ) from cause
    return spec.replace(source_digest=digest([code, sources.files_digest(spec.files, folder)]))


class _Description:
    """All that a callable's results may depend on, as JSON that is the same in every process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._within: list[int] = []
        self._definitions: dict[object, Json] = {}

    def of(self, value: Any) -> Json:
        if isinstance(value, _LITERALS):
            return ascii(value)
        if value is os.environ or id(value) in self._within or len(self._within) > _DEEPEST:
            return "..."
        self._within.append(id(value))
        try:
            return self._code(value) or self._data(value)
        finally:
            self._within.pop()

    def _code(self, value: Any) -> Json:
        if isinstance(value, CodeType):
            arguments = [value.co_varnames, value.co_argcount, value.co_kwonlyargcount, value.co_freevars]
            return [
                value.co_code.hex(),
                value.co_exceptiontable.hex(),
                value.co_names,
                *arguments,
                self.of(value.co_consts),
            ]
        if isinstance(value, ModuleType):
            return [value.__name__, self._files(value.__name__)]
        if isinstance(value, functools.partial):
            return self.of([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            if isinstance(owner := value.__self__, type):
                return self.of([value.__func__, owner])
            return self.of([value.__func__, type(owner), _settings(owner, value.__name__)])
        if isinstance(value, property):
            return [self.of(value.fget)]
        if isinstance(value, FunctionType | type):
            if value not in self._definitions:
                whole = self._class(value) if isinstance(value, type) else self._function(value)
                self._definitions[value] = fingerprint(dump_bytes(whole))
            return self._definitions[value]
        if callable(value) and (wrapped := _attributes(value).get("__wrapped__")):  # as by functools.cache
            return [self.of(wrapped)]
        return [self.of(value.__func__)] if isinstance(value, staticmethod | classmethod) else None

    def _data(self, value: Any) -> Json:
        if isinstance(value, Mapping):
            return [[self.of(key), self.of(item)] for key, item in list(value.items())]
        if isinstance(value, list | tuple | deque | bytearray):
            return [self.of(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(dump(self.of(item)) for item in value)
        if isinstance(value, re.Pattern):
            return self.of([value.pattern, value.flags])
        if inspect.isbuiltin(value):  # such as a pattern's `search`
            return [value.__qualname__, self.of(value.__self__)]
        if hasattr(type(value), "tolist"):
            return self.of(value.tolist())
        if is_frame(type(value)):
            return self.of(value.to_dict())
        return [self.of(type(value)), self.of(_settings(value))]

    def _function(self, function: FunctionType) -> Json:
        code, cells = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                cells[name] = cell.cell_contents
        if _is_not_the_users(code.co_filename):  # perhaps a decorator's wrapper round the user's own
            held = {name: value for name, value in cells.items() if callable(value) or isinstance(value, _LITERALS)}
            return [function.__module__, function.__qualname__, self.of(held)]
        steps = list(_steps(code))
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: function.__globals__[name] for name in read & function.__globals__.keys()} | cells
        state = _state(steps, used)
        kept = {name: _as_read(steps, name, used[name]) for name in sorted(used.keys() - state)}
        kept |= {name: part for name in sorted(state & used.keys()) if (part := _only_read(steps, name, used[name]))}
        imported = [self._files(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
        return [self.of([code, function.__defaults__, function.__kwdefaults__, kept]), imported]

    def _class(self, kind: type) -> Json:
        if not _is_own(kind):
            return [kind.__module__, kind.__qualname__]
        changed = _state(_method_steps(kind, "__call__"), vars(kind), stores=_OF_ATTRIBUTES)
        members = {
            name: member
            for name, member in vars(kind).items()
            if name not in changed and (name == "__call__" or name == "__init__" or not name.startswith(("__", "_abc")))
        }
        return [kind.__qualname__, self.of([kind.__bases__, members])]

    def _files(self, module: str) -> str | None:
        """Of the project's own modules. Whether one has been imported yet must make no difference."""
        top = module.partition(".")[0]
        if (
            not top
            or top in sys.stdlib_module_names
            or _is_not_the_users(str(sources.root_of(module, self._folder) / top))
        ):
            return None
        return sources.source_digest(module, self._folder)


def _is_not_the_users(file: str) -> bool:
    ours = str(Path(__file__).parents[1])
    return sources.is_installed(file) or file.startswith((sysconfig.get_path("stdlib"), "<frozen", ours))


def _is_own(kind: type) -> bool:
    if kind.__module__ == "__main__":
        return True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return not _is_not_the_users(file) if file else kind.__module__.partition(".")[0] not in sys.stdlib_module_names


def _attributes(value: object) -> dict[str, Any]:
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()) if name[:2] != "__"]
    held = getattr(value, "__dict__", None)
    return {name: getattr(value, name, None) for name in slots} | (dict(held) if isinstance(held, Mapping) else {})


def _settings(value: object, method: str = "__call__") -> dict[str, Any]:
    """An object without its working state: for a library's, the attributes that its constructors name."""
    kind, attributes = type(value), _attributes(value)
    names = attributes.keys() - _state(_method_steps(kind, method), attributes, stores=_OF_ATTRIBUTES)
    if _is_own(kind) and (code := getattr(kind.__init__, "__code__", None)):  # what it was given counts regardless
        given = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        names |= {name for name in attributes if name.lstrip("_") in given and isinstance(attributes[name], _LITERALS)}
    if not all(_is_own(base) for base in kind.__mro__[:-1]) and kind.__module__ not in ("types", "argparse"):
        made_with = set(getattr(kind, "model_fields", ()))
        for base in kind.__mro__:
            if code := getattr(inspect.unwrap(vars(base).get("__init__", object)), "__code__", None):
                made_with.update(code.co_names if _is_own(base) else ())
                made_with.update(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        names = {name for name in names if name.lstrip("_") in made_with or name in made_with or name == "extra_args"}
        names = {name for name in names if not _NO_SETTING.search(name)}
    return {name: attributes[name] for name in sorted(names)}


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _steps(inner)


def _method_steps(kind: type, name: str) -> list[dis.Instruction]:
    method = getattr(kind, name, None)
    is_own = isinstance(method, FunctionType) and not _is_not_the_users(method.__code__.co_filename)
    return list(_steps(method.__code__)) if method and is_own else []


def _state(
    steps: list[dis.Instruction], values: Mapping[str, Any], stores: tuple[str, ...] = _OF_VARIABLES
) -> set[str]:
    """The names of what the code itself changes, such as a cache or a counter. They are no part of its rules."""

    def start(step: dis.Instruction) -> object:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    items_set = {start(step) for step in steps if step.opname == "STORE_SUBSCR"}
    names = {step.argval for step in steps if step.opname in stores}
    for step, following in pairwise(steps):
        if step.opname in (*_LOADS, "LOAD_ATTR") and isinstance(values.get(step.argval), list | dict | set | deque):
            is_method = following.opname == "LOAD_ATTR"
            if following.argval in _CHANGING if is_method else start(step) in items_set:
                names.add(step.argval)
    return names


def _only_read(steps: list[dis.Instruction], name: str, value: object) -> dict[object, object]:
    """Of a dict that the code changes, the entries that it only looks up by a constant are settings all the same."""
    read, written = set[object](), set[object]()
    for step, key, use in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname in _LOADS and step.argval == name and key.opname in _CONSTANTS:
            (read if (use.opname, use.argrepr) == ("BINARY_OP", "[]") else written).add(key.argval)
    return {key: item for key, item in value.items() if key in read - written} if isinstance(value, dict) else {}


def _as_read(steps: list[dis.Instruction], name: str, value: object) -> object:
    """Of an object or module of the user's that the code only takes attributes from, the others do not count."""
    if isinstance(value, ModuleType):  # as it is loaded, which may be older than its file
        is_own = not _is_not_the_users(getattr(value, "__file__", None) or "<frozen")
    else:
        is_own = not isinstance(value, type) and (_is_own(type(value)) or type(value) is SimpleNamespace)
    if not is_own:
        return value
    uses = [following for step, following in pairwise(steps) if step.opname in _LOADS and step.argval == name]
    assigned = {step.argval for step in steps if step.opname in _OF_ATTRIBUTES}
    # `counter.calls += 1` copies the object before it takes the attribute.
    uses = [use for use in uses if use.opname not in _OF_ATTRIBUTES and not (use.opname == "COPY" and assigned)]
    if any(use.opname != "LOAD_ATTR" for use in uses):
        return value
    try:
        read = {use.argval: getattr(value, use.argval) for use in uses}
    except Exception:  # a property may raise anything
        return value
    state = _state(steps, read, stores=_OF_ATTRIBUTES)
    return {name: item for name, item in read.items() if name not in state}
