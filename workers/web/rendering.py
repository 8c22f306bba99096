"""The dashboard's templates."""

import hashlib
from http import HTTPStatus
from pathlib import Path

from fastapi.responses import HTMLResponse

from workers.store.schema.rights import AlertState
from workers.templating import environment

STATIC = Path(__file__).with_name("static")

TEMPLATES = environment("workers.web")
TEMPLATES.globals |= {
    "states": list(AlertState),
    # In the URLs of styles and scripts, so that a browser drops them after an upgrade.
    "build": hashlib.sha256(b"".join(path.read_bytes() for path in sorted(STATIC.iterdir()))).hexdigest()[:8],
}


def render(template: str, status: int = HTTPStatus.OK, /, **values: object) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(template).render(values), status)
