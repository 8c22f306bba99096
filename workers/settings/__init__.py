"""Settings, read from NDR_* environment variables. docs/commands.md explains each."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import AfterValidator, ByteSize, Field, PositiveInt, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ndr_core.errors import NdrError
from ndr_core.files import MAX_BYTES
from workers.settings.kafka import KafkaSettings
from workers.settings.matching import MatchingSettings
from workers.settings.networks import Networks
from workers.settings.web import WebSettings


def _absolute(path: Path) -> Path:
    if path.parts[:1] == ("s3:",):
        raise ValueError("give a folder; a bucket for the blobs goes in NDR_BLOB_URL")
    return path.expanduser().absolute()


def _bucket(url: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[\w.=-]+)*/?", url):
        raise ValueError("write s3://BUCKET or s3://BUCKET/PREFIX, with the server and keys in the AWS_* variables")
    return url.rstrip("/")


AbsolutePath = Annotated[Path, AfterValidator(_absolute)]


class Settings(KafkaSettings, MatchingSettings, WebSettings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NDR_", env_ignore_empty=True, frozen=True)

    data_dir: AbsolutePath = platformdirs.user_data_path("ndr")
    blob_dir: AbsolutePath | None = None
    blob_url: Annotated[str, AfterValidator(_bucket)] | None = None
    model: AbsolutePath | None = None
    database_url: SecretStr | None = None
    log_format: Literal["text", "json"] = "text"

    # A few seconds of work for a small machine: enough to keep it busy, while the rest waits safely in Kafka.
    max_backlog: PositiveInt = 2000

    fetch_networks: Networks = ()
    # Above a camera's full-size JPEG, which is the largest that sites serve.
    fetch_max_bytes: Annotated[ByteSize, Field(gt=0, le=MAX_BYTES)] = ByteSize(64 << 20)
    fetch_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 30
    # Fewer than a browser opens.
    fetch_per_host: PositiveInt = 4

    @model_validator(mode="after")
    def _one_blob_store(self) -> Self:
        if self.blob_dir and self.blob_url:
            raise ValueError("Set only one of NDR_BLOB_DIR and NDR_BLOB_URL")
        return self

    @property
    def blobs(self) -> Path | str:
        return self.blob_url or self.blob_dir or self.data_dir / "blobs"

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
        problem = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:  # Several settings contradict each other, and the text names them.
            raise NdrError(f"{problem}.") from None
        name = str(fault["loc"][0])
        source = f"--{name}" if options.get(name) is not None else f"NDR_{name.upper()}"
        raise NdrError(f"{source} is not valid: {problem}.") from None
