"""Pictures that are not works: submitted by a crawler, sought in the archive, or compared."""

import base64
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from pydantic import BaseModel, Field

from ndr_core.errors import NdrError
from workers import intake
from workers.matching import lookup
from workers.payloads import Image, Likeness
from workers.records import Arrival, Sighting
from workers.store import inbox, lookups
from workers.stream.messages import read_time
from workers.text import storable_url
from workers.web.access import Caller, CrawlerRoute, OwnerRoute
from workers.web.api.common import MAX_UPLOAD_BYTES, UPLOADS_AT_ONCE, Limit, at_most, require_within

crawler_router = APIRouter(tags=["images"], route_class=CrawlerRoute)
router = APIRouter(tags=["images"], route_class=OwnerRoute)

SIGHTINGS_SHOWN = 10
# Room for two pictures and the form around them.
MAX_QUERY_BYTES = 3 * lookup.MAX_BYTES


class Accepted(BaseModel):
    url: str


class Hit(Likeness):
    image: Image
    sightings: list[inbox.Seen] = Field(description="The latest ten.")


class Search(BaseModel):
    items: list[Hit] = Field(description="Surest first.")
    complete: bool = Field(description="False if there may be more.")


class Comparison(BaseModel):
    is_copy: bool
    reason: str
    closest: Likeness | None = Field(description="The match or, for what is not a copy, the nearest miss.")
    drawing: str | None = Field(description="With `draw`: the two side by side, as a JPEG in base64.")


@crawler_router.post("/images", status_code=HTTPStatus.ACCEPTED, max_body_size=MAX_UPLOAD_BYTES)
@at_most(UPLOADS_AT_ONCE)
def submit_image(
    call: Caller,
    url: Annotated[str, Form(description="Where the image was found.")],
    file: UploadFile | None = None,
    page: Annotated[str, Form(description="The page that showed it.")] = "",
    seen_at: Annotated[str, Form(description="As in a crawl message. The default is now.")] = "",
) -> Accepted:
    """Without a file, the URL is fetched. It is durable on return. The answer tells nothing of what it matches."""
    if not (url := storable_url(url)):
        raise NdrError("The url is empty: say where the image was seen.")
    if file:
        require_within(file)
    time = read_time(seen_at) if seen_at.strip() else datetime.now(UTC)
    sighting = Sighting(url=url, page=storable_url(page) or None, seen_at=time)
    intake.admit(call.engine, call.blobs, [Arrival(content=file.file.read() if file else None, sighting=sighting)])
    return Accepted(url=url)


@router.post("/search", max_body_size=MAX_QUERY_BYTES)
@at_most(UPLOADS_AT_ONCE)
def search_archive(call: Caller, file: UploadFile, limit: Limit = 100) -> Search:
    """Find copies of a picture among all crawled images. It is not stored, and nobody's works are searched."""
    require_within(file, lookup.MAX_BYTES)
    found = lookup.search_archive(call.engine, file.file.read())
    hits = found.hits[:limit]
    with call.engine.connect() as connection:
        kept = lookups.images(connection, [hit.image_id for hit in hits], SIGHTINGS_SHOWN)
    items = [
        Hit(**vars(hit), image=Image.model_validate(image), sightings=image.seen)
        for hit in hits
        if (image := kept.get(hit.image_id))
    ]
    return Search(items=items, complete=found.complete and len(hits) == len(found.hits))


@router.post("/compare", max_body_size=MAX_QUERY_BYTES)
async def compare_pictures(call: Caller, work: UploadFile, image: UploadFile, draw: bool = False) -> Comparison:
    """Say whether the image holds a copy of the work, as `ndr compare` does. Neither is stored."""
    for upload in (work, image):
        require_within(upload, lookup.MAX_BYTES)
    verdict = await call.darkroom.compare(work.file.read, image.file.read, draw)
    return Comparison.model_validate(
        verdict | {"drawing": verdict["drawing"] and base64.b64encode(verdict["drawing"]).decode()}
    )
