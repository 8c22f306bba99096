"""An alert as owners get it, from the API, in a webhook and in an evidence pack."""

from datetime import datetime
from typing import Self
from uuid import UUID

from pydantic import BaseModel, Field

from workers.store import alerts
from workers.store.schema.rights import AlertState


class Likeness(BaseModel, from_attributes=True):
    score: float = Field(description="The confidence that it is a copy, from 0 to 1.")
    outline: list[list[float]] = Field(description="The work's corners in the image's pixels, from its top left.")
    work_share: float
    image_share: float
    mirrored: bool
    changes: list[str] = Field(description="What was done to the work, in plain words.")
    frame: int = Field(description="The frame of an animated image that holds the copy, from 0.")


class AlertedWork(BaseModel):
    id: UUID
    name: str
    title: str | None
    reference: str | None
    sha256: str


class Image(BaseModel, from_attributes=True):
    sha256: str
    width: int
    height: int


class Alert(Likeness):
    id: UUID
    state: AlertState
    raised_at: datetime
    reviewed_at: datetime | None
    rule_id: UUID | None = Field(description="The allow rule that has licensed it.")
    owner: str
    work: AlertedWork
    image: Image
    site: str = Field(description="The host of the page, or else of the URL. Empty for a local file.")
    url: str
    page: str | None
    seen_at: datetime
    last_seen: datetime
    model: str

    @classmethod
    def of(cls, alert: alerts.Alert, **more: object) -> Self:
        work = {name: getattr(alert, f"work_{name}") for name in AlertedWork.model_fields} | {"id": alert.work_uuid}
        image = {name: getattr(alert, f"image_{name}") for name in Image.model_fields}
        return cls.model_validate(vars(alert) | {"work": work, "image": image} | more)
