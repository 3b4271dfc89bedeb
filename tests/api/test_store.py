import shutil

import pytest

from everdict_dagster.records.base.errors import ConflictError, StoreError
from tests.support.samples import ECHO, MATCH, builtin, numbered_cases


def test_a_newer_format_is_refused_by_name(folder):
    folder.suite().write(".everdict/format.json", '{"format": 99}')
    with pytest.raises(StoreError, match="has format 99"):
        folder.open()


def test_a_changed_version_is_a_conflict_that_names_the_change(folder):
    rows = [{"output": "a", "expected": "a"}]
    folder.suite(MATCH).imported(rows)
    with pytest.raises(ConflictError, match=r"match@1\.0\.0.*`config` was .*exact.* and is now .*numeric"):
        folder.suite(builtin("answer-match", "match", mode="numeric")).imported(rows, "other")
    assert [listing.evaluation for listing in folder.open().evaluations()] == ["e"]


def test_a_version_that_left_the_project_file_is_found_in_the_store(folder):
    rows = [{"output": "a b", "expected": "a"}]
    folder.suite(MATCH).imported(rows)
    folder.configure(judges=[], suites=[{"id": "s", "judges": ["match@1.0.0"]}])
    assert folder.imported(rows, "other").verdict.failed == 1


def test_a_root_with_odd_characters_works(folder):
    folder.configure(store="it's [a] *store*/trial=7").suite(MATCH).imported([{"output": "a", "expected": "a"}])
    assert folder.rows("SELECT trial, passed FROM scores") == [(0, True)]


def test_a_damaged_file_is_named(folder):
    folder.suite(MATCH).imported([{"output": "a", "expected": "a"}])
    [file] = (folder.path / ".everdict/default/scores").rglob("*.parquet")
    file.write_bytes(file.read_bytes()[:100])
    assert file.name in folder.cli("sql", "FROM scores", status=2).err


@pytest.mark.slow
def test_every_view_can_be_read_when_the_store_is_empty_and_when_not(folder):
    folder.agent(ECHO, numbered_cases(2)).suite(MATCH)
    views = [name for (name,) in folder.rows("SHOW TABLES")]
    assert [folder.rows(f"FROM {view}") for view in views] == [[]] * len(views)
    assert not folder.has_store
    folder.open().evaluate("s", name="e")
    assert folder.rows("SELECT seq, kind, role, text FROM events WHERE case_id = 'c1' ORDER BY seq") == [
        (0, "message", "user", "1"),
        (1, "message", "assistant", "1"),
    ]
    assert folder.rows(
        "SELECT task, answer, passed FROM cases JOIN runs USING (case_id) JOIN verdicts USING (run_id) ORDER BY 1"
    ) == [("0", "0", True), ("1", "1", True)]
    assert folder.rows("SELECT harness_id, pass_rate FROM evaluations JOIN scorecards USING (evaluation)") == [
        ("agent", 1.0)
    ]


@pytest.mark.slow
def test_a_large_tool_result_costs_no_run(folder):
    source = """
        from everdict_dagster import record_tool_call
        def answer(case):
            record_tool_call("read", {}, "é" * (600_000 if case.id == "c7" else 1))
            return case.task
    """
    assert folder.agent(source, numbered_cases(40)).suite(MATCH).open().evaluate("s").verdict.passed == 40
    assert folder.rows("SELECT max(length(text)), count(DISTINCT run_id) FROM events") == [(600_000, 40)]


@pytest.mark.slow
def test_a_record_at_the_documented_limit_is_stored_and_judged(folder):
    size = (64 << 20) - 100
    card = folder.suite(builtin("regex", pattern="^x")).imported([{"output": "x" * size}, {"output": "y"}])
    assert (card.verdict.passed, card.verdict.failed) == (1, 1)
    assert folder.rows("SELECT max(length(answer)) FROM runs") == [(size,)]


@pytest.mark.parametrize("imports_since", [0, 1, 3])
def test_a_project_refuses_a_store_that_was_replaced_under_it(folder, imports_since):
    rows = folder.write("rows.jsonl", [{"output": "a", "expected": "a"}])
    project = folder.suite(MATCH).open()
    for name in "ab":
        project.import_runs("s", rows, name=name)
    shutil.rmtree(folder.path / ".everdict")
    for name in "abc"[:imports_since]:
        folder.open().import_runs("s", folder.write("bad.jsonl", [{"output": "b", "expected": "a"}]), name=name)
    for use in (lambda: project.scorecard("s", "a"), lambda: project.import_runs("s", rows, name="z")):
        with pytest.raises(StoreError, match="was deleted or replaced"):
            use()
    assert folder.open().import_runs("s", rows, name="z").verdict.passed == 1


def test_a_project_goes_on_with_a_whole_copy_of_its_store_and_without_its_work(folder):
    rows, store = folder.write("rows.jsonl", [{"output": "a", "expected": "a"}]), folder.path / ".everdict"
    project = folder.suite(MATCH).open()
    project.import_runs("s", rows, name="a")
    shutil.copytree(store.rename(folder.path / "aside"), store, copy_function=shutil.copy)
    shutil.rmtree(store / "default/work")
    for name, user in zip("bcd", (project, folder.open(), project), strict=True):
        assert user.import_runs("s", rows, name=name).verdict.passed == 1
