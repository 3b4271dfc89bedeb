"""A callable's code and the values that it uses, as JSON for a digest."""

import dis
import enum
import functools
import inspect
import os
import pickle
import re
import sys
import sysconfig
from annotationlib import Format, ForwardRef, get_annotations
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, MappingView
from contextlib import suppress
from contextvars import ContextVar
from datetime import date, time, timedelta
from itertools import pairwise
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAliasType, cast, get_args, get_origin

from annotated_types import BaseMetadata
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from everdict_dagster.harnesses import sources
from everdict_dagster.judges.function_bytecode import LOADS, OF_ATTRIBUTES, changed_names, only_read, steps_of
from everdict_dagster.records.base.json import Json, dump, dump_bytes, fingerprint, is_frame

_NO_SETTING = re.compile(r"api_?key|secret|password|(^|_)token$|headers", re.IGNORECASE)
_LITERALS = (type(None), type(...), Number, str, bytes, slice, range, enum.Enum, PurePath, date, time, timedelta)
_ONLY_MARKS, _ONLY_DATA = ("abc", "typing", "collections.abc"), (SimpleNamespace, Namespace, BaseMetadata)
_STATELESS = (object, BaseModel, dict, list, tuple, set, frozenset, str, int, float)
_BOOKKEEPING = ("__", "_abc", "_value2member_map_")
_PRIVATE = "__private_attributes__"
_DEEPEST = 40


class Description:
    """All that a callable's results may depend on, as JSON that is the same in every process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._within: list[int] = []
        self._definitions: dict[object, Json] = {}

    def of(self, value: Any) -> Json:
        if isinstance(value, _LITERALS) and not _is_own(type(value)):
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
        if isinstance(value, TypeAliasType):
            return [self.of(value.__value__)]
        if origin := get_origin(value):
            return self.of([origin, get_args(value)])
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
        if (items := self._items(value)) is None:
            return [self.of(type(value)), self.of(_contents(value))]
        # The user's own kind of tuple, dict or text has code and attributes as well.
        return [items, self.of([type(value), _settings(value)])] if _is_own(type(value)) else items

    def _items(self, value: Any) -> Json:
        if isinstance(value, _LITERALS):
            return ascii(value)
        if isinstance(value, Mapping):
            items = [[self.of(key), self.of(item)] for key, item in list(value.items())]
            return [self.of(value.default_factory), items] if isinstance(value, defaultdict) else items
        if isinstance(value, list | tuple | deque | bytearray | MappingView):
            return [self.of(item) for item in cast("Iterable[object]", value)]
        if isinstance(value, set | frozenset):
            return sorted(dump(self.of(item)) for item in value)
        if isinstance(value, re.Pattern):
            return self.of([value.pattern, value.flags])
        if inspect.isbuiltin(value):  # such as a pattern's `search`
            return [value.__qualname__, self.of(value.__self__)]
        if is_frame(type(value)):  # or a Series
            return self.of([value.axes, value.to_numpy(dtype=object)])
        return self.of(value.tolist()) if hasattr(type(value), "tolist") else None

    def _function(self, function: FunctionType) -> Json:
        code, cells = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                cells[name] = cell.cell_contents
        if _is_not_the_users(code.co_filename):  # perhaps a decorator's wrapper round the user's own
            return [function.__module__, function.__qualname__, self.of(_held_by_library(code, cells))]
        steps = list(steps_of(code))
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: function.__globals__[name] for name in read & function.__globals__.keys()} | cells
        state = changed_names(steps, used)
        kept = {name: _as_read(steps, name, used[name]) for name in sorted(used.keys() - state)}
        kept |= {name: part for name in sorted(state & used.keys()) if (part := only_read(steps, name, used[name]))}
        imported = [self._files(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
        attributes = vars(function).keys() - changed_names(steps, vars(function), stores=OF_ATTRIBUTES)
        kept |= {f".{name}": vars(function)[name] for name in sorted(attributes)}
        return [self.of([code, function.__defaults__, function.__kwdefaults__, kept]), imported]

    def _class(self, kind: type) -> Json:
        if not _is_own(kind):  # a library may have made it on request, with settings in its methods' closures
            methods = [one for one in vars(kind).values() if type(one) is FunctionType]
            return [kind.__module__, kind.__qualname__, self.of([one for one in methods if _is_made_inside(one)])]
        changed = changed_names(_method_steps(kind, "__call__"), vars(kind), stores=OF_ATTRIBUTES)
        members = {
            name: member
            for name, member in vars(kind).items()
            if name not in changed and (_is_own_method(member) or not name.startswith(_BOOKKEEPING))
        }
        fields = vars(kind).get("__pydantic_fields__") or get_annotations(kind, format=Format.FORWARDREF)
        private = {name: [one.default, one.default_factory] for name, one in vars(kind).get(_PRIVATE, {}).items()}
        return [kind.__qualname__, self.of([kind.__bases__, members, fields, private])]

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


def _is_made_inside(function: FunctionType) -> bool:
    return "<locals>" in function.__code__.co_qualname and function.__closure__ is not None


def _is_own_method(member: object) -> bool:
    """A special method that it or a decorator wrote. Its annotations are read apart."""
    function = getattr(member, "__func__", member) if isinstance(member, staticmethod | classmethod) else member
    if isinstance(function, FunctionType):
        return function.__name__ != "__annotate__"
    return callable(function) and "__wrapped__" in _attributes(function)


def _held_by_library(code: CodeType, cells: dict[str, Any]) -> dict[str, Any]:
    """Of a closure: what may be the user's code or settings, and not the library's own objects or state."""
    state = changed_names(list(steps_of(code)), cells) if cells else set()
    held = {}
    for name, value in cells.items():
        if type(value) is dict and name not in state:
            held[name] = {key: item for key, item in value.items() if not _NO_SETTING.search(str(key))}
        elif (callable(value) or isinstance(value, (*_LITERALS, list, tuple))) and name not in state:
            held[name] = value
    return held


def _contents(value: object) -> object:
    if isinstance(value, FieldInfo):
        return value.asdict()
    if isinstance(value, ContextVar):
        with suppress(LookupError):
            return value.get()
    if isinstance(value, ForwardRef):
        return value.__forward_arg__
    if not (_attributes(value) or hasattr(value, "__dict__") or isinstance(value, Iterator)):
        with suppress(TypeError):  # of an object that is written in C, only what it would pickle can be read
            return value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)[:3]
    return _settings(value)


def _attributes(value: object) -> dict[str, Any]:
    members = (member for kind in type(value).__mro__ if "__slots__" in vars(kind) for member in vars(kind).items())
    slots = [name for name, member in members if type(member) is MemberDescriptorType and not name.startswith("__")]
    held = getattr(value, "__dict__", None)
    found = {name: getattr(value, name, None) for name in slots} | (dict(held) if isinstance(held, Mapping) else {})
    if isinstance(value, BaseModel):
        return found | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    return found


def _settings(value: object, method: str = "__call__") -> dict[str, Any]:
    """An object without its working state: for a library's, the attributes that its constructors name."""
    kind, attributes = type(value), _attributes(value)
    names = attributes.keys() - changed_names(_method_steps(kind, method), attributes, stores=OF_ATTRIBUTES)
    if _is_own(kind) and (code := getattr(kind.__init__, "__code__", None)):  # what it was given counts regardless
        given = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        names |= {name for name in attributes if name.lstrip("_") in given and isinstance(attributes[name], _LITERALS)}
    if not (isinstance(value, _ONLY_DATA) or all(map(_has_no_state_of_a_librarys, kind.__mro__))):
        own, theirs = _names_given(value)
        theirs = {name for name in theirs if not _NO_SETTING.search(name)}
        names = {name for name in names if not (own | theirs).isdisjoint({name, name.lstrip("_")})}
    return {name: attributes[name] for name in sorted(names)}


def _has_no_state_of_a_librarys(kind: type) -> bool:
    return _is_own(kind) or kind.__module__ in _ONLY_MARKS or kind in _STATELESS


def _names_given(value: object) -> tuple[set[str], set[str]]:
    """Those that the user's own classes declare or are made with, and those of a library's."""
    own: set[str] = set()
    theirs = {"extra_args", *getattr(type(value), "model_fields", ())}
    if isinstance(value, BaseModel):
        theirs.update(value.model_extra or ())
    for base in type(value).__mro__:
        code = getattr(inspect.unwrap(vars(base).get("__init__", object)), "__code__", None)
        arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
        if _is_own(base):
            own.update(arguments, code.co_names if code else (), get_annotations(base, format=Format.FORWARDREF))
        else:
            theirs.update(arguments)
    return own, theirs


def _method_steps(kind: type, name: str) -> list[dis.Instruction]:
    method = getattr(kind, name, None)
    is_own = isinstance(method, FunctionType) and not _is_not_the_users(method.__code__.co_filename)
    return list(steps_of(method.__code__)) if method and is_own else []


def _as_read(steps: list[dis.Instruction], name: str, value: object) -> object:
    """Of an object or module of the user's that the code only takes attributes from, the others do not count."""
    if isinstance(value, ModuleType):  # as it is loaded, which may be older than its file
        is_own = not _is_not_the_users(getattr(value, "__file__", None) or "<frozen")
    else:
        is_own = not isinstance(value, type) and (_is_own(type(value)) or type(value) is SimpleNamespace)
    if not is_own:
        return value
    uses = [following for step, following in pairwise(steps) if step.opname in LOADS and step.argval == name]
    assigned = {step.argval for step in steps if step.opname in OF_ATTRIBUTES}
    # `counter.calls += 1` copies the object before it takes the attribute.
    uses = [use for use in uses if use.opname not in OF_ATTRIBUTES and not (use.opname == "COPY" and assigned)]
    if any(use.opname != "LOAD_ATTR" for use in uses):
        return value
    try:
        read = {use.argval: getattr(value, use.argval) for use in uses}
    except Exception:  # a property may raise anything
        return value
    state = changed_names(steps, read, stores=OF_ATTRIBUTES)
    return {name: item for name, item in read.items() if name not in state}
