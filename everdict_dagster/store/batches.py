"""What became of each batch that a suite's judges sent to a provider."""

import io
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from everdict_dagster.records.base.json import Json, dump, dump_bytes, load
from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.store.store import Store

RECEIPT = "batch-"
"""Starts the key of the exchange that a score carries if it came from a batch. Stored with the score and its cost,
it tells for sure which replies have been collected."""

_SCHEMA = pa.schema(
    [("commit", pa.int64()), ("created_at", pa.timestamp("us", "UTC")), ("token", pa.string()), ("facts", pa.string())]
)


class Item(NamedTuple):
    """One request, and the run that bears its cost."""

    key: str
    evaluation: str
    run_id: str
    usd: float | None
    tokens: int
    """This and `usd` are what was set aside of the budget."""


@dataclass
class Batch:
    token: str
    """Our own name for it, which it has before the provider gives it an id."""
    judge: str
    digest: str
    model: str
    """A digest of the endpoint, the model and its parameters."""
    requests: int
    worker: str
    backfill: str | None
    at: float
    evaluations: list[str] = field(default_factory=list)
    """Those that await it."""
    is_left: bool = False
    """For an orchestrator to collect."""
    clue: str = ""
    id: str | None = None
    error: str | None = None
    """How the request to create it failed, if it may exist all the same."""
    missed_at: float | None = None
    """When it was first looked for in vain."""
    failure: str | None = None
    """Why it will have no results."""
    is_closed: bool = False
    mean_tokens: list[int] | None = None
    """Read and written by one request."""

    @property
    def name(self) -> str:
        return self.id or self.token

    @property
    def was_never_made(self) -> bool:
        """Its process died before the request reached the provider."""
        return self.is_closed and not (self.id or self.failure)

    def is_of(self, judge: JudgeRef) -> bool:
        """Of any version of it."""
        return self.judge.partition("@")[0] == judge.id

    def receipt(self, key: str) -> str:
        return f"{RECEIPT}{self.token}:{key}"


class Batches:
    def __init__(self, store: Store, suite: str) -> None:
        folder = f"batches/{check_name('a suite', suite)}"
        self._store, self._suite = store, suite
        self._log, self._items = store.log(folder, _SCHEMA), f"{store.workspace}/{folder}/items"

    def all(self) -> list[Batch]:
        """Oldest first. Each row of the log sets some fields of one, or adds to its evaluations."""
        table, found = self._log.table(), dict[str, Json]()
        for token, text in zip(table["token"].to_pylist(), table["facts"].to_pylist(), strict=True):
            before, facts = found.get(token, {}), load(text)
            evaluations = dict.fromkeys([*before.get("evaluations", ()), *facts.get("evaluations", ())])
            found[token] = before | facts | {"evaluations": list(evaluations)}
        return [Batch(**facts) for facts in found.values()]

    def open(self) -> list[Batch]:
        return [batch for batch in self.all() if not batch.is_closed]

    def get(self, token: str) -> Batch:
        return next(batch for batch in self.all() if batch.token == token)

    def intend(self, batch: Batch, items: Sequence[Item]) -> None:
        """Before the provider is asked to create it."""
        content = dump_bytes([list(item) for item in items])
        self._store.files.create(f"{self._items}/{batch.token}.json", io.BytesIO(content))
        self.note(batch, **vars(batch))

    def note(self, batch: Batch, /, **facts: Json) -> None:
        self._log.append({"token": batch.token, "facts": dump(facts)})
        vars(batch).update(facts)

    def note_awaiting(self, token: str, evaluations: Collection[str]) -> None:
        batch = self.get(token)
        if new := [name for name in evaluations if name not in batch.evaluations]:
            self.note(batch, evaluations=new)

    def leave(self, token: str, evaluations: Collection[str]) -> None:
        self.note_awaiting(token, evaluations)
        if not (batch := self.get(token)).is_left:
            self.note(batch, is_left=True)

    def note_missed(self, batch: Batch) -> float:
        """For how many seconds it has been looked for in vain."""
        if batch.missed_at is None:
            self.note(batch, missed_at=time.time())
        return time.time() - (batch.missed_at or 0)

    def items(self, batch: Batch) -> list[Item]:
        """None of one that has been closed."""
        try:
            with self._store.files.open(f"{self._items}/{batch.token}.json") as file:
                return [Item(*fields) for fields in load(file.read())]
        except FileNotFoundError:
            if self.get(batch.token).is_closed:
                return []
            raise

    def close(self, batch: Batch, mean_tokens: list[int] | None = None) -> None:
        self.note(batch, is_closed=True, mean_tokens=mean_tokens)
        self._store.files.remove([f"{self._items}/{batch.token}.json"])

    def receipts(self, evaluations: Collection[str]) -> dict[str, str]:
        """Each with what came of its reply."""
        return self._store.queries.exchanges(self._suite, evaluations, RECEIPT)
