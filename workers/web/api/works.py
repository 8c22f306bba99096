"""Works."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote, unquote
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, File, Form, UploadFile
from pydantic import BaseModel, Field

from ndr_core.errors import NdrError
from workers import deletion, intake, manifest
from workers.chunks import chunked, sliced
from workers.details import Details, details
from workers.records import Original
from workers.store import catalog, works
from workers.store.paging import Cursor
from workers.store.thumbnails import Subject
from workers.web.access import Caller, OwnerRoute, Text
from workers.web.api.common import (
    MAX_UPLOAD_BYTES,
    UPLOADS_AT_ONCE,
    Jpeg,
    Limit,
    Listing,
    Size,
    Strict,
    at_most,
    listing,
    path_of,
    require_within,
)

router = APIRouter(prefix="/works", tags=["works"], route_class=OwnerRoute)

# Leaves room in the index of names, at four bytes a character.
MAX_NAME = 500


class Work(BaseModel, from_attributes=True):
    id: UUID
    owner: str
    name: str
    title: str | None
    reference: str | None
    tags: list[str]
    state: catalog.State
    paused: bool
    problem: str | None
    duplicate_of: UUID | None = Field(description="An earlier work of the same owner that is the same picture.")
    sha256: str
    width: int | None
    height: int | None
    alerts: dict[str, int] = Field(description="Their number in each state, and the total.")
    registered_at: datetime


class Registered(Work):
    created: bool = Field(description="False if the owner had these bytes under this name already.")


class Registration(BaseModel):
    items: list[Registered]


class Change(Strict):
    """What is left out stays as it is. An empty text or list clears."""

    title: str | None = None
    reference: str | None = None
    tags: list[str] | None = None
    paused: bool | None = None


class Imported(BaseModel):
    updated: int
    problems: list[str] = Field(description="Why each of the other rows was left out.")


def _each(values: list[str] | None, name: str, count: int) -> list[str | None]:
    if values and len(values) not in (1, count):
        raise NdrError(f"Give {name} once for all the files, or once for each: there are {len(values)} for {count}.")
    return [value or None for value in (values or [""])] * (1 if len(values or ()) == count else count)


def _original(upload: UploadFile, about: Details) -> Original:
    path = path_of(upload)
    name = path.rpartition("/")[2][-MAX_NAME:]
    return Original(data=upload.file.read(), name=name, source=f"upload:{quote(path)}", details=about)


@router.post("", status_code=HTTPStatus.CREATED, max_body_size=MAX_UPLOAD_BYTES)
@at_most(UPLOADS_AT_ONCE)
def register_works(
    call: Caller,
    files: Annotated[list[UploadFile], File(alias="file", description="Repeat it for up to 1,000 pictures.")],
    title: Annotated[list[str] | None, Form(description="Once for all the files, or once for each.")] = None,
    reference: Annotated[list[str] | None, Form(description="Once for all the files, or once for each.")] = None,
    tags: Annotated[list[str] | None, Form(description="For all the files. Repeat it, or use commas.")] = None,
) -> Registration:
    """They are durable on return, and `pending` until a worker has read them. Sending a file twice is harmless."""
    _, owner = call.one_owner()
    pairs = zip(_each(title, "title", len(files)), _each(reference, "reference", len(files)), strict=True)
    described = [details(*pair, tags if any(tags or ()) else None) for pair in pairs]
    for upload in files:
        require_within(upload)
    chunks = chunked(map(_original, files, described), lambda original: len(original.data))
    added = [work for chunk in chunks for work in intake.register(call.engine, call.blobs, owner, chunk)]
    with call.engine.connect() as connection:
        known = {work.number: work for work in catalog.numbered(connection, [number for number, _ in added])}
    return Registration(items=[Registered(**vars(known[number]), created=new) for number, new in added])


@router.post("/manifest", max_body_size=2 * manifest.MAX_BYTES)
@at_most(2)
def apply_manifest(call: Caller, file: UploadFile) -> Imported:
    """Give registered works the titles, references and tags of a CSV manifest, by their files' names."""
    owner, _ = call.one_owner()
    require_within(file, manifest.MAX_BYTES)
    sheet = manifest.read(file.file.read())
    with call.engine.connect() as connection:
        sources = catalog.sources(connection, owner)
    located = sheet.locate((unquote(source.partition(":")[2]), number) for number, source in sources.items())
    for numbers in sliced(list(located), works.STEP):
        with call.engine.begin() as connection:
            works.annotate(connection, {each: located[each].details for each in numbers})
    return Imported(updated=len(located), problems=sheet.reasons())


@router.get("")
def list_works(
    call: Caller,
    state: catalog.State | None = None,
    tag: Text | None = None,
    reference: Text | None = None,
    q: Text | None = None,
    limit: Limit = 100,
    cursor: str | None = None,
) -> Listing[Work]:
    """Newest first. `q` is sought in names, titles, references and tags."""
    with call.engine.connect() as connection:
        after = Cursor.parse(cursor)
        page = catalog.page(connection, call.owner, limit, after, state=state, tag=tag, reference=reference, search=q)
    return listing(page, Work.model_validate)


@router.get("/{id}")
def read_work(call: Caller, id: UUID) -> Work:
    return Work.model_validate(call.work(id))


@router.patch("/{id}")
def change_work(call: Caller, id: UUID, change: Change) -> Work:
    """A paused work raises no alerts. When it resumes, a worker raises those of the meantime."""
    work = call.work(id)
    with call.engine.begin() as connection:
        works.annotate(connection, {work.number: details(change.title, change.reference, change.tags)})
        if change.paused is not None:
            works.set_paused(connection, work.number, change.paused)
    return read_work(call, id)


@router.delete("/{id}", status_code=HTTPStatus.NO_CONTENT)
def delete_work(call: Caller, id: UUID) -> None:
    """For good, with its alerts and their history. To keep those, pause it."""
    work = call.work(id)
    deletion.delete_work(call.engine, call.blobs, work.owner_id, work.number)


@router.get("/{id}/picture", response_class=Jpeg)
async def work_picture(call: Caller, id: UUID, size: Size = "small") -> Jpeg:
    work = await to_thread.run_sync(call.work, id)
    return Jpeg(await call.darkroom.picture(Subject(work.owner_id, work.sha256), large=size == "large"))
