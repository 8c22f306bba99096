"""Settings, read from NDR_* environment variables. docs/commands.md explains each."""

import os
import re
from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import AfterValidator, Field, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ndr_core.errors import NdrError
from workers.settings.matching import MatchingSettings
from workers.settings.web import WebSettings


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


def _kafka_addresses(value: str) -> str:
    addresses = [address.strip() for address in value.split(",")]
    if not all(re.fullmatch(r"(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?", address) for address in addresses):
        raise ValueError("write HOST:PORT, or several with commas")
    return ",".join(addresses)


AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]


class Settings(MatchingSettings, WebSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NDR_", env_ignore_empty=True, frozen=True)

    data_dir: AbsolutePath = platformdirs.user_data_path("ndr")
    blob_dir: AbsolutePath | None = None
    model: AbsolutePath | None = None
    database_url: SecretStr | None = None

    kafka: Annotated[str, AfterValidator(_kafka_addresses)] | None = None
    kafka_api_version: Annotated[str, Field(pattern=r"^\d+(\.\d+)+$")] | None = None
    kafka_group: str = "ndr"
    crawl_topic: Topic = "ndr.crawl"
    alerts_topic: Topic = "ndr.alerts"
    dead_letter_topic: Topic = "ndr.dead-letters"
    # A few seconds of work for a small machine: enough to keep it busy, while the rest waits safely in Kafka.
    max_backlog: PositiveInt = 2000

    @property
    def blobs(self) -> Path:
        return self.blob_dir or self.data_dir / "blobs"

    def private_folder(self, name: str) -> Path:
        """A folder inside the data folder that only this user can enter. Existing folders keep their permissions."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.data_dir / name
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder


def load_settings(**options: object) -> Settings:
    """Read the settings. Command-line options go into the environment first, so that child processes share them."""
    os.environ.update({f"NDR_{name.upper()}": str(value) for name, value in options.items() if value is not None})
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        source = f"--{name}" if options.get(name) is not None else f"NDR_{name.upper()}"
        raise NdrError(f"{source} is not valid: {fault['msg'].removeprefix('Value error, ')}.") from None
