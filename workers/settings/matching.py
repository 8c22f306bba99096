"""Settings of the workers, their broker and the embedded database."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, PositiveInt, SecretStr

from ndr_core.processes import usable_cores

# More machines than any archive needs, and few enough to fit a lock's key.
MAX_PARTS = 9999


@dataclass(frozen=True, kw_only=True, order=True)
class Part:
    """A machine's share of the archive, whose shards are dealt out in turn."""

    number: int
    of: int

    def holds(self, shard: int) -> bool:
        return (shard - 1) % self.of == self.number - 1


def _part(text: str) -> Part | None:
    if text.strip().lower() == "none":
        return None
    numbers = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]) <= MAX_PARTS:
        raise ValueError("write 2/8 for the second of eight machines, or none")
    return Part(number=int(numbers[1]), of=int(numbers[2]))


def _valid_part(text: str) -> str:
    _part(text)
    return text


class MatchingSettings(BaseModel):
    broker_url: SecretStr | None = None
    sql_port: int | None = Field(default=None, ge=1, le=65535)
    workers: PositiveInt = Field(default_factory=usable_cores)
    archive_part: Annotated[str, AfterValidator(_valid_part)] = "1/1"
    # Far beyond the largest real picture. A worker that spends longer on one is hung, and ends itself.
    hang_seconds: PositiveInt = 120

    @property
    def held_part(self) -> Part | None:
        return _part(self.archive_part)
