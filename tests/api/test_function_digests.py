"""What makes a function another judge, and what does not."""

import functools
import re
import sys
from types import SimpleNamespace

import pytest

from everdict_dagster import EverdictError
from everdict_dagster.judges.function_sources import with_source_digest
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec
from tests.support.function_judges import imported, project_with


def test_an_edit_is_another_judge_and_is_loaded_only_to_be_used(folder):
    folder.write("fn_rules.py", "MOST = 9")
    for name in ("fn_one", "fn_two"):
        folder.write(f"{name}.py", "from fn_rules import MOST\ndef short(output): return len(output) <= MOST")
    functions = {"one": "fn_one:short", "two": "fn_two:short"}
    project = project_with(folder, functions)
    project.judges.all(), project.judges.get("one"), project.suites()
    assert "fn_one" not in sys.modules
    pinned = project_with(folder, {"pinned": {"entrypoint": "fn_one:short", "version": "1"}})
    assert imported(folder, pinned, "pinned").verdict.passed == 2
    first = imported(folder, project, "first")
    folder.write("fn_rules.py", "MOST = 1")
    second = imported(folder, project, "second")
    assert [[one.mean for one in card.metrics if "judge" in one.metric] for card in (first, second)] == [[1, 1], [0, 0]]
    with pytest.raises(EverdictError, match="already registered"):
        imported(folder, pinned, "again")
    assert "no longer" in project.judges.validate("pinned@1").problems[0]


def test_a_callables_digest_has_its_closure_and_not_its_state(tmp_path):
    def digest(function):
        return with_source_digest(PythonJudgeSpec(id="j", kind="python", entrypoint=function), tmp_path).source_digest

    def make(most=1, pattern="a", word="x"):
        seen, counts, total, search = [], {"calls": 0}, 0, re.compile(pattern).search
        settings = SimpleNamespace(word=word, calls=0)

        @functools.cache
        def limit():
            return most

        def judge(output):
            nonlocal total
            total += 1
            counts["calls"] += 1
            settings.calls += 1
            seen.append(output)
            return len(output) < limit() and search(output) and settings.word in output

        return judge

    class Counting:
        def __init__(self, most):
            self.most, self.calls = most, 0

        def __call__(self, output):
            self.calls += 1
            return len(output) < self.most

    functions = [make(), make(most=2), make(pattern="b"), make(word="y"), Counting(1), Counting(2)]
    functions += [functools.partial(Counting(1), output=text) for text in "ab"]
    before = list(map(digest, functions))
    for function in functions[:6]:
        function("text")
    assert list(map(digest, functions)) == before
    assert len({*before, digest(make())}) == len(functions)


OPENING = "import abc, collections, contextvars, dataclasses, functools, operator, pydantic, typing\n"
SETTINGS = {
    "a field's type": "class Used(pydantic.BaseModel):\n a: typing.Literal['WORD']",
    "a field's rule": "class Used(pydantic.BaseModel):\n a: str = pydantic.Field(pattern='WORD')",
    "a field's default": "class Used(pydantic.BaseModel):\n a: str = 'WORD'",
    "an annotation": "class Used(typing.TypedDict):\n a: typing.Literal['WORD']",
    "an adapter": "Used = pydantic.TypeAdapter(list[typing.Literal['WORD']])",
    "an alias": "type Used = typing.Literal['WORD'] | None",
    "a special method": "class Used:\n def __contains__(self, text): return text == 'WORD'",
    "a dataclass": "@dataclasses.dataclass\nclass Used:\n def __post_init__(self): self.a = 'WORD'",
    "a generic's attribute": "class Kind[T](abc.ABC): pass\nUsed = Kind()\nUsed.a = 'WORD'",
    "a function's attribute": "def Used(): pass\nUsed.a = 'WORD'",
    "a dispatch": "Used = functools.singledispatch(lambda a: 1)\nUsed.register(str, lambda a: 'WORD')",
    "a library's closure": "import autoevals\nUsed = autoevals.ExactMatch.partial(expected='WORD')()",
    "an object in C": "Used = operator.itemgetter('WORD')",
    "a template": "Used = t'{\"WORD\"}'",
    "a view": "Used = {'WORD': 1}.keys()",
    "a factory": "Used = collections.defaultdict(lambda: 'WORD')",
    "a context variable": "Used = contextvars.ContextVar('used', default='WORD')",
    "a field named like a secret": "class M(pydantic.BaseModel):\n stop_token: str\nUsed = M(stop_token='WORD')",
    "the same, under a library's class": (
        "class M(pydantic.RootModel[int]):\n _secret: str\nUsed = M(1)\nUsed._secret = 'WORD'"
    ),
    "a private attribute": "class M(pydantic.BaseModel):\n _a: str = ''\nUsed = M()\nUsed._a = 'WORD'",
    "a private default": "class Used(pydantic.BaseModel):\n _a: str = 'WORD'",
    "an extra field": "class M(pydantic.BaseModel, extra='allow'): pass\nUsed = M(a='WORD')",
    "a hidden slot": "class M:\n __slots__ = 'a', '__b'\nUsed = M()\nUsed.a, Used._M__b = 1, 'WORD'",
    "a tuple's method": "class M(typing.NamedTuple):\n a: int\n def word(self): return 'WORD'\nUsed = M(1)",
    "a dict's attribute": "class M(dict): pass\nUsed = M()\nUsed.a = 'WORD'",
    "a member's method": "import enum\nclass M(enum.Enum):\n A = 1\n def word(self): return 'WORD'\nUsed = M.A",
    "an index": "import pandas\nUsed = pandas.Series([1], index=['WORD'])",
    "a repeated index": "import pandas\nUsed = pandas.DataFrame({'a': ['WORD', '']}, index=[0, 0])",
    "beside a counter": "a = {'w': 'WORD', 'n': 0}\ndef Used():\n a['n'] += 1\n return a.get('w')",
}


@pytest.mark.parametrize("source", SETTINGS.values(), ids=SETTINGS)
def test_a_setting_counts_wherever_it_is_kept(tmp_path, source):
    def digest(word):
        cell = {"__name__": "__main__"}
        exec(f"{OPENING}{source.replace('WORD', word)}\ndef judge(output): return output is Used", cell)
        spec = PythonJudgeSpec(id="j", kind="python", entrypoint=cell["judge"])
        return with_source_digest(spec, tmp_path).source_digest

    assert digest("yes") == digest("yes") != digest("no")


def passes(folder, project, name):
    return imported(folder, project, name).verdict.passed


@pytest.mark.parametrize("on_path", [True, False])
def test_an_edit_to_the_teams_package_elsewhere_is_another_judge(folder, monkeypatch, on_path):
    package = f"team_{on_path}"
    source = folder.path / "src"
    opening = "" if on_path else f"import sys; sys.path.append({str(source)!r})\n"
    folder.write(f"uses_{on_path}.py", f"{opening}from {package}.rules import ok\n")
    folder.write(f"src/{package}/__init__.py", "")
    monkeypatch.setattr(sys, "path", [*sys.path, str(source)] if on_path else list(sys.path))
    for verdict, passed in (("True", 2), ("False", 0)):
        folder.write(f"src/{package}/rules.py", f"def ok(output): return {verdict}\n")
        assert passes(folder, project_with(folder, {"j": f"uses_{on_path}:ok"}), verdict) == passed


def test_a_file_that_is_read_at_import_is_read_again(folder):
    folder.write("worded.py", f"W = open({str(folder.path / 'w.txt')!r}).read()\ndef has(output): return W in output\n")
    for word, passed in (("Paris", 1), ("zebra", 0)):
        folder.write("w.txt", word)
        project = project_with(folder, {"j": {"entrypoint": "worded:has", "files": ["w.txt"]}})
        assert passes(folder, project, word) == passed


def test_a_setting_under_a_number_counts(folder):
    settings = {}

    def has(output):
        settings[0] = output
        return settings[1] in output

    for word, passed in (("Paris", 1), ("zebra", 0)):
        settings[1] = word
        assert passes(folder, project_with(folder, {"j": has}), word) == passed


def test_a_setting_counts_though_the_code_touches_it(folder):
    class Has:
        def __init__(self, word):
            self.word = word

        def __call__(self, output):
            self.word = self.word.strip()
            return self.word in output

    settings = {}

    def has(output):
        settings["calls"] = 1
        return settings["word"] in output

    for word, passed in (("Paris", 1), ("zebra", 0)):
        settings["word"] = word
        assert passes(folder, project_with(folder, {"j": Has(word)}), f"class-{word}") == passed
        assert passes(folder, project_with(folder, {"j": has}), f"dict-{word}") == passed
