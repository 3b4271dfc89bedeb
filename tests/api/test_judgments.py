import csv
import os
import pwd

import pytest

from everdict_dagster.records.base.errors import ConflictError, InputError
from tests.support.judgments import RUN, import_runs_to_judge
from tests.support.samples import MATCH


@pytest.fixture
def judgments(folder):
    return import_runs_to_judge(folder)


def test_a_judgment_supersedes_only_its_authors_own_and_history_stays(folder, judgments):
    first = judgments.record(**RUN, verdict="yes")
    judgments.record(**RUN, verdict="yes", participant_id="ann")
    second = judgments.record(run_id=first.run_id, verdict="no", reason="wrong")
    assert second.asserted_by.id == pwd.getpwuid(os.getuid()).pw_name
    assert [(one.verdict, one.participant_id) for one in judgments.all()] == [("no", None), ("yes", "ann")]
    assert (judgments.get(first.id).superseded_by, judgments.get(first.id).run.output) == (second.id, "answer 0")
    assert (judgments.remove(second.id), judgments.remove(second.id)) == (True, False)
    assert [one.participant_id for one in judgments.all()] == ["ann"]
    assert folder.rows("SELECT verdict, live, superseded_by FROM judgment_history ORDER BY created_at") == [
        ("yes", False, second.id),
        ("yes", True, None),
        ("no", False, None),
    ]
    with pytest.raises(InputError, match="Unknown key 'assertedBy'"):
        judgments.record(**RUN, verdict="yes", assertedBy="boss")


def test_an_item_past_the_limits_says_so(folder, judgments):
    with pytest.raises(InputError, match="has 2 elements; `maxList` is 1"):
        folder.suite(MATCH, items={"maxList": 1}).open().judgments.record(
            **RUN | {"case_id": "list"}, item={"key": "/hits/1"}, verdict="no"
        )


def test_classes_have_scopes_weights_and_retire(folder, judgments):
    judgments.create_class("expert", 2)
    narrow = judgments.create_class("expert", 5, suite="s")
    judgments.create_class("other", 1, suite="s", harness_id="elsewhere")
    with pytest.raises(ConflictError):
        judgments.create_class("Expert", 1)
    assert judgments.record(**RUN, verdict="yes", judge_class_id="expert").judge_class_id == narrow.id
    judgments.record(**RUN, verdict="no", participant_id="p")
    judgments.update_class(narrow.id, weight=3)
    judgments.retire_class(narrow.id)
    assert folder.rows("SELECT yes, no, yes_weight, total_weight FROM judged_items") == [(1, 1, 3, 4)]
    for unusable in (narrow.id, "other"):
        with pytest.raises(InputError, match="No live class"):
            judgments.record(**RUN, verdict="no", judge_class_id=unusable)


@pytest.mark.slow
def test_three_experts_sheets_stay_three_opinions(folder, judgments):
    folder.cli("judgments", "export", "s", "sheet.csv", *(f"--reviewer={name}" for name in ("ann", "bo", "cy")))
    assert "already there" in folder.cli("judgments", "export", "s", "sheet-ann.csv", status=2).err
    for name, verdict in (("ann", "Yes"), ("bo", "n"), ("cy", "TRUE")):
        with (folder.path / f"sheet-{name}.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        assert (rows[-1]["task"], rows[-1]["case_id"]) == ("'=2+2", "'-1")
        with (folder.path / f"{name}.csv").open("w") as file:
            writer = csv.DictWriter(file, rows[0], delimiter=";")
            writer.writeheader()
            writer.writerows([rows[0], {}, *(row | {"verdict": verdict} for row in rows[1:])])
        assert (
            "Added 5 judgments; 0 already there; 0 superseded; 1 row with no verdict"
            in folder.cli("judgments", "import", "s", f"{name}.csv").out
        )
    assert folder.json("judgments", "import", "s", "cy.csv")["added"] == 0
    assert folder.rows("SELECT yes, no FROM judged_items WHERE case_id = '-1'") == [(2, 1)]
    changed = folder.write("changed.csv", "evaluation,case_id,verdict,participant\ne,c1,0,cy\n")
    assert [
        (one["caseId"], one["verdict"]) for one in folder.json("judgments", "import", "s", changed)["superseded"]
    ] == [("c1", "yes")]


@pytest.mark.parametrize(
    ("row", "told"),
    [
        ("e,c1,maybe", "must be yes or no, not 'maybe'"),
        ("e,c9,yes", "no case in 'e' named 'c9'"),
        ("f,c1,yes", "no evaluation"),
        (",c1,yes", "`evaluation` is empty"),
        ("e,c0,no", "contradicts .*line 2"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(folder, judgments, row, told):
    with pytest.raises(InputError, match=f"line 3: .*{told}"):
        judgments.import_sheet("s", folder.write("sheet.csv", f"evaluation,case_id,verdict\ne,c0,yes\n{row}\n"))
    assert judgments.all(history=True) == []


@pytest.mark.parametrize(
    ("item", "key", "pointer"),
    [
        (None, "output", ""),
        ({"key": "7"}, "7", "/hits/0"),
        ({"key": "/hits/1"}, "/hits/1", "/hits/1"),
        ({"key": "theirs", "pointer": "/ads/0"}, "/ads#7", "/ads/0"),
        ({"key": "title", "pointer": "/hits/0/title"}, "title", "/hits/0/title"),
    ],
)
def test_items_get_their_pointer_and_a_key_of_their_own(judgments, item, key, pointer):
    made = judgments.record(**RUN | {"case_id": "list"}, item=item, verdict="yes").item
    assert (made.key, made.pointer) == (key, pointer)


@pytest.mark.parametrize("pointer", ["/hits/00", "/hits/-", "/hits/-1", "hits", "/hits/1/0", "/none"])
def test_a_pointer_must_resolve_strictly(judgments, pointer):
    with pytest.raises(InputError, match="leads to nothing"):
        judgments.record(**RUN | {"case_id": "list"}, item={"key": "k", "pointer": pointer}, verdict="yes")


def test_pages_do_not_shift_when_more_is_recorded(judgments):
    for n in range(7):
        judgments.record(**RUN, verdict="yes", participant_id=str(n))
    first = judgments.page(limit=4)
    judgments.record(**RUN, verdict="no")
    rest = judgments.page(limit=4, cursor=first.next_cursor)
    assert ("".join(one.participant_id for one in first.data + rest.data), rest.has_more) == ("6543210", False)
    assert len(judgments.page(verdict="no").data) == 1
