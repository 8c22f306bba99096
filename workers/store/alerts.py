"""An alert with all that is known of it, and the outbox from which Kafka gets it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from sqlalchemy import Connection, text

from workers.records import Likeness
from workers.store.database import run
from workers.store.schema.rights import AlertState

# Rows fetched at a time, so that listing millions of alerts takes little memory.
PAGE = 2000


@dataclass(frozen=True, kw_only=True)
class Alert(Likeness):
    id: UUID
    state: str
    raised_at: datetime
    reviewed_at: datetime | None
    rule_id: UUID | None  # the rule that allows it
    owner_id: int
    owner: str
    work_id: int
    work_uuid: UUID
    work_name: str
    work_title: str | None
    work_reference: str | None
    work_source: str
    work_sha256: str
    work_removed: bool
    image_sha256: str
    image_width: int
    image_height: int
    site: str  # empty if neither the page nor the URL is on the web
    url: str
    page: str | None
    seen_at: datetime
    last_seen: datetime  # on any page
    model: str

    @property
    def silenced(self) -> bool:
        """Whether a notification that is still waiting should be dropped."""
        return self.work_removed or self.state == AlertState.LICENSED


_ALERTS = """
    SELECT a.id, a.state, a.raised_at, a.reviewed_at, a.rule_id, a.site, a.owner_id, o.name AS owner, a.work_id,
           w.uuid AS work_uuid, w.name AS work_name, w.title AS work_title, w.reference AS work_reference,
           w.source AS work_source, w.sha256 AS work_sha256, w.state = 'removed' AS work_removed,
           i.sha256 AS image_sha256, i.width AS image_width, i.height AS image_height, s.url, s.page,
           s.first_seen AS seen_at, m.score, m.channels, m.outline, m.work_share, m.image_share, m.mirrored, m.changes,
           m.frame, m.model,
           (SELECT max(last_seen) FROM sightings WHERE image_id = i.id AND url_key = a.url_key) AS last_seen
    FROM alerts a JOIN matches m ON m.id = a.match_id JOIN sightings s ON s.id = a.sighting_id
    JOIN works w ON w.id = a.work_id JOIN owners o ON o.id = a.owner_id JOIN images i ON i.id = m.image_id
"""


def by_id(connection: Connection, ids: Collection[UUID]) -> dict[UUID, Alert]:
    """Those of the alerts that exist, oldest first, whoever owns them."""
    rows = run(connection, f"{_ALERTS} WHERE a.id = ANY (:ids) ORDER BY a.number", ids=list(ids)) if ids else ()
    return {row.id: Alert(**row._asdict()) for row in rows}


def listed(connection: Connection, owner: int | None = None) -> Iterator[Alert]:
    """All alerts, or one owner's, oldest first."""
    query = text(f"{_ALERTS} WHERE a.owner_id = coalesce(:owner, a.owner_id) ORDER BY a.number")
    with connection.execute(query, {"owner": owner}, execution_options={"yield_per": PAGE}) as rows:
        yield from (Alert(**row._asdict()) for row in rows)


def take_from_outbox(connection: Connection, limit: int) -> list[Alert]:
    """The oldest alerts that Kafka has not had. They leave the outbox only if the transaction commits."""
    sql = """
        DELETE FROM outbox
        WHERE id = ANY (ARRAY(
            SELECT id FROM outbox WHERE destination = 'kafka' ORDER BY id LIMIT :limit FOR UPDATE SKIP LOCKED
        ))
        RETURNING alert_id
    """
    return list(by_id(connection, run(connection, sql, limit=limit).scalars().all()).values())
