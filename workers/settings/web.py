"""Settings of the web server and of notifications."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, SecretStr

from workers.settings.networks import Networks


def _origin(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.query:
        raise ValueError("write https://HOST or https://HOST:PORT, with no path")
    return f"{parts.scheme}://{parts.netloc}"


def _mail_server(url: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        if parts.scheme in ("smtp", "smtps", "smtp+plain") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError("write smtp://USER:PASSWORD@HOST:PORT, or begin with smtps:// or smtp+plain://")


class WebSettings(BaseModel):
    host: str = "127.0.0.1"
    port: int = Field(default=8470, ge=1, le=65535)
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    webhook_networks: Networks = ()
    smtp_url: Annotated[SecretStr, AfterValidator(_mail_server)] | None = None
    mail_from: str = Field(default="ndr <ndr@localhost>", pattern=r"^[^\r\n]+@[^\r\n]+$")

    @property
    def local_host(self) -> str:
        """How this machine reaches the server."""
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    @property
    def dashboard_url(self) -> str:
        """How a browser reaches the dashboard."""
        host = f"[{self.local_host}]" if ":" in self.local_host else self.local_host
        return self.public_url or f"http://{host}:{self.port}"
