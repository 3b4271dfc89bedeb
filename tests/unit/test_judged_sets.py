from everdict_dagster.judgments import score_output


def test_kindgis_check_values():
    def turn(answer, ids):
        return {"appended": [{"role": "agent", "content": answer}], "output": [{"id": name} for name in ids]}

    labels = [
        {"key": "answer", "pointer": "/appended/0/content", "yesWeight": 1, "totalWeight": 1},
        {"key": "m1", "rank": 0, "yesWeight": 2, "totalWeight": 2},
        {"key": "m2", "rank": 1, "yesWeight": 0, "totalWeight": 1},
    ]
    score = score_output(
        turn("a", ["m2", "m1", "m9"]), judged=labels, judged_output=turn("a", ["m1", "m2"]), agent_turn=True, k=1
    )
    assert score.to_json()["score"] == {
        "yesWeight": 3,
        "totalWeight": 4,
        "items": 4,
        "judgedItems": 3,
        "topK": {"yesWeight": 0, "totalWeight": 1},
    }
    assert score_output(list(range(101)), judged=[]).left_out == ["The list at '' has 101 elements; `maxList` is 100."]
