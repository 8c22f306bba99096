"""The HTTP API. docs/api.md is its guide, and /openapi.json its description."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.security import HTTPBearer

from workers.web.api import alerts, images, notices, notifications, rules, works

PREFIX = "/api/v1"


async def _described(
    owner: Annotated[str | None, Query(description="For an operator: act as this owner.")] = None,
) -> None:
    """Only puts the parameter in the description. The routes' class reads it, with the key."""


router = APIRouter(prefix=PREFIX, dependencies=[Depends(HTTPBearer(auto_error=False, scheme_name="key"))])
for part in (works.router, alerts.router, notices.router, images.router, rules.router, notifications.router):
    router.include_router(part, dependencies=[Depends(_described)])
router.include_router(images.crawler_router)
