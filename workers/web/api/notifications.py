"""Webhooks and email digests, and their log."""

from datetime import datetime
from http import HTTPStatus
from uuid import UUID

from fastapi import APIRouter
from pydantic import BaseModel, Field

from ndr_core.errors import NdrError
from workers.notify import digests, webhooks
from workers.store import deliveries, endpoints
from workers.store.deliveries import Delivery
from workers.store.paging import Cursor
from workers.store.schema.rights import EndpointKind
from workers.web.access import Call, Caller, OwnerRoute, found
from workers.web.api.common import Limit, Listing, Strict, listing

router = APIRouter(prefix="/notifications", tags=["notifications"], route_class=OwnerRoute)


class NewEndpoint(Strict):
    kind: EndpointKind
    address: str = Field(max_length=2000, description="A webhook's URL, or a digest's email address.")
    hours: int = Field(24, ge=1, le=24 * 7, description="The least time between two digests.")


class Endpoint(BaseModel, from_attributes=True):
    id: UUID
    owner: str
    kind: EndpointKind
    address: str
    hours: int | None
    enabled: bool = Field(description="False once a webhook has answered 410.")
    failures: int = Field(description="In a row.")
    created_at: datetime


class CreatedEndpoint(Endpoint):
    secret: str | None = Field(description="A webhook's signing secret. It is shown only here.")


class Endpoints(BaseModel):
    items: list[Endpoint]


class Retried(BaseModel):
    deliveries: int


def _require(call: Call, id: UUID) -> None:
    with call.engine.connect() as connection:
        found(endpoints.listed(connection, call.owner, id), "notification")


@router.get("")
def list_notifications(call: Caller) -> Endpoints:
    with call.engine.connect() as connection:
        return Endpoints(items=[Endpoint.model_validate(each) for each in endpoints.listed(connection, call.owner)])


@router.post("", status_code=HTTPStatus.CREATED)
def add_notification(call: Caller, new: NewEndpoint) -> CreatedEndpoint:
    """It is told of the alerts that are raised or reopened from now on."""
    owner, _ = call.one_owner()
    if new.kind == EndpointKind.WEBHOOK:
        address, secret, hours = webhooks.checked_url(call.settings, new.address), webhooks.new_secret(), None
    elif call.settings.smtp_url:
        address, secret, hours = digests.checked_address(new.address), None, new.hours
    else:
        raise NdrError("This monitor cannot send email yet: its operator has to set NDR_SMTP_URL.")
    with call.engine.begin() as connection:
        return CreatedEndpoint.model_validate(endpoints.add(connection, owner, new.kind, address, secret, hours))


@router.delete("/{id}", status_code=HTTPStatus.NO_CONTENT)
def delete_notification(call: Caller, id: UUID) -> None:
    _require(call, id)
    with call.engine.begin() as connection:
        endpoints.delete(connection, [id])


@router.get("/{id}/deliveries")
def list_deliveries(call: Caller, id: UUID, limit: Limit = 100, cursor: str | None = None) -> Listing[Delivery]:
    """The log, newest first."""
    _require(call, id)
    with call.engine.connect() as connection:
        return listing(deliveries.log(connection, id, limit, Cursor.parse(cursor)), lambda delivery: delivery)


@router.post("/{id}/test", status_code=HTTPStatus.NO_CONTENT)
def test_notification(call: Caller, id: UUID) -> None:
    """Send a test now, with whatever else is due. The log shows how it went."""
    _require(call, id)
    with call.engine.begin() as connection:
        deliveries.add_test(connection, id)
        endpoints.wake(connection, id)


@router.post("/{id}/retry")
def retry_notification(call: Caller, id: UUID) -> Retried:
    """Enable it, and send now all that it has not had."""
    _require(call, id)
    with call.engine.begin() as connection:
        count = deliveries.retry(connection, id)
        endpoints.wake(connection, id)
    return Retried(deliveries=count)
