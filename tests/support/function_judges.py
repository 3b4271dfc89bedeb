"""A project whose judges are functions."""

from everdict_dagster import Project

ROWS = [
    {"id": "a", "task": "Capital of France?", "output": "Paris", "expected": "Paris", "Source Page": 7},
    {"id": "b", "task": "Capital of Peru?", "output": "Quito", "expected": "Lima"},
]


def project_with(folder, functions, suite=(), **config):
    specs = {name: one if isinstance(one, dict) else {"entrypoint": one} for name, one in functions.items()}
    judges = [{"id": name, "kind": "python", **spec} for name, spec in specs.items()]
    suites = [{"id": "s", "judges": list(specs), **dict(suite)}]
    return Project({"judges": judges, "suites": suites, **config}, folder=folder.path)


def imported(folder, project, name="e", rows=ROWS):
    return project.import_runs("s", folder.write("rows.jsonl", rows), name=name)
