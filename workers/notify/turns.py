"""What a webhook's turn and a digest's have in common: which deliveries are still wanted, and when to try again."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from sqlalchemy import Connection, Engine

from workers.store import alerts, deliveries
from workers.store.alerts import Alert
from workers.store.deliveries import Delivery
from workers.store.schema.rights import DeliveryState

# Seconds from each failed attempt to the next: about three days in all, which outlasts a weekend.
RETRY_SECONDS = (5, 30, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 14 * 3600, 20 * 3600, 24 * 3600)


def wanted(engine: Engine, endpoint: UUID, limit: int) -> list[tuple[Delivery, Alert | None]]:
    """The oldest due deliveries, each with its alert unless it is a test. Those that were silenced are skipped."""
    with engine.begin() as connection:
        due = deliveries.due(connection, endpoint, limit)
        known = alerts.by_id(connection, {each.alert_id for each in due if each.alert_id})
        live = {id for id, alert in known.items() if not alert.silenced} | {None}
        deliveries.record(connection, [each.id for each in due if each.alert_id not in live], DeliveryState.SKIPPED)
    return [(each, known[each.alert_id] if each.alert_id else None) for each in due if each.alert_id in live]


def set_back(connection: Connection, failed: Sequence[Delivery], problem: str) -> None:
    """Schedule each delivery's next attempt, or give it up. A test has only one."""
    by_attempts = defaultdict(list)
    for delivery in failed:
        by_attempts[len(delivery.attempts) if delivery.alert_id else len(RETRY_SECONDS)].append(delivery.id)
    for attempts, ids in by_attempts.items():
        if attempts < len(RETRY_SECONDS):
            deliveries.record(
                connection, ids, DeliveryState.PENDING, problem, timedelta(seconds=RETRY_SECONDS[attempts])
            )
        else:
            deliveries.record(connection, ids, DeliveryState.FAILED, problem)
