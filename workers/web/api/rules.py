"""Allow rules."""

from datetime import UTC, date, datetime, time
from http import HTTPStatus
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator, Field

from workers import patterns
from workers.store import rules
from workers.store.rules import Rule
from workers.web.access import Caller, OwnerRoute, Text, found
from workers.web.api.common import Strict, Time

router = APIRouter(prefix="/rules", tags=["rules"], route_class=OwnerRoute)


def _through_the_day(value: object) -> object:
    if isinstance(value, str) and len(value) == len("2030-01-31") and "-" in value:
        return datetime.combine(date.fromisoformat(value), time.max, UTC)
    return value or None


class NewRule(Strict):
    pattern: str = Field(max_length=2000, description="A domain, which covers its subdomains, or the start of a URL.")
    work: UUID | None = Field(None, description="The default is all the owner's works.")
    expires_at: Annotated[Time | None, BeforeValidator(_through_the_day)] = Field(
        None, description="What is seen later is not allowed. A date alone includes that day, in UTC."
    )
    note: Text | None = Field(None, max_length=1000)


class Rules(BaseModel):
    items: list[Rule]


class Applied(BaseModel):
    rule: Rule
    changed: int = Field(description="The past alerts that it has licensed.")


class Withdrawn(BaseModel):
    changed: int = Field(description="The alerts that are new again.")


@router.get("")
def list_rules(call: Caller) -> Rules:
    with call.engine.connect() as connection:
        return Rules(items=rules.listed(connection, call.owner))


@router.post("", status_code=HTTPStatus.CREATED)
def add_rule(call: Caller, rule: NewRule) -> Applied:
    """It licenses the alerts that it covers, past and future, except those that a person has given a verdict."""
    pattern, work = patterns.parse(rule.pattern), call.work(rule.work) if rule.work else None
    owner = work.owner_id if work else call.one_owner()[0]
    with call.engine.begin() as connection:
        id = rules.add(connection, owner, pattern, work.number if work else None, rule.expires_at, rule.note or None)
        (added,) = rules.listed(connection, owner, id)
    return Applied(rule=added, changed=rules.settle(call.engine, id))


@router.delete("/{id}")
def delete_rule(call: Caller, id: UUID) -> Withdrawn:
    """The alerts that no other rule covers become new again."""
    with call.engine.begin() as connection:
        found(rules.remove(connection, call.owner, id), "rule")
    return Withdrawn(changed=rules.settle(call.engine, id))
