"""Who is calling, and what they may see. Every route but signing in and the health checks goes through here."""

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, TypeVar
from uuid import UUID

from anyio import to_thread
from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator
from sqlalchemy import Engine

from ndr_core.errors import NdrError
from workers.blobs import BlobStore
from workers.settings import Settings
from workers.store import catalog, inbox, keys, owners
from workers.store.alerts import Alert
from workers.store.keys import Key
from workers.store.schema.rights import KeyKind, KeyRole
from workers.text import printable
from workers.web.darkroom import Darkroom

T = TypeVar("T")

# A page of another site cannot send this header, so a request that has it is the dashboard's own.
OWN_REQUEST = "x-requested-with"

Text = Annotated[str, AfterValidator(printable)]


@dataclass(frozen=True, kw_only=True)
class Call:
    settings: Settings
    engine: Engine
    blobs: BlobStore
    darkroom: Darkroom
    key: Key
    owner: int | None  # whose data is in view: None for an operator who has named nobody
    owner_name: str | None

    @property
    def actor(self) -> str:
        """The name under which an owner sees this caller's reviews."""
        if self.key.owner is None:
            return "the operator"
        return self.key.label or self.key.owner

    def one_owner(self) -> tuple[int, str]:
        if self.owner is None or self.owner_name is None:
            raise NdrError("Say for which owner: add ?owner=NAME.")
        return self.owner, self.owner_name

    def alert(self, id: UUID) -> Alert:
        with self.engine.connect() as connection:
            return found(inbox.find(connection, self.owner, id), "alert")

    def work(self, id: UUID) -> catalog.Work:
        with self.engine.connect() as connection:
            return found(catalog.find(connection, self.owner, id), "work")


def found(thing: T | None, kind: str) -> T:
    """Another owner's thing gets the very answer of one that does not exist."""
    if not thing:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no such {kind}.")
    return thing


def cookie_name(settings: Settings) -> str:
    return f"ndr_session_{settings.port}"  # Browsers share a host's cookies among its ports.


def _key(request: Request) -> Key:
    state = request.app.state
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    kind = KeyKind.API
    if scheme.lower() != "bearer":
        secret, kind = request.cookies.get(cookie_name(state.settings), ""), KeyKind.SESSION
        if secret and request.method not in ("GET", "HEAD") and OWN_REQUEST not in request.headers:
            raise HTTPException(HTTPStatus.FORBIDDEN, "This request did not come from the dashboard.")
    if secret:
        with state.engine.begin() as connection:
            if key := keys.check(connection, secret, kind):
                return key
    advice = "The key is missing, wrong or revoked: send the header `Authorization: Bearer KEY`."
    raise HTTPException(HTTPStatus.UNAUTHORIZED, advice, {"WWW-Authenticate": "Bearer"})


def is_operator(request: Request) -> bool:
    """For a route that is open to all, and tells the operator more. Blocks."""
    try:
        return _key(request).role == KeyRole.OPERATOR
    except HTTPException:
        return False


def _admit(request: Request, roles: tuple[KeyRole, ...]) -> Call:
    state, key = request.app.state, _key(request)
    if key.role not in roles:
        raise HTTPException(HTTPStatus.FORBIDDEN, f"This needs a key with the role {' or '.join(roles)}.")
    owner, name = key.owner_id, key.owner
    if (named := request.query_params.get("owner")) and named != name:
        if key.role != KeyRole.OPERATOR:
            raise HTTPException(HTTPStatus.FORBIDDEN, "Only an operator's key can name an owner.")
        with state.engine.connect() as connection:
            owner, name = found(owners.find(connection, printable(named)), "owner"), named
    shared = {part: getattr(state, part) for part in ("settings", "engine", "blobs", "darkroom")}
    return Call(key=key, owner=owner, owner_name=name, **shared)


class OwnerRoute(APIRoute):
    """Checks the key before the body is read, which a dependency cannot: a stranger must not fill the disk."""

    roles: ClassVar[tuple[KeyRole, ...]] = (KeyRole.OWNER, KeyRole.OPERATOR)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.call = await to_thread.run_sync(_admit, request, self.roles)
            return await handle(request)

        return guarded


class CrawlerRoute(OwnerRoute):
    roles: ClassVar = (KeyRole.CRAWLER, KeyRole.OPERATOR)


class OperatorRoute(OwnerRoute):
    roles: ClassVar = (KeyRole.OPERATOR,)


async def _call(request: Request) -> Call:
    call: Call = request.state.call
    return call


Caller = Annotated[Call, Depends(_call)]
