"""Searching the archive by a picture, and comparing two."""

import base64

from fastapi import APIRouter, Response, UploadFile

from workers.web.access import Caller, OwnerRoute
from workers.web.api import images
from workers.web.pages import frame
from workers.web.rendering import render

router = APIRouter(prefix="/search", route_class=OwnerRoute)

HITS_SHOWN = 24


@router.get("")
def search_page(call: Caller) -> Response:
    return frame.page(call, "search.html")


@router.post("/archive", max_body_size=images.MAX_QUERY_BYTES)
async def archive_results(call: Caller, file: UploadFile) -> Response:
    """The thumbnails travel in the page, since no URL serves an image that has no alert."""
    found = await images.search_archive(call, file, HITS_SHOWN)
    jpegs = [await call.darkroom.passing_thumbnail(hit.image.sha256, hit.frame, hit.outline) for hit in found.items]
    return render("found.html", found=found, pictures=[base64.b64encode(jpeg).decode() for jpeg in jpegs])


@router.post("/compare", max_body_size=images.MAX_QUERY_BYTES)
async def comparison(call: Caller, work: UploadFile, image: UploadFile) -> Response:
    return render("compared.html", verdict=await images.compare_pictures(call, work, image, draw=True))
