"""Searches the archive for a picture without registering it. The workers do the matching, a task for each shard."""

import time
from dataclasses import dataclass, fields
from datetime import timedelta

from sqlalchemy import Engine

from ndr_core.errors import NdrError, UnreadablePicture
from workers.records import Likeness
from workers.store import lookups, reindexing

# The picture travels as one value in the database.
MAX_BYTES = 128 << 20
POLL_SECONDS = 0.03
# How long after its deadline a lookup is presumed to have lost its caller.
GRACE_SECONDS = 60


class NoAnswer(NdrError):
    """No worker took up the search in time."""


@dataclass(frozen=True, kw_only=True)
class Hit(Likeness):
    """An archived image that holds the picture."""

    image_id: int


@dataclass(frozen=True, kw_only=True)
class Found:
    width: int
    height: int
    hits: list[Hit]  # surest first
    complete: bool  # False if a shard did not answer, held too many copies to verify, or is being re-indexed


def search_archive(engine: Engine, data: bytes, *, seconds: float = 30) -> Found:
    """Blocks for up to `seconds`, and stores nothing. Raises UnreadablePicture or NoAnswer."""
    deadline = time.monotonic() + seconds
    with engine.begin() as connection:
        whole = not reindexing.remaining(connection)
        lookup = lookups.add(connection, data, timedelta(seconds=seconds + GRACE_SECONDS))
    try:
        state = _follow(engine, lookup, deadline)
    finally:
        with engine.begin() as connection:
            lookups.drop(connection, lookup)
    if state and state.problem:
        raise UnreadablePicture(state.problem)
    if state is None or state.width is None or state.height is None:
        if state and state.failed:
            raise UnreadablePicture("the picture made its worker fail: save it again, in another format.")
        raise NoAnswer(f"No worker answered within {seconds:g} seconds: see `ndr status`, and try again.")
    # By image, because a task that ran twice has reported twice.
    hits = {hit["image_id"]: Hit(**{field.name: hit[field.name] for field in fields(Hit)}) for hit in state.hits}
    return Found(
        width=state.width,
        height=state.height,
        hits=sorted(hits.values(), key=lambda hit: (-hit.score, -hit.image_id)),
        complete=whole and state.complete and not (state.pending or state.failed),
    )


def _follow(engine: Engine, lookup: int, deadline: float) -> lookups.Progress | None:
    while True:
        time.sleep(POLL_SECONDS)
        with engine.connect() as connection:
            state = lookups.progress(connection, lookup)
        if state is None or not state.pending or time.monotonic() > deadline:
            return state
