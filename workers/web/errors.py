"""Every error is one line: as JSON for the API, and as a page for the dashboard."""

import logging
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy import exc
from starlette.exceptions import HTTPException

from ndr_core.errors import NdrError
from workers.blobs import BadBlob
from workers.matching.lookup import NoAnswer
from workers.outages import is_outage
from workers.text import first_line, printable
from workers.web.access import OWN_REQUEST
from workers.web.rendering import render

log = logging.getLogger(__name__)


def _explained(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        if isinstance(fault.get("input"), bytes):
            return HTTPStatus.UNPROCESSABLE_ENTITY, "Send JSON, with the header `Content-Type: application/json`."
        where = ".".join(part for part in fault["loc"][1:] if isinstance(part, str)) or "The request"
        return HTTPStatus.UNPROCESSABLE_ENTITY, f"{where}: {fault['msg'].removeprefix('Value error, ')}."
    if isinstance(error, NoAnswer):
        return HTTPStatus.SERVICE_UNAVAILABLE, str(error)
    if isinstance(error, NdrError) and not isinstance(error, BadBlob):
        return HTTPStatus.UNPROCESSABLE_ENTITY, str(error)[:1].upper() + str(error)[1:]
    if isinstance(error, BadBlob | exc.TimeoutError) or is_outage(error):
        log.warning("A request failed: %s", first_line(error))
        return HTTPStatus.SERVICE_UNAVAILABLE, "The database or the disk is not available: try again in a moment."
    raise error


async def _answer(request: Request, error: Exception) -> Response:
    status, line = _explained(error)
    if request.url.path.startswith("/api/") or OWN_REQUEST in request.headers:
        return JSONResponse({"detail": printable(line)}, status, getattr(error, "headers", None))
    if status == HTTPStatus.UNAUTHORIZED:
        wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse(
            "/signin" + (f"?{urlencode({'next': wanted})}" if wanted != "/" else ""), HTTPStatus.SEE_OTHER
        )
    return render("error.html", status, heading=HTTPStatus(status).phrase, problem=printable(line))


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, NdrError, exc.DBAPIError, exc.TimeoutError, OSError):
        app.add_exception_handler(kind, _answer)
