"""Takedown notices, and their sender."""

from fastapi import APIRouter
from pydantic import Field

from workers.store import owners
from workers.web import takedown
from workers.web.access import Caller, OwnerRoute, Text
from workers.web.api.common import Strict

router = APIRouter(tags=["notices"], route_class=OwnerRoute)


class Contact(Strict):
    """The sender of takedown notices."""

    name: Text = Field("", max_length=200)
    holder: Text = Field("", max_length=200, description="The copyright's owner, if not the owner's name in ndr.")
    address: Text = Field("", max_length=500)
    phone: Text = Field("", max_length=50)
    email: Text = Field("", max_length=254)


@router.get("/takedown")
def draft_takedown(call: Caller, site: Text) -> takedown.Draft:
    """A draft notice for the site's alerts that are marked infringing. It changes nothing, and is sent nowhere."""
    return takedown.draft(call, site)


@router.get("/contact")
def read_contact(call: Caller) -> Contact:
    with call.engine.connect() as connection:
        return Contact(**owners.contact(connection, call.one_owner()[0]))


@router.put("/contact")
def set_contact(call: Caller, contact: Contact) -> Contact:
    with call.engine.begin() as connection:
        owners.set_contact(connection, call.one_owner()[0], contact.model_dump())
    return contact
