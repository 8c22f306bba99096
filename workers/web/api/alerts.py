"""Alerts, their review, and what is made of them: the export and the evidence pack."""

import csv
import io
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, Literal, Self
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, model_validator
from starlette.background import BackgroundTask

from workers import export
from workers.payloads import Alert
from workers.store import alerts, inbox, reviews
from workers.store.paging import Cursor
from workers.store.schema.rights import AlertState
from workers.store.thumbnails import Subject
from workers.text import printable
from workers.web import evidence
from workers.web.access import Call, Caller, OwnerRoute, Text, found
from workers.web.api.common import Jpeg, Limit, Listing, Size, Strict, Time, attachment, listing

router = APIRouter(tags=["alerts"], route_class=OwnerRoute)

# The pages listed with one alert. Its evidence pack has them all.
MAX_SIGHTINGS = 200
MAX_NOTE = 10_000


class AlertRecord(Alert):
    sightings: list[inbox.Seen]
    history: list[inbox.Event]


class Review(Strict):
    state: AlertState | None = None
    note: str | None = Field(None, max_length=MAX_NOTE)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        self.note = "\n".join(map(printable, (self.note or "").expandtabs().strip().splitlines())) or None
        if not (self.state or self.note):
            raise ValueError("give a state, a note or both")
        return self


class Filter(Strict):
    state: list[AlertState] = Field([], description="Any of these. None means all.")
    site: Text | None = None
    work: UUID | None = None
    since: Time | None = Field(None, description="Raised at this time or later.")
    until: Time | None = Field(None, description="Raised at this time or earlier.")

    def within(self, call: Call) -> inbox.Selection:
        return inbox.Selection(owner=call.owner, states=self.state, **self.model_dump(exclude={"state"}))


class BulkReview(Review):
    ids: list[UUID] | None = Field(None, max_length=inbox.STEP)
    filter: Filter | None = Field(None, description="In place of `ids`. Set `until`, to spare alerts yet unseen.")

    @model_validator(mode="after")
    def _chooses(self) -> Self:
        if (self.ids is None) == (self.filter is None):
            raise ValueError("give either ids or a filter")
        return self


class Reviewed(BaseModel):
    changed: int


async def _chosen(
    call: Caller,
    state: Annotated[list[AlertState] | None, Query(description="Repeat it for several.")] = None,
    site: Text | None = None,
    work: UUID | None = None,
    since: Time | None = None,
    until: Time | None = None,
) -> inbox.Selection:
    return inbox.Selection(owner=call.owner, states=state or (), site=site, work=work, since=since, until=until)


Chosen = Annotated[inbox.Selection, Depends(_chosen)]


@router.get("/alerts")
def list_alerts(
    call: Caller,
    chosen: Chosen,
    order: Literal["newest", "oldest"] = "newest",
    limit: Limit = 100,
    cursor: str | None = None,
) -> Listing[Alert]:
    """By the time at which they were raised. Paging neither skips nor repeats an alert while others arrive."""
    with call.engine.connect() as connection:
        page = inbox.page(connection, chosen, limit, Cursor.parse(cursor), oldest_first=order == "oldest")
    return listing(page, Alert.of)


def _csv(rows: Iterable[Iterable[str]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


@router.get("/alerts.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_alerts(call: Caller, chosen: Chosen) -> StreamingResponse:
    """All the chosen alerts, oldest first. No cell can run as a spreadsheet's formula."""

    def pieces() -> Iterator[str]:
        yield "\N{BYTE ORDER MARK}" + _csv([export.ALERT_COLUMNS])  # Without the mark, Excel does not read UTF-8.
        for ids in inbox.id_batches(call.engine, chosen):
            with call.engine.connect() as connection:
                batch = alerts.by_id(connection, ids).values()
            rows = (vars(alert) | export.match_row(alert.url, alert.work_name, alert) for alert in batch)
            yield _csv(export.csv_cells(export.ALERT_COLUMNS, row) for row in rows)

    return StreamingResponse(pieces(), media_type="text/csv", headers=attachment("alerts.csv"))


@router.post("/alerts/review")
def review_alerts(call: Caller, review: BulkReview) -> Reviewed:
    """If one of `ids` is unknown, none is changed. A filter is worked through in steps, and is safe to send again."""
    changed = 0
    if review.filter is None:
        with call.engine.connect() as connection:
            ids = inbox.owned(connection, call.owner, review.ids or [])
        found(len(ids) == len(set(review.ids or ())), "alert")
    for batch in inbox.id_batches(call.engine, review.filter.within(call)) if review.filter else [ids]:
        with call.engine.begin() as connection:
            only_from = review.filter.state if review.filter else ()
            changed += reviews.review(connection, batch, review.state, review.note, call.actor, only_from)
    return Reviewed(changed=changed)


@router.get("/alerts/{id}")
def read_alert(call: Caller, id: UUID) -> AlertRecord:
    alert = call.alert(id)
    with call.engine.connect() as connection:
        seen, history = inbox.sightings(connection, id, MAX_SIGHTINGS), inbox.history(connection, id)
    return AlertRecord.of(alert, sightings=seen, history=history)


@router.post("/alerts/{id}/review")
def review_alert(call: Caller, id: UUID, review: Review) -> AlertRecord:
    review_alerts(call, BulkReview(ids=[id], filter=None, state=review.state, note=review.note))
    return read_alert(call, id)


@router.get("/alerts/{id}/picture", response_class=Jpeg)
async def alert_picture(call: Caller, id: UUID, size: Size = "small") -> Jpeg:
    """The crawled image, drawn anew."""
    alert = await to_thread.run_sync(call.alert, id)
    subject = Subject(alert.owner_id, alert.image_sha256, alert.frame)
    return Jpeg(await call.darkroom.picture(subject, large=size == "large"))


@router.get("/alerts/{id}/overlay", response_class=Jpeg)
async def alert_overlay(call: Caller, id: UUID) -> Jpeg:
    """The copy, moved into the frame of the work's large picture."""
    return Jpeg(await call.darkroom.aligned(await to_thread.run_sync(call.alert, id)))


@router.get(
    "/alerts/{id}/evidence.zip", response_class=StreamingResponse, responses={200: {"content": {"application/zip": {}}}}
)
async def evidence_pack(call: Caller, id: UUID) -> StreamingResponse:
    file = await evidence.pack(call, await to_thread.run_sync(call.alert, id))
    pieces, headers = iter(partial(file.read, 1 << 20), b""), attachment(f"evidence-{id}.zip")
    return StreamingResponse(
        pieces, headers=headers, media_type="application/zip", background=BackgroundTask(file.close)
    )
