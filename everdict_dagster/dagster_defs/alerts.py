"""Telling people of a red gate."""

from collections.abc import Callable
from typing import TypeAlias

import dagster as dg

from everdict_dagster.dagster_defs.layout import Layout
from everdict_dagster.records.results.scorecards import Scorecard

Alert: TypeAlias = Callable[[dg.SensorEvaluationContext, Scorecard], None]


def alert_sensor(layout: Layout, alert: Alert) -> dg.SensorDefinition:
    @dg.sensor(
        name=layout.name("regression_sensor"),
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=10,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Calls the project's hook when an evaluation's gate comes to a new decision other than `pass`."""
        cards, seen = layout.steps.regressions_after(int(context.cursor) if context.cursor else None)
        for card in cards:
            alert(context, card)
        context.update_cursor(str(seen))
        return dg.SkipReason(f"{len(cards)} alerts.")

    return sensor
