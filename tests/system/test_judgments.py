import pytest

from tests.support.judgments import import_runs_to_judge


@pytest.fixture
def judgments(folder):
    return import_runs_to_judge(folder)


@pytest.mark.slow
def test_eight_processes_on_one_item_leave_one_live_judgment_and_a_whole_history(folder, judgments):
    processes = [folder.start("judgments", "record", "s", "e", "c0", "Yes", "--reason", n) for n in range(8)]
    assert [process.communicate() and process.returncode for process in processes] == [0] * 8
    history = judgments.all(history=True)
    assert sorted(one.reason for one in history) == list("01234567")
    assert [one.superseded_by for one in history] == [None, *(one.id for one in history[:-1])]
    assert len(folder.json("judgments", "list")["data"]) == 1
