"""Settings of the workers and their broker."""

import os

from pydantic import BaseModel, Field, PositiveInt, SecretStr


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class MatchingSettings(BaseModel):
    broker_url: SecretStr | None = None
    workers: PositiveInt = Field(default_factory=_usable_cores)
