"""Progress in a Dagster run's log."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import dagster as dg

from everdict_dagster.project import watched_by
from everdict_dagster.records.results.scorecards import Spend
from everdict_dagster.records.results.standing import Standing
from everdict_dagster.reports.page import counted, spending

SHORTEST_PAUSE, LONGEST_PAUSE = 10.0, 120.0
"""Seconds between lines. Each line is a row in Dagster's database, so long work speaks less often."""


@contextmanager
def logged_progress(context: dg.OpExecutionContext | dg.AssetExecutionContext) -> Iterator[None]:
    """Logs how far the block's running and judging have come, also while no run ends."""

    @contextmanager
    def watch(standing: Standing) -> Iterator[None]:
        began, ended = time.monotonic(), threading.Event()

        def report() -> None:
            while not ended.wait(min(LONGEST_PAUSE, max(SHORTEST_PAUSE, (time.monotonic() - began) / 20))):
                context.log.info(f"{_so_far(standing)} {_time_left(standing, time.monotonic() - began)}")

        context.log.info(f"{standing.title}: {counted(standing.total, 'run')} to do.")
        reporter = threading.Thread(target=report, name="everdict-progress", daemon=True)
        reporter.start()
        try:
            yield
        finally:
            ended.set()
            reporter.join()
            context.log.info(f"{_so_far(standing)} Ended after {_clock(time.monotonic() - began)}.")

    with watched_by(watch), _notices_to(context.log):
        yield


@contextmanager
def _notices_to(run_log: logging.Logger) -> Iterator[None]:
    """What the command line would say. A Dagster run's log shows only what is logged through its context."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_log.log(record.levelno, record.getMessage())

    logger, handler = logging.getLogger("everdict_dagster"), Forward()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _so_far(standing: Standing) -> str:
    failures = ", ".join(f"{count:,} {what}" for what, count in sorted(dict(standing.failures).items()))
    spent = spending(Spend.of(standing.usage)) if standing.usage.calls else "no model call seen"
    done = f"{standing.done:,} of {counted(standing.total, 'run')}"
    return f"{standing.title}: {done}; {failures or 'no failures'}; {spent}."


def _time_left(standing: Standing, seconds: float) -> str:
    if not standing.done:
        return f"None has ended in {_clock(seconds)}."
    return f"About {_clock(seconds * (standing.total - standing.done) / standing.done)} left."


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
