"""How a running `ndr up` claims its data folder, and how other commands find it there."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel
from sqlalchemy import URL, make_url

from ndr_core.errors import NdrError
from workers.descriptors import is_locked
from workers.settings import Settings

# Longer than another command's glance at the lock, shorter than a person's patience.
CLAIM_SECONDS = 1
# Time for `ndr up` to create or recover its database, when a command is typed right after it.
START_SECONDS = 120
# Time for an `ndr up &` on the line before to load and take its lock.
LAUNCH_SECONDS = 2
POLL_SECONDS = 0.1


class Instance(BaseModel, frozen=True):
    """What `ndr up` tells other commands, once its database is ready."""

    embedded_url: str | None
    kafka: str | None
    dashboard_url: str | None = None


def _lock_file(settings: Settings) -> Path:
    return settings.data_dir / "run" / "lock"


def _record_file(settings: Settings) -> Path:
    return settings.data_dir / "run" / "instance.json"


@contextmanager
def claim(settings: Settings) -> Iterator[None]:
    settings.private_folder("run")
    try:
        held = FileLock(_lock_file(settings)).acquire(timeout=CLAIM_SECONDS)
    except Timeout:
        raise NdrError(f"`ndr up` is already running on {settings.data_dir}: stop it, or set NDR_DATA_DIR.") from None
    with held:
        _record_file(settings).unlink(missing_ok=True)
        try:
            yield
        finally:
            _record_file(settings).unlink(missing_ok=True)


def advertise(settings: Settings, instance: Instance) -> None:
    draft = _record_file(settings).with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(instance.model_dump_json())
    os.replace(draft, _record_file(settings))


def find(settings: Settings, patience: float = 0) -> Instance | None:
    """The `ndr up` that runs on this data folder. Waits for one that is starting, and `patience` for one to start."""
    started = time.monotonic()
    while True:
        claimed = is_locked(_lock_file(settings))
        if claimed and _record_file(settings).exists():
            return Instance.model_validate_json(_record_file(settings).read_bytes())
        if time.monotonic() - started >= (START_SECONDS if claimed else patience):
            return None
        time.sleep(POLL_SECONDS)


def embedded_url(settings: Settings) -> URL:
    instance = find(settings, LAUNCH_SECONDS)
    if instance is None:
        advice = "start `ndr up` in another terminal, or set NDR_DATABASE_URL"
        raise NdrError(f"ndr is not running on {settings.data_dir}: {advice}.")
    if instance.embedded_url is None:
        raise NdrError("`ndr up` uses an outside database: set the same NDR_DATABASE_URL here.")
    return make_url(instance.embedded_url)


def with_kafka(settings: Settings, patience: float = 0) -> Settings:
    """The settings, with the Kafka address of the running `ndr up` if they have none."""
    if settings.kafka is None and (instance := find(settings, patience)):
        return settings.model_copy(update={"kafka": instance.kafka})
    return settings
