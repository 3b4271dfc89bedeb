"""Listings differ between file systems."""

from datetime import UTC, datetime, timedelta

import fsspec
from fsspec.implementations.memory import MemoryFileSystem

from everdict_dagster.operations.evaluation.watch import Watch


class Dated(MemoryFileSystem):
    """It lists `mtime` as gcsfs does."""

    protocol = "dated"

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("dated://")

    def find(self, *args, **options):
        ages = {"/inbox/old.jsonl": timedelta(days=1), "/inbox/new.jsonl": timedelta(days=-1)}
        return {path: self.info(path) | {"mtime": datetime.now(UTC) - age} for path, age in ages.items()}


def test_a_listing_with_datetimes_gives_the_files_that_have_settled(folder):
    fsspec.register_implementation("dated", Dated, clobber=True)
    Dated().pipe(dict.fromkeys(["/inbox/old.jsonl", "/inbox/new.jsonl"], b'{"output": "a"}'))
    context = folder.suite(watch={"path": "dated:///inbox"}).open()._context
    found, _ = Watch(context, context.suite("s")).waiting(set())
    assert [arrival.evaluation.partition("-")[0] for arrival in found.values()] == ["old"]
