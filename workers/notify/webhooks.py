"""Webhooks, signed as the Standard Webhooks specification says. A repeat has the same `webhook-id`."""

import base64
import json
import secrets
import time
from datetime import UTC, datetime, timedelta
from http import HTTPStatus

from sqlalchemy import Engine
from standardwebhooks import Webhook

from ndr_core.errors import NdrError
from workers import outbound, payloads
from workers.notify import turns
from workers.settings import Settings
from workers.store import deliveries, endpoints
from workers.store.alerts import Alert
from workers.store.deliveries import Delivery
from workers.store.endpoints import Endpoint
from workers.store.schema.rights import DeliveryState
from workers.text import storable_url

ANSWER_SECONDS = 15
# A turn starts no request after this long, and so ends within its lease.
TURN_SECONDS, TURN_DELIVERIES = 5, 100
# A failing endpoint rests between turns, twice as long each time, up to this. Its Retry-After is heeded up to an hour.
MAX_REST_SECONDS, MAX_RETRY_AFTER_SECONDS = 60, 3600
NETWORKS_SETTING = "NDR_WEBHOOK_NETWORKS"


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def checked_url(settings: Settings, typed: str) -> str:
    try:
        outbound.check_url(url := storable_url(typed), settings.webhook_networks)
    except outbound.Failure as failure:
        raise NdrError(f"{failure.advising(NETWORKS_SETTING)}.") from None
    return url


def _send(settings: Settings, endpoint: Endpoint, delivery: Delivery, alert: Alert | None) -> None:
    data = {"owner": endpoint.owner}
    if alert:
        data = payloads.Alert.of(alert).model_dump(mode="json") | {
            "link": f"{settings.dashboard_url}/alerts/{alert.id}"
        }
    body = json.dumps({"type": delivery.event, "timestamp": delivery.created_at.isoformat(), "data": data})
    id, now = f"msg_{delivery.id.hex}", datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(endpoint.secret or "").sign(id, now, body),
    }
    outbound.post(endpoint.address, body.encode(), headers, allowed=settings.webhook_networks, seconds=ANSWER_SECONDS)


def take_turn(settings: Settings, engine: Engine, endpoint: Endpoint) -> None:
    """Send what is due, oldest first, until one fails. No database connection is held during a request."""
    deadline, delivered = time.monotonic() + TURN_SECONDS, False
    for delivery, alert in turns.wanted(engine, endpoint.id, TURN_DELIVERIES):
        try:
            _send(settings, endpoint, delivery, alert)
        except outbound.Failure as failure:
            rest = 0 if delivered else min(2**endpoint.failures, MAX_REST_SECONDS)
            pause = timedelta(seconds=max(rest, min(failure.retry_after or 0, MAX_RETRY_AFTER_SECONDS)))
            with engine.begin() as connection:
                turns.set_back(connection, [delivery], failure.advising(NETWORKS_SETTING))
                endpoints.release(
                    connection, endpoint.id, pause, failed=not delivered, gone=failure.status == HTTPStatus.GONE
                )
            return
        delivered = True
        with engine.begin() as connection:
            deliveries.record(connection, [delivery.id], DeliveryState.DELIVERED)
        if time.monotonic() > deadline:
            break
    with engine.begin() as connection:
        endpoints.release(connection, endpoint.id, timedelta(), failed=False)
