"""Telling people of a red gate, and of a night or a watched file that could not be evaluated."""

import re
from collections.abc import Callable
from contextvars import ContextVar

import dagster as dg

from everdict_dagster.dagster_defs.failures import unattended_failures
from everdict_dagster.dagster_defs.layout import Layout
from everdict_dagster.project import Due, post_to_webhook
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.alerts import webhook_message

type Alert = Callable[[dg.SensorEvaluationContext, Scorecard], None]

_alerting: ContextVar[Layout | None] = ContextVar("everdict_alerting", default=None)
"""The suite whose sensor is calling its hook. A hook of the user's may call ours, and passes on only the card."""


def webhook_alert(variable: str) -> Alert:
    """A hook for `on_regression` that posts each alert as JSON, with a `text` that Slack shows.

    Args:
        variable: The name of the environment variable that holds the URL. It is read for each alert.
    """
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
        raise InputError("A webhook's URL is a secret. Give the name of the environment variable that holds it.")

    def alert(context: dg.SensorEvaluationContext, card: Scorecard) -> None:
        layout = _alerting.get()
        post_to_webhook(variable, webhook_message(card, layout.steps.explain(card) if layout and card.runs else None))

    return alert


def alert_sensor(layout: Layout, alert: Alert) -> dg.SensorDefinition:
    alerts = layout.steps.alerts

    def send(context: dg.SensorEvaluationContext, all_due: list[Due]) -> list[Exception]:
        """One that the hook cannot send holds up no other."""
        errors = []
        for due in all_due:
            token = _alerting.set(layout)
            try:
                alert(context, due.card)
            except Exception as error:
                context.log.error(f"The alert for {due.card.evaluation} will be tried again: {error!r}")
                errors.append(error)
            else:
                alerts.mark_sent(due)
            finally:
                _alerting.reset(token)
        return errors

    @dg.sensor(
        name=layout.name("regression_sensor"),
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=10,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Calls the project's hook once for each new red decision, and each night or watched file that failed."""
        since = alerts.begin(int(context.cursor) if context.cursor else None)  # the first release kept a cursor
        gates, count = alerts.of_gates()
        errors = send(context, gates)
        if not errors:
            alerts.mark_seen(count)
        failures = unattended_failures(context, layout, since)
        errors += send(context, failures)
        if errors:
            raise errors[0]
        return dg.SkipReason(f"Alerts sent: {len(gates) + len(failures)}.")

    return sensor
