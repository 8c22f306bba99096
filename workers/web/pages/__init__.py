"""The dashboard. Its pages only read: static/app.js makes every change through the API."""

from fastapi import APIRouter

from workers.web.pages import inbox, overview, search, settings, signin, works

router = APIRouter(include_in_schema=False)
for part in (signin, overview, inbox, works, search, settings):
    router.include_router(part.router)
