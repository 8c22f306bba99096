"""The alert message. docs/messages.md is its specification."""

import json
from dataclasses import fields
from typing import Any

from workers.records import Likeness
from workers.store.alerts import Alert
from workers.stream.messages import iso_time

# Keeps an alert far below Kafka's limit on a message, whatever the crawler sent. PostgreSQL has the whole URL.
MAX_ALERT_URL = 32_768


def alert_fields(alert: Alert) -> dict[str, Any]:
    """An alert as JSON values, for the alerts topic and `ndr alerts --format json`."""
    return {
        "id": str(alert.id),
        "state": alert.state,
        "raised_at": iso_time(alert.raised_at),
        "owner": alert.owner,
        "work": {
            "id": alert.work_id,
            "uuid": str(alert.work_uuid),
            "name": alert.work_name,
            "title": alert.work_title,
            "reference": alert.work_reference,
            "sha256": alert.work_sha256,
        },
        "image": {"sha256": alert.image_sha256, "width": alert.image_width, "height": alert.image_height},
        "site": alert.site,
        "url": alert.url,
        "page": alert.page,
        "seen_at": iso_time(alert.seen_at),
        **{field.name: getattr(alert, field.name) for field in fields(Likeness)},
        "model": alert.model,
    }


def encode_alert(alert: Alert) -> bytes:
    message = alert_fields(alert)
    for name in ("url", "page"):
        if len(message[name] or "") > MAX_ALERT_URL:
            message |= {name: message[name][:MAX_ALERT_URL], "truncated": True}
    return json.dumps(message, ensure_ascii=False).encode()
