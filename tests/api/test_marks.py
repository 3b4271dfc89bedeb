import pytest

from everdict_dagster.store.queries import Queries
from tests.support.samples import MATCH, builtin

ROWS = [{"task": f"t{n}", "output": "a", "expected": "a"} for n in range(3)]


def missing(folder, **options):
    return folder.open().rejudge("s", dry_run=True, **options).missing


@pytest.mark.slow
def test_a_whole_evaluation_is_not_read_again_until_its_files_or_judges_change(folder, monkeypatch):
    folder.suite(MATCH).imported(ROWS)
    with monkeypatch.context() as patched:
        patched.delattr(Queries, "read")
        assert missing(folder) == 0

    folder.suite(MATCH, builtin("regex", pattern="a"))
    assert missing(folder) == 3
    folder.open().rejudge("s")
    assert missing(folder) == 0

    store = folder.path / ".everdict/default"
    for file in next((store / "scores/s/e").iterdir()).iterdir():
        file.unlink()
    assert missing(folder) == 3
    folder.open().rejudge("s")

    for mark in (store / "runs/s/e").glob("judged-*"):
        mark.unlink()
    assert missing(folder) == 0
