import json

import pytest

from tests.support.samples import MATCH, code_judge, model_judge, outputs


def files_in_store(folder):
    return sorted((folder.path / ".everdict").rglob("*"))


def test_preview_is_the_exact_prompt_and_costs_nothing(folder, provider):
    folder.suite().imported(outputs(3))
    folder.suite(model_judge(), model_judge(id="picky", requires=[{"kind": "tool_call", "name": "book"}]))
    before = files_in_store(folder)
    preview = folder.json("judge", "preview", "q", "--case", "c2")
    assert (preview["evidence"]["final_answer"], preview["evidence"]["diff"], preview["unmet"]) == (8, 0, [])
    assert "Unmet, so it would be skipped: tool_call book" in folder.cli("judge", "preview", "picky").out
    assert not provider.calls

    assert folder.json("judge", "try", "q", "--case", "c2")["scores"][0]["passed"]
    assert provider.calls[0].text == f"{preview['system']}\n{preview['prompt']}"
    assert files_in_store(folder) == before


@pytest.mark.slow
def test_a_bare_script_is_tried_with_its_stderr_live(folder):
    folder.configure(runtime="local").suite().imported(outputs(1))
    go = folder.path / "go"
    folder.write(
        "draft.py",
        f"""
        import json, os, sys, time
        print("thinking", file=sys.stderr)
        while not os.path.exists({str(go)!r}): time.sleep(0.01)
        print(json.dumps({{"metric": "judge", "value": 1, "detail": json.load(open(sys.argv[1]))}}))
        """,
    )
    process = folder.start("judge", "try", "draft.py", "--json")
    assert process.stderr.readline() == "thinking\n"
    go.touch()
    [score] = json.loads(process.communicate()[0])["scores"]
    assert json.loads(score["detail"]) == folder.json("judge", "preview", "draft.py")["context"]
    assert folder.json("judge", "list") == []


def test_validate_names_conflicts_missing_parts_and_bad_code(folder, provider):
    folder.suite(MATCH).imported(outputs(1))
    folder.suite(
        MATCH | {"config": {}}, model_judge(rubric={"id": "gone"}), code_judge("def (", id="c"), model_judge(id="fine")
    )
    told = {result["reference"]: " ".join(result["problems"]) for result in folder.json("judge", "validate", status=2)}
    assert "already registered" in told["match@1.0.0"]
    assert "no rubric 'gone'" in told["q@1.0.0"]
    assert "does not parse" in told["c@1.0.0"]
    assert told["fine@1.0.0"] == ""
    assert folder.json("judge", "show", "c")["code"] == "def ("
    assert [judge["id"] for judge in folder.json("judge", "list") if judge["registered"]] == ["match"]
