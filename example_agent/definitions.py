from pathlib import Path

from everdict_dagster import build_definitions, load_project

defs = build_definitions(load_project(Path(__file__).parent.parent), standalone=True)
