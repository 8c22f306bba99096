"""What the API's routes share: paging, uploads and pictures."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial, wraps
from http import HTTPStatus
from typing import Annotated, Any, Generic, Literal, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Query, Response, UploadFile
from pydantic import AfterValidator, BaseModel, Field

from ndr_core.files import MAX_BYTES
from workers.store.paging import Page
from workers.text import printable

T = TypeVar("T")
P = ParamSpec("P")

# One request's uploads together. They wait on the disk, and are read one at a time.
MAX_UPLOAD_BYTES = 4 * MAX_BYTES
# Each holds a file in memory.
UPLOADS_AT_ONCE = 4
MAX_NAME = 1000
_EARLIEST, _LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


def _in_utc(time: datetime) -> datetime:
    """9999-12-31 often stands for never, and would overflow in another zone."""
    return min(max(time if time.tzinfo else time.replace(tzinfo=UTC), _EARLIEST), _LATEST).astimezone(UTC)


Time = Annotated[datetime, AfterValidator(_in_utc)]
Limit = Annotated[int, Query(ge=1, le=500)]
Size = Literal["small", "large"]


class Strict(BaseModel, extra="forbid"):
    """A request's body, in which a misspelt field is an error."""


class Listing(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last.")


def listing(page: Page[Any], show: Callable[[Any], T]) -> Listing[T]:
    return Listing(items=[show(item) for item in page.items], next=page.next and str(page.next))


class Jpeg(Response):
    """Always made by ndr: a stranger's bytes are never served as they came."""

    media_type = "image/jpeg"

    def __init__(self, content: bytes, status_code: int = HTTPStatus.OK) -> None:
        super().__init__(
            content, status_code, {"Cache-Control": "private, max-age=86400", "Vary": "Cookie, Authorization"}
        )


def at_most(calls: int) -> Callable[[Callable[P, T]], Callable[P, Awaitable[T]]]:
    """Let a blocking route run only so many times at once. The other calls wait on no thread, so pages still load."""
    limiter = CapacityLimiter(calls)

    def decorate(route: Callable[P, T]) -> Callable[P, Awaitable[T]]:
        @wraps(route)
        async def limited(*arguments: P.args, **named: P.kwargs) -> T:
            return await to_thread.run_sync(partial(route, *arguments, **named), limiter=limiter)

        return limited

    return decorate


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def path_of(upload: UploadFile) -> str:
    """The name that came with an upload, with any folders."""
    return printable((upload.filename or "").replace("\\", "/").strip("/")[-MAX_NAME:]) or "unnamed"


def require_within(upload: UploadFile, limit: int = MAX_BYTES) -> None:
    if (upload.size or 0) > limit:
        reason = f"{path_of(upload)} is over the limit of {limit >> 20} MiB: send a smaller version."
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
