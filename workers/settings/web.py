"""Settings of the web server and of notifications."""

from pydantic import BaseModel, Field


class WebSettings(BaseModel):
    host: str = "127.0.0.1"
    port: int = Field(default=8470, ge=1, le=65535)
