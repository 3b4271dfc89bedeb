"""Who is doing which of a suite's work, and what each has drawn from a budget. One log decides both."""

import io
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import pyarrow as pa

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.project import BudgetSpec
from everdict_dagster.store import owners
from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log
from everdict_dagster.store.parquet import Row

HEARTBEAT_SECONDS = 5
LAPSE_SECONDS = 30
_POLL_SECONDS = 0.2
_DRAWS_A_BUDGET = 50
"""A draw is at most this fraction of the limit, which bounds what a killed worker leaves unspent."""

_logger = logging.getLogger(__name__)
_working_here: set[str] = set()


@dataclass(frozen=True)
class Shard:
    number: int = 0
    of: int = 1

    def has(self, position: int, trial: int) -> bool:
        return (position + trial) % self.of == self.number


WHOLE = Shard()


def claim(what: str, shard: Shard = WHOLE) -> str:
    return f"{what} {shard.number}/{shard.of}"


def _overlap(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Two shards of the same work are apart only if it was split into as many both times."""
    shards = dict(one.split(" ") for one in ours)
    for what, other in (one.split(" ") for one in theirs):
        if what in shards and (shards[what] == other or shards[what].split("/")[1] != other.split("/")[1]):
            return True
    return False


class Work:
    def __init__(self, files: Files, log: Log, folder: str) -> None:
        self.files, self.log, self.heartbeats = files, log, f"{folder}/alive"

    def events(self) -> int:
        return int(self.log.table().num_rows)

    @contextmanager
    def claiming(self, claims: Sequence[str]) -> Iterator[Worker]:
        """Waits until no living worker holds any of them. All are taken at once, so none can wait in a circle."""
        worker, told = Worker(self), False
        _working_here.add(worker.id)
        try:
            while holder := self.log.commit(lambda table: self._take(table, worker.id, claims)):
                if not told:
                    _logger.info(f"Waiting for the process {holder}, which is doing the same work.")
                    told = True
                time.sleep(_POLL_SECONDS)
            with worker.alive():
                yield worker
        finally:
            _working_here.discard(worker.id)

    def _take(self, table: pa.Table, worker: str, claims: Sequence[str]) -> tuple[list[Row], str | None]:
        living, lapsed = self.workers(table)
        for other in living:
            if _overlap(claims, other["claims"]):
                return [], other["owner"]
        begin = {"event": "begin", "worker": worker, "owner": owners.this_process(), "at": time.time()}
        return [*({"event": "end", "worker": other["worker"]} for other in lapsed), begin | {"claims": claims}], None

    def workers(self, table: pa.Table) -> tuple[list[Row], list[Row]]:
        """Of those that have not ended, the living and the lapsed."""
        living: list[Row] = []
        lapsed: list[Row] = []
        for row in _rows_at(table, list(_unended(table).values())):
            (living if self._is_alive(row) else lapsed).append(row)
        return living, lapsed

    def _is_alive(self, begun: Row) -> bool:
        if begun["owner"] == owners.this_process():
            return begun["worker"] in _working_here
        if owners.is_gone(begun["owner"]):
            return False
        beats = (name.partition("-") for name in self.files.names(self.heartbeats))
        last = max([begun["at"], *(float(at) for worker, _, at in beats if worker == begun["worker"])])
        return bool(time.time() - last < LAPSE_SECONDS)


class Worker:
    def __init__(self, work: Work) -> None:
        self._work, self.id = work, new_id()
        self._accounts: list[Account] = []

    @contextmanager
    def alive(self) -> Iterator[None]:
        ended = threading.Event()
        heart = threading.Thread(target=self._beat, args=(ended,), daemon=True)
        heart.start()
        try:
            yield
        finally:
            ended.set()
            heart.join()
            rows = [account.closing() for account in self._accounts if account.is_open]
            with suppress(StoreError):  # then the claims lapse
                self._work.log.commit(lambda _: ([*rows, {"event": "end", "worker": self.id}], None))

    def _beat(self, ended: threading.Event) -> None:
        """In files that replace one another, since a log keeps its rows for ever."""
        files, paths = self._work.files, []
        while not ended.wait(HEARTBEAT_SECONDS):
            paths.append(f"{self._work.heartbeats}/{self.id}-{time.time():.0f}")
            with suppress(StoreError):
                files.create(paths[-1], io.BytesIO())
                files.remove(paths[:-2])  # a listing could miss both a new file and the one that it replaces
                del paths[:-2]
        with suppress(StoreError):
            files.remove(paths)

    def has_lapsed(self) -> bool:
        """Whether another took this one for dead, as when its machine slept."""
        return self.id not in _unended(self._work.log.table())

    def account(self, name: str, limit: BudgetSpec, stored: Callable[[], Usage] | None) -> Account:
        """Whoever draws first while no other does raises it to `stored`, the cost of the stored results."""
        self._accounts.append(account := Account(self._work, self.id, name, limit, stored))
        return account


@dataclass
class Account:
    """One worker's part in a budget. Its last row counts: what it has spent, and a little that it may yet."""

    work: Work
    worker: str
    name: str
    limit: BudgetSpec
    stored: Callable[[], Usage] | None
    spent: Usage = field(default_factory=Usage)
    is_open: bool = False

    def draw(self, spent: Usage) -> BudgetSpec:
        def decide(table: pa.Table) -> tuple[list[Row], BudgetSpec]:
            drawn, opening = _last_draws(table, self.name), []
            if (
                self.stored
                and not self.is_open
                and not any(row["worker"] in drawn for row in self.work.workers(table)[0])
            ):
                cost = self.stored()
                # A killed worker's last calls are in no result, so what it drew stays spent.
                so_far = [sum(row[unit] for row in drawn.values()) for unit in ("usd", "tokens")]
                opening = [
                    self._row(max(cost.known_usd, so_far[0]), max(cost.tokens, so_far[1]))
                    | {"event": "open", "worker": ""}
                ]
                drawn = {"": opening[0]}
            others = [row for worker, row in drawn.items() if worker != self.worker]
            usd = _allowance(self.limit.usd, sum(row["usd"] for row in others), spent.known_usd)
            tokens = math.ceil(_allowance(self.limit.tokens, sum(row["tokens"] for row in others), spent.tokens))
            row = self._row(max(usd, spent.known_usd), max(tokens, spent.tokens))
            return [*opening, row], BudgetSpec.model_construct(usd=usd, tokens=tokens)

        allowed = self.work.log.commit(decide)
        self.is_open = True
        return allowed

    def closing(self) -> Row:
        """Frees what it drew and did not use."""
        return self._row(self.spent.known_usd, self.spent.tokens)

    def _row(self, usd: float, tokens: int) -> Row:
        return {"event": "draw", "worker": self.worker, "account": self.name, "usd": usd, "tokens": tokens}


def _allowance(limit: float | None, of_others: float, spent: float) -> float:
    """No more than `spent` if nothing is left. Half of the rest at most, so that some is left for other workers."""
    if limit is None:
        return spent
    left = round(limit - of_others - spent, 10)
    return spent + (min(left / 2, limit / _DRAWS_A_BUDGET) if left > 0 else left)


def _unended(table: pa.Table) -> dict[str, int]:
    """Where each such worker's first row is."""
    found = {}
    for place, (event, worker) in enumerate(zip(table["event"].to_pylist(), table["worker"].to_pylist(), strict=True)):
        if event == "begin":
            found[worker] = place
        elif event == "end":
            found.pop(worker, None)
    return found


def _last_draws(table: pa.Table, account: str) -> dict[str, Row]:
    """Each worker's last draw since the account was last opened."""
    drawn: dict[str, Row] = {}
    for row in _rows_at(table, [place for place, name in enumerate(table["account"].to_pylist()) if name == account]):
        if row["event"] == "open":
            drawn.clear()
        drawn[row["worker"]] = row
    return drawn


def _rows_at(table: pa.Table, places: list[int]) -> list[Row]:
    rows = table.drop_columns(["created_at"])
    return [rows.slice(place, 1).to_pylist()[0] for place in places]
