"""YAML and JSON documents, with values as they were typed and the line of each."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import yaml
from pydantic import TypeAdapter, ValidationError
from yaml.composer import Composer

from everdict_dagster.importers.text import parse_json, read_text
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Decimal, first_problem

MAX_YAML_VALUES = 5_000_000
MAX_YAML_DEPTH = 200


class _Loader(Composer, yaml.CSafeLoader):
    """YAML 1.1 would turn `007`, `no`, `1:30` and `2025-01-02` into other things. Only JSON's literals are typed.

    libyaml parses, since PyYAML's own parser refuses `{rubric: Is it good?}`. Python composes, since C would crash
    on deep nesting.
    """

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    yaml_implicit_resolvers: ClassVar[dict[Json, Json]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Json, Json]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|",
    "bool": r"true|false|True|False",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})\\Z"), None)
_Loader.add_constructor("tag:yaml.org,2002:float", lambda _, node: Decimal(node.value))


@dataclass(frozen=True)
class Document:
    path: Path
    data: Json
    node: yaml.Node | None = None

    def place(self, steps: list[str | int]) -> str:
        """The file, and the line at which these keys and indexes lead."""
        node, line = self.node, None
        for step in steps:
            if isinstance(node, yaml.MappingNode):
                key, node = next((pair for pair in node.value if pair[0].value == step), (None, None))
                line = key.start_mark.line if key else line
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
        return str(self.path) if line is None else f"{self.path}, line {line + 1}"

    def validate[T](self, adapter: TypeAdapter[T], data: Json, at: list[str | int], *, lenient: bool = False) -> T:
        """`data` is the part of the document that `at` leads to."""
        try:
            return adapter.validate_python(data, context={"lenient": self.place(at)} if lenient else None)
        except ValidationError as cause:
            steps, message = first_problem(cause, data)
            raise InputError(f"{self.place([*at, *steps])}: {message}") from None  # the cause quotes the input


def read_document(path: Path) -> Document:
    text = read_text(path)
    if ".json" in (suffix.lower() for suffix in path.suffixes[-2:]):
        return Document(path, parse_json(text, str(path)))
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is not None and _size(node, {}, 0) > MAX_YAML_VALUES:
            raise InputError(f"{path}: with its aliases expanded it has more than {MAX_YAML_VALUES:,} values.")
        return Document(path, node and loader.construct_document(node), node)
    except yaml.MarkedYAMLError as cause:
        line = f", line {cause.problem_mark.line + 1}" if cause.problem_mark else ""
        raise InputError(f"{path}{line}: cannot read this YAML: {cause.problem}.") from cause
    except (yaml.YAMLError, ValueError) as cause:
        raise InputError(f"{path}: cannot read this YAML: {cause}.") from cause
    except RecursionError as cause:
        raise InputError(f"{path}: nested deeper than the limit of {MAX_YAML_DEPTH} levels.") from cause


def _size(node: yaml.Node, sizes: dict[int, int], depth: int) -> int:
    if depth > MAX_YAML_DEPTH:
        raise RecursionError
    if isinstance(node, yaml.ScalarNode):
        return 1
    if id(node) not in sizes:
        children = [pair[1] for pair in node.value] if isinstance(node, yaml.MappingNode) else node.value
        sizes[id(node)] = 1 + sum(_size(child, sizes, depth + 1) for child in children)
    return sizes[id(node)]
