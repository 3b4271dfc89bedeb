"""GSM8K, and a code judge for it."""

LAST_ANSWER = """
    import json, re, sys
    def final(text):
        return [line.replace(",", "").strip() for line in re.findall(r"A: (.*)", text)][-1:]
    context = json.load(open(sys.argv[1]))
    correct = final(context["trace"][-1]["text"]) == final(context["case"]["expected"])
    print(json.dumps({"graderId": "q", "metric": "judge", "value": int(correct), "pass": correct}))
"""


def import_gsm8k(folder, data, system):
    maps = ["task=question", "expected=ground_truth", f"output=/{system}/solution"]
    file = data / "gsm8k/example_model_solutions.jsonl"
    return folder.json("import", "s", file, "--name", system, *(f"--map={pair}" for pair in maps))


TAU = {
    "caseId": "task_id",
    "trial": "trial",
    "task": "/info/task/instruction",
    "messages": "traj",
    "score.reward": "reward",
}
