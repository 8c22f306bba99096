"""Signing in with a key or a link, and out."""

import re
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from workers.store import keys
from workers.store.schema.rights import KeyKind, KeyRole
from workers.web.access import cookie_name
from workers.web.rendering import render

router = APIRouter()


def _require_own_form(request: Request) -> None:
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise HTTPException(HTTPStatus.FORBIDDEN, "This form did not come from the dashboard.")


def _enter(request: Request, secret: str, kind: KeyKind, next: str) -> Response:
    state = request.app.state
    with state.engine.begin() as connection:
        key = keys.check(connection, secret, kind)
        if key is None or key.role == KeyRole.CRAWLER:
            problem = "This link has expired." if kind == KeyKind.LINK else "This key is wrong or was revoked."
            problem = "A crawler's key cannot open the dashboard." if key else problem
            return render("signin.html", HTTPStatus.UNAUTHORIZED, problem=problem, next=next)
        session = keys.open_session(connection, key)
    is_local = re.fullmatch(r"/[a-z][!-~]*", next)
    response = RedirectResponse(next if is_local else "/", HTTPStatus.SEE_OTHER)
    response.set_cookie(
        cookie_name(state.settings),
        session,
        max_age=int(keys.SESSION_LIFE.total_seconds()),
        httponly=True,
        secure=request.url.scheme == "https" or state.settings.dashboard_url.startswith("https:"),
        samesite="lax",
    )
    return response


@router.get("/signin")
def signin_page(request: Request, link: str = "", next: str = "/") -> Response:
    return _enter(request, link, KeyKind.LINK, next) if link else render("signin.html", problem=None, next=next)


@router.post("/signin")
def sign_in(request: Request, key: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/") -> Response:
    _require_own_form(request)
    return _enter(request, key, KeyKind.API, next)


@router.post("/signout")
def sign_out(request: Request) -> Response:
    _require_own_form(request)
    name = cookie_name(request.app.state.settings)
    with request.app.state.engine.begin() as connection:
        if session := keys.check(connection, request.cookies.get(name, ""), KeyKind.SESSION):
            keys.revoke(connection, session.id)
    response = RedirectResponse("/signin", HTTPStatus.SEE_OTHER)
    response.delete_cookie(name)
    return response
