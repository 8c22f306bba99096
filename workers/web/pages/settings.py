"""Allow rules, notifications, and the sender of notices."""

from fastapi import APIRouter, Response

from workers.store import deliveries, endpoints, owners, rules
from workers.web.access import Caller, OwnerRoute
from workers.web.pages import frame

router = APIRouter(route_class=OwnerRoute)

DELIVERIES_SHOWN = 10


@router.get("/rules")
def rules_page(call: Caller) -> Response:
    with call.engine.connect() as connection:
        listed = rules.listed(connection, call.owner)
    return frame.page(call, "rules.html", rules=listed)


@router.get("/settings")
def settings_page(call: Caller) -> Response:
    with call.engine.connect() as connection:
        listed = endpoints.listed(connection, call.owner) if call.owner else []
        logs = [(each, deliveries.log(connection, each.id, DELIVERIES_SHOWN).items) for each in listed]
        contact = owners.contact(connection, call.owner) if call.owner else {}
    can_mail, home = bool(call.settings.smtp_url), call.settings.dashboard_url
    return frame.page(call, "settings.html", logs=logs, contact=contact, can_mail=can_mail, home=home)
