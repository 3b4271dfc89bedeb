"""Marks that spare reading an evaluation to learn that no score is missing.

A mark is an empty file beside the runs, named after the very files in which every run was seen to have its scores.
Files never change, so a mark holds for good, and it no longer matches once a file comes or goes.
"""

import io
from collections.abc import Iterable

from everdict_dagster.records.base.json import fingerprint
from everdict_dagster.store.results import Key, Results

_START = "judged-"


def _name(paths: Iterable[str]) -> str:
    return _START + fingerprint("\n".join(sorted(set(paths))).encode())


def mark(runs: Results, key: Key, paths: Iterable[str]) -> None:
    if not runs.files.exists(path := runs.path(*key, _name(paths))):
        runs.files.create(path, io.BytesIO())


def is_marked(runs: Results, scores: Results, key: Key, digests: Iterable[str]) -> bool:
    """False says nothing: the scores may all be there."""
    marks = [name for name in runs.files.names(runs.path(*key)) if name.startswith(_START)]
    if not marks:
        return False
    folders = [scores.paths(*key, digest) for digest in digests]
    return all(folders) and _name([*runs.paths(*key), *(path for paths in folders for path in paths)]) in marks
